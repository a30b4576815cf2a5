"""What explaining needs of a model that has heard one recording."""

from collections.abc import Collection
from typing import Protocol

import numpy as np

FLAT_DB = -80.0
"""The packaged model's levels are held below this to take out their movement. It is still audible."""


class Hearing(Protocol):
    """A recording's features, computed once, and the model's answer to parts of them.

    An answer is (steps, outputs) for a curve, else (1, outputs). It is NaN where there is no rating.

    Attributes:
        concepts: Those that the model's features measure, and `LEARNT`.
        has_average: Whether the model knows the average of all its features over its training music.
    """

    concepts: list[str]
    has_average: bool

    def with_only(self, present: Collection[str]) -> np.ndarray:
        """The answer when all other concepts are as in average training music."""

    def without(self, start: int, stop: int) -> np.ndarray:
        """The answer when these steps are cut out."""

    def words(self, rated: np.ndarray) -> dict[str, str]:
        """As `mer.inference.explaining.concepts.describe`, over the `rated` rows of the answer."""
