"""The user's own table: a `file` column and ratings or a `label`; optionally time, group, split and rater."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import TypeVar

from mer.data.locate import fold_name, locate_audio
from mer.data.manifest import PART_NAMES, Clip, Kind, Manifest, Part
from mer.data.sheet import SUFFIXES, Sheet, column_name, read_sheet
from mer.data.sources.ratings import Ratings, read_ratings
from mer.data.sources.request import Request, check_kind, usual_targets
from mer.messages import MerError, listing

T = TypeVar("T")

_FILE = ("file", "file_name", "file_path", "path")
_TIME = ("time", "time_s", "time_sec", "time_seconds")
_GROUP = ("group", "group_id", "speaker", "speaker_id")
_RELATED = ("song", "work", "piece", "film", "album", "artist")
_SUMMARIES = ("total", "grand_total", "sum", "mean", "average")
_NOT_RATINGS = (*_FILE, *_TIME, *_GROUP, "split", "rater", "genre", "label")


def open_table(root: Path) -> Sheet:
    """The table at `root`, or the only one in that folder."""
    if root.is_dir():
        names = sorted(path.name for path in root.iterdir() if path.suffix.lower() in SUFFIXES)
        names = [name for name in names if not name.startswith((".", "~$"))]
        if len(names) != 1:
            raise MerError(
                f"{root} is a folder with {f'the tables {listing(names)}' if names else 'no table'}. "
                "Give a table's file as --data.root, or name the folder's layout with --data.source."
            )
        root /= names[0]
    return read_sheet(root, _FILE)


def kinds(sheet: Sheet) -> tuple[Kind, ...]:
    if sheet.find(*_TIME):
        return ("curves",)
    if not sheet.find("label"):
        return ("ratings",)
    if usual_targets(sheet.names):
        return ("ratings", "classes")
    return ("classes", "ratings") if _rating_names(sheet) else ("classes",)


def read(root: Path, request: Request) -> Manifest:
    sheet = open_table(root)
    _check_kind(sheet, request)
    folder = sheet.path.parent
    names = sheet.texts(sheet.find(*_FILE) or "file")
    found = locate_audio(folder, {name: sheet.where(row) for name, row in _first_rows(names).items()})
    ids = [found[name] for name in names]
    first_rows = _first_rows(ids)
    for clip, row in first_rows.items():
        if column_name(clip) in _SUMMARIES and not (folder / clip).exists():
            raise sheet.error(row, f"{clip!r} sums up the other rows, and is no audio file. Remove the row.")
    notes: list[str] = []

    def of_clips(column: str, values: Sequence[T]) -> dict[str, T]:
        for row, (clip, value) in enumerate(zip(ids, values, strict=True)):
            if value != values[first := first_rows[clip]]:
                other = f"{values[first]!r} in row {sheet.lines[first]}"
                raise sheet.error(row, f"{clip} has the {column} {value!r} here, but {other}.")
        return {clip: values[row] for clip, row in first_rows.items()}

    def spelled_alike(column: str, values: Sequence[str]) -> list[str]:
        spelling = _usual_spellings(values)
        if changes := [f"{old!r} as {new!r}" for old, new in spelling.items() if old != new]:
            notes.append(f"{sheet.path.name}: in `{column}`, read {listing(changes)}.")
        return [spelling[value] for value in values]

    grouped_by = _group_column(sheet, request)
    groups = of_clips(grouped_by, spelled_alike(grouped_by, sheet.texts(grouped_by))) if grouped_by else {}
    if not (grouped_by or request.group or _is_used(sheet, "split")) and (related := sheet.find(*_RELATED)):
        cells = sheet.cells(related)
        if len({cells[row] for row in first_rows.values()}) < len(first_rows):
            notes.append(
                f"Clips of one {related} may fall on two sides; --data.group {related} keeps them together."
            )
    parts = of_clips("split", _parts(sheet)) if _is_used(sheet, "split") else {}
    genres = {}
    if _is_used(sheet, "genre"):
        cells = sheet.cells("genre")
        genres = {clip: fold_name(cells[row]) or None for clip, row in first_rows.items()}
    rater = "rater" if _is_used(sheet, "rater") else None

    targets: tuple[str, ...] = ()
    scales = None
    labels: dict[str, str] = {}
    ratings = Ratings([], {}, ())
    if request.kind == "classes":
        votes = spelled_alike("label", sheet.texts("label"))
        labels = _majorities(sheet, ids, votes) if rater else of_clips("label", votes)
    else:
        targets = _targets(sheet, request)
        scales = (request.scale,) * len(targets) if request.scale else None
        if len(targets) == 1 and not request.targets:
            notes.append(f"Only {targets[0]} is read from {sheet.path.name}; --data.targets names others.")
        ratings = read_ratings(sheet, ids, targets, scales, time=sheet.find(*_TIME), rater=rater)

    clips = tuple(
        Clip(
            id=clip,
            path=folder / clip,
            where=sheet.where(row),
            group=groups.get(clip, clip),
            ratings=ratings.values[i] if targets else None,
            label=labels.get(clip),
            part=parts.get(clip),
            genre=genres.get(clip),
        )
        for i, (clip, row) in enumerate(first_rows.items())
    )
    return Manifest(
        request.kind,
        clips,
        targets,
        scales,
        grouped_by=grouped_by or "clip",
        agreement=ratings.agreement,
        notes=(*notes, *ratings.notes),
    )


def _check_kind(sheet: Sheet, request: Request) -> None:
    if sheet.find(*_TIME):
        hint = " (it has a `time` column)"
    elif request.kind == "ratings":
        if request.targets:
            return
        hint = " (no column holds ratings)"
    else:
        hint = f" (it has no `{'time' if request.kind == 'curves' else 'label'}` column)"
        if request.kind == "classes" and not _rating_names(sheet):
            sheet.index("label")
    check_kind(str(sheet.path), request.kind, kinds(sheet), hint)


def _rating_names(sheet: Sheet) -> list[str]:
    return [name for name in sheet.numeric_names() if name not in _NOT_RATINGS]


def _targets(sheet: Sheet, request: Request) -> tuple[str, ...]:
    if targets := tuple(map(column_name, request.targets)) or usual_targets(sheet.names):
        return targets
    numeric = _rating_names(sheet)
    raise MerError(
        f"{sheet.path} has no column `valence`, `arousal` or `energy`. Name the ratings with --data.targets; "
        + (f"its numeric columns are {listing(numeric, 12)}." if numeric else "no column holds numbers.")
    )


def _is_used(sheet: Sheet, column: str) -> bool:
    return bool(sheet.find(column)) and any(sheet.cells(column))


def _group_column(sheet: Sheet, request: Request) -> str | None:
    if request.group is None:
        return next((column for column in _GROUP if _is_used(sheet, column)), None)
    column = column_name(request.group)
    return None if column == "file" or (column == "clip" and not sheet.find(column)) else column


def _first_rows(values: Sequence[str]) -> dict[str, int]:
    rows: dict[str, int] = {}
    for row, value in enumerate(values):
        rows.setdefault(value, row)
    return rows


def _usual_spellings(values: Sequence[str]) -> dict[str, str]:
    """For values that differ only in case or spacing, the commonest among them."""
    counts = Counter(values)
    usual: dict[str, str] = {}
    return {
        value: usual.setdefault(" ".join(fold_name(value).split()), value)
        for value in sorted(counts, key=lambda value: (-counts[value], value.swapcase()))
    }


def _parts(sheet: Sheet) -> list[Part]:
    cells = sheet.texts("split")
    for cell, row in _first_rows(cells).items():
        if cell.lower() not in PART_NAMES:
            raise sheet.error(row, f"`split` is {cell!r}; it must be train, val or test.")
    return [PART_NAMES[cell.lower()] for cell in cells]


def _majorities(sheet: Sheet, ids: Sequence[str], labels: Sequence[str]) -> dict[str, str]:
    """The class that most of each clip's raters chose."""
    choices: dict[str, dict[str, str]] = defaultdict(dict)
    for row, (clip, rater, label) in enumerate(zip(ids, sheet.texts("rater"), labels, strict=True)):
        if (earlier := choices[clip].setdefault(rater.casefold(), label)) != label:
            raise sheet.error(row, f"the rater {rater} gave {clip} both {earlier!r} and {label!r}.")
    majorities = {}
    for clip, chosen in choices.items():
        (winner, votes), *others = Counter(chosen.values()).most_common(2)
        if others and others[0][1] == votes:
            tie = f"as many raters call {clip} {winner!r} as {others[0][0]!r}"
            raise sheet.error(ids.index(clip), f"{tie}. Settle the tie, or remove the clip.")
        majorities[clip] = winner
    return majorities
