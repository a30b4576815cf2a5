"""The ONNX that a model's folder may keep beside its weights, so that predicting with it imports no torch."""

import json
import shlex
import shutil
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import chain, tee
from pathlib import Path
from typing import NamedTuple

import numpy as np
from onnxruntime import InferenceSession

from mer.audio import as_one
from mer.inference.checksums import CHECKSUMS, is_damaged
from mer.inference.packaged import PackagedEngine
from mer.inference.runtime import INPUT, OnnxEngine, carrying, open_graph
from mer.inference.streaming import overlapping
from mer.messages import MerError, log

GRAPH = "graph.onnx"
"""Gives the output. It takes the waveform, or what the graphs that `piece_name` names make of it."""
DESCRIPTORS, IMAGE = "descriptors", "image"
"""The features of CBA that may have a graph of their own."""
ADAPTED, HEAD = "adapted", "head.onnx"
"""A folder with the packaged model's graphs, and the graph that follows them."""
ADAPTED_CLASS = "mer.nn.adapted.Adapted"

_LONGEST_SECONDS = 420
"""A graph of the waveform holds all of its spectra at once, where torch takes them block by block."""
_BLOCK_SAMPLES, _FEWEST_FRAMES = 1 << 16, 32
"""A block is short enough to stay in the processor's cache, but long enough to be worth a call."""

Run = Callable[[Iterable[np.ndarray], bool], np.ndarray]
"""From a waveform in blocks, and whether several cores may work on it, to a model's output."""


class Blocks(NamedTuple):
    """How the frames of a graph's output lie on its waveform.

    Attributes:
        axis: The output's time axis.
        hop: Samples from one frame to the next.
        before: How many earlier frames' audio a frame hears, and `after` how many later ones'.
            A graph that carries its past needs none.
    """

    axis: int
    hop: int
    before: int
    after: int

    def cut(self, audio: Iterable[np.ndarray]) -> Iterator[tuple[np.ndarray, slice]]:
        """A stream as overlapping blocks, and which of each one's frames are new."""
        size = max(_BLOCK_SAMPLES // self.hop, _FEWEST_FRAMES)
        cuts = overlapping(audio, size, (self.before, self.after), self.hop)
        # Less than half a step at the end counts for nothing.
        return (cut for number, cut in enumerate(cuts) if not number or 2 * len(cut[0]) >= self.hop)


class KeptEngine:
    """A folder's `GRAPH` with its pieces."""

    def __init__(self, folder: Path) -> None:
        paths = {name: folder / piece_name(name) for name in (DESCRIPTORS, IMAGE)}
        self._pieces = {
            name: open_graph(path, optimise=False) for name, path in paths.items() if path.exists()
        }
        # Behind the image's piece, the backbone sees just one small picture.
        self._graph = open_graph(folder / GRAPH, optimise=IMAGE not in self._pieces)
        self.inputs = [given.name for given in self._graph.get_inputs()]
        if lacking := set(self.inputs) - {INPUT, *self._pieces}:
            raise MerError(f"{folder / piece_name(min(lacking))} is missing.")

    def run(self, audio: Iterable[np.ndarray], threaded: bool = False) -> np.ndarray:
        """`threaded` gives the descriptors a core, while this one decodes the audio and makes the image."""
        streams = dict(zip(self.inputs, tee(audio, len(self.inputs)), strict=True))
        with ThreadPoolExecutor(1) as thread:
            pending = {
                name: _in_blocks(
                    piece, streams[name], thread.map if threaded and name == DESCRIPTORS else map
                )
                for name, piece in self._pieces.items()
            }
            given = {name: pending[name]() for name in reversed(pending)}
        if INPUT in streams:
            given[INPUT] = as_one(streams[INPUT])[None]
        return self._graph.run(None, given)[0][0]


def _in_blocks(
    piece: InferenceSession, audio: Iterable[np.ndarray], each: Callable
) -> Callable[[], np.ndarray]:
    """Hand the blocks to `each`, which works as `map`. The function that it returns waits for the result."""
    blocks = Blocks(*json.loads(piece.get_modelmeta().custom_metadata_map["blocks"]))
    advance = carrying(piece)
    frames = each(lambda cut: advance(cut[0][None]).swapaxes(0, blocks.axis)[cut[1]], blocks.cut(audio))
    return lambda: np.concatenate(list(frames)).swapaxes(0, blocks.axis)


def piece_name(feature: str) -> str:
    return f"graph-{feature}.onnx"


def keeps_graphs(folder: Path) -> bool:
    return (folder / GRAPH).is_file() or (folder / ADAPTED / HEAD).is_file()


def note_lost_graphs(folder: Path) -> None:
    """Only a folder that once kept graphs has checksums."""
    if (folder / CHECKSUMS).is_file() and not keeps_graphs(folder):
        log.warning(f"{folder} has lost a graph, so it predicts in torch, which is slower. {_remedy(folder)}")


def _remedy(folder: Path) -> str:
    return f"Copy the model again, or write its graphs anew with `mer export {shlex.quote(str(folder))}`."


def open_kept(folder: Path, sample_rate: int, in_torch: Run) -> Run:
    """It returns at once, and the graphs load while the caller decodes its audio."""

    def load() -> Run:
        try:
            for path in graph_files(folder):
                if is_damaged(folder, path):
                    raise MerError(f"{path} is damaged.")
            if (folder / ADAPTED / HEAD).is_file():
                return open_adapted(folder / ADAPTED)
            engine = KeptEngine(folder)
        except MerError as error:
            raise MerError(f"{error} {_remedy(folder)}") from error

        def whole(blocks: Iterable[np.ndarray], threaded: bool) -> np.ndarray:
            audio = as_one(blocks)
            short = len(audio) <= _LONGEST_SECONDS * sample_rate
            return (engine.run if short else in_torch)([audio], threaded)

        return whole if INPUT in engine.inputs else engine.run

    thread = ThreadPoolExecutor(1)
    loading = thread.submit(load)
    thread.shutdown(wait=False)

    def run(blocks: Iterable[np.ndarray], threaded: bool) -> np.ndarray:
        stream, early = iter(blocks), []
        while not loading.done() and (block := next(stream, None)) is not None:
            early.append(block)
        return loading.result()(chain(early, stream), threaded)

    return run


def open_adapted(folder: Path) -> Callable[..., np.ndarray]:
    packaged, head = PackagedEngine(folder), OnnxEngine(folder / HEAD)
    return lambda audio, threaded=False: head.run(packaged.ratings_and_features(audio, threaded))


def graph_files(folder: Path) -> list[Path]:
    patterns = (GRAPH, piece_name("*"), f"{ADAPTED}/*.onnx")
    return [path for pattern in patterns for path in folder.glob(pattern)]


def drop_graphs(folder: Path) -> None:
    """For weights that are about to be replaced."""
    for path in (folder / CHECKSUMS, *graph_files(folder)):
        path.unlink(missing_ok=True)
    if (folder / ADAPTED).exists():
        shutil.rmtree(folder / ADAPTED)
