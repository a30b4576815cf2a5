"""A model as one ONNX graph from waveform to output, for any length."""

import json
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np
import onnx
import onnxruntime
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from mer.audio import SHORTEST_SECONDS, SILENCE, without_silence
from mer.files import atomic
from mer.inference.card import Card
from mer.inference.engine import TorchEngine
from mer.inference.model import predicting_card
from mer.inference.recurrent import replace_recurrent
from mer.inference.runtime import INPUT, OUTPUT, OnnxEngine
from mer.messages import MerError
from mer.targets import Spec

_OPSET = 18
_EXAMPLE_SECONDS = 6.3
_CHECKED_SECONDS = (SHORTEST_SECONDS, 1.7, 14.2)
_TOLERANCE = 2e-3


def export(folder: Path, output: Path, trust_code: bool = False) -> float:
    """Write the graph if it agrees with torch, and return the largest gap, as a share of the scale.

    An output that the model had no labels for is NaN.
    """
    card = exportable_card(folder)
    spec, engine = card.spec, TorchEngine(folder, card, trust_code)
    with atomic(output) as partial, explaining_failure(card):
        expected = [engine.run(audio) for audio in probes(spec, trimmed=True)]
        engine.shares[:, card.untrained] = torch.nan
        onnx.save(_whole_graph(engine, spec), partial, "protobuf")
        found = map(OnnxEngine(partial).run, probes(spec, trimmed=False))
        return check(found, expected, card)


def exportable_card(folder: Path) -> Card:
    card = predicting_card(folder)
    if card.class_path == "mer.nn.probe.Probe" and card.settings["encoders"]:
        raise MerError(
            "A model with an encoder such as Whisper cannot be exported, because it hears its audio in chunks. "
            "For a model that predicts without torch, train adapt or cba."
        )
    return card


@contextmanager
def explaining_failure(card: Card) -> Iterator[None]:
    try:
        yield
    except (MerError, OSError):
        raise
    except Exception as error:  # The exporter and the runtime each have exceptions of their own.
        # The exporter's own message is a page of advice. What it wraps says what went wrong.
        cause = " ".join(str(error.__cause__ or error).split())[:300]
        raise MerError(f"{card.class_path} cannot be exported: {cause}") from error


def example(spec: Spec) -> Tensor:
    """A (1, samples) waveform to trace a model with."""
    return torch.from_numpy(_probe(_EXAMPLE_SECONDS, spec.sample_rate))[None]


def probes(spec: Spec, trimmed: bool) -> list[np.ndarray]:
    """Waveforms of other lengths to check a graph with. `trimmed` cuts their silence for a model of clips."""
    whole = [_probe(seconds, spec.sample_rate) for seconds in _CHECKED_SECONDS]
    return [without_silence(x, spec.sample_rate) for x in whole] if trimmed and not spec.over_time else whole


def check(found: Iterable[np.ndarray], expected: Iterable[np.ndarray], card: Card) -> float:
    """The largest gap between a graph's outputs and torch's, as a share of the scale, if it is small enough."""
    gap = max(_gap(*pair, card) for pair in zip(found, expected, strict=True))
    if not gap <= _TOLERANCE:
        raise MerError(f"The exported graph differs from torch by {gap:.2g} of the scale, so it is not kept.")
    return gap


class _WithoutSilence(nn.Module):
    """`mer.audio.without_silence` as a graph; the check against torch holds the two together."""

    def __init__(self, sample_rate: int) -> None:
        super().__init__()
        self.sample_rate = sample_rate

    def forward(self, audio: Tensor) -> Tensor:
        sound = audio[0].abs() >= SILENCE
        places, passed = sound.nonzero()[:, 0], sound.long().cumsum(0)
        far = places.new_full((1,), 1 << 40)
        span = torch.cat([places, far])[passed] - torch.cat([-far, places])[passed]
        kept = audio[0][sound | (span <= self.sample_rate)]
        shortest = round(SHORTEST_SECONDS * self.sample_rate)
        return F.pad(kept, (0, max(0, shortest - kept.shape[0])))[None]


