"""The rows on prediction."""

import csv
from collections.abc import Iterator
from pathlib import Path

from benchmarks.measure import MER, Bench, Measure, Row, job, require, run

_STEPS_A_SONG = 90


def songs(bench: Bench, count: int, repeats: int = 1) -> Path:
    """A folder of `count` songs, each `repeats` times 45 s long."""
    folder = bench.work / f"songs-{count}-{repeats}"
    if not folder.exists():
        run(job("songs", bench.data / "deam_excerpts", folder, count, repeats))
    return folder


def predict(path: Path, *options: str) -> Measure:
    return run([*MER, "predict", path, "--format=csv", *options])


def _column(measure: Measure, name: str) -> list[str]:
    return [row[name] for row in csv.DictReader(measure.output.splitlines()) if row["valence"]]


def _beside_vibenet(bench: Bench, work: str, count: int, repeats: int) -> Iterator[Row]:
    folder = songs(bench, count)
    require(
        len(_column(predict(folder / "0000.mp3", "--curve"), "time")) == _STEPS_A_SONG, "all of a song heard"
    )
    if not bench.vibenet:
        yield Row(work, *bench.in_turn(lambda: predict(folder), repeats=repeats))
        return

    def vibenet(path: Path = folder) -> Measure:
        return run([bench.vibenet, path, "--format=csv", "--quiet"])

    # Its first run compiles code, which later ones reuse.
    vibenet(folder / "0000.mp3")
    ours, theirs = bench.in_turn(lambda: predict(folder), vibenet, repeats=repeats)
    require(_column(ours, "file") == sorted(_column(theirs, "path")) != [], "a valence for the same files")
    yield Row(work, ours, theirs)


def folder(bench: Bench) -> Iterator[Row]:
    yield from _beside_vibenet(bench, "predict, 300 songs of 45 s", 300, bench.repeats)


def song(bench: Bench) -> Iterator[Row]:
    yield from _beside_vibenet(bench, "predict, one song of 45 s", 1, 3 * bench.repeats)


def usage(bench: Bench) -> Iterator[Row]:
    yield Row("mer --help", *bench.in_turn(lambda: run([*MER, "--help"]), repeats=3 * bench.repeats))


def long(bench: Bench) -> Iterator[Row]:
    for minutes in (18, 180):
        path = songs(bench, 1, minutes * 4 // 3)
        (measure,) = bench.in_turn(lambda path=path: predict(path, "--curve"))
        require(len(_column(measure, "time")) >= 120 * minutes, "all of the recording heard")
        yield Row(f"predict, {minutes} minutes", measure)


def gpu_predict(bench: Bench) -> Iterator[Row]:
    path = songs(bench, bench.gpu_clips)
    sides = [
        lambda: run(job("features", "decode", path)),
        lambda: predict(path),
        lambda: predict(path, "--device=cuda"),
    ]
    decoding, *ours = bench.in_turn(*sides)
    for device, measure in zip(("default", "cuda"), ours, strict=True):
        require(len(_column(measure, "file")) == decoding.reported("files")[0], "every file")
        yield Row(
            f"predict, {bench.gpu_clips} songs, device {device}; baseline: decoding alone", measure, decoding
        )


CPU_ROWS = {"folder": folder, "song": song, "help": usage, "long": long}
GPU_ROWS = {"gpu_predict": gpu_predict}
