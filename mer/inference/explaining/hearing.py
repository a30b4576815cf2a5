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
        answer: For the whole recording.
        concepts: Those that the model's features measure, and `LEARNT`.
        words: For each concept that is clearly high or low in the recording.
        has_average: Whether the model knows the average of all its features over its training music.
    """

    answer: np.ndarray
    concepts: list[str]
    words: dict[str, str]
    has_average: bool

    def with_only(self, present: Collection[str]) -> np.ndarray:
        """The answer when all other concepts are absent, as `Absence` has it."""

    def without(self, start: int, stop: int) -> np.ndarray:
        """The answer when these steps are cut out."""
