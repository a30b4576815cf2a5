"""What a model takes and gives."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

STEP_SECONDS = 0.5
"""Step `i` of a curve is the half second that ends at `(i + 1) * STEP_SECONDS`."""

Job = Literal["clip", "curve", "forecast", "class"]
"""Ratings of a clip; a curve from audio alone (recognition); a curve from its past; a class."""

JOB_NAMES: dict[Job, str] = {
    "clip": "Ratings of clips",
    "curve": "Recognition: curves from audio alone",
    "forecast": "Forecast: curves from past labels and audio",
    "class": "Classes of clips",
}


def plain_name(target: str) -> str:
    """Some data sets call arousal energy."""
    return "arousal" if target.lower() == "energy" else target.lower()


def plane(targets: Sequence[str]) -> tuple[int, int] | None:
    """Where valence and arousal are among the targets, if both are."""
    names = [plain_name(target) for target in targets]
    return (names.index("valence"), names.index("arousal")) if {"valence", "arousal"} <= set(names) else None


def count_steps(samples: int, sample_rate: int) -> int:
    """Steps in a recording. The last counts if half of it is there, so codec padding adds none."""
    hop = round(sample_rate * STEP_SECONDS)
    return max(1, (samples + hop // 2) // hop)


def step_times(steps: int) -> np.ndarray:
    """The second at which each step ends."""
    return np.arange(1, steps + 1) * STEP_SECONDS


@dataclass(frozen=True)
class Spec:
    """All that prediction needs beside the network. Networks see ratings on 0..1.

    Attributes:
        scales: The lowest and highest rating of each target, in the labels' units.
        scale_stated: Whether those are the rating scale's own bounds, and so have a meaningful middle,
            rather than the range of the training ratings.
        context: Steps that a forecast looks back on; for recognition, steps in a window.
        horizon: Steps that a forecast looks ahead.
        horizon_audio: Whether a forecast also hears the steps that it forecasts.
    """

    job: Job
    sample_rate: int
    targets: tuple[str, ...] = ()
    scales: tuple[tuple[float, float], ...] = ()
    classes: tuple[str, ...] = ()
    context: int = 0
    horizon: int = 0
    horizon_audio: bool = False
    scale_stated: bool = True

    @property
    def outputs(self) -> int:
        return len(self.classes or self.targets)

    @property
    def over_time(self) -> bool:
        return self.job in ("curve", "forecast")

    @property
    def origin(self) -> tuple[float, float] | None:
        """Where the quadrants meet: the middle of stated scales, or zero for ratings of both signs."""
        if not (at := plane(self.targets)):
            return None
        across, up = (self.scales[number] for number in at)
        if self.scale_stated:
            return sum(across) / 2, sum(up) / 2
        return (0.0, 0.0) if all(low < 0 < high for low, high in (across, up)) else None

    def normalize(self, ratings: np.ndarray) -> np.ndarray:
        """(..., targets) from the labels' units to 0..1."""
        low, high = np.array(self.scales).T
        return (ratings - low) / (high - low)

    def denormalize(self, values: np.ndarray) -> np.ndarray:
        """(..., targets) from 0..1 to the labels' units."""
        low, high = np.array(self.scales).T
        return values * (high - low) + low
