"""Rating many files, with a bar and a line for each that has a fault or a note."""

import sys
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from pathlib import Path
from typing import TypeVar

from mer.inference.model import Model
from mer.inference.prediction import Prediction
from mer.messages import MerError, listing, log, progress

T = TypeVar("T")


def check_some(paths: Sequence[Path], files: Sequence[Path]) -> None:
    """Refuse a scan that has nothing to rate."""
    if all(map(_is_missing, files)):
        cause = "no such file" if files else "no audio files in there"
        raise MerError(f"{listing([str(path) for path in files or paths])}: {cause}.")


def _is_missing(file: Path) -> bool:
    """A file in a folder that may not be entered is not missing; reading it names that cause."""
    try:
        file.stat()
    except OSError as error:
        return not isinstance(error, PermissionError)
    return False


def rate(
    model: Model, files: Sequence[Path], jobs: int | None, on_error: Callable[[MerError], None]
) -> Generator[Prediction | None, None, None]:
    """Each file's prediction, or None where `on_error` has been told why it has none."""
    for result in with_bar(model.predict_each(files, jobs), "Rating", len(files)):
        if isinstance(result, MerError):
            on_error(result)
            yield None
            continue
        if result.note:
            log.info(f"{result.file}: {result.note}.")
        yield result


def with_bar(items: Iterable[T], description: str, total: int) -> Iterator[T]:
    """Counts files, and makes way for what the caller prints about each."""
    if total == 1:
        # A bar would never move, and takes a twentieth of one clip's time to import.
        yield from items
        return
    with progress(None, description, total) as bar:
        bar.unit, shown = "file", sys.stderr.isatty()
        if shown:
            # At once, since the first file may last hours.
            bar.delay = 0
            bar.refresh()
        for item in items:
            if shown:
                bar.clear()
            yield item
            if not bar.update() and shown:
                bar.refresh()
