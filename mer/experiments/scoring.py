"""From tables of predictions to the flat keys of `metrics.json`."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from mer.experiments import bootstrap
from mer.metrics import CLASS_METRICS, RATING_METRICS, Scores, class_scores, rating_scores
from mer.spec import Spec

HEADLINE = {"clip": "concordance", "curve": "concordance", "forecast": "rmse", "class": "uar"}
"""What runs are ranked by."""


def outputs(spec: Spec) -> tuple[str, ...]:
    return ("label",) if spec.job == "class" else spec.targets


def metric_names(spec: Spec) -> tuple[str, ...]:
    return CLASS_METRICS if spec.job == "class" else tuple(RATING_METRICS)


def headline(spec: Spec, scores: Mapping[str, Any]) -> Any:
    """One number, or one for each resampling, where higher is better: the mean over the defined targets."""
    values = [scores.get(f"{target}/{HEADLINE[spec.job]}") for target in outputs(spec)]
    known = [value for value in values if value is not None and np.isfinite(value).any()]
    return (-1 if spec.job == "forecast" else 1) * sum(known) / len(known) if known else None


def score_part(spec: Spec, part: str, table: pd.DataFrame) -> Scores:
    """Pooled scores; for curves also their mean over songs, and for forecasts those of each step."""
    scores = _pooled(spec, table)
    scores["score"] = headline(spec, scores)
    for target in spec.targets if spec.over_time else ():
        for metric, values in bootstrap.scores_of_sums(bootstrap.rating_sums(table, target, "id")).items():
            # A song's labels vary so little that its own R² runs into the negative thousands.
            if metric == "r2":
                continue
            known = values[np.isfinite(values)]
            scores[f"{target}/per_song/{metric}"] = float(known.mean()) if len(known) else None
    if spec.job == "forecast":
        for step, rows in table.groupby("step"):
            scores |= {f"/step{step}/".join(k.rsplit("/", 1)): v for k, v in _pooled(spec, rows).items()}
    return {f"{part}/{key}": value for key, value in scores.items()}


def score_run(spec: Spec, parts: Mapping[str, pd.DataFrame], baselines: pd.DataFrame) -> Scores:
    """All of a run's scores. Intervals, baselines and folds are those of the last of the `parts`."""
    scores: Scores = {}
    for part, table in parts.items():
        scores |= score_part(spec, part, table)
    for key, values in bootstrap.resampled_scores(spec, table).items():
        if scores[f"{part}/{key}"] is not None and (bounds := bootstrap.interval(values)):
            scores |= {f"{part}/{key}/low": bounds[0], f"{part}/{key}/high": bounds[1]}
    for name, rows in baselines.groupby("baseline", sort=False):
        scores |= score_part(spec, f"baseline/{name}", rows)
    by_fold = {fold: _pooled(spec, rows) for fold, rows in table.groupby("fold")}
    if len(by_fold) > 1:
        for key in next(iter(by_fold.values())):
            scores |= {f"fold{fold}/{part}/{key}": each[key] for fold, each in by_fold.items()}
            known = np.array([each[key] for each in by_fold.values() if each[key] is not None])
            scores[f"folds/{part}/{key}/mean"] = float(known.mean()) if len(known) else None
            scores[f"folds/{part}/{key}/std"] = float(known.std(ddof=1)) if len(known) > 1 else None
    return scores


def _pooled(spec: Spec, table: pd.DataFrame) -> Scores:
    if spec.job == "class":
        predicted, true = (bootstrap.class_numbers(spec, table[name]) for name in ("label_pred", "label"))
        return {f"label/{name}": score for name, score in class_scores(predicted, true, spec.outputs).items()}
    return {
        f"{target}/{name}": score
        for target in spec.targets
        for name, score in rating_scores(table[f"{target}_pred"].to_numpy(), table[target].to_numpy()).items()
    }
