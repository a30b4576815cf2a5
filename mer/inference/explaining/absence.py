"""What takes the place of a concept that is absent: its expectation in the training music, given the others."""

from collections.abc import Collection, Mapping
from typing import NamedTuple

import numpy as np

from mer.inference.explaining.concepts import BASIC, Column, gauges

_PENALTY = 5.0
"""In examples. It keeps chance correlations among a few clips from moving much."""
_FARTHEST = 3.0
"""In standard deviations. The examples tell nothing of what goes with a value beyond."""


class Statistics(NamedTuple):
    """What a model knows of its training music, for the values that one of its layers standardises.

    Attributes:
        scale: (dim,) the inverse of each value's standard deviation.
        examples: (examples, dim) standardised values of training music. There may be none.
        average: What the layer gives for `mean`.
    """

    columns: list[Column]
    mean: np.ndarray
    scale: np.ndarray
    examples: np.ndarray
    average: np.ndarray | float = 0.0

    def standardize(self, descriptors: Mapping[str, float]) -> np.ndarray:
        """(dim,) from a recording's mean descriptors; 0 for all other values."""
        values = [
            descriptors.get(column.name, mean) for column, mean in zip(self.columns, self.mean, strict=True)
        ]
        return (np.array(values) - self.mean) * self.scale


class Absence:
    """Takes concepts out of one recording's standardised values.

    Each value is a linear regression on the basic concepts, plus a rest. A basic concept is absent when the
    regression does without it, so all that goes with a fast tempo leaves with the tempo. The rest leaves with the
    value's own concept.

    Args:
        named: Those statistics of the same examples that hold the descriptors; often `own` itself.
        descriptors: The recording's means, by name.
    """

    def __init__(self, own: Statistics, named: Statistics, descriptors: Mapping[str, float]) -> None:
        self._average = own.average
        self._concepts = np.array([column.concept for column in own.columns])
        known = gauges(named.columns) if len(own.examples) else {}
        self._basic = [concept for concept in BASIC if concept in known]
        averaging = np.reshape([known[c] / known[c].sum() for c in self._basic], (-1, len(named.columns))).T
        amounts = named.examples[: len(own.examples)] @ averaging
        spread = amounts.std(0).clip(1e-3) if self._basic else 1
        amounts = (amounts - amounts.sum(0) / max(1, len(amounts))) / spread
        self._amounts = (named.standardize(descriptors) @ averaging / spread).clip(-_FARTHEST, _FARTHEST)
        self._gram = amounts.T @ amounts + _PENALTY * np.eye(len(self._basic))
        self._products = amounts.T @ own.examples

    def __call__(self, present: Collection[str]) -> tuple[np.ndarray, np.ndarray]:
        """Which (dim,) values are kept, and not set to 0; and what is then added to each."""
        kept = np.isin(self._concepts, list(present))
        added = self._expected(present) - np.where(kept, self._expected(self._basic), -self._average)
        return kept, added.astype(np.float32)

    def _expected(self, present: Collection[str]) -> np.ndarray:
        given = np.isin(self._basic, list(present))
        return np.linalg.solve(self._gram[given][:, given], self._amounts[given]) @ self._products[given]
