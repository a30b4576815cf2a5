"""What `mer` says to its user: errors, notes and progress, all on standard error."""

import difflib
import logging
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from tqdm import tqdm


log = logging.getLogger("mer")

_TRAIN_MODULES = {
    *("jsonargparse", "librosa", "lightning", "nnAudio", "onnx", "onnxscript", "scipy"),
    *("sklearn", "timm", "torch", "torchaudio", "torchmetrics", "wandb", "yaml"),
}


class MerError(Exception):
    """A fault that the user can mend. The command prints its message as one line, with no traceback."""

    status = 1


class Lacking(MerError):
    """The data has no column, rating or tag of this `name`. One of several corpora may go without a target."""

    def __init__(self, message: str, name: str = "") -> None:
        super().__init__(message)
        self.name = name


class WindowTooLong(MerError):
    """The data's songs are too short for the window. A study tells this from a failure by its exit status."""

    status = 3


@contextmanager
def needing_train(what: str) -> Iterator[None]:
    """Say what to install, if the block imports a package that only the extra `train` brings."""
    try:
        yield
    except ModuleNotFoundError as error:
        if (error.name or "").partition(".")[0] not in _TRAIN_MODULES:
            raise
        raise MerError(
            f'{what} needs the extra `train`, which brings torch. In the clone of mer, run: pip install ".[train]"'
        ) from error


def suggest(word: str, choices: Iterable[str]) -> str:
    """The end of a message about a mistyped `word`: the nearest choices, or all of a short list."""
    choices = sorted(choices)
    if close := difflib.get_close_matches(word, choices, n=3, cutoff=0.65):
        return f"Did you mean {' or '.join(close)}?"
    return f"Choose from {listing(choices, 12)}."


def listing(names: Sequence[str], most: int = 5) -> str:
    """The first few names, and a count of the others."""
    rest = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(names[:most]) + rest


def align(rows: Sequence[Sequence[str]]) -> str:
    """Rows of cells as a plain table."""
    widths = [max(len(cell) for cell in column) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)


def progress(items: Iterable[Any] | None, description: str, total: int | None = None) -> "tqdm[Any]":
    """A bar that shows once the loop has run for two seconds, and seldom moves in a log file."""
    from tqdm import tqdm

    quiet = not log.isEnabledFor(logging.INFO)
    # In a log file a bar ends its line, so that no message runs into it.
    interval, form = (0.2, None) if sys.stderr.isatty() else (15, "{l_bar}{bar}{r_bar}\n")
    return tqdm(
        items, description, total, leave=False, delay=2, mininterval=interval, disable=quiet, bar_format=form
    )
