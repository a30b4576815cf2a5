"""The packaged model in ONNX Runtime. Each step's features are computed once, however long the recording."""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

from mer.audio import silent_steps
from mer.inference.runtime import carrying, open_graph
from mer.inference.streaming import overlapping, whole_steps

STEPS, REGRESSION = "steps.onnx", "regression.onnx"
SAMPLE_RATE = 16000

BLOCK_STEPS = 100

_CHUNK_STEPS = 2000


class PackagedEngine:
    """Its curves are (steps, outputs): valence, arousal and each mood word's logit; NaN without music.

    Attributes:
        columns: The names of a step's first features.
        descriptors: The place of each named descriptor among a step's features.
    """

    def __init__(self, folder: Path) -> None:
        self._steps, self._regression = open_graph(folder / STEPS, True), open_graph(folder / REGRESSION)
        self.columns = self._steps.get_modelmeta().custom_metadata_map["columns"].split()
        self.descriptors = {name: place for place, name in enumerate(self.columns) if name != "music"}
        self._reach = int(self._regression.get_modelmeta().custom_metadata_map["reach"])

    def curve(self, blocks: Iterable[np.ndarray], threaded: bool) -> np.ndarray:
        """`threaded` lets the model work on a second core while this one decodes."""
        return self.rate(self.features(blocks, threaded))

    def features(self, blocks: Iterable[np.ndarray], threaded: bool = False) -> Iterator[np.ndarray]:
        """(steps, dim + 1) for each stretch of steps. The last value says whether a step is silent."""
        audio = whole_steps(blocks, SAMPLE_RATE, BLOCK_STEPS, BLOCK_STEPS)
        return (_beside if threaded else map)(self._recording(), audio)

    def rate(self, features: Iterable[np.ndarray]) -> np.ndarray:
        """The curve of a recording's `features`."""
        return np.concatenate([_rated(*part) for part in self._chunks(features, "whole")])

    def kernel_rows(self, features: np.ndarray) -> np.ndarray:
        """What the kernel compares, from (steps, dim) features."""
        return self._regression.run(["rows"], {"features": features})[0]

    def embedding(self, features: Iterable[np.ndarray], descriptors: bool) -> tuple[np.ndarray, np.ndarray]:
        """(steps, dim) vectors, NaN in silence, and (steps,) whether each is music."""
        vectors, music = [], []
        for steps, curve, rows in self._chunks(features, "whole", "rows"):
            chosen = steps[:, list(self.descriptors.values())] if descriptors else rows
            vectors.append(np.where(steps[:, -1:], np.nan, chosen))
            music.append(np.isfinite(_rated(steps, curve)[:, 0]))
        return np.concatenate(vectors), np.concatenate(music)

    def ratings_and_features(self, blocks: Iterable[np.ndarray], threaded: bool) -> np.ndarray:
        """What `mer.nn.adapted.PackagedFeatures` gives."""
        chunks = self._chunks(self.features(blocks, threaded), "whole")
        return np.concatenate([np.c_[curve[:, 1:3], features[:, :-1]] for features, curve in chunks])

    def causal_steps(self, blocks: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
        """Each step's (outputs,) as soon as its audio is there, from that audio and what came before."""
        advance, history = self._recording(), None
        for audio in whole_steps(blocks, SAMPLE_RATE, 1, BLOCK_STEPS):
            new = advance(audio)
            history = new if history is None else np.concatenate([history[-self._reach :], new])
            yield from _rated(new, self._regress(history, "causal")[0][-len(new) :])

    def _chunks(self, features: Iterable[np.ndarray], *outputs: str) -> Iterator[list[np.ndarray]]:
        """The features and the regression's `outputs` for each stretch of steps."""
        for rows, new in overlapping(features, _CHUNK_STEPS, (self._reach, self._reach)):
            yield [values[new] for values in (rows, *self._regress(rows, *outputs))]

    def _recording(self) -> Callable[[np.ndarray], np.ndarray]:
        """A function from each next block of a recording to its steps' features, and whether they are silent."""
        advance = carrying(self._steps)
        return lambda audio: np.column_stack([advance(audio), silent_steps(audio.ravel(), SAMPLE_RATE)])

    def _regress(self, features: np.ndarray, *outputs: str) -> list[np.ndarray]:
        return self._regression.run(outputs, {"features": features[:, :-1]})


def _rated(features: np.ndarray, curve: np.ndarray) -> np.ndarray:
    return np.where((features[:, -1:] > 0) | (curve[:, :1] <= 0), np.nan, curve[:, 1:])


def _beside(work: Callable[[np.ndarray], np.ndarray], items: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
    """As `map`, but each item is worked on in a thread while the next is made."""
    with ThreadPoolExecutor(1) as thread:
        running = []
        for item in items:
            running.append(thread.submit(work, item))
            if len(running) > 2:
                yield running.pop(0).result()
        yield from (future.result() for future in running)
