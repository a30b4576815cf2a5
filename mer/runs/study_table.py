"""A study's table, with the paper's figures beside ours, and the numbers of its figure."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from mer.reports import tables
from mer.runs.study import Study, Trial
from mer.targets import Scores, Spec
from mer.targets.plane import plain_name


def study_rows(study: Study, trials: Sequence[Trial], reasons: Mapping[Path, str]) -> tables.Rows:
    """A row for each variation: test scores, as mean ± standard deviation where there are several seeds."""
    done = [trial for trial in trials if trial.folder.finished]
    spec = done[0].folder.outcome().spec
    keys = _keys(study, spec)
    quoted = [
        key for key in keys if any(f"{plain_name(key[0])}/{key[1]}" in v.paper for v in study.variations)
    ]
    # Windows differ between the rows of a forecast study, so each row carries its own baseline.
    last = [key for key in keys if spec.horizon and key[1] == "rmse"]

    rows = [["", *(_title(*key) for key in keys), *(f"last label: {_title(*key)}" for key in last)]]
    rows[0] += [*(f"paper: {_title(*key)}" for key in quoted), "note"]
    for variation in study.variations:
        own = [trial for trial in trials if trial.variation is variation]
        scores = [trial.folder.scores() for trial in own if trial.folder.finished]
        cells = [_cell(scores, f"test/{target}/{metric}") for target, metric in keys]
        cells += [_cell(scores[:1], f"baseline/last/{target}/{metric}") for target, metric in last]
        cells += [str(variation.paper.get(f"{plain_name(target)}/{metric}", "")) for target, metric in quoted]
        notes = dict.fromkeys(reasons[trial.folder.path] for trial in own if trial.folder.path in reasons)
        rows.append([variation.name, *cells, " ".join(notes)])
    first = done[0].folder.scores()
    for name in () if last else tables.baseline_names(first):
        cells = [_cell([first], f"baseline/{name}/{target}/{metric}") for target, metric in keys]
        rows.append([f"{name} baseline", *cells, *[""] * (len(quoted) + 1)])
    return rows if any(row[-1] for row in rows[1:]) else [row[:-1] for row in rows]


def study_numbers(study: Study, trials: Sequence[Trial]) -> pd.DataFrame:
    """A row for each finished run and score, with the paper's figure and the first baseline's."""
    done = [trial for trial in trials if trial.folder.finished]
    keys, rows = _keys(study, done[0].folder.outcome().spec), []
    for trial in done:
        scores = trial.folder.scores()
        baseline = tables.baseline_names(scores)[0]
        rows += [
            {
                "score": _title(target, metric),
                "variation": trial.variation.name,
                "seed": trial.seed,
                "test": scores.get(f"test/{target}/{metric}"),
                "low": scores.get(f"test/{target}/{metric}/low"),
                "high": scores.get(f"test/{target}/{metric}/high"),
                "baseline": scores.get(f"baseline/{baseline}/{target}/{metric}"),
                "paper": trial.variation.paper.get(f"{plain_name(target)}/{metric}"),
            }
            for target, metric in keys
        ]
    return pd.DataFrame(rows).astype(dict.fromkeys(("test", "low", "high", "baseline"), float))


def _keys(study: Study, spec: Spec) -> list[tuple[str, str]]:
    return [(target, metric) for target in spec.scored for metric in study.metrics or [spec.headline]]


def _title(target: str, metric: str) -> str:
    return tables.key_title(f"{target}/{metric}")


def _cell(scores: Sequence[Scores], key: str) -> str:
    known = [value for each in scores if (value := each.get(key)) is not None]
    if not known:
        return "undefined" if scores else ""
    spread = float(np.std(known, ddof=1)) if len(known) > 1 else None
    return tables.with_spread(float(np.mean(known)), spread, key)
