"""Scores of a whole split by torchmetrics. A score that is undefined is None, never NaN."""

import math
import warnings
from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor
from torchmetrics.functional import classification, regression

Scores = dict[str, float | None]

RATING_METRICS: dict[str, Callable[[Tensor, Tensor], Tensor]] = {
    "pearson": regression.pearson_corrcoef,
    "mae": regression.mean_absolute_error,
    "rmse": lambda predicted, true: regression.mean_squared_error(predicted, true, squared=False),
    "r2": regression.r2_score,
    "concordance": regression.concordance_corrcoef,
}
CLASS_METRICS = ("accuracy", "uar", "precision", "f1")
CONSTANT = 1e-12
"""A variance below this share of the mean square is rounding, not signal."""


def defined(value: float | np.floating | Tensor) -> float | None:
    return float(value) if math.isfinite(value) else None


def rating_scores(predicted: np.ndarray, true: np.ndarray) -> Scores:
    """One target's scores over its rated items."""
    rated = np.isfinite(true)
    scores: Scores = dict.fromkeys(RATING_METRICS)
    if not rated.any():
        return scores
    pair = [torch.from_numpy(values[rated].astype(np.float64)) for values in (predicted, true)]
    predicted_varies, true_varies = (v.var(correction=0) > CONSTANT * v.square().mean() for v in pair)
    names = ["mae", "rmse"]
    if true_varies:
        scores["concordance"] = 0.0
        names += ["r2", "pearson", "concordance"] if predicted_varies else ["r2"]
        # torchmetrics takes a small variance for none, and no relative score depends on the unit.
        unit = pair[1].std()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        for name in names:
            operands = pair if name in ("mae", "rmse") else [values / unit for values in pair]
            scores[name] = defined(RATING_METRICS[name](*operands).squeeze())
    return scores


def confusion(predicted: np.ndarray, true: np.ndarray, classes: int) -> np.ndarray:
    """(true, predicted) counts."""
    ours, theirs = (torch.tensor(values, dtype=torch.long) for values in (predicted, true))
    return classification.multiclass_confusion_matrix(ours, theirs, max(2, classes)).numpy()[
        :classes, :classes
    ]


def class_scores(predicted: np.ndarray, true: np.ndarray, classes: int) -> Scores:
    scores = confusion_scores(confusion(predicted, true, classes))
    return {name: defined(value.item()) for name, value in scores.items()}


def confusion_scores(counts: np.ndarray) -> dict[str, np.ndarray]:
    """Scores of (..., true, predicted) counts. UAR is over the classes that occur; macro precision and F1
    are over those that occur or are predicted, as in scikit-learn."""
    hits, true, predicted = np.diagonal(counts, axis1=-2, axis2=-1), counts.sum(-1), counts.sum(-2)

    def mean(share: np.ndarray, whole: np.ndarray, counted: np.ndarray) -> np.ndarray:
        return (share / np.maximum(whole, 1)).sum(-1) / (counted > 0).sum(-1)

    return {
        "accuracy": hits.sum(-1) / true.sum(-1),
        "uar": mean(hits, true, true),
        "precision": mean(hits, predicted, true + predicted),
        "f1": mean(2 * hits, true + predicted, true + predicted),
    }
