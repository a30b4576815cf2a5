"""A file's sound track through FFmpeg, as a player reads it: what does not decode is passed over."""

from __future__ import annotations

import errno
import mmap
import wave
from collections import deque
from collections.abc import Generator, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, suppress
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from mer.audio.limits import AudioError
from mer.audio.mixing import BLOCK_SAMPLES, Block

if TYPE_CHECKING:
    import av
    from av.container import InputContainer

# These are playlists and scripts, which FFmpeg would follow to other files and to the network.
_INDIRECT_FORMATS = {
    *("avisynth", "concat", "dash", "hls", "imf", "mlv", "sbg", "sdp"),
    *("vapoursynth", "vobsub", "webm_dash_manifest"),
}
# Elsewhere FFmpeg's duration may be a guess from the file's size, or include a late start.
_EXACT_FORMATS = {"aiff", "ape", "au", "caf", "dsf", "flac", "mov", "mpc", "mpc8", "tak", "tta", "wv"}
# Writers that cannot seek leave a wav's size near its largest value.
UNKNOWN_WAV_BYTES = 0x7F000000
_OGG_FIRST_PAGE = b"OggS\0\2"
_MOST_READ_FAILURES = 100
_LOUDEST_OVERSHOOT = 8
_BLOCKS_AHEAD = 8
_NOT_AUDIO = "not audio, or too damaged to play"


class AudioFile:
    """A file's default sound track.

    Args:
        threaded: Decode on another core, while the caller works on the blocks so far.
        start: The second at which to begin, by the time stamps of a file that has `seekable_seconds`.

    Attributes:
        note: Once all blocks are read: that clearly less plays than the file states, or None.
        has_gaps: With a `start`: whether the samples so far have strayed from their time stamps.
    """

    def __init__(self, path: Path, threaded: bool = False, start: int | None = None) -> None:
        self.path, self.threaded, self.start = path, threaded, start
        self.note: str | None = None
        self.has_gaps = False

    def blocks(self) -> Iterator[Block]:
        """The track from `start` on, at its own rate."""
        seconds = stated = 0.0
        link: int | None = 0
        while link is not None:
            with ExitStack() as stack:
                try:
                    container = stack.enter_context(_open(self.path, link))
                    track = _default_track(container)
                except AudioError:
                    if seconds:
                        break
                    raise
                stated += _stated_seconds(self.path, container, track)
                reader, lossy = _Reader(container, track), not track.codec_context.codec.lossless
                frames = _gather(reader.frames() if self.start is None else reader.frames_from(self.start))
                # The thread must stop before the container closes.
                for frame in stack.enter_context(closing(_ahead(frames))) if self.threaded else frames:
                    seconds += frame.samples / frame.sample_rate
                    self.has_gaps = reader.has_gaps
                    yield _as_block(frame, lossy)
                stuck = reader.failures and container.format.name == "ogg"
            link = _next_link(self.path, max(link, reader.position)) if stuck else None
        if not seconds:
            raise AudioError(_NOT_AUDIO if reader.position or reader.failures else "it holds no samples")
        if (seconds := seconds + (self.start or 0)) < 0.95 * stated - 0.2:
            self.note = f"only {seconds:.1f} s play, of the {stated:.1f} s that its header states"


def arriving_blocks(source: Any, form: str | None, options: dict[str, str]) -> Iterator[Block]:
    """Each packet's audio as soon as it is there, from an object with a `read` method, in a format if known.

    Raises:
        av.FFmpegError: If it cannot be opened.
    """
    import av

    options = options | {"format_whitelist": _formats(), "protocol_whitelist": "none"}
    with av.open(source, "r", form, container_options=options, metadata_errors="ignore") as container:
        track = _default_track(container)
        for frame in _Reader(container, track).frames():
            yield _as_block(frame, not track.codec_context.codec.lossless)


