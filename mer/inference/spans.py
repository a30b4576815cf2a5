"""The packaged model's features of one long recording, in spans that a process for each core works on."""

import math
from collections.abc import Iterator
from contextlib import closing, suppress
from functools import lru_cache, partial
from itertools import islice, pairwise, takewhile
from pathlib import Path
from typing import NamedTuple

import numpy as np

from mer.audio import AudioError, AudioFile, stream_file
from mer.audio.decoding import seekable_seconds
from mer.inference.packaged import BLOCK_STEPS, SAMPLE_RATE, PackagedEngine
from mer.steps import STEP_SECONDS
from mer.workers import count_processes, in_order

_BLOCK_SECONDS = round(BLOCK_STEPS * STEP_SECONDS)
# In blocks. A shorter recording is done before processes would pay for their start.
_SHORTEST_RECORDING, _SHORTEST_SPAN, _LONGEST_SPAN = 36, 6, 36
_COMPARED_STEPS = 40


class Span(NamedTuple):
    """A stretch of whole blocks.

    Attributes:
        overlap: The features of the steps just before it, which the previous span also has.
        features: (steps, dim + 1), as `PackagedEngine.features` gives them.
        samples: How many the recording has, up to where it was read.
        note: The file's note, if it was read to its end.
    """

    overlap: np.ndarray
    features: np.ndarray
    samples: int
    note: str | None

    def follows(self, previous: "Span") -> bool:
        """Time stamps can mislead, so the overlap must be the same, and hold sound to show it."""
        same = np.array_equal(self.overlap, previous.features[-_COMPARED_STEPS:])
        return same and not self.overlap[:, -1].all()


def first_blocks(path: Path, jobs: int | None) -> list[int]:
    """The block at which each span starts; none if the recording is better read in one pass."""
    blocks = int(seekable_seconds(path) // _BLOCK_SECONDS)
    if blocks < _SHORTEST_RECORDING or (processes := count_processes(jobs)) == 1:
        return []
    count = min(processes * math.ceil(blocks / processes / _LONGEST_SPAN), blocks // _SHORTEST_SPAN)
    return [number * blocks // count for number in range(count)]


def hear_spans(folder: Path, path: Path, firsts: list[int], jobs: int | None) -> Iterator[Span]:
    """Together they hold exactly what one pass gives. From a span that the next does not follow, one pass goes on."""
    bounds: list[tuple[int, int | None]] = [*pairwise(firsts), (firsts[-1], None)]
    with closing(in_order(partial(_attempt, folder, path), bounds, lambda _: None, jobs)) as results:
        first, held = 0, next(results)
        for start in firsts[1:]:
            if not (held and (span := next(results)) and span.follows(held)):
                held = None
                break
            yield held
            first, held = start, span
    yield held or _hear(folder, AudioFile(path, threaded=True, start=_lead_in(first)), first, None)


def _attempt(folder: Path, path: Path, bounds: tuple[int, int | None]) -> Span | None:
    with suppress(AudioError):
        return _hear(folder, AudioFile(path, start=_lead_in(bounds[0])), *bounds)
    return None


def _lead_in(first: int) -> int:
    """The decoder and the features both forget within a block where they began."""
    return max(0, first - 1) * _BLOCK_SECONDS


def _hear(folder: Path, file: AudioFile, first: int, after: int | None) -> Span:
    samples, lead = file.start * SAMPLE_RATE, BLOCK_STEPS * bool(first)

    def counted() -> Iterator[np.ndarray]:
        nonlocal samples
        for block in stream_file(file, SAMPLE_RATE):
            samples += len(block)
            yield block

    blocks = _engine(folder).features(counted(), file.threaded)
    if after:
        # After a lost packet no later span will follow, so there is no use in going on.
        blocks = takewhile(lambda _: not file.has_gaps, islice(blocks, after - first + bool(first)))
    features = np.concatenate(list(blocks) or [np.zeros((0, 1))])
    return Span(features[:lead][-_COMPARED_STEPS:], features[lead:], samples, file.note)


_engine = lru_cache(1)(PackagedEngine)
