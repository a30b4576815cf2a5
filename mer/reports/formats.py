"""Tables as CSV, Markdown and LaTeX, in which users' text stays text."""

import re
from collections.abc import Iterable
from pathlib import Path

import pandas as pd

from mer.files import as_cell, write_text
from mer.reports.tables import Rows

_LATEX = {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "±": r"$\pm$",
    "²": "$^2$",
}
_LATEX |= {
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "[": "{[}",
    "]": "{]}",
    "*": "{*}",
}
_LATEX |= {character: f"\\{character}" for character in "&%$#_{}"}
_REMARKS = ("settings", "note")
"""Last columns that are too wide for a page, and so stay out of the LaTeX."""


def file_stems(titles: Iterable[str]) -> dict[str, str]:
    """For each title, a file name of its own in plain letters."""
    stems: dict[str, str] = {}
    for title in titles:
        stem = re.sub(r"[^a-z0-9]+", "-", title.lower()).strip("-")[:80]
        stems[title] = f"{stem}_{len(stems)}" if stem in stems.values() else stem
    return stems


def write_numbers(path: Path, table: pd.DataFrame) -> None:
    cells = table.astype(object).map(lambda cell: as_cell(cell) if isinstance(cell, str) else cell)
    write_text(path, cells.rename(columns=as_cell).to_csv(index=False, lineterminator="\n"))


def write_tables(folder: Path, stem: str, rows: Rows, numbers: pd.DataFrame | None = None) -> None:
    """Write `stem`.md, .csv and .tex. The CSV file holds the unrounded `numbers`, if they are given."""
    write_text(folder / f"{stem}.md", markdown(rows) + "\n")
    write_numbers(
        folder / f"{stem}.csv", pd.DataFrame(rows[1:], columns=rows[0]) if numbers is None else numbers
    )
    if rows[0][-1] in _REMARKS:
        rows = [row[:-1] for row in rows]
    header, *body = (" & ".join(map(_latex, row)) + r" \\" for row in rows)
    lines = [
        rf"\begin{{tabular}}{{{'l' * len(rows[0])}}}",
        r"\hline",
        header,
        r"\hline",
        *body,
        r"\hline",
        r"\end{tabular}",
    ]
    write_text(folder / f"{stem}.tex", "\n".join(lines) + "\n")


def markdown(rows: Rows) -> str:
    header, *body = ([re.sub(r"([\\`*_|<>\[\]&])", r"\\\1", _one_line(cell)) for cell in row] for row in rows)
    return "\n".join(f"| {' | '.join(row)} |" for row in (header, ["---"] * len(header), *body))


def _latex(cell: str) -> str:
    escaped = _one_line(cell).translate(str.maketrans(_LATEX))
    return re.sub(r"(?<![^ (])-(?=\d+\.\d)", "$-$", escaped)


def _one_line(cell: str) -> str:
    return " ".join(cell.split())