def _whole_graph(engine: TorchEngine, spec: Spec) -> onnx.ModelProto:
    audio = example(spec)
    replace_recurrent(engine)
    if spec.over_time:
        model = _graph(engine, audio, INPUT, OUTPUT)
        model.graph.output[0].type.tensor_type.shape.dim[1].dim_param = "steps"
    else:
        # Two graphs, since torch.export cannot follow a network through a length that depends on the values.
        cut = _graph(_WithoutSilence(spec.sample_rate), audio, INPUT, "sound")
        cut = onnx.compose.add_prefix(cut, "silence/", rename_inputs=False)
        model = onnx.compose.merge_models(
            cut, _graph(engine, audio, "sound", OUTPUT), [("silence/sound", "sound")]
        )
    # These name sizes by torch's symbols, which the two graphs use in different senses.
    del model.graph.value_info[:]
    onnx.helper.set_model_props(model, {name: json.dumps(value) for name, value in spec.as_dict().items()})
    return model


def _graph(module: nn.Module, audio: Tensor, input_name: str, output_name: str) -> onnx.ModelProto:
    return as_graph(module, {input_name: audio}, [output_name], ({1: "samples"},))


def as_graph(
    module: nn.Module,
    example: dict[str, Tensor],
    outputs: list[str],
    free_axes: tuple[Any, ...],
    fold: bool = True,
) -> onnx.ModelProto:
    """`example` names the inputs, and `free_axes` each one's axes of any length.

    Without `fold`, the module's tensors stay as they are, under their own names.
    """
    # It takes a second to import, and filling in a blueprint does not need it.
    import onnxscript

    # Recording where each node was made takes a fifth of the time.
    without_traces = patch.object(torch.fx.config, "do_not_emit_stack_traces", True, create=True)
    with warnings.catch_warnings(action="ignore"), torch.no_grad(), without_traces:
        program = torch.onnx.export(
            module.eval(),
            tuple(example.values()),
            dynamo=True,
            dynamic_shapes=free_axes,
            input_names=list(example),
            output_names=outputs,
            opset_version=_OPSET,
            # The optimiser takes a floor such as `+ 1e-9` for `+ 0` and drops it, so silence gives NaN.
            optimize=False,
            verbose=False,
        )
    assert program is not None
    onnxscript.optimizer.inline(program.model)
    if fold:
        onnxscript.optimizer.fold_constants(program.model)
    onnxscript.optimizer.remove_unused_nodes(program.model)
    # A node's metadata may hold this machine's paths.
    onnxscript.ir.passes.common.ClearMetadataAndDocStringPass()(program.model)
    return program.model_proto


def simplify(model: onnx.ModelProto, path: Path) -> onnx.ModelProto:
    """Write the model with all done that the runtime would do at each start on any machine, and return that."""
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
    options.optimized_model_filepath, options.log_severity_level = str(path), 3
    onnxruntime.InferenceSession(model.SerializeToString(), options, ["CPUExecutionProvider"])
    simplified = onnx.load(path)
    del simplified.graph.value_info[:]
    # The runtime lists each set of operators that it knows, which an older one would refuse.
    del simplified.opset_import[:]
    simplified.opset_import.extend(model.opset_import)
    onnx.save(simplified, path)
    return simplified


def _gap(found: np.ndarray, expected: np.ndarray, card: Card) -> float:
    if found.shape != expected.shape:
        return np.inf
    gaps = np.abs(found - expected) / (np.ptp(card.spec.scales, 1) if card.spec.scales else 1)
    return float(np.where(card.untrained, 0, np.nan_to_num(gaps, nan=np.inf)).max())


def _probe(seconds: float, sample_rate: int) -> np.ndarray:
    """Plucked notes over noise, with a silent gap if it is long enough."""
    random = np.random.default_rng(round(seconds * 10))
    time = np.arange(round(seconds * sample_rate)) / sample_rate
    note, elapsed = np.divmod(time, 0.3)
    pitch = 220 * 2 ** (random.integers(24, size=int(note[-1]) + 1)[note.astype(int)] / 12)
    audio = 0.2 * np.sin(2 * np.pi * pitch * elapsed) * np.exp(-5 * elapsed) + random.normal(
        0, 0.01, len(time)
    )
    return np.where((time > 9) & (time < 10.5), 0, audio).astype(np.float32)
