"""The one place where audio is read: any file that FFmpeg decodes, as mono float32 at a chosen rate."""

from mer.audio.decoding import AudioFile
from mer.audio.finding import EXTENSIONS, find_audio, is_litter
from mer.audio.limits import LONGEST_SECONDS, SHORTEST_SECONDS, AudioError
from mer.audio.silence import SILENCE, silent_steps, sounding, without_silence
from mer.audio.waveform import (
    as_one,
    decode,
    join,
    stream,
    stream_array,
    stream_blocks,
    stream_file,
    within_limit,
)

__all__ = [
    "EXTENSIONS",
    "LONGEST_SECONDS",
    "SHORTEST_SECONDS",
    "SILENCE",
    "AudioError",
    "AudioFile",
    "as_one",
    "decode",
    "find_audio",
    "is_litter",
    "join",
    "silent_steps",
    "sounding",
    "stream",
    "stream_array",
    "stream_blocks",
    "stream_file",
    "within_limit",
    "without_silence",
]
