"""Writing files so that nobody ever reads half of one, and so that text stays text."""

import csv
import hashlib
import io
import json
import os
import re
import shutil
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from mer.messages import MerError

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r", "'")
_NO_FORMULA = re.compile(r"[+-]\d+(\.\d+)?|-")


@contextmanager
def atomic(path: Path, suffix: str | None = None) -> Iterator[Path]:
    """Yield a path to write to; it takes the place of `path` only if the block succeeds.

    A symbolic link stays, and its target is replaced. A device or a pipe is written to directly.

    Args:
        suffix: Of the yielded path; by default that of `path`.
    """
    if path.is_char_device() or path.is_fifo():
        yield path
        return
    target = Path(os.path.realpath(path))
    target.parent.mkdir(parents=True, exist_ok=True)
    partial = target.with_name(f".partial-{uuid.uuid4().hex}{suffix or path.suffix}")
    try:
        yield partial
        # A private file stays private, where the file system has modes.
        with suppress(OSError):
            shutil.copymode(target, partial)
        os.replace(partial, target)
    except OSError as error:
        error.filename = str(path)
        raise
    finally:
        partial.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    with atomic(path) as partial:
        partial.write_text(text, encoding="utf-8", errors="backslashreplace", newline="")


def write_json(path: Path, value: Any) -> None:
    write_text(path, json.dumps(value, indent=1, allow_nan=False, ensure_ascii=False) + "\n")


def read_json(path: Path) -> Any:
    try:
        return json.loads(path.read_bytes())
    except ValueError as error:
        raise MerError(f"{path} is damaged: {error}.") from error


def checksum(path: Path) -> bytes:
    with path.open("rb", buffering=0) as file:
        return hashlib.file_digest(file, "sha256").digest()


def refuse_to_replace(path: Path, overwrite: bool) -> None:
    if path.exists() and not overwrite:
        raise MerError(f"{path} exists. Choose another name, or pass --overwrite.")


def as_cell(text: str) -> str:
    """Text for a CSV cell, marked with an apostrophe where a spreadsheet would run it as a formula."""
    return f"'{text}" if text.startswith(_FORMULA_STARTS) and not _NO_FORMULA.fullmatch(text) else text


def from_cell(cell: str) -> str:
    """The inverse of `as_cell`."""
    return cell.removeprefix("'")


def rounded(cell: Any) -> Any:
    return round(cell, 6) if isinstance(cell, float) else cell


def csv_cells(cells: Iterable[Any]) -> list[Any]:
    """Values as a CSV file takes them: text that stays text, and numbers of six decimals."""
    return [as_cell(cell) if isinstance(cell, str) else rounded(cell) for cell in cells]


def csv_line(cells: list[Any]) -> str:
    """A row without its line end. Text that starts with a space is quoted, or readers would trim it."""
    line = io.StringIO()
    spaced = any(isinstance(cell, str) and cell.startswith(" ") for cell in cells)
    csv.writer(line, quoting=csv.QUOTE_NONNUMERIC if spaced else csv.QUOTE_MINIMAL).writerow(cells)
    return line.getvalue().removesuffix("\r\n")
