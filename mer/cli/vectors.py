"""Embeddings as a NumPy archive or as CSV."""

import csv
from collections.abc import Iterable, Sequence
from pathlib import Path
from zipfile import ZipFile

import numpy as np

from mer.files import as_cell
from mer.steps import step_times

Embedded = Iterable[tuple[str, np.ndarray]]
"""Each file's name and its (rows, dim) vectors."""


def _write_npz(path: Path, embedded: Embedded, curve: bool, names: Sequence[str]) -> None:
    files, vectors = zip(*embedded, strict=True)
    arrays = {
        "file": np.repeat(files, list(map(len, vectors))),
        "embedding": np.concatenate(vectors, dtype="f4"),
    }
    if curve:
        arrays["time"] = np.concatenate([step_times(len(steps)) for steps in vectors])
    if names:
        arrays["columns"] = np.array(names)
    # `np.savez` cannot name an array `file`, which is its own first argument.
    with ZipFile(path, "w") as archive:
        for name, values in arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.save(member, values, allow_pickle=False)


def _write_csv(path: Path, embedded: Embedded, curve: bool, names: Sequence[str]) -> None:
    with path.open("w", encoding="utf-8", errors="backslashreplace", newline="") as out:
        writer = csv.writer(out, lineterminator="\n")
        for number, (file, vectors) in enumerate(embedded):
            if not number:
                columns = names or [f"embedding_{place}" for place in range(vectors.shape[1])]
                writer.writerow(["file", *["time"] * curve, *columns])
            for time, vector in zip(step_times(len(vectors)).tolist(), vectors.tolist(), strict=True):
                cells = ["" if value != value else f"{value:.6g}" for value in vector]
                writer.writerow([as_cell(file), *[time] * curve, *cells])


WRITERS = {".npz": _write_npz, ".csv": _write_csv}
