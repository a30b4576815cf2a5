"""What a causal layer keeps of one block of time for the next, so that nothing is computed twice."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

Past = dict[str, Tensor]
"""The last rows of each signal that has a memory. It is empty, or all zeros, at the start of a recording."""


def with_past(past: Past, key: str, values: Tensor, count: int, axis: int = 1) -> Tensor:
    """`values` after the `count` rows that preceded them on their time axis; zeros precede a recording."""
    if key in past:
        joined = torch.cat([past[key], values], axis)
    else:
        joined = F.pad(values, (0, 0) * (values.ndim - 1 - axis) + (count, 0))
    past[key] = joined.narrow(axis, -count, count)
    return joined


class Carrying(nn.Module):
    """A feature's `advance` for a graph: audio and the past, as one vector -> its values and the next past.

    Args:
        example: (1, samples) audio, which shows what the feature keeps.
    """

    def __init__(self, features: Any, example: Tensor) -> None:
        super().__init__()
        self.features = features
        past: Past = {}
        features.advance(example, past)
        self.shapes = {key: values.shape for key, values in past.items()}

    def start(self) -> Tensor:
        """The past of a recording's first block."""
        return torch.zeros(sum(shape.numel() for shape in self.shapes.values()))

    def forward(self, audio: Tensor, past: Tensor) -> tuple[Tensor, Tensor]:
        parts = past.split([shape.numel() for shape in self.shapes.values()])
        held = {
            key: part.reshape(shape) for (key, shape), part in zip(self.shapes.items(), parts, strict=True)
        }
        values = self.features.advance(audio, held)
        return values, torch.cat([held[key].flatten() for key in self.shapes])
