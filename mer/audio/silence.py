"""Finding and cutting silence."""

import numpy as np

from mer.audio.limits import SHORTEST_SECONDS
from mer.steps import STEP_SECONDS, count_steps

SILENCE = 1e-4
"""Samples below this (-80 dBFS, just above 16-bit dither) are silence."""


def silent_steps(audio: np.ndarray, sample_rate: int) -> np.ndarray:
    """(steps,) bool: which half seconds hold no sound."""
    starts = np.arange(count_steps(len(audio), sample_rate)) * round(sample_rate * STEP_SECONDS)
    return np.maximum.reduceat(np.abs(audio), starts) < SILENCE


def without_silence(audio: np.ndarray, sample_rate: int) -> np.ndarray:
    """The clip without the silence at its ends and without silent gaps of a second or more. It may be a view."""
    # Silence of a second holds a whole block, so only the blocks beside a silent one need a closer look.
    size = sample_rate // 2
    edges = np.arange(0, len(audio), size)
    heard = (np.maximum.reduceat(audio, edges) >= SILENCE) | (np.minimum.reduceat(audio, edges) <= -SILENCE)
    spans: list[list[int]] = []
    for first, after in np.flatnonzero(np.diff(heard, prepend=False, append=False)).reshape(-1, 2) * size:
        start = first + np.flatnonzero(np.abs(audio[first : first + size]) >= SILENCE)[0]
        end = after - size + np.flatnonzero(np.abs(audio[after - size : after]) >= SILENCE)[-1] + 1
        if spans and start - spans[-1][1] < sample_rate:
            start = spans.pop()[0]
        spans.append([start, end])
    if not spans:
        return audio
    kept = [audio[start:end] for start, end in spans]
    if (lacking := round(SHORTEST_SECONDS * sample_rate) - sum(map(len, kept))) > 0:
        kept.append(np.zeros(lacking, audio.dtype))
    return np.concatenate(kept) if len(kept) > 1 else kept[0]
