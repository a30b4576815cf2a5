"""A file or an array as one channel of float32 at a chosen rate."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from itertools import groupby
from pathlib import Path

import numpy as np

from mer.audio.decoding import AudioFile
from mer.audio.limits import LONGEST_SECONDS, SAMPLE_RATES, SHORTEST_SECONDS, AudioError
from mer.audio.mixing import BLOCK_SAMPLES, Block, CorrelationMeter, mix

_HELD_SECONDS, _MOST_CHANNELS = 60, 8
# A resampler's buffers grow with its largest frame, and are fresh memory for each file.
_PIECE = 1 << 15


def decode(path: Path, sample_rate: int) -> np.ndarray:
    """All that plays of the file: (samples,) float32."""
    return join(stream(path, sample_rate), sample_rate)


def join(blocks: Iterable[np.ndarray], sample_rate: int) -> np.ndarray:
    """A stream's blocks as one array."""
    return np.concatenate(list(within_limit(blocks, sample_rate)))


def as_one(blocks: Iterable[np.ndarray]) -> np.ndarray:
    """The blocks joined, without copying one that comes alone."""
    parts = list(blocks)
    return np.concatenate(parts) if len(parts) > 1 else parts[0]


def within_limit(blocks: Iterable[np.ndarray], sample_rate: int) -> Iterator[np.ndarray]:
    """The same stream, which fails if it grows too long to be held in memory."""
    samples = 0
    for block in blocks:
        if (samples := samples + len(block)) > LONGEST_SECONDS * sample_rate:
            raise AudioError(f"longer than the limit of {LONGEST_SECONDS // 60} minutes; cut it into parts")
        yield block


def stream(path: Path, sample_rate: int) -> Iterator[np.ndarray]:
    """`decode` in blocks of a few seconds, in constant memory."""
    return stream_file(AudioFile(path), sample_rate)


def stream_file(file: AudioFile, sample_rate: int) -> Iterator[np.ndarray]:
    """`stream` for a caller that wants the file's note afterwards. A `start` is for a file that `opens_plainly`."""
    if file.start is not None:
        return resample(((mix(block), block.rate) for block in file.blocks()), sample_rate)
    return _upright(file.blocks, sample_rate)


def opens_plainly(path: Path, sample_rate: int) -> bool:
    """Whether the file's opening keeps to its time stamps, and shows that no channel is to be turned over."""
    file, readings = AudioFile(path, start=0), 0

    def opening() -> Iterator[Block]:
        nonlocal readings
        readings, seconds = readings + 1, 0.0
        for block in file.blocks():
            yield block
            if (seconds := seconds + block.channels.shape[1] / block.rate) > _HELD_SECONDS + 1:
                return

    with suppress(AudioError):
        next(_upright(opening, sample_rate))
        return readings == 1 and not file.has_gaps
    return False


def stream_array(samples: np.ndarray, rate: int, sample_rate: int) -> Iterator[np.ndarray]:
    """`stream` for samples in memory: (samples,), (channels, samples) or (samples, channels)."""
    channels = _checked(samples, rate)
    if channels.shape[0] > channels.shape[1] > 0:
        channels = channels.T
    starts = range(0, channels.shape[1] if channels.size else 0, BLOCK_SAMPLES)
    return _upright(lambda: (Block(channels[:, i : i + BLOCK_SAMPLES], rate) for i in starts), sample_rate)


def stream_blocks(blocks: Iterable[np.ndarray], rate: int, sample_rate: int) -> Iterator[np.ndarray]:
    """`stream` for samples that are still arriving. Nothing is held back, so no channel is turned over.

    Blocks are (samples,) or (samples, channels); or (channels, samples) if the first has over eight columns.
    """

    def mixed() -> Iterator[tuple[np.ndarray, int]]:
        in_rows = None
        for samples in map(np.asarray, blocks):
            if (channels := _checked(samples, rate)).size:
                if in_rows is None:
                    in_rows = channels.shape[1] > max(_MOST_CHANNELS, channels.shape[0])
                yield mix(Block(channels if in_rows or samples.ndim == 1 else channels.T, rate)), rate

    return resample(mixed(), sample_rate)


def _checked(samples: np.ndarray, rate: int) -> np.ndarray:
    if samples.ndim not in (1, 2) or samples.dtype.kind not in "fiu":
        raise AudioError("not audio: expected numbers in one or two dimensions")
    if rate not in SAMPLE_RATES:
        raise AudioError(
            f"the sample rate must be {SAMPLE_RATES.start} to {SAMPLE_RATES.stop - 1} Hz, not {rate}"
        )
    if samples.dtype.kind != "f" and samples.itemsize > 2 and 0 < np.abs(samples).max(initial=0) <= 1 << 23:
        raise AudioError(f"{samples.dtype} samples of an unclear depth; scale them to floats from -1 to 1")
    return np.atleast_2d(samples)


def _upright(read: Callable[[], Iterator[Block]], sample_rate: int) -> Iterator[np.ndarray]:
    """The mix of what `read` gives, with an inverted channel turned over from the first sample on.

    The start is held back until it shows the recording to be ordinary, so that most are read once. Any other
    is measured to its end, and then read again.
    """
    meter, measuring = CorrelationMeter(), True

    def measured() -> Iterator[tuple[np.ndarray, int]]:
        for block in read():
            mono = mix(block)
            if measuring:
                meter.add(block)
            yield mono, block.rate

    plain, held, samples = resample(measured(), sample_rate), [], 0
    for part in plain:
        held.append(part)
        if (samples := samples + len(part)) >= _HELD_SECONDS * sample_rate:
            again = meter.doubtful
            break
    else:
        again = meter.inverted
    if not again:
        measuring = False
        yield from held
    held.clear()
    if again:
        deque(plain, maxlen=0)
        plain = resample(((mix(block, meter.inverted), block.rate) for block in read()), sample_rate)
    yield from plain


def resample(blocks: Iterator[tuple[np.ndarray, int]], sample_rate: int) -> Iterator[np.ndarray]:
    """Mono blocks, each with its own rate, at `sample_rate`."""
    import av

    samples = 0
    for rate, run in groupby(blocks, key=lambda block: block[1]):
        # By default each resampler starts a thread for each core, and uses none of them.
        resampler = av.AudioResampler("flt", "mono", sample_rate, threads=1)
        try:
            for piece in (block[i : i + _PIECE] for block, _ in run for i in range(0, len(block), _PIECE)):
                frame = av.AudioFrame.from_ndarray(piece[None], "flt", "mono")
                frame.sample_rate = rate
                for resampled in resampler.resample(frame):
                    samples += resampled.samples
                    yield resampled.to_ndarray()[0]
            for resampled in resampler.resample(None):
                samples += resampled.samples
                yield resampled.to_ndarray()[0]
        except av.FFmpegError as error:
            raise AudioError(f"its sample rate of {rate} Hz cannot be converted") from error
    if samples < SHORTEST_SECONDS * sample_rate - 2:
        raise AudioError(f"{samples / sample_rate:.3f} s long; the shortest length is {SHORTEST_SECONDS} s")
