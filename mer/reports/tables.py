"""Scores as rows of text, for the terminal and the pages alike."""

import itertools
import math
from collections.abc import Callable, Iterable, Sequence

import pandas as pd

from mer.targets import Scores, Spec

Rows = list[list[str]]

TITLES = {
    "pearson": "r",
    "mae": "MAE",
    "rmse": "RMSE",
    "r2": "R²",
    "concordance": "concordance",
    "accuracy": "accuracy",
    "uar": "UAR",
    "precision": "precision",
    "f1": "F1",
    "roc_auc": "ROC-AUC",
    "pr_auc": "PR-AUC",
}


def number(value: float | None, key: str = "") -> str:
    """Three decimals; five where `key` names an error, and it is as small as a forecast's."""
    if value is None or math.isnan(value):
        return "undefined"
    small = abs(value) < 0.1 and {"mae", "rmse"} & set(key.split("/"))
    return f"{value:z.{5 if small else 3}f}"


def key_title(key: str) -> str:
    """`valence/per_song/pearson` as `valence per song r`."""
    *names, metric = key.removeprefix("label/").split("/")
    return " ".join(
        [*("per song" if name == "per_song" else name for name in names), TITLES.get(metric, metric)]
    )


def with_interval(score: Iterable[float], key: str = "") -> str:
    value, low, high = score
    ends = f" ({number(low, key)} to {number(high, key)})" if math.isfinite(low) else ""
    return number(value, key) + ends


def with_spread(mean: float | None, spread: float | None, key: str = "") -> str:
    text = number(mean, key)
    return text if mean is None or spread is None else f"{text} ± {spread:.{len(text.partition('.')[2])}f}"


def cell(scores: Scores, key: str) -> str:
    return number(scores.get(key), key)


def bounds(scores: Scores, key: str) -> str:
    return f"{cell(scores, f'{key}/low')} to {cell(scores, f'{key}/high')}" if f"{key}/low" in scores else ""


def baseline_names(scores: Scores) -> list[str]:
    return list(dict.fromkeys(key.split("/")[1] for key in scores if key.startswith("baseline/")))


def score_rows(spec: Spec, scores: Scores, names: Sequence[str] = ()) -> Rows:
    """Each target's scores on each part, with intervals, beside the baselines."""
    metrics = spec.metric_names
    parts = {part: part for part in ("val", "test") if f"{part}/score" in scores}
    parts |= {f"baseline/{name}": f"{name} baseline" for name in baseline_names(scores)}
    rows = [["", "", *(TITLES[metric] for metric in metrics)]]
    for target in names or spec.scored:
        for prefix, title in parts.items():
            keys = [f"{prefix}/{target}/{metric}" for metric in metrics]
            rows.append(
                [target.removeprefix(f"{spec.scored[0]}/"), title, *(cell(scores, key) for key in keys)]
            )
            if any(intervals := [bounds(scores, key) for key in keys]):
                rows.append(["", "  95% interval", *intervals])
            if f"folds/{keys[0]}/mean" in scores:
                spreads = [
                    with_spread(scores.get(f"folds/{key}/mean"), scores.get(f"folds/{key}/std"), key)
                    for key in keys
                ]
                rows.append(["", "  mean of folds", *spreads])
            songs = [f"{prefix}/{target}/per_song/{metric}" for metric in metrics]
            if songs[0] in scores and prefix != "val":
                rows.append(
                    ["", "  mean of songs", *(cell(scores, key) if key in scores else "" for key in songs)]
                )
        for key, title in ((target, "raters' ceiling"), (f"{target}/per_song", "  within a song")):
            if f"ceiling/{key}/pearson" in scores:
                cells = (cell(scores, f"ceiling/{key}/{m}") if m == "pearson" else "" for m in metrics)
                rows.append([target * (key == target), title, *cells])
    return rows


def corpus_rows(spec: Spec, scores: Scores) -> Rows:
    """`score_rows` of each corpus, in its own units, for the targets that it has."""
    rows: Rows = []
    for corpus in spec.corpora:
        prefix = f"corpus/{corpus.name}/"
        own = {key.removeprefix(prefix): value for key, value in scores.items() if key.startswith(prefix)}
        part = "test" if "test/score" in own else "val"
        names = [
            t for t in spec.scored if any(own.get(f"{part}/{t}/{m}") is not None for m in spec.metric_names)
        ]
        header, *body = score_rows(spec, own, names)
        rows += [["corpus", *header]] * (not rows) + [
            [corpus.name * bool(row[0]), *row] for row in body if names
        ]
    return rows


def coverage_rows(spec: Spec, scores: Scores) -> Rows:
    """How often the intervals hold the test ratings, and how wide they are in each corpus's own units."""
    rows = [["", "of", "coverage", "mean width"]]
    for corpus in [corpus.name for corpus in spec.corpora] or [""]:
        prefix = f"corpus/{corpus}/" * bool(corpus)
        timed = spec.over_time and not getattr(spec.corpus(corpus), "whole_clips", False)
        units = {"": "each step", "whole_song/": "whole songs"} if timed else {"": "clips"}
        for target, (unit, title) in itertools.product(spec.targets, units.items()):
            key = f"{prefix}test/{target}/{unit}"
            if scores.get(f"{key}coverage") is not None:
                name = f"{corpus}: {target}" if corpus else target
                rows.append([name, title, cell(scores, f"{key}coverage"), cell(scores, f"{key}width")])
    return rows


def step_rows(spec: Spec, scores: Scores, part: str) -> Rows:
    """A forecast's RMSE at each step ahead."""
    sources = {part: "model"} | {f"baseline/{name}": name for name in baseline_names(scores)}
    pairs = [(target, prefix) for target in spec.targets for prefix in sources]
    return [["step", *(f"{target}, {sources[prefix]}" for target, prefix in pairs)]] + [
        [str(step), *(cell(scores, f"{prefix}/{target}/step{step}/rmse") for target, prefix in pairs)]
        for step in range(1, spec.horizon + 1)
    ]


def fold_rows(spec: Spec, scores: Scores, folds: list[int], part: str) -> Rows:
    keys = [(target, metric) for target in spec.scored for metric in spec.metric_names]
    return [["fold", *(f"{target} {TITLES[metric]}" for target, metric in keys)]] + [
        [str(fold), *(cell(scores, f"fold{fold}/{part}/{target}/{metric}") for target, metric in keys)]
        for fold in folds
    ]


def importance_rows(spec: Spec, importance: pd.DataFrame) -> Rows:
    targets, key = importance["target"].unique(), "rmse" * bool(spec.horizon)
    cells = {(row.features, row.target): with_interval(row[-3:], key) for row in importance.itertuples()}
    return [["features", *targets]] + [
        [name, *(cells[name, target] for target in targets)] for name in importance["features"].unique()
    ]


def frame_rows(first: str, table: pd.DataFrame, title: Callable[[str], str] = str) -> Rows:
    """A table with its index as the `first` column."""
    return [[first, *map(title, table.columns)]] + [
        [
            str(name),
            *(number(v, key) if isinstance(v, float) else str(v) for key, v in zip(table, row, strict=True)),
        ]
        for name, *row in table.itertuples()
    ]
