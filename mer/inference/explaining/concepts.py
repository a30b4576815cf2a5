"""Musical concepts, and which descriptors measure each."""

import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

LEARNT = "learnt"
"""Stands for all features that have no name."""

BASIC = ("tempo", "mode", "loudness", "brightness")
"""The concepts that a musician sets directly, and that many other features move with."""

_CLEAR = 0.3
"""How many standard deviations from the training music make a concept high or low."""


class _Concept(NamedTuple):
    """Patterns of descriptors' names, and words for the two ends of the concept.

    Attributes:
        members: The descriptors that belong to it, unless an earlier concept has them.
        gauges: Those that rise with it.
    """

    members: str
    gauges: str = ""
    low: str = ""
    high: str = ""


_CONCEPTS = {
    # The estimate of the beat is often out by a factor of two, and a held sound gives as many weak onsets as a
    # dance has strong ones. Together, these gauges rise when real music is played faster.
    "tempo": _Concept(
        "tempo|onset_rate|onset_strength_all|pulse_clarity_8hz",
        "onset_rate|onset_strength_all|pulse_clarity_8hz",
        "slow tempo",
        "fast tempo",
    ),
    "rhythm": _Concept(
        "onset_strength.*|attack|tempogram|pulse_clarity.*|flux",
        "pulse_clarity_beat",
        "weak beat",
        "clear beat",
    ),
    "mode": _Concept(
        "key_(major|minor|mode).*|triads_(major|minor|mode|balance)|trichords_3_[78]",
        "key_mode.*|triads_(mode|balance)",
        "minor mode",
        "major mode",
    ),
    "dissonance": _Concept(
        "roughness|intervals_[16]_.*|triads_.*",
        "roughness|intervals_1_.*",
        "little dissonance",
        "much dissonance",
    ),
    "harmony": _Concept(
        "(key|chroma|degrees|intervals|trichords|harmonic_change)_.*|tonal_centroid",
        "chroma_entropy.*",
        "plain harmony",
        "dense harmony",
    ),
    "register": _Concept(
        "pitch_height.*", "pitch_height_(fundamental|mean)", "low register", "high register"
    ),
    "brightness": _Concept(
        "centroid|rolloff.*|bandwidth|zero_crossings|mfcc_1",
        "centroid|rolloff.*",
        "dark sound",
        "bright sound",
    ),
    "loudness": _Concept("loudness_level|mfcc_0", "loudness_level", "low loudness", "high loudness"),
    "dynamics": _Concept(
        "level|loudness_.*|peak_factor|mfcc_spread_0", "loudness_spread", "even dynamics", "varied dynamics"
    ),
    "vibrato": _Concept("vibrato.*", "vibrato_extent", "little vibrato", "wide vibrato"),
    "timbre": _Concept("mfcc.*|flatness|(band_)?contrast.*|spectral_entropy|pitch_salience.*"),
}
_LEVELLED = {"loudness_level": "dynamics", "mfcc_0": "timbre"}
"""What the measures of loudness mean once a recording's level is taken out."""


class Column(NamedTuple):
    """One value of a feature: its concept, and the descriptor's name if it has one."""

    concept: str = LEARNT
    name: str = ""


def columns_of(descriptors: Sequence[str], dim: int, levelled: bool) -> list[Column]:
    """Of a feature of `dim` values that starts with these `descriptors`."""

    def concept(name: str) -> str:
        if levelled and name in _LEVELLED:
            return _LEVELLED[name]
        return next((own for own, each in _CONCEPTS.items() if re.fullmatch(each.members, name)), LEARNT)

    return [Column(concept(name), name) for name in descriptors] + [Column()] * (dim - len(descriptors))


def mean_descriptors(columns: Sequence[Column], steps: np.ndarray) -> dict[str, float]:
    """The named ones of (steps, columns) values, over those steps that the packaged model takes for music."""
    names = [column.name for column in columns]
    if "music" in names and (music := steps[:, names.index("music")] > 0).any():
        steps = steps[music]
    means = steps.sum(0, dtype=float) / max(1, len(steps))
    return {column.name: mean for column, mean in zip(columns, means, strict=True) if column.name}


def gauges(columns: Sequence[Column]) -> dict[str, np.ndarray]:
    """For each concept that they tell the amount of, which of the columns rise with it."""
    found = {
        name: np.array(
            [c.concept == name and bool(c.name and re.fullmatch(own.gauges, c.name)) for c in columns]
        )
        for name, own in _CONCEPTS.items()
    }
    return {name: rising for name, rising in found.items() if rising.any()}


def describe(
    columns: Sequence[Column], descriptors: Mapping[str, float], standardized: np.ndarray
) -> dict[str, str]:
    """Words for each concept that is clearly high or low, from a recording's means in both forms."""
    words, values = {}, np.array([descriptors.get(column.name, 0) for column in columns])
    for name, rising in gauges(columns).items():
        amount = standardized[rising].mean()
        # Among pieces in a major key, one that is less so is not yet minor.
        if abs(amount) >= _CLEAR and (name != "mode" or amount * values[rising].mean() > 0):
            words[name] = _CONCEPTS[name].high if amount > 0 else _CONCEPTS[name].low
    return words
