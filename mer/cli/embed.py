"""`mer embed`."""

import csv
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from zipfile import ZipFile

import numpy as np

from mer.audio import AudioError
from mer.audio.finding import find_files
from mer.cli.loading import load_model
from mer.cli.options import Parser
from mer.files import as_cell, atomic, refuse_to_replace
from mer.library.rating import with_bar
from mer.messages import MerError, listing, log
from mer.steps import step_times

Embedded = Iterable[tuple[str, np.ndarray]]
"""Each file's name and its (rows, dim) vectors."""


def run(command: str, arguments: list[str]) -> int:
    parser = Parser(
        command, "Give a vector for each audio file, for similarity search and your own statistics."
    )
    parser.add_argument("paths", nargs="+", type=Path, metavar="PATH")
    parser.add_argument("--output", type=Path, required=True, metavar="FILE.npz|FILE.csv")
    parser.add_argument("--descriptors", action="store_true", help="give the named descriptors instead")
    parser.add_argument("--curve", action="store_true", help="a row for every half second")
    parser.add_scanning()
    parser.add_model()
    parser.add_overwrite()
    options = parser.parse_intermixed_args(arguments)
    write = {".npz": _write_npz, ".csv": _write_csv}.get(options.output.suffix.lower())
    if not write:
        raise MerError(f"{options.output}: end the output's name in .npz or .csv.")
    refuse_to_replace(options.output, options.overwrite)
    errors: list[AudioError] = []

    def report(error: AudioError) -> None:
        errors.append(error)
        log.error(f"mer: {error}.")

    if not (files := list(find_files(options.paths, report, options.exclude).values())):
        raise MerError(f"{listing([str(path) for path in options.paths])}: no audio files in there.")
    model = load_model(options)

    def embedded() -> Iterator[tuple[str, np.ndarray]]:
        results, done = (
            model.embed_each(files, options.jobs, curve=options.curve, descriptors=options.descriptors),
            0,
        )
        for file, result in zip(files, with_bar(results, "Embedding", len(files)), strict=True):
            if isinstance(result, AudioError):
                report(result)
                continue
            if np.isnan(result).all():
                log.info(f"{file}: silent, so its values are empty.")
            done += 1
            yield str(file), np.atleast_2d(result)
        if not done:
            raise MerError(f"No file could be read, so {options.output} is not written.")

    with atomic(options.output) as partial:
        write(partial, embedded(), options.curve, model.descriptors if options.descriptors else ())
    return 1 if errors else 0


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
