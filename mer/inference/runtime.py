"""Exported models in ONNX Runtime, which starts in a tenth of the time that torch takes to import."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
import onnxruntime

from mer.messages import MerError

INPUT, OUTPUT = "waveform", "output"


def open_graph(path: Path, few_lengths: bool = False, optimise: bool = True) -> onnxruntime.InferenceSession:
    """Each call runs on one thread; files are what run in parallel.

    Args:
        optimise: Fit the graph to this processor. That speeds up convolutions, but takes a tenth of a second.
    """
    if not path.is_file():
        raise MerError(f"{path} is missing.")
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    options.log_severity_level = 3
    # A plan of the memory is kept for each length of the input, which pays only where lengths recur.
    options.enable_mem_pattern = few_lengths
    if not optimise:
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    try:
        return onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
    except Exception as error:  # The runtime's exceptions share no base of their own.
        raise MerError(f"{path} cannot be run: {' '.join(str(error).split())[:300]}") from error


def carrying(graph: onnxruntime.InferenceSession) -> Callable[[np.ndarray], np.ndarray]:
    """A function from each next block of one recording to the graph's first output.

    Any further input is the past: zeros at first, and then the output in the same place.
    """
    inputs = graph.get_inputs()
    past = [np.zeros(held.shape, np.float32) for held in inputs[1:]]

    def advance(block: np.ndarray) -> np.ndarray:
        values, *past[:] = graph.run(
            None, {each.name: x for each, x in zip(inputs, [block, *past], strict=True)}
        )
        return values

    return advance


class OnnxEngine:
    """A graph of `mer export`, as a function from a waveform, or from features, to its output."""

    def __init__(self, path: Path) -> None:
        self.session = open_graph(path)
        self.input = self.session.get_inputs()[0].name

    def run(self, audio: np.ndarray) -> np.ndarray:
        return self.session.run(None, {self.input: audio[None]})[0][0]