def measure(path: Path, expected: float, most: float) -> float | None:
    """The file's length in seconds, without decoding it; None if it cannot be opened.

    A stated length that may be a guess is checked by counting packets, up to `most` seconds, unless it is the
    `expected` one or far beyond `most`.
    """
    try:
        with _open(path, 0) as container:
            track = _default_track(container)
            unit = float(track.time_base or 0)
            stated = (track.duration or 0) * unit or (container.duration or 0) / 1e6
            exact = container.format.name.split(",")[0] in {*_EXACT_FORMATS, "wav"}
            if stated and (exact or abs(stated - expected) < 0.2 or stated > 10 * most):
                return stated
            counted = 0.0
            for packet in _Reader(container, track).packets():
                counted += (packet.duration or 0) * unit if packet is not None else 0
                if counted > most:
                    break
            return counted or stated or None
    except AudioError:
        return None


def seekable_seconds(path: Path) -> float:
    """The file's stated length if, after a seek, it soon decodes to the same samples as from its start; else 0.

    AAC and Opus do not, since their decoders draw noise or predict from all that came before.
    """
    with suppress(AudioError), _open(path, 0) as container:
        codec = _default_track(container).codec_context.codec
        if (codec.lossless or codec.canonical_name == "mp3") and container.format.name != "ogg":
            return (container.duration or 0) / 1e6
    return 0.0


class _Reader:
    """Decodes a track's packets.

    Attributes:
        position: The byte at which the latest packet starts.
        failures: How often the demuxer has failed since that packet.
        has_gaps: Whether `frames_from` has met a frame that does not lie where its time stamp says.
    """

    def __init__(self, container: InputContainer, track: av.AudioStream) -> None:
        self.container, self.track = container, track
        self.position = self.failures = 0
        self.has_gaps = False

    def frames(self) -> Iterator[av.AudioFrame]:
        import av

        decode, in_mp3 = self.track.codec_context.decode, self.container.format.name == "mp3"
        # The tags and pictures in an mp3 arrive as packets too, and now and then one decodes by chance.
        suspect = False
        lone: list[av.AudioFrame] = []
        for packet in self.packets():
            try:
                frames = decode(packet)
            except av.FFmpegError:
                suspect, lone = in_mp3, []
                continue
            if suspect:
                suspect, lone = False, frames
            elif lone and frames:
                yield from lone + frames
                lone = []
            else:
                yield from frames

    def frames_from(self, second: int) -> Iterator[av.AudioFrame]:
        """`frames` from the very sample that lies so many seconds after the first."""
        import av

        unit, rest = float(self.track.time_base or 1), av.AudioFifo()

        def samples_past(seconds: float, frame: av.AudioFrame) -> int:
            return round(((frame.pts or 0) * unit - seconds) * frame.sample_rate)

        try:
            frame = next(frames := self.frames())
            target = (frame.pts or 0) * unit + second
            if second:
                self.container.seek(int((target - 1) / unit), stream=self.track)
                frames = self.frames()
                frame = next(each for each in frames if samples_past(target, each) + each.samples > 0)
        except (av.FFmpegError, StopIteration) as error:
            raise AudioError(f"it has no time stamps up to {second} s") from error
        early, frame.pts = -samples_past(target, frame), None
        rest.write(frame)
        if early > 0:
            rest.read(early)
        given = rest.samples
        if first := rest.read():
            yield first
        for frame in frames:
            self.has_gaps |= samples_past(target, frame) != given
            given += frame.samples
            yield frame

    def packets(self) -> Iterator[av.Packet | None]:
        """The last is None, which empties the decoder."""
        import av

        while self.failures < _MOST_READ_FAILURES:
            try:
                for packet in self.container.demux(self.track):
                    if packet.size:
                        self.position, self.failures = packet.pos or self.position, 0
                        yield packet
                break
            except av.FFmpegError:
                # Most demuxers find the next packet when they are asked again.
                self.failures += 1
        yield None


def _open(path: Path, start: int) -> InputContainer:
    import av

    options = {"format_whitelist": _formats(), "protocol_whitelist": "file", "skip_initial_bytes": str(start)}
    try:
        if not path.is_file():
            raise AudioError("not a regular file" if path.exists() else "no such file")
        if not path.stat().st_size:
            raise AudioError("the file is empty")
        # An absolute path is never taken for a URL.
        return av.open(str(path.absolute()), container_options=options, metadata_errors="ignore")
    except PermissionError as error:
        # Some demuxers give the same code for a header that they do not understand.
        raise AudioError("no permission to read it" if error.errno == errno.EACCES else _NOT_AUDIO) from error
    except av.FFmpegError as error:
        raise AudioError(_NOT_AUDIO) from error
    except OSError as error:
        raise AudioError(f"it cannot be read ({error.strerror})") from error


