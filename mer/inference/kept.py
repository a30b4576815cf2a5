"""The ONNX that a model's folder may keep beside its weights, so that predicting with it imports no torch."""

import json
import os
import shutil
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

import numpy as np

from mer.inference.packaged import PackagedEngine
from mer.inference.runtime import INPUT, OnnxEngine, open_graph

GRAPH = "graph.onnx"
"""Gives the output. It takes the waveform, or what the graphs that `piece_name` names make of it."""
ADAPTED, HEAD = "adapted", "head.onnx"
"""A folder with the packaged model's graphs, and the graph that follows them."""
ADAPTED_CLASS = "mer.nn.adapted.Adapted"

_LONGEST_SECONDS = 420
"""A graph of the waveform holds all of its spectra at once, where torch takes them block by block."""
_BLOCK_SAMPLES, _BLOCK_MARGINS = 1 << 16, 4
"""A block is short enough to stay in the processor's cache, unless its margins would then be much of it."""
_THREADS = min(4, os.cpu_count() or 1)

Run = Callable[[np.ndarray, bool], np.ndarray]
"""From a waveform, and whether several cores may work on it, to a model's output."""


class Blocks(NamedTuple):
    """How the frames of a graph's output lie on its waveform.

    Attributes:
        axis: The output's time axis.
        hop: Samples from one frame to the next.
        before: How many earlier frames' audio a frame hears, and `after` how many later ones'.
    """

    axis: int
    hop: int
    before: int
    after: int

    def cut(self, audio: np.ndarray) -> Iterator[tuple[np.ndarray, slice]]:
        """Overlapping blocks, and which of each one's frames are new."""
        size = max(_BLOCK_SAMPLES // self.hop, _BLOCK_MARGINS * (self.before + self.after))
        starts = range(0, max(1, len(audio) // self.hop - self.after), size)
        for start in starts:
            first = max(0, start - self.before)
            if start == starts[-1]:
                yield audio[first * self.hop :], slice(start - first, None)
            else:
                end = start + size
                yield (
                    audio[first * self.hop : (end + self.after) * self.hop],
                    slice(start - first, end - first),
                )


class KeptEngine:
    """A folder's `GRAPH` with its pieces."""

    def __init__(self, folder: Path) -> None:
        self._graph = open_graph(folder / GRAPH)
        self.inputs = [given.name for given in self._graph.get_inputs()]
        self._pieces = {name: OnnxEngine(folder / piece_name(name)) for name in self.inputs if name != INPUT}

    def run(self, audio: np.ndarray, threaded: bool = False) -> np.ndarray:
        with ThreadPoolExecutor(_THREADS if threaded else 1) as threads:
            given = {name: _in_blocks(piece, audio, threads) for name, piece in self._pieces.items()}
        return self._graph.run(None, {name: given.get(name, audio[None]) for name in self.inputs})[0][0]


def _in_blocks(piece: OnnxEngine, audio: np.ndarray, threads: ThreadPoolExecutor) -> np.ndarray:
    blocks = Blocks(*json.loads(piece.session.get_modelmeta().custom_metadata_map["blocks"]))

    def new_frames(block: np.ndarray, new: slice) -> np.ndarray:
        return piece.run(block)[None].swapaxes(0, blocks.axis)[new]

    frames = threads.map(new_frames, *zip(*blocks.cut(audio), strict=True))
    return np.concatenate(list(frames)).swapaxes(0, blocks.axis)


def piece_name(feature: str) -> str:
    return f"graph-{feature}.onnx"


def keeps_graphs(folder: Path) -> bool:
    return (folder / GRAPH).is_file() or (folder / ADAPTED / HEAD).is_file()


def open_kept(folder: Path, sample_rate: int, in_torch: Run) -> Run:
    """It returns at once, and the graphs load while the caller decodes its audio."""

    def load() -> Run:
        if (folder / ADAPTED / HEAD).is_file():
            return open_adapted(folder / ADAPTED)
        engine = KeptEngine(folder)
        longest = _LONGEST_SECONDS * sample_rate if INPUT in engine.inputs else np.inf
        return lambda audio, threaded: (engine.run if len(audio) <= longest else in_torch)(audio, threaded)

    thread = ThreadPoolExecutor(1)
    loading = thread.submit(load)
    thread.shutdown(wait=False)
    return lambda audio, threaded: loading.result()(audio, threaded)


def open_adapted(folder: Path) -> Callable[..., np.ndarray]:
    packaged, head = PackagedEngine(folder), OnnxEngine(folder / HEAD)
    return lambda audio, threaded=False: head.run(packaged.ratings_and_features([audio]))


def drop_graphs(folder: Path) -> None:
    """For weights that are about to be replaced."""
    for path in (folder / GRAPH, *folder.glob(piece_name("*"))):
        path.unlink(missing_ok=True)
    if (folder / ADAPTED).exists():
        shutil.rmtree(folder / ADAPTED)
