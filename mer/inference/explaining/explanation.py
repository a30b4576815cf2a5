"""Why a model gave one recording its ratings."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

from mer.inference.explaining.concepts import LEARNT
from mer.inference.prediction import Prediction

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure

SHORTEST_FOR_WORDS = 3
"""In seconds. A shorter recording has too few notes for a tempo or a mode."""

_STRONGEST_TAGS = 3


class Passage(NamedTuple):
    """A stretch of the recording, in seconds, and how much higher the value is with it than without it."""

    start: float
    end: float
    effect: float


@dataclass(frozen=True)
class Reasons:
    """The reasons for one rating, or for the probability of one class or tag.

    Attributes:
        value: What `predict` gives.
        reference: What the contributions are measured from.
        contributions: Of each concept and of `learnt`, the largest first. They add up to `value - reference`.
        passages: In the order in which they play. A recording of under two seconds has none.
    """

    value: float
    reference: float
    contributions: dict[str, float]
    passages: tuple[Passage, ...]

    @property
    def learnt_share(self) -> float:
        """The learnt features' part of all the contributions, without their signs: 0 to 1."""
        return abs(self.contributions.get(LEARNT, 0)) / (sum(map(abs, self.contributions.values())) or 1)


@dataclass(frozen=True, eq=False)
class Explanation:
    """What pushed each of a recording's values up or down. `print` it to read what `mer explain` says.

    Attributes:
        reasons: For each rating, class or tag.
        words: For each concept that is clearly high or low in this recording, such as `fast tempo` for `tempo`.
        from_average: Whether the references are the values of average training music. If not, they are the
            middle of the scale, or even odds.
    """

    prediction: Prediction
    reasons: dict[str, Reasons]
    words: dict[str, str]
    from_average: bool

    @property
    def leading(self) -> dict[str, Reasons]:
        """What the text and the picture show: every rating, the likeliest class, or the strongest tags."""
        if self.prediction.spec.scales:
            return self.reasons
        ranked = sorted(self.reasons.items(), key=lambda item: -item[1].value)
        return dict(ranked[: 1 if self.prediction.label is not None else _STRONGEST_TAGS])

    def to_frame(self, *, passages: bool = False) -> pd.DataFrame:
        """A row for each target and concept or, with `passages`, for each target and passage."""
        import pandas as pd

        if passages:
            spans = [(name, *passage) for name, own in self.reasons.items() for passage in own.passages]
            return pd.DataFrame(spans, columns=["target", *Passage._fields])
        rows = [
            (name, own.value, own.reference, concept, self.words.get(concept, concept), contribution)
            for name, own in self.reasons.items()
            for concept, contribution in own.contributions.items()
        ]
        return pd.DataFrame(
            rows, columns=["target", "value", "reference", "concept", "words", "contribution"]
        )

    def plot(self) -> Figure:
        """The passages' effects over the spectrogram, and the contributions beside it."""
        from mer.inference.explaining.picture import draw

        return draw(self)

    def __str__(self) -> str:
        from mer.inference.explaining.text import as_text

        return as_text(self)
