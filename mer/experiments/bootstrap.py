"""Scores of many subsets at once, from each group's sums: for intervals, paired tests and per-song means."""

import numpy as np
import pandas as pd

from mer.metrics import CONSTANT, confusion_scores
from mer.spec import Spec

RESAMPLES = 1000


def rating_sums(table: pd.DataFrame, target: str, by: str) -> np.ndarray:
    """(groups, 8) sums, from which every rating score of any union of the groups follows."""
    true, predicted = table[target], table[f"{target}_pred"].where(table[target].notna())
    true, predicted = true - true.mean(), predicted - true.mean()
    terms = [true.notna(), true, predicted, true**2, predicted**2, true * predicted]
    terms += [(true - predicted).abs(), (true - predicted) ** 2]
    return pd.concat(terms, axis=1, keys=range(len(terms))).groupby(table[by]).sum().to_numpy(float)


def scores_of_sums(sums: np.ndarray) -> dict[str, np.ndarray]:
    """`mer.metrics.rating_scores` for each row of sums; NaN where undefined."""
    count = sums[:, 0]
    with np.errstate(divide="ignore", invalid="ignore"):
        true, predicted, true2, predicted2, product, absolute, squared = sums[:, 1:].T / count
        true_var, predicted_var = true2 - true**2, predicted2 - predicted**2
        true_var = np.where(true_var > CONSTANT * np.maximum(true2, predicted2), true_var, np.nan)
        varies = predicted_var > CONSTANT * np.maximum(true2, predicted2)
        covariance = np.where(varies, product - true * predicted, 0)
        # torchmetrics' concordance takes the variances over n - 1.
        gap = (true - predicted) ** 2 * (count - 1) / count
        return {
            "pearson": np.where(varies, covariance / np.sqrt(true_var * predicted_var), np.nan),
            "mae": absolute,
            "rmse": np.sqrt(squared),
            "r2": 1 - squared / true_var,
            "concordance": 2 * covariance / (true_var + predicted_var + gap),
        }


def class_numbers(spec: Spec, names: pd.Series) -> np.ndarray:
    return pd.Index(spec.classes).get_indexer(names)


def resampled_scores(spec: Spec, table: pd.DataFrame) -> dict[str, np.ndarray]:
    """Each `target/metric` over resamplings of the groups. Tables of the same items get the same resamplings."""
    group, names = pd.factorize(table["group"], sort=True)
    if len(names) < 3:
        return {}
    draws = np.random.default_rng(0).integers(len(names), size=(RESAMPLES, len(names)), dtype=np.int32)
    if spec.job == "class":
        counts = np.zeros((len(names), spec.outputs, spec.outputs))
        np.add.at(
            counts, (group, class_numbers(spec, table["label"]), class_numbers(spec, table["label_pred"])), 1
        )
        totals = _totals(draws, counts.reshape(len(names), -1)).reshape(-1, spec.outputs, spec.outputs)
        return {f"label/{metric}": values for metric, values in confusion_scores(totals).items()}
    return {
        f"{target}/{metric}": values
        for target in spec.targets
        for metric, values in scores_of_sums(_totals(draws, rating_sums(table, target, "group"))).items()
    }


def interval(values: np.ndarray) -> tuple[float, float] | None:
    """The middle 95%, if most resamplings define the score."""
    known = values[np.isfinite(values)]
    if len(known) < len(values) / 2:
        return None
    low, high = np.percentile(known, [2.5, 97.5])
    return float(low), float(high)


def _totals(draws: np.ndarray, sums: np.ndarray) -> np.ndarray:
    return np.stack([np.bincount(draw, minlength=len(sums)) for draw in draws]) @ sums
