"""From a model's outputs for a recording to its `Prediction`."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np

from mer.inference.card import Card
from mer.inference.prediction import Prediction


def as_prediction(
    card: Card, file: str | None, seconds: float, rows: np.ndarray, listen: Callable[[], Iterator[np.ndarray]]
) -> Prediction:
    """`rows` holds each step's or the whole clip's outputs, then any mood words' logits; NaN where there are none."""
    names, rated = card.spec.names, ~np.isnan(rows[:, 0])
    rows[:, np.flatnonzero(card.untrained)] = np.nan
    mean = mean_of_rated(rows, rated)
    values = _by_name(names, mean[: len(names)])
    return Prediction(
        file,
        seconds,
        values,
        rows[:, : len(names)] if card.spec.over_time else None,
        card.spec,
        listen,
        moods=_by_name(card.moods, _probability(mean[len(names) :])),
        mood_curve=_probability(rows[:, len(names) :]) if card.moods else None,
        intervals={target: _interval(card, target, values[target]) for target in card.intervals},
    )


def mean_of_rated(rows: np.ndarray, rated: np.ndarray | None = None) -> np.ndarray:
    """The mean of the `rated` rows, by default those that are not NaN; NaN if there are none."""
    rated = ~np.isnan(rows[:, 0]) if rated is None else rated
    return rows[rated].mean(0, dtype=float) if rated.any() else rows[0]


def _interval(card: Card, target: str, value: float | None) -> tuple[float, float] | None:
    if value is None:
        return None
    spec = card.spec
    scale = spec.scales[spec.targets.index(target)] if spec.scale_stated else (-np.inf, np.inf)
    low, high = np.add(value, card.intervals[target]).clip(*scale).tolist()
    return low, high


def _by_name(names: Sequence[str], values: np.ndarray) -> dict[str, float | None]:
    return {
        name: None if np.isnan(value) else float(value) for name, value in zip(names, values, strict=True)
    }


def _probability(logits: np.ndarray) -> np.ndarray:
    return (1 + np.tanh(logits / 2)) / 2
