"""The three regression jobs: ratings of a clip, a curve from audio, and a curve from its past."""

from typing import Any, Literal

from torch import Tensor

from mer.metrics import Scores, defined, rating_scores
from mer.tasks.base import Task


class RatingTask(Task):
    """Regression on ratings scaled to 0..1; what is not rated is masked.

    Args:
        loss: Mean absolute or mean squared error.
    """

    def __init__(self, loss: Literal["mae", "mse"] = "mse", **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.power = 1 if loss == "mae" else 2

    def loss(self, values: Tensor, target: Tensor) -> Tensor:
        rated = target.isfinite()
        errors = (values.float() - target.nan_to_num()).where(rated, 0)
        return errors.abs().pow(self.power).sum() / rated.sum().clamp_min(1)

    def summarize(self, values: Tensor, target: Tensor) -> Scores:
        spec = self.network.spec
        scores = {"loss": defined(self.loss(values, target))}
        predicted, true = (spec.denormalize(side.numpy()).T for side in (values, target))
        for name, *pair in zip(spec.targets, predicted, true, strict=True):
            scores |= {f"{name}/{metric}": score for metric, score in rating_scores(*pair).items()}
        return scores


class ClipTask(RatingTask):
    """Ratings of a whole clip."""

    job = "clip"


class CurveTask(RatingTask):
    """Recognition: ratings every half second, from the audio alone."""

    job = "curve"


class ForecastTask(RatingTask):
    """Forecast: the next steps of a curve, from its past labels and the audio."""

    job = "forecast"
