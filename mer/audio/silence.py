"""Finding and cutting silence."""

from collections.abc import Iterable, Iterator

import numpy as np

from mer.audio.limits import SHORTEST_SECONDS
from mer.audio.waveform import as_one
from mer.steps import STEP_SECONDS, count_steps

SILENCE = 1e-4
"""Samples below this (-80 dBFS, just above 16-bit dither) are silence."""


def silent_steps(audio: np.ndarray, sample_rate: int) -> np.ndarray:
    """(steps,) bool: which half seconds hold no sound."""
    starts = np.arange(count_steps(len(audio), sample_rate)) * round(sample_rate * STEP_SECONDS)
    return np.maximum.reduceat(np.abs(audio), starts) < SILENCE


def without_silence(audio: np.ndarray, sample_rate: int) -> np.ndarray:
    """The clip without the silence at its ends and without silent gaps of a second or more. It may be a view."""
    return as_one(list(sounding([audio], sample_rate)) or [audio])


def sounding(blocks: Iterable[np.ndarray], sample_rate: int) -> Iterator[np.ndarray]:
    """`without_silence` for a stream, but one that is all silent gives nothing."""
    # The latest sound, which has been given, and enough of the silence since to tell whether that is a gap.
    tail, given = np.zeros(0, np.float32), 0
    for block in blocks:
        audio, old = (np.concatenate([tail, block]), 1) if given else (block, 0)
        for start, end in _spans(audio, sample_rate):
            tail = audio[end - 1 : end + sample_rate]
            if len(new := audio[max(start, old) : end]):
                given += len(new)
                yield new
    if 0 < given < (shortest := round(SHORTEST_SECONDS * sample_rate)):
        yield np.zeros(shortest - given, tail.dtype)


def _spans(audio: np.ndarray, sample_rate: int) -> list[tuple[int, int]]:
    """The start and end of each stretch of sound between gaps."""
    # Silence of a second holds a whole block, so only the blocks beside a silent one need a closer look.
    size, loud = sample_rate // 2, np.abs(audio) >= SILENCE
    heard = [False, *np.logical_or.reduceat(loud, np.arange(0, len(audio), size)), False]
    spans: list[tuple[int, int]] = []
    for first, after in np.flatnonzero(np.diff(heard)).reshape(-1, 2) * size:
        start = first + loud[first : first + size].argmax()
        end = min(after, len(audio)) - loud[after - size : after][::-1].argmax()
        if spans and start - spans[-1][1] < sample_rate:
            start = spans.pop()[0]
        spans.append((start, end))
    return spans
