"""The one form that every source's labels take."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

import numpy as np

Kind = Literal["ratings", "curves", "classes", "tags"]
Part = Literal["train", "val", "test"]
Passage = tuple[float, float]
"""A start and an end, in seconds."""
PARTS: tuple[Part, ...] = ("train", "val", "test")
PART_NAMES: Mapping[str, Part] = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("val", "valid", "validation", "dev"), "val"),
    **dict.fromkeys(("test", "testing"), "test"),
}
"""What people call the parts, in tables and in the names of files and folders."""


@dataclass(frozen=True, eq=False)
class Clip:
    """One recording and its labels.

    Attributes:
        id: The audio file's path under the data set's root, with forward slashes. A passage's has
            its times too, as in `concert.flac#30-45`.
        path: Where the audio is, or where it should be.
        where: The label file and row that list it, for messages.
        group: Clips of one group never straddle a split.
        ratings: In the labels' units: (targets,), or (steps, targets) for a curve, where row `i` is step
            `i` of the audio and NaN marks what is not rated.
        label: The class.
        part: The side of the split that the data set gives it.
        genre: What splits are balanced by, where there is no class.
        tags: The words that apply to the clip; None where it has not been tagged.
        corpus: The name of its data set, where several are merged.
        fold: The fold that the data set tests it in.
        passage: Its start and end in the file, in seconds; None where it is the whole file.
        related: Pairs of a column such as `song` or `artist` and its value, whether or not they group the
            clips. They link it to clips of other data sets.
    """

    id: str
    path: Path
    where: str
    group: str
    ratings: np.ndarray | None = None
    label: str | None = None
    part: Part | None = None
    genre: str | None = None
    tags: tuple[str, ...] | None = None
    corpus: str | None = None
    fold: str | None = None
    passage: Passage | None = None
    related: tuple[tuple[str, str], ...] = ()

    @property
    def file(self) -> str:
        """The id without a passage's times."""
        return self.id.rpartition("#")[0] if self.passage else self.id


@dataclass(frozen=True)
class Manifest:
    """A data set's clips, and what its source knows about them.

    Attributes:
        scales: Each target's bounds, or None where the training rows must give them.
        grouped_by: What a group is, such as `film` or `speaker`; `clip` where each clip is its own.
        protocols: The source's official splits by name, each from a clip's id to its part.
        subsets: Named selections of clips, by id, that papers split at random.
        agreement: Cronbach's alpha of each target where raters are given; None where it is undefined.
        notes: What the user should know, such as labels that were mended.
        relations: The columns that the groups were found from, the coarsest first, each from a clip's id to
            its values. A split may pass over some. Empty where the user or the source states the groups.
        ceiling: The highest Pearson's r that the raters' agreement allows, from 0 to 1, under `TARGET` and, for
            curves, `TARGET/per_song`; None where it is undefined. Empty without raters.
    """

    kind: Kind
    clips: tuple[Clip, ...]
    targets: tuple[str, ...] = ()
    scales: tuple[tuple[float, float], ...] | None = None
    grouped_by: str = "clip"
    protocols: Mapping[str, Mapping[str, Part]] = field(default_factory=dict)
    agreement: Mapping[str, float | None] = field(default_factory=dict)
    notes: tuple[str, ...] = ()
    subsets: Mapping[str, frozenset[str]] = field(default_factory=dict)
    relations: Mapping[str, Mapping[str, Collection[str]]] = field(default_factory=dict)
    ceiling: Mapping[str, float | None] = field(default_factory=dict)

    @property
    def classes(self) -> tuple[str, ...]:
        return tuple(sorted({clip.label for clip in self.clips if clip.label is not None}))

    @property
    def tags(self) -> tuple[str, ...]:
        return tuple(sorted({tag for clip in self.clips for tag in clip.tags or ()}))


@dataclass(frozen=True)
class Split:
    """The clips of each part, and a sentence on how they were chosen.

    Attributes:
        grouped: Whether `mer` drew the test clips, and kept their groups out of the other parts.
        notes: What the user should know about the groups and the validation clips.
        unused_shares: Which of `val_share` and `test_share` had no say in it.
    """

    train: tuple[Clip, ...]
    val: tuple[Clip, ...]
    test: tuple[Clip, ...]
    protocol: str
    grouped: bool = True
    notes: tuple[str, ...] = ()
    unused_shares: frozenset[str] = frozenset()


def observed_scales(clips: Sequence[Clip]) -> tuple[tuple[float, float], ...]:
    """Each target's lowest and highest rating; a constant target gets a scale of width one around it."""
    ratings = np.vstack([clip.ratings for clip in clips if clip.ratings is not None])
    bounds = zip(np.fmin.reduce(ratings).tolist(), np.fmax.reduce(ratings).tolist(), strict=True)
    return tuple((low, high) if high > low else (low - 0.5, high + 0.5) for low, high in bounds)
