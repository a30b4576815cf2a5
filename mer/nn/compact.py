"""The network of the first packaged model, and of the runs that started from it."""

from collections.abc import Iterable

import torch
import torch.nn.functional as F
from torch import nn

from mer.nn.base import Batch, Feature, Inputs, Network, Output
from mer.nn.descriptors import GROUPS, Descriptors
from mer.nn.heads.curve_ridge import CurveRidge
from mer.nn.heads.ridge import MOST_ANCHORS, KernelRidge
from mer.nn.precision import autocast_off
from mer.nn.stages import Stages
from mer.nn.summary import DESCRIPTORS, Summary
from mer.targets import Spec

_SAMPLE_RATE = 16000
# These would add a third to the model's time, and nothing to its validation scores.
_LEFT_OUT = ("contrast", "band_contrast", "flatness", "rolloff", "roughness", "bandwidth", *GROUPS["vibrato"])
_DESCRIPTORS = tuple(name for name in DESCRIPTORS if name not in _LEFT_OUT)
_SPAN, _DESCRIPTOR_STEPS = 19, 22
_CURVES, _COMPONENTS = 2, 192


class Compact(Network):
    """Descriptors and EfficientNet-B0's early stages under a `CurveRidge`, and a linear head.

    `prepare` fits the curves of the first and the last target, and the head starts by passing them on. It
    also sees the summary behind them, so that a run which starts from this model can learn other targets.
    """

    jobs = ("curve",)
    reach = _DESCRIPTOR_STEPS + _SPAN
    """Steps on each side that a step of the curve depends on."""

    def __init__(self, pretrained: bool = True) -> None:
        features: dict[str, Feature] = {
            "descriptors": Descriptors(_SAMPLE_RATE, ["loudness", *_DESCRIPTORS]),
            "stages": Stages(_SAMPLE_RATE, "efficientnet_b0", 3, 64, 16, 1536, pretrained).antialias(),
        }
        super().__init__(_SAMPLE_RATE, features)
        summary = Summary(features, dict.fromkeys(features, 1.0), spread=0, variation=0)
        self.trunk = CurveRidge(summary, features["descriptors"].dim, _CURVES, _SPAN, _COMPONENTS)
        # Weights pass from one model to the next only if their shapes agree, whatever the data.
        self.trunk.mood = KernelRidge(_COMPONENTS, _CURVES, MOST_ANCHORS)

    def build(self, spec: Spec) -> None:
        super().build(spec)
        self.head = nn.Linear(_CURVES + _COMPONENTS, spec.outputs)
        with torch.no_grad():
            self.head.weight.zero_()
            self.head.bias.fill_(0.5)
            if spec.targets:
                self.head.weight[0, 0] = 1
            if len(spec.targets) > 1:
                self.head.weight[-1, 1] = 1

    def prepare(self, train: Iterable[Batch]) -> None:
        if not self.spec.over_time:
            return
        self.trunk.fit(batch._replace(target=batch.target[..., [0, -1]]) for batch in train)
        mood = self.trunk.mood
        unused = (0, 0, 0, MOST_ANCHORS - len(mood.anchors))
        mood.anchors, mood.weights = F.pad(mood.anchors, unused), F.pad(mood.weights, unused)

    def forward(self, inputs: Inputs) -> Output:
        with autocast_off(self.head.weight.device):
            curves, rows = self.trunk(inputs)
            values = self.head(torch.cat([curves - 0.5, rows], 2))
        return Output(values if self.training else self.spec.bound(values))
