"""The songs that a playlist or a map draws on, and which of them have a mood."""

import os
import shlex
from collections.abc import Sequence
from functools import cached_property

import numpy as np

from mer.data.sheet import column_name
from mer.library.table import Table, read_table
from mer.messages import MerError, suggest
from mer.targets.plane import QUADRANTS

_SIDES = {name: np.array(high) for high, name in QUADRANTS.items()}
_QUADRANT = "quadrant:"
"""Marks a quadrant's name, where it would otherwise be a mood word. beets writes its query so too."""
_RIVALS = {
    "happy": ("sad", "tense", "calm"),
    "tense": ("happy", "sad", "calm"),
    "sad": ("happy", "tense"),
    "calm": ("happy", "tense"),
}
"""The words that rule a song out if they fit it better. Sad and calm often go together."""
_FAINTEST = 0.1
"""A song whose value for a word is lower never counts as having that mood."""


class Songs:
    """A table's rated songs. A song is its index in the table.

    Attributes:
        points: (songs, 2), valence and arousal.
        rated: The songs that have both.
        origin: Where the quadrants meet, if that is known.
        quadrants: Each song's; empty where it has none.
    """

    def __init__(self, table: Table | str | os.PathLike[str]) -> None:
        self.table = table = table if isinstance(table, Table) else read_table(table)
        self.points = np.column_stack([table.valence, table.arousal])
        self.rated = np.flatnonzero(~np.isnan(self.points).any(1))
        if not len(self.rated):
            raise MerError(f"No song in {table.path} has a rating.")
        stated = np.array(table.quadrants, "U16")
        self.origin = _origin(self.points[self.rated], stated[self.rated])
        self.quadrants = np.where(np.isin(stated, list(_SIDES)), stated, "")
        if self.origin is not None:
            for name, high in _SIDES.items():
                self.quadrants[(self.quadrants == "") & ((self.points >= self.origin) == high).all(1)] = name
        self._spread = self.points[self.rated].std(0)
        self._spread[self._spread < 1e-9] = 1

    @cached_property
    def words(self) -> list[str]:
        """The mood words and, if they are known, the quadrants that have other names."""
        return list(dict.fromkeys([*(_SIDES if self.origin is not None else ()), *self.table.moods]))

    def is_quadrant(self, word: str) -> bool:
        known = self.origin is not None and word.removeprefix(_QUADRANT) in _SIDES
        return known and word not in self.table.moods

    def word(self, typed: str) -> str:
        """The mood that a user means."""
        if self.is_quadrant(word := typed.lower()):
            return word
        word = column_name(typed).removeprefix("mood_")
        if word in self.words:
            return word
        path = self.table.path
        if word in _SIDES:
            raise MerError(
                f"{path} does not say where the middle of its scales is, so no song is known to be {word}. "
                "Make it again with `mer predict`; a model of your own must have been trained with --data.scale."
            )
        choices = f" {suggest(word, self.words)}" if self.words else ""
        command = f"mer predict FOLDER --moods --update --output {shlex.quote(str(path))}"
        more = f" For more words than the quadrants, run `{command}`."
        raise MerError(f"{path} has no mood {typed!r}.{choices}{'' if self.table.moods else more}")

    def with_mood(self, word: str, *, clearly: bool = True) -> np.ndarray:
        """The songs of a quadrant or a mood word, the most typical first.

        A name that is both means the word: quiet songs lie about the middle of valence, so that many of the
        calmest fall into the quadrant sad.

        Args:
            clearly: Keep to the songs with at least half of the word's highest value. A fixed limit would leave
                a rare word no songs, since its values are probabilities.
        """
        if self.is_quadrant(word):
            name = word.removeprefix(_QUADRANT)
            songs = self.rated[self.quadrants[self.rated] == name]
            depth = (self.points[songs] - self.origin) / self._spread * np.where(_SIDES[name], 1, -1)
            return songs[np.argsort(-depth.min(1), kind="stable")]
        moods, songs = self.table.moods, self.rated
        values = moods[word]
        for rival in moods.keys() & _RIVALS.get(word, ()):
            songs = songs[~(moods[rival][songs] > values[songs])]
        best = np.nan_to_num(values[songs]).max(initial=0)
        songs = songs[values[songs] >= max(_FAINTEST, clearly * best / 2)]
        return songs[np.argsort(-values[songs], kind="stable")]

    def space(self, words: Sequence[str], other: Sequence[float] | None = None) -> np.ndarray:
        """Each song's ratings and `words`, in units in which near means alike. The words weigh as one rating.

        Args:
            other: The same values of a song from outside the table, which becomes the last row.
        """
        values = np.column_stack([self.points, *(self.table.moods[word] for word in words)])
        middle = np.ma.masked_invalid(values[self.rated]).mean(0).filled(0)
        # A word that a row lacks counts as the average.
        centred = np.nan_to_num(np.vstack([values, *([] if other is None else [other])]) - middle)
        # One scale for all words, or the noise of a rare one would count as much as a common one.
        words_spread = np.sqrt(centred[self.rated, 2:].var(0).sum())
        return centred / [*self._spread, *[max(words_spread, _FAINTEST)] * len(words)]


def _origin(points: np.ndarray, quadrants: np.ndarray) -> np.ndarray | None:
    """A table does not state its scales, but its quadrants show where they meet."""
    stated = np.isin(quadrants, list(_SIDES))
    if not stated.any():
        return np.zeros(2) if (points < 0).any() else None
    origin = []
    for axis, values in enumerate(points[stated].T):
        high = np.isin(quadrants[stated], [name for name, sides in _SIDES.items() if sides[axis]])
        below, above = values[~high].max(initial=-np.inf), values[high].min(initial=np.inf)
        # A user may have moved a few songs to another quadrant.
        signed = (
            np.mean((values >= 0) == high) > 0.9 if values.min() < 0 else high.all() and values.max() <= 1
        )
        origin.append(0 if signed else np.mean([edge for edge in (below, above) if np.isfinite(edge)]))
    return np.array(origin, float)
