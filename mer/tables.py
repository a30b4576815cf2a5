"""A run folder's tables of predictions as CSV files."""

from collections import defaultdict
from pathlib import Path

import pandas as pd

from mer.files import as_cell, from_cell, write_text

_TEXT = ("id", "corpus", "group", "label", "label_pred", "baseline")


def write_table(path: Path, table: pd.DataFrame) -> None:
    text = {name: table[name].map(as_cell) for name in _TEXT if name in table}
    write_text(path, table.assign(**text).rename(columns=as_cell).to_csv(index=False, lineterminator="\n"))


def read_table(path: Path) -> pd.DataFrame:
    """Only an empty number is missing: a class or a clip may be called `None` or `NA`."""
    types: dict[str, type] = defaultdict(
        lambda: float, {"fold": int, "step": int} | dict.fromkeys(_TEXT, str)
    )
    table = pd.read_csv(path, dtype=types, keep_default_na=False, na_values=[""])
    text = {name: table[name].fillna("").map(from_cell) for name in _TEXT if name in table}
    return table.assign(**text).rename(columns=from_cell)
