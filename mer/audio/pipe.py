"""Audio from a pipe, block by block as it arrives."""

import io
import struct
import sys
from collections.abc import Iterator

import numpy as np

from mer.audio.decoding import UNKNOWN_WAV_BYTES, arriving_blocks
from mer.audio.limits import AudioError
from mer.audio.mixing import CorrelationMeter, mix
from mer.audio.waveform import resample

# FFmpeg would otherwise listen to some seconds of a stream before it gives the first of them.
_AT_ONCE = {"probesize": "32", "analyzeduration": "1", "max_probe_packets": "1"}
_PCM = {8: "u8", 16: "s16le", 24: "s24le", 32: "s32le"}
_EXTENSIBLE = 0xFFFE
_LONGEST_HEADER = 64 << 20
_NOT_AUDIO = "not audio that can be read from a pipe; send WAV"


def read_pipe(pipe: io.BufferedIOBase, sample_rate: int) -> Iterator[np.ndarray]:
    """The audio of a stream such as `sys.stdin.buffer`, as (samples,) float32 blocks at `sample_rate`.

    Nothing is held back, and memory is constant. Any format will do that can be read without seeking.
    """
    return resample(_mixed(pipe), sample_rate)


class _Source:
    """Gives FFmpeg what has arrived, where a file's `read` would wait for a whole buffer.

    Attributes:
        format: The demuxer's name, if it is known, and `options` those that it takes.
        fault: What ended the stream early. It cannot pass through FFmpeg, and is to be raised afterwards.
    """

    def __init__(self, pipe: io.BufferedIOBase) -> None:
        self._pipe, self._unread, self._left = pipe, pipe.read(12), sys.maxsize
        self.format: str | None = None
        self.options: dict[str, str] = {}
        self.fault: BaseException | None = None
        if not self._unread:
            raise AudioError("it is empty")
        if self._unread[:4] in (b"RIFF", b"RF64") and self._unread[8:] == b"WAVE":
            try:
                self._read_wav_header()
            except struct.error as error:
                raise AudioError(_NOT_AUDIO) from error

    def read(self, size: int) -> bytes:
        data, self._unread = self._unread[:size], self._unread[size:]
        if data or self.fault or not self._left:
            return data
        try:
            data = self._pipe.read1(min(size, self._left))
        except (KeyboardInterrupt, OSError) as error:
            self.fault = error
        self._left -= len(data)
        return data

    def _read_wav_header(self) -> None:
        """FFmpeg's own reader waits for 64 kB of plain PCM, some seconds, to see if it hides another codec."""
        header, form = bytearray(self._unread), b""
        while True:
            header += (start := self._pipe.read(8))
            name, size = struct.unpack("<4sI", start)
            if name == b"data":
                break
            if len(header) + size > _LONGEST_HEADER:
                raise AudioError(_NOT_AUDIO)
            header += (chunk := self._pipe.read(size + size % 2))
            form = chunk if name == b"fmt " else form
        # Any other length is a placeholder, at which a stream of some hours would be cut off.
        if 0 < size < UNKNOWN_WAV_BYTES:
            self._left = size
        tag, channels, rate, frame_bytes, bits = struct.unpack_from("<HHI4xHH", form)
        speakers = 0
        if tag == _EXTENSIBLE:
            speakers, tag = struct.unpack_from("<20xIH", form)
        layout = hex(speakers) if speakers.bit_count() == channels else f"{channels}C"
        if tag == 1 and bits in _PCM and 8 * frame_bytes == bits * channels:
            self.format, self._unread = _PCM[bits], b""
            self.options = {"sample_rate": str(rate), "ch_layout": layout}
        else:
            self.format, self._unread, self.options = "wav", bytes(header), {"ignore_length": "1"}


def _mixed(pipe: io.BufferedIOBase) -> Iterator[tuple[np.ndarray, int]]:
    """The channels' polarity is judged by what has been heard so far."""
    import av

    source, meter, block = _Source(pipe), CorrelationMeter(), None
    try:
        for block in arriving_blocks(source, source.format, _AT_ONCE | source.options):
            meter.add(block)
            yield mix(block, meter.inverted), block.rate
    except av.FFmpegError as error:
        raise source.fault or AudioError(_NOT_AUDIO) from error
    if source.fault:
        raise source.fault
    if block is None and not source.format:
        # An MP4 file with its index at the end opens, but only once its audio has gone by.
        raise AudioError(_NOT_AUDIO)
