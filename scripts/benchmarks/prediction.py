"""The rows on prediction."""

import csv
import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from benchmarks.inputs import real_clips, songs, trained
from benchmarks.measure import MER, Bench, Measure, Row, job, require, run, shared_megabytes

_SONGS = {"mp3": 60, "flac": 30, "m4a": 30}


def _command(path: Path, *options: str) -> list[object]:
    return [*MER, "predict", path, "--format=csv", *options]


def predict(path: Path, *options: str) -> Measure:
    return run(_command(path, *options))


def _column(measure: Measure, name: str) -> list[str]:
    return [row[name] for row in csv.DictReader(measure.output.splitlines()) if row["valence"]]


def _beside_vibenet(bench: Bench, work: str, folder: Path, repeats: int) -> Iterator[Row]:
    first = min(folder.iterdir())
    (seconds,) = _column(predict(first), "seconds")
    require(abs(len(_column(predict(first, "--curve"), "time")) / 2 - float(seconds)) < 3, "all of it heard")
    if not bench.vibenet:
        yield Row(work, *bench.in_turn(lambda: predict(folder), repeats=repeats))
        return

    def vibenet(path: Path = folder) -> Measure:
        return run([bench.vibenet, path, "--format=csv", "--quiet"])

    # Its first run compiles code, which later ones reuse.
    vibenet(first)
    ours, theirs = bench.in_turn(lambda: predict(folder), vibenet, repeats=repeats)
    require(_column(ours, "file") == sorted(_column(theirs, "path")) != [], "a valence for the same files")
    yield Row(work, ours, theirs)


def whole_songs(kind: str, bench: Bench) -> Iterator[Row]:
    folder = songs(bench, _SONGS[kind], kind=kind)
    yield from _beside_vibenet(bench, f"predict, {_SONGS[kind]} whole songs, {kind}", folder, bench.repeats)


def clips(bench: Bench) -> Iterator[Row]:
    yield from _beside_vibenet(bench, "predict, 300 clips of 30 s", real_clips(bench, 300), bench.repeats)


def clip(bench: Bench) -> Iterator[Row]:
    yield from _beside_vibenet(bench, "predict, one clip of 30 s", real_clips(bench, 1), 3 * bench.repeats)


def with_run(recipe: str, bench: Bench, folds: int = 0) -> Iterator[Row]:
    folder, kind = trained(bench, recipe, folds=folds), f"{folds} folds" if folds else "a run"
    require(any(folder.rglob("*.onnx")), "a run that keeps its graphs; delete any that an older mer made")
    for name, path in {
        "song of 4 minutes": songs(bench, 1, (240, 240)),
        "clip of 30 s": real_clips(bench, 1),
    }.items():
        side = partial(predict, path, f"--model={folder}")
        yield Row(f"predict, one {name}, {kind} of {recipe}", *bench.in_turn(side))


def in_torch(bench: Bench) -> Iterator[Row]:
    """Runs that keep no graphs, from the command line and from Python."""
    code = "import mer, sys; mer.load(sys.argv[1]).predict(sys.argv[2])"
    for work, folder, path in (
        (
            "one clip of 30 s, 5 folds of best_clip",
            trained(bench, "best_clip", folds=5),
            real_clips(bench, 1),
        ),
        ("one song of 4 minutes, enmi_audio", trained(bench, "enmi_audio"), songs(bench, 1, (240, 240))),
    ):
        command, program = bench.in_turn(
            partial(predict, path, f"--model={folder}"),
            partial(run, [sys.executable, "-c", code, folder, path]),
        )
        yield Row(f"predict, {work}", command)
        yield Row(f"model.predict, {work}", program)


def explain(bench: Bench) -> Iterator[Row]:
    recordings = {
        "30 s": real_clips(bench, 1),
        "4 minutes": songs(bench, 1, (240, 240)),
        "1 hour": songs(bench, 1, (3600, 3600)),
    }
    for model in ("packaged", "adapt", "cba"):
        option = f"--model={model if model == 'packaged' else trained(bench, model)}"
        for length, folder in recordings.items():
            (measure,) = bench.in_turn(partial(run, [*MER, "explain", *folder.iterdir(), option]))
            require("passages" in measure.output, "an explanation")
            yield Row(f"explain, {length}, {model}", measure)


def usage(bench: Bench) -> Iterator[Row]:
    yield Row("mer --help", *bench.in_turn(lambda: run([*MER, "--help"]), repeats=3 * bench.repeats))


def long(bench: Bench) -> Iterator[Row]:
    for minutes in (18, 180):
        command = _command(songs(bench, 1, (60 * minutes,) * 2), "--curve")
        (measure,) = bench.in_turn(partial(run, command))
        together = shared_megabytes(command)
        require(len(_column(measure, "time")) >= 119 * minutes, "all of the recording heard")
        yield Row(
            f"predict, {minutes} minutes, on {measure.cores:.1f} cores, {together:.0f} MB in all", measure
        )


def mixed(bench: Bench) -> Iterator[Row]:
    recording = songs(bench, 1, (10800, 10800))
    for others in (songs(bench, 10, (45, 45)), songs(bench, _SONGS["mp3"])):
        count = len(list(others.iterdir()))
        (measure,) = bench.in_turn(partial(run, [*MER, "predict", recording, others, "--format=csv"]))
        require(len(_column(measure, "file")) == count + 1, "every file")
        yield Row(f"predict, 3 hours and {count} songs, on {measure.cores:.1f} cores", measure)


def gpu_predict(bench: Bench) -> Iterator[Row]:
    path = songs(bench, bench.gpu_songs)
    decoding, *ours = bench.in_turn(
        partial(run, job("features", "decode", path)),
        partial(predict, path),
        partial(predict, path, f"--model={trained(bench, 'best_clip')}"),
    )
    for model, measure in zip(("the packaged model", "best_clip"), ours, strict=True):
        require(len(_column(measure, "file")) == decoding.reported("files")[0], "every file")
        yield Row(
            f"predict, {bench.gpu_songs} whole songs, {model}; baseline: decoding alone", measure, decoding
        )


CPU_ROWS = {
    **{kind: partial(whole_songs, kind) for kind in _SONGS},
    **{"clips": clips, "clip": clip, "help": usage, "long": long, "mixed": mixed},
    **{f"{recipe}_run": partial(with_run, recipe) for recipe in ("cba", "adapt")},
    "torch_runs": in_torch,
    "explain": explain,
    "cba_folds": partial(with_run, "cba", folds=5),
}
GPU_ROWS = {"gpu_predict": gpu_predict}
