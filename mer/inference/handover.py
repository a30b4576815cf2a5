"""Files that other processes decode, for a network in this one."""

import os
import uuid
from collections.abc import Iterator, Sequence
from contextlib import closing
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import numpy as np

from mer import audio
from mer.audio import AudioError, AudioFile
from mer.workers import CRASHED, in_order


class Decoded(NamedTuple):
    """What a network is to hear of a file, the samples that the whole file has, and its note."""

    sound: np.ndarray
    samples: int
    note: str | None


def decode_ahead(
    files: Sequence[str | os.PathLike[str]], sample_rate: int, trimmed: bool, jobs: int | None = None
) -> Iterator[Decoded | AudioError | None]:
    """Each file's audio. None leaves a file to the caller, which streams it or names its fault.

    Args:
        trimmed: Cut silence, as a model of whole clips does.
    """
    # Through a pipe, a song costs this process more time than a GPU takes to rate it.
    with TemporaryDirectory(prefix="mer-") as folder:
        results = in_order(partial(_decode, Path(folder), sample_rate, trimmed), files, crashed, jobs)
        # The workers must end before their folder does.
        with closing(results):
            yield from (_collect(*each) if isinstance(each, tuple) else each for each in results)


def crashed(file: str | os.PathLike[str]) -> AudioError:
    return AudioError(f"{file}: {CRASHED}")


def _decode(
    folder: Path, sample_rate: int, trimmed: bool, file: str | os.PathLike[str]
) -> tuple[Path, int, str | None] | None:
    source, path = AudioFile(Path(file)), folder / uuid.uuid4().hex
    try:
        samples = audio.join(audio.stream_file(source, sample_rate), sample_rate)
        if audio.silent_steps(samples, sample_rate).all():
            return None
        path.write_bytes((audio.without_silence(samples, sample_rate) if trimmed else samples).data)
    except (AudioError, OSError):
        path.unlink(missing_ok=True)
        return None
    return path, len(samples), source.note


def _collect(path: Path, samples: int, note: str | None) -> Decoded:
    sound = np.fromfile(path, np.float32)
    path.unlink()
    return Decoded(sound, samples, note)
