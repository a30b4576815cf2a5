"""Several frozen features as one vector for a stretch of time, with a weight for each of its values."""

from collections.abc import Callable, Mapping

import torch
from torch import Tensor

from mer.nn.base import Feature, Inputs
from mer.nn.descriptors import ALL, Descriptors
from mer.nn.encoders import Encoder
from mer.nn.stages import Stages

DESCRIPTORS = tuple(name for name in ALL if name != "chroma")
"""The chroma says which key a piece is in, which tells nothing of its mood."""


class Summary:
    """The mean over time of each feature, and for descriptors their standard deviation too.

    Args:
        shares: How much each feature counts in the distance between two summaries.
        spread: The part of an encoder's share that goes to the spread within steps.
        variation: The part of the descriptors' share that goes to their standard deviation.
    """

    def __init__(
        self, features: Mapping[str, Feature], shares: Mapping[str, float], spread: float, variation: float
    ) -> None:
        self.varies = {name: variation > 0 and isinstance(f, Descriptors) for name, f in features.items()}
        parts = []
        for name, feature in features.items():
            weights = torch.ones(feature.dim)
            if isinstance(feature, Encoder):
                weights = (
                    weights.view(len(feature.layers), 2, -1) * torch.tensor([[1 - spread], [spread]])
                ).flatten()
            elif isinstance(feature, Stages):
                weights = torch.cat([torch.full((size,), 1 / size) for size in feature.sizes])
            elif self.varies[name]:
                weights = torch.cat([weights * (1 - variation), weights * variation])
            parts.append(weights * shares[name] / weights.sum())
        self.weights = torch.cat(parts)

    def __call__(self, inputs: Inputs, average: Callable[[Tensor], Tensor]) -> Tensor:
        """`average` takes (batch, steps, n) to the means that are wanted, (..., n)."""
        parts = []
        for name, varies in self.varies.items():
            values = inputs[name].values.flatten(2)
            parts.append(average(values))
            if varies:
                # The relative floor hides the rounding of this difference where a value is steady.
                square = average(values * values)
                parts.append((square * 1.0001 - parts[-1] * parts[-1]).relu().sqrt())
        return torch.cat(parts, -1)
