"""Reading the table that `mer predict` wrote, also after a spreadsheet has saved it again."""

import os
import re
import shlex
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from mer.data.sheet import Sheet, read_sheet
from mer.files import as_cell, from_cell
from mer.library.journal import Journal
from mer.messages import MerError

_PROBES = 200
# How a byte of a name that is not UTF-8 stands in the table.
_ESCAPED_BYTE = re.compile(r"\\u(dc[89a-f][0-9a-f])")


@dataclass(frozen=True, eq=False)
class Table:
    """One entry for each song, in the table's order. Numbers are NaN where a cell is empty.

    Attributes:
        files: Absolute paths. A file need not exist, as when its drive is not mounted.
        seconds: All NaN if the table has no such column.
        quadrants: happy, tense, sad or calm; empty where the table gives none.
        moods: From 0 to 1, by the word without `mood_`; empty unless the table was made with `--moods`.
    """

    path: Path
    files: list[Path]
    valence: np.ndarray
    arousal: np.ndarray
    seconds: np.ndarray
    quadrants: list[str]
    moods: dict[str, np.ndarray]


def read_table(path: str | os.PathLike[str]) -> Table:
    """The songs of a table with valence and arousal. A table of curves gives each song's mean."""
    sheet = read_sheet(Path(path), ["file"])
    arousal = sheet.find("arousal", "energy")
    if not arousal or not sheet.find("valence"):
        command = f"mer predict FOLDER --output {shlex.quote(str(path))}"
        raise MerError(f"{path} has no valence and arousal. Make it with `{command}`.")
    folder, names = read_names(sheet)
    # A spreadsheet's row of totals is no song.
    rows = [row for row, name in enumerate(names) if os.path.splitext(name)[1] or (folder / name).is_file()]
    if not rows:
        raise MerError(f"{path} names no audio files in its column `file`.")
    sheet, names = sheet.select(rows), [names[row] for row in rows]
    songs: dict[str, int] = {}
    song = np.array([songs.setdefault(os.path.normpath(os.path.join(folder, n)), len(songs)) for n in names])

    def mean(column: str) -> np.ndarray:
        values = sheet.numbers(column, allow_empty=True)
        with np.errstate(invalid="ignore"):
            return np.bincount(song, np.nan_to_num(values)) / np.bincount(song, ~np.isnan(values))

    seconds = np.full(len(songs), np.nan)
    if length := sheet.find("seconds", "time"):
        np.fmax.at(seconds, song, sheet.numbers(length, allow_empty=True))
    stated = sheet.find("quadrant") and not sheet.find("time")
    quadrants = dict(zip(song.tolist(), sheet.cells("quadrant"), strict=True)) if stated else {}
    return Table(
        Path(path),
        list(map(Path, songs)),
        mean("valence"),
        mean(arousal),
        seconds,
        [quadrants.get(number, "").lower() for number in range(len(songs))],
        {name.removeprefix("mood_"): mean(name) for name in sheet.names if name.startswith("mood_")},
    )


def read_names(sheet: Sheet, otherwise: Path | None = None) -> tuple[Path, list[str]]:
    """The folder from which the table's relative paths start, and each row's path.

    Paths stand in the table as they were typed, so they start where `mer predict` ran, which its journal
    records. Without one, or if no file is there, they start where most of them lead to a file: in the table's
    folder, the current one, or one above the table.

    Args:
        otherwise: The folder to take if nothing speaks for any; by default the table's.
    """
    column = sheet.index("file")
    cells = zip(sheet.rows, sheet.cells("file"), strict=True)
    pairs = [(row[column], tidy) for row, tidy in cells]
    if empty := [row for row, (_, tidy) in enumerate(pairs) if not tidy]:
        raise sheet.error(empty[0], "`file` is empty. Fill it in, or remove the row.")
    spellings = {pair: _spellings(*pair) for pair in dict.fromkeys(pairs)}
    relative = [names for names in spellings.values() if not os.path.isabs(names[0])]
    probes = relative[:: len(relative) // _PROBES + 1]

    def hits(folder: Path) -> int:
        return sum(_existing(folder, names) is not None for names in probes)

    home, recorded = Path(os.path.realpath(sheet.path)).parent, Journal(sheet.path).folders
    folder = next(filter(hits, recorded), None) or max([home, Path.cwd(), *home.parents], key=hits)
    if not hits(folder):
        folder = [*recorded, otherwise or home][0]
    chosen = {pair: (names[1:] and _existing(folder, names)) or names[0] for pair, names in spellings.items()}
    return folder, [chosen[pair] for pair in pairs]


def _spellings(cell: str, tidy: str) -> list[str]:
    """What a cell may stand for, the likeliest first. Spaces and invisible marks may be part of a name."""
    name = from_cell(cell) if as_cell(from_cell(cell)) == cell else cell
    name = _ESCAPED_BYTE.sub(lambda match: chr(int(match[1], 16)), name)
    forms = (unicodedata.normalize(form, tidy) for form in ("NFC", "NFD"))
    return list(dict.fromkeys([name, tidy, tidy.replace("\\", "/"), *forms]))


def _existing(folder: Path, names: Sequence[str]) -> str | None:
    return next((name for name in names if os.path.exists(os.path.join(folder, name))), None)
