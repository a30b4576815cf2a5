"""The packaged model's features of one long recording, in spans that a process for each core works on."""

import math
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, suppress
from functools import lru_cache, partial
from itertools import islice, pairwise, takewhile
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import NamedTuple

import numpy as np

from mer.audio import AudioError, AudioFile, stream_file
from mer.audio.decoding import seekable_seconds
from mer.audio.waveform import opens_plainly
from mer.inference.packaged import BLOCK_STEPS, SAMPLE_RATE, PackagedEngine
from mer.steps import STEP_SECONDS
from mer.workers import count_processes, in_order

_BLOCK_SECONDS = round(BLOCK_STEPS * STEP_SECONDS)
# In blocks. A shorter recording is done before processes would pay for their start.
_SHORTEST_RECORDING, _SHORTEST_SPAN, _LONGEST_SPAN = 36, 6, 36
_COMPARED_STEPS = 40

Wanted = Callable[[], bool]


def _always() -> bool:
    return True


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


class Divided:
    """The features of each span that `hear_spans` gives for these arguments.

    Attributes:
        samples: How many the recording has. This, `note` and whether it `sounds` are known once all is read.
    """

    def __init__(self, folder: Path, path: Path, firsts: list[int], jobs: int | None) -> None:
        self._hear = partial(hear_spans, folder, path, firsts, jobs)
        self.samples, self.sounds = 0, False
        self.note: str | None = None

    def __iter__(self) -> Iterator[np.ndarray]:
        for span in self._hear():
            self.samples, self.note = span.samples, span.note
            self.sounds = self.sounds or not span.features[:, -1].all()
            yield span.features


def first_blocks(path: Path, jobs: int | None) -> list[int]:
    """The block at which each span starts; none if the recording is better read in one pass."""
    blocks = int(seekable_seconds(path) // _BLOCK_SECONDS)
    processes = count_processes(jobs) if blocks >= _SHORTEST_RECORDING else 1
    if processes == 1 or not opens_plainly(path, SAMPLE_RATE):
        return []
    count = min(processes * math.ceil(blocks / processes / _LONGEST_SPAN), blocks // _SHORTEST_SPAN)
    return [number * blocks // count for number in range(count)]


def outlasting(files: Sequence[str | os.PathLike[str]], jobs: int | None) -> int | None:
    """The place of a recording that is larger than all the others together, if it can be divided."""
    sizes = [os.path.getsize(file) if os.path.isfile(file) else 0 for file in files]
    at = int(np.argmax(sizes))
    return at if 2 * sizes[at] > sum(sizes) and first_blocks(Path(files[at]), jobs) else None


def hear_spans(folder: Path, path: Path, firsts: list[int], jobs: int | None) -> Iterator[Span]:
    """Together they hold exactly what one pass gives. From the first gap in the file, one pass goes on."""
    bounds: list[tuple[int, int | None]] = [*pairwise(firsts), (firsts[-1], None)]
    done, latest = 0, np.zeros(0)

    def follows(span: Span) -> bool:
        return not done or np.array_equal(span.overlap, latest)

    # The workers stop once this file is gone, so that nobody waits for spans that are of no use.
    flag = NamedTemporaryFile(prefix="mer-")  # noqa: SIM115
    work = partial(_attempt, folder, path, wanted=Path(flag.name).exists)
    with closing(in_order(work, bounds, lambda _: None, jobs)) as results, flag:
        for (_, after), span in zip(bounds, results, strict=True):
            if not (span and len(span.features) and follows(span)):
                break
            yield span
            if after is None:
                return
            done, latest = done + len(span.features) // BLOCK_STEPS, span.features[-_COMPARED_STEPS:]
            if done < after:
                break
    rest = _attempt(folder, path, (done, None), threaded=True)
    if not (rest and follows(rest)):
        whole = _hear(folder, AudioFile(path, threaded=True), 0, None)
        rest = whole._replace(features=whole.features[done * BLOCK_STEPS :])
    yield rest


def _attempt(
    folder: Path, path: Path, bounds: tuple[int, int | None], threaded: bool = False, wanted: Wanted = _always
) -> Span | None:
    # The decoder and the features both forget within a block where they began.
    file = AudioFile(path, threaded, start=max(0, bounds[0] - 1) * _BLOCK_SECONDS)
    with suppress(AudioError):
        return _hear(folder, file, *bounds, wanted=wanted)
    return None


def _hear(folder: Path, file: AudioFile, first: int, after: int | None, wanted: Wanted = _always) -> Span:
    samples, lead = (file.start or 0) * SAMPLE_RATE, BLOCK_STEPS * bool(first)

    def counted() -> Iterator[np.ndarray]:
        nonlocal samples
        for block in stream_file(file, SAMPLE_RATE):
            samples += len(block)
            yield block
            if not wanted():
                raise AudioError("it is no longer wanted")

    def is_in_place(block: np.ndarray) -> bool:
        """Beyond a gap, the time stamps by which later spans start no longer count the samples."""
        return len(block) == BLOCK_STEPS and not file.has_gaps

    blocks = _engine(folder).features(counted(), file.threaded)
    if after:
        blocks = takewhile(is_in_place, islice(blocks, after - first + bool(first)))
    features = np.concatenate(list(blocks) or [np.zeros((0, 1))])
    return Span(features[:lead][-_COMPARED_STEPS:], features[lead:], samples, file.note)


_engine = lru_cache(1)(PackagedEngine)
