"""What the rows work on. Each is made once, and is found again in the folder of `--work`."""

import csv
import shutil
from collections.abc import Callable
from pathlib import Path

from benchmarks.measure import MER, Bench, job, run

WHOLE = (150, 330)
"""The seconds of the shortest and the longest whole song."""


def _kept(bench: Bench, name: str, make: Callable[[Path], object]) -> Path:
    folder, done = bench.work / name, bench.work / f"{name}.done"
    if not done.exists():
        shutil.rmtree(folder, ignore_errors=True)
        make(folder)
        done.touch()
    return folder


def songs(bench: Bench, count: int, seconds: tuple[int, int] = WHOLE, kind: str = "mp3") -> Path:
    """A folder of songs whose lengths are spread evenly between the two `seconds`."""
    return _kept(
        bench,
        f"songs-{count}-{seconds[0]}-{seconds[1]}-{kind}",
        lambda folder: run(job("songs", bench.data / "deam_excerpts", folder, kind, count, *seconds)),
    )


def real_clips(bench: Bench, count: int) -> Path:
    """A folder of the MIREX-like set's first clips, of 30 s."""

    def copy(folder: Path) -> None:
        folder.mkdir()
        for number in range(1, count + 1):
            shutil.copy(bench.data / "mirex_like" / "Audio" / f"{number:03}.mp3", folder)

    return _kept(bench, f"clips-{count}", copy)


def short_clips(bench: Bench, count: int) -> Path:
    """A folder with `audio`, and the tables `ratings.csv`, `tags.csv`, `first.csv` and `second.csv`."""
    return _kept(
        bench,
        f"short-clips-{count}",
        lambda folder: run(job("short_clips", bench.data / "deam_excerpts", folder, count)),
    )


def trained(bench: Bench, recipe: str, seed: int = 0, folds: int = 0) -> Path:
    """A finished run on 100 clips, which with `folds` is a cross-validation."""
    command = ["crossval", f"--folds={folds}", "--data.split=grouped"] if folds else ["fit"]
    options = [*command, f"--config={recipe}", f"--seed_everything={seed}", "--trainer.max_epochs=2"]
    labels = "curves.csv" if recipe == "enmi_audio" else "clips.csv"
    return _kept(
        bench,
        f"run-{recipe}-{seed}" + (f"-{folds}-folds" if folds else ""),
        lambda folder: run(
            [*MER, *options, f"--data.root={table(bench, labels, 100)}", f"--run_dir={folder}"],
            MER_CACHE=bench.work / "cache",
        ),
    )


def table(bench: Bench, name: str, clips: int | None = None) -> Path:
    """A table with a given split, which both sides read: the first DEAM excerpts, or EmoDB by speaker."""
    if name == "emodb":
        files = sorted(path for path in (bench.data / "emodb").rglob("*") if path.suffix in (".wav", ".flac"))
        parts = {"03": "val", "08": "test"}
        rows = [{"file": str(f), "label": f.name[5], "split": parts.get(f.name[:2], "train")} for f in files]
    else:
        folder = bench.data / "deam_excerpts"
        rows = [
            row | {"file": str(folder / row["file"])}
            for row in csv.DictReader((folder / name).read_text().splitlines())
        ]
        kept = set(list(dict.fromkeys(row["file"] for row in rows))[:clips])
        rows = [row for row in rows if row["file"] in kept]
    with (path := bench.fresh() / "table.csv").open("w", newline="") as file:
        writer = csv.DictWriter(file, list(rows[0]))
        writer.writeheader()
        writer.writerows(rows)
    return path
