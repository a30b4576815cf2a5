"""Sequence layers that honour a mask, so that no result depends on padding."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any, Literal

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from mer.nn.base import Steps
from mer.nn.precision import autocast_off

EXAMPLES = 256
"""Enough for a `Standardizer` to keep."""

_MASKED = -1e4
_MOST_DEVIATIONS = 8.0
_MOMENTUM, _LEAST_VARIANCE = 0.1, 1e-5


class Standardizer(nn.Module):
    """Zero mean and unit variance for each value of a step, by the training items' statistics.

    Args:
        examples: Keep the standardised means of up to so many items, by which `mer explain` knows which values
            move together. They have no part in any prediction.
    """

    mean: Tensor
    std: Tensor
    examples: Tensor | None

    def __init__(self, dim: int, examples: int = 0) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(dim))
        self.register_buffer("std", torch.ones(dim))
        self.register_buffer(
            "examples", torch.zeros(examples, dim, dtype=torch.float16) if examples else None
        )

    def fit(self, batches: Iterable[Steps]) -> None:
        """Values that are NaN, as labels can be, do not count."""
        sums = torch.zeros(3, len(self.mean), dtype=torch.float64)
        means = []
        for values, mask in batches:
            if self.examples is not None:
                means.append(weighted_sum(values, even_weights(mask)).cpu())
            rows = values[mask].cpu().double()
            sums[0] += rows.isfinite().sum(0)
            sums[1] += rows.nansum(0)
            sums[2] += rows.square().nansum(0)
        mean = sums[1] / sums[0].clamp_min(1)
        std = (sums[2] / sums[0] - mean.square()).clamp_min(0).sqrt()
        self.mean.copy_(mean.float())
        # A value that is all but constant in training must not be blown up later.
        self.std.copy_(torch.where(std > 1e-5, std, 1.0).float())
        if self.examples is not None:
            rows = torch.cat(means)
            rows = rows[torch.linspace(0, len(rows) - 1, min(len(rows), len(self.examples))).round().long()]
            self.examples.zero_()[: len(rows)] = Standardizer.forward(self, rows.to(self.mean))

    def forward(self, values: Tensor) -> Tensor:
        return ((values - self.mean) / self.std).clamp(-_MOST_DEVIATIONS, _MOST_DEVIATIONS)

    def _load_from_state_dict(
        self, state_dict: dict[str, Tensor], prefix: str, *args: Any, **kwargs: Any
    ) -> None:
        # Formats 1 and 2 stored no examples.
        if self.examples is not None:
            state_dict.setdefault(f"{prefix}examples", self.examples)
        super()._load_from_state_dict(state_dict, prefix, *args, **kwargs)


class MovingStandardizer(Standardizer):
    """A `Standardizer` for values that change as the layers before it learn.

    As in batch normalisation, a training batch is standardised by the statistics of its own steps, and the
    stored ones follow those. Outside training it is a `Standardizer`, with the same state.
    """

    def forward(self, values: Tensor, mask: Tensor | None = None) -> Tensor:
        # A clip that is alone would lose all that tells it from others.
        if not self.training or mask is None or len(values) == 1:
            return super().forward(values)
        values, weights = values.float(), (mask / mask.sum())[..., None]
        mean = (values * weights).sum((0, 1))
        std = (((values - mean).square() * weights).sum((0, 1)) + _LEAST_VARIANCE).sqrt()
        self.mean.lerp_(mean.detach(), _MOMENTUM)
        self.std.lerp_(std.detach(), _MOMENTUM)
        return ((values - mean) / std).clamp(-_MOST_DEVIATIONS, _MOST_DEVIATIONS)


class Bidirectional(nn.Module):
    """A bidirectional GRU or LSTM whose backward pass starts at each sequence's own end.

    Reversing by index does what a packed sequence does, several times faster, and fits in a CUDA graph.
    """

    def __init__(
        self, kind: Literal["gru", "lstm"], dim: int, hidden: int, layers: int, dropout: float
    ) -> None:
        super().__init__()
        cell = nn.GRU if kind == "gru" else nn.LSTM
        widths = [dim] + [2 * hidden] * (layers - 1)
        self.forwards = nn.ModuleList(cell(width, hidden, batch_first=True) for width in widths)
        self.backwards = nn.ModuleList(cell(width, hidden, batch_first=True) for width in widths)
        self.dropout = nn.Dropout(dropout)

    def forward(self, values: Tensor, mask: Tensor) -> Tensor:
        position = torch.arange(mask.shape[1], device=mask.device)
        mirror = torch.where(mask, mask.sum(1, keepdim=True) - 1 - position, position)[..., None]

        def reverse(sequence: Tensor) -> Tensor:
            return sequence.gather(1, mirror.expand_as(sequence))

        for ahead, back in zip(self.forwards, self.backwards, strict=True):
            values = self.dropout(torch.cat([ahead(values)[0], reverse(back(reverse(values))[0])], -1))
        return values


class MultiHeadAttention(nn.Module):
    def __init__(self, dim: int, heads: int) -> None:
        super().__init__()
        self.head_shape = (heads, dim // heads)
        self.query, self.key, self.value, self.out = (nn.Linear(dim, dim) for _ in range(4))

    def forward(self, queries: Tensor, memory: Tensor, mask: Tensor) -> tuple[Tensor, Tensor]:
        """The attended values, and the weights: (batch, heads, queries, memory)."""
        query, key, value = (
            projected.reshape(*projected.shape[:2], *self.head_shape).transpose(1, 2)
            for projected in (self.query(queries), self.key(memory), self.value(memory))
        )
        scores = query @ key.transpose(2, 3) / self.head_shape[1] ** 0.5
        weights = scores.masked_fill(~mask[:, None, None], _MASKED).softmax(-1)
        return self.out((weights @ value).transpose(1, 2).flatten(2)), weights


class MeanPooling(nn.Module):
    """Each pooling gives a (batch, dim) summary and the (batch, steps) weights behind it."""

    def forward(self, values: Tensor, mask: Tensor) -> tuple[Tensor, Tensor]:
        weights = even_weights(mask)
        return weighted_sum(values, weights), weights


class AdditivePooling(nn.Module):
    """Weights from softmax(v tanh(W h + b))."""

    def __init__(self, dim: int) -> None:
        super().__init__()
        self.project, self.score = nn.Linear(dim, dim), nn.Linear(dim, 1, bias=False)
        nn.init.normal_(self.project.weight, std=0.05)
        nn.init.zeros_(self.project.bias)

    def forward(self, values: Tensor, mask: Tensor) -> tuple[Tensor, Tensor]:
        weights = self.score(self.project(values).tanh())[..., 0].masked_fill(~mask, _MASKED).softmax(1)
        return weighted_sum(values, weights), weights


class SelfAttentionPooling(nn.Module):
    """Self-attention with a skip connection, then the mean over time."""

    def __init__(self, dim: int) -> None:
        super().__init__()
        self.attention = MultiHeadAttention(dim, 1)

    def forward(self, values: Tensor, mask: Tensor) -> tuple[Tensor, Tensor]:
        attended, weights = self.attention(values, values, mask)
        even = even_weights(mask)
        return weighted_sum(values + attended, even), weighted_sum(weights[:, 0], even)


def scale(scaler: nn.Module, steps: Steps) -> Tensor:
    """Apply any scaler. Only a moving one needs the mask."""
    return scaler(*steps) if isinstance(scaler, MovingStandardizer) else scaler(steps.values)


@contextmanager
def evaluating(module: nn.Module) -> Iterator[None]:
    """Run a module as prediction does, and then put its mode back."""
    training = module.training
    module.eval()
    try:
        with torch.no_grad():
            yield
    finally:
        module.train(training)


def even_weights(mask: Tensor) -> Tensor:
    return mask.float() / mask.sum(1, keepdim=True).float()


def weighted_sum(values: Tensor, weights: Tensor) -> Tensor:
    return (values * weights[..., None]).sum(1)


def summarize(steps: Steps, spans: Tensor) -> Tensor:
    """Mean and spread of each sequence over as many equal spans as its row of the mask `spans` has."""
    values, mask = steps
    width = (mask.sum(1).float() / spans.sum(1).float())[:, None, None]
    start = torch.arange(spans.shape[1], device=mask.device).float()[:, None] * width
    step = torch.arange(mask.shape[1], device=mask.device).float()
    overlap = (torch.minimum(start + width, step + 1) - torch.maximum(start, step)).clamp_min(0) / width
    with autocast_off(values.device):
        mean = overlap @ values
        return torch.cat([mean, (F.relu(overlap @ values.square() - mean.square()) + 1e-3).sqrt()], -1)


def full_mask(values: Tensor) -> Steps:
    """(batch, steps, ...) with nothing masked."""
    return Steps(values, torch.ones(values.shape[:2], dtype=torch.bool, device=values.device))
