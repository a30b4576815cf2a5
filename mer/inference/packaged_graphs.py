"""The packaged model as two ONNX graphs: its features, which carry their past along, and its regression."""

from pathlib import Path

import numpy as np
import onnx
import torch
from torch import Tensor, nn

from mer.inference.export import as_graph, simplify
from mer.inference.packaged import REGRESSION, STEPS
from mer.nn.distilled import Distilled, DistilledFeatures
from mer.nn.heads.moods import LEVEL_SPAN, WINDOW, Curves, MoodRegression
from mer.nn.past import Carrying
from mer.steps import STEP_SECONDS

_EXAMPLE_STEPS = 7


def write_graphs(network: Distilled, folder: Path) -> None:
    features = network.named_features["distilled"]
    assert isinstance(features, DistilledFeatures)
    audio = torch.randn(_EXAMPLE_STEPS, round(network.sample_rate * STEP_SECONDS)) / 10
    steps = _Steps(features, audio.reshape(1, -1))
    example = {"audio": audio, "past": steps.start()}
    graph = as_graph(steps, example, ["features", "next_past"], ({0: "steps"}, None))
    onnx.helper.set_model_props(graph, {"columns": " ".join(features.columns)})
    _save_simplified(graph, folder / STEPS)
    example = {"features": steps(*example.values())[0]}
    graph = as_graph(_Regression(network.trunk), example, list(Curves._fields), ({0: "steps"},))
    onnx.helper.set_model_props(graph, {"reach": str(LEVEL_SPAN + WINDOW)})
    _save_simplified(graph, folder / REGRESSION)


class _Steps(Carrying):
    """Takes (steps, samples of a step) audio, and gives (steps, dim) features."""

    def forward(self, audio: Tensor, past: Tensor) -> tuple[Tensor, Tensor]:
        values, past = super().forward(audio.reshape(1, -1), past)
        return values[0], past


class _Regression(nn.Module):
    def __init__(self, trunk: MoodRegression) -> None:
        super().__init__()
        self.trunk = trunk

    def forward(self, features: Tensor) -> tuple[Tensor, ...]:
        mask = torch.ones(1, features.shape[0], dtype=torch.bool)
        return tuple(values[0] for values in self.trunk(features[None], mask))


def _save_simplified(model: onnx.ModelProto, path: Path) -> None:
    onnx.save(_halved(simplify(model, path)), path)


def _halved(model: onnx.ModelProto) -> onnx.ModelProto:
    """Store in 16 bits the large weights that lose nothing by it. The runtime widens them when it loads."""
    for weight in model.graph.initializer:
        values = onnx.numpy_helper.to_array(weight)
        if values.dtype == np.float32 and values.size > 1e4 and (values.astype(np.float16) == values).all():
            cast = onnx.helper.make_node(
                "Cast", [f"{weight.name}.half"], [weight.name], to=onnx.TensorProto.FLOAT
            )
            model.graph.node.insert(0, cast)
            weight.CopyFrom(onnx.numpy_helper.from_array(values.astype(np.float16), cast.input[0]))
    return model
