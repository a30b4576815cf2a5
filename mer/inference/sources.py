"""What a model's methods take: a file, several files and folders, or an array of samples."""

import os
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from mer import audio
from mer.audio import AudioError
from mer.audio.finding import find_files
from mer.messages import MerError

File = str | os.PathLike[str]
Source = np.ndarray | File | Iterable[File]
Listen = Callable[[], Iterator[np.ndarray]]


def listen_to_array(source: Source, rate: int | None, sample_rate: int) -> Listen | None:
    """How to listen to the source if it is an array, and not paths."""
    if rate is None and not isinstance(source, np.ndarray):
        return None
    if rate is None or isinstance(source, str | os.PathLike):
        raise MerError("An array needs its sample_rate, and a file takes none.")
    return partial(audio.stream_array, np.asarray(source), int(rate), sample_rate)


def refuse_one_path(files: Any, method: str) -> None:
    if isinstance(files, str | os.PathLike):
        raise MerError(f"{method} takes a list of files; mer.audio.find_audio(Path(folder)) makes one.")


def of_paths(source: Any, each: Callable[[list[Path]], Iterator[Any]]) -> Any:
    """One file's result, or a list of them for folders and several paths."""
    paths = (
        [source]
        if isinstance(source, str | os.PathLike) or not isinstance(source, Iterable)
        else list(source)
    )
    if not all(isinstance(path, str | os.PathLike) for path in paths):
        raise MerError("A model takes a path, several paths, or an array with its sample_rate.")
    results = []
    for result in each(list(find_files(paths).values())):
        if isinstance(result, AudioError):
            raise result
        results.append(result)
    return results[0] if isinstance(source, str | os.PathLike) and not os.path.isdir(source) else results