@cache
def _formats() -> str:
    """Each format that FFmpeg reads from one file alone."""
    import av

    formats = [av.ContainerFormat(name) for name in av.formats_available - _INDIRECT_FORMATS]
    return ",".join(sorted(form.name for form in formats if form.is_input and not form.no_file))


def _default_track(container: InputContainer) -> av.AudioStream:
    import av

    if not container.streams.audio:
        raise AudioError("the file has no sound track")
    tracks = [track for track in container.streams.audio if track.codec_context]
    if not tracks:
        raise AudioError("FFmpeg has no decoder for its sound track")
    return next((track for track in tracks if track.disposition & av.stream.Disposition.default), tracks[0])


def _stated_seconds(path: Path, container: InputContainer, track: av.AudioStream) -> float:
    """The track's length where the container states it exactly, and otherwise 0."""
    name = container.format.name.split(",")[0]
    seconds = float(track.duration * track.time_base) if track.duration and track.time_base else 0.0
    if name == "mp3":
        # A length that the file's bytes cannot hold is no guess from their number, but a count of frames.
        return seconds if seconds * (track.bit_rate or 0) / 8 > 1.02 * path.stat().st_size else 0.0
    if name == "matroska" and len(container.streams) == 1 and not track.duration:
        return ((container.duration or 0) - (container.start_time or 0)) / 1e6
    if name == "wav":
        # FFmpeg shortens a wav's length to what is there.
        with suppress(wave.Error, EOFError, RuntimeError), wave.open(str(path)) as file:
            if file.getnframes() * file.getnchannels() * file.getsampwidth() < UNKNOWN_WAV_BYTES:
                return file.getnframes() / max(1, file.getframerate())
    return seconds if name in _EXACT_FORMATS else 0.0


def _next_link(path: Path, after: int) -> int | None:
    """Where the next of several joined Ogg files starts. FFmpeg stops at one with other channels or rate."""
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        start = content.find(_OGG_FIRST_PAGE, after + 1)
    return start if start > 0 else None


def _gather(frames: Iterator[av.AudioFrame]) -> Iterator[av.AudioFrame]:
    """Join a codec's tiny frames, since each costs as much in Python as a large one."""
    import av

    fifo = av.AudioFifo()
    for frame in frames:
        frame.pts = None
        try:
            fifo.write(frame)
        except ValueError:  # The rate, format or layout has changed, as between joined files.
            if block := fifo.read():
                yield block
            fifo = av.AudioFifo()
            fifo.write(frame)
        if fifo.samples >= BLOCK_SAMPLES:
            yield cast(av.AudioFrame, fifo.read())
    if block := fifo.read():
        yield block


def _ahead(frames: Iterator[av.AudioFrame]) -> Generator[av.AudioFrame]:
    """The same frames, which a thread makes a few in advance."""
    with ThreadPoolExecutor(1) as thread:
        coming = deque(thread.submit(next, frames, None) for _ in range(_BLOCKS_AHEAD))
        while (frame := coming.popleft().result()) is not None:
            coming.append(thread.submit(next, frames, None))
            yield frame


def _as_block(frame: av.AudioFrame, lossy: bool) -> Block:
    speakers = tuple(channel.name for channel in frame.layout.channels)
    channels = _without_bursts(_channels(frame)) if lossy else _channels(frame)
    return Block(channels, frame.sample_rate, speakers)


def _channels(frame: av.AudioFrame) -> np.ndarray:
    samples = frame.to_ndarray()
    return samples if frame.format.is_planar else samples.reshape(-1, frame.layout.nb_channels).T


def _without_bursts(channels: np.ndarray) -> np.ndarray:
    """A damaged packet of a lossy codec may decode to any numbers, which a player clips."""
    if channels.dtype.kind != "f" or max(channels.max(), -channels.min()) <= _LOUDEST_OVERSHOOT:
        return channels
    return np.nan_to_num(channels).clip(-1, 1)
