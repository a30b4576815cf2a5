"""Predictions as a table, CSV or JSON, each written as it arrives."""

import json
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import Any, TextIO

from mer.files import csv_cells, csv_line, rounded
from mer.inference.prediction import Layout, Prediction


def write_table(out: TextIO, layout: Layout, names: Sequence[str], predictions: Iterable[Prediction]) -> None:
    spec, header = layout.spec, layout.columns
    quadrant = 1 + layout.curve + len(spec.columns)
    # A reader has no use for the length, nor for a column that is always empty.
    hidden = {quadrant + 1} if not layout.curve else set()
    hidden |= set() if spec.origin else {quadrant}
    for target, (low, high) in zip(spec.targets, spec.scales, strict=True):
        bounds = f"{low:g} to {high:g}" if spec.scale_stated else f"trained on {low:.3g} to {high:.3g}"
        header[header.index(target, 1)] = f"{target} ({bounds})"
    header[len(header) - len(layout.moods) :] = layout.moods
    widths = [max(len(title), 7) for title in header]
    widths[0] = max(map(len, [*names, "file"]))
    if layout.curve:
        widths[1] = len(" 99999.50")
    if spec.columns != spec.names:
        # The first column then holds one of the names.
        widths[1] = max(map(len, spec.columns))

    def line(cells: list[Any]) -> None:
        texts = (
            printable(cell) if isinstance(cell, str) else "" if cell is None else f"{cell: z.2f}"
            for cell in cells
        )
        shown = (text.ljust(widths[i]) for i, text in enumerate(texts) if i not in hidden)
        out.write("  ".join(shown).rstrip() + "\n")

    line(header)
    for prediction in predictions:
        for row in layout.rows(prediction):
            line(row)
        out.flush()


def write_csv(out: TextIO, layout: Layout, names: Sequence[str], predictions: Iterable[Prediction]) -> None:
    print(csv_line(csv_cells(layout.columns)), file=out)
    for prediction in predictions:
        out.writelines(csv_line(csv_cells(row)) + "\n" for row in layout.rows(prediction))
        out.flush()


def write_json(out: TextIO, layout: Layout, names: Sequence[str], predictions: Iterable[Prediction]) -> None:
    number, steps = -1, replace(layout, intervals=())
    for number, song in enumerate(predictions):
        record = {"file": song.file, "seconds": round(song.seconds, 3)} | _record(layout, song)
        if layout.curve:
            _, *series = zip(steps.columns, *steps.rows(song), strict=True)
            record["curve"] = {name: list(map(rounded, values)) for name, *values in series}
        out.write(("," if number else "[") + json.dumps(record | {"note": song.note}) + "\n")
        out.flush()
    out.write("]\n" if number >= 0 else "[]\n")


def write_json_lines(out: TextIO, layout: Layout, names: Sequence[str], steps: Iterable[Prediction]) -> None:
    """A stream has no end at which to close an array, so each step is an object on a line of its own."""
    for step in steps:
        print(
            json.dumps({"file": step.file, "time": step.seconds} | _record(layout, step)),
            file=out,
            flush=True,
        )


WRITERS: dict[str, Callable[..., None]] = {"table": write_table, "csv": write_csv, "json": write_json}


def _record(layout: Layout, song: Prediction) -> dict[str, Any]:
    record = layout.spec.record({name: rounded(value) for name, value in song.values.items()})
    if layout.intervals:
        bounds = {target: song.intervals.get(target) for target in layout.intervals}
        record["intervals"] = {target: ends and list(map(rounded, ends)) for target, ends in bounds.items()}
    if layout.moods:
        record["moods"] = {word: rounded(song.moods.get(word)) for word in layout.moods}
    return record


def printable(text: str) -> str:
    """A file's name must not steer the terminal."""
    return "".join(character if character.isprintable() else "?" for character in text)
