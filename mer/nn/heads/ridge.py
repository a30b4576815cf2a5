"""Ridge regressions that are solved in closed form, and choose their own penalty on held-out groups."""

from collections.abc import Iterable
from typing import NamedTuple

import torch
from torch import Tensor

from mer.nn.base import Batch, Fitted

MOST_ANCHORS = 2048
_PENALTIES = torch.logspace(-3, 3, 19, dtype=torch.float64)
MOST_DEVIATIONS = 4.0


class Origins(NamedTuple):
    """For each row of a regression: its group and its corpus as numbers, and how much it counts."""

    group: Tensor
    corpus: Tensor
    weight: Tensor

    @classmethod
    def of(cls, batch: Batch) -> "Origins":
        if batch.corpus is None or batch.weight is None:
            return cls.alike(batch.group)
        return cls(batch.group, batch.corpus, batch.weight)

    @classmethod
    def alike(cls, group: Tensor) -> "Origins":
        """Rows of one corpus."""
        return cls(group, torch.zeros_like(group), torch.ones_like(group).float())

    @classmethod
    def join(cls, parts: Iterable["Origins"]) -> "Origins":
        return cls(*map(torch.cat, zip(*parts, strict=True)))

    def select(self, rows: Tensor | slice) -> "Origins":
        return Origins(*(column[rows] for column in self))


class Scaler(Fitted):
    """Standardises each value, limits outliers, and weighs it. Rows then have a length of about 1."""

    mean: Tensor
    scale: Tensor
    weights: Tensor

    def __init__(self, weights: Tensor) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(len(weights)))
        self.register_buffer("scale", torch.ones(len(weights)))
        self.register_buffer("weights", (weights / weights.sum()).sqrt(), persistent=False)

    def fit(self, rows: Tensor) -> Tensor:
        """Fit on (rows, dim), and give them scaled."""
        spread, self.mean = torch.std_mean(rows, 0, correction=0)
        # A value that is constant in training tells nothing, whatever it is later.
        self.scale = torch.where(spread > 1e-5, 1 / spread, 0.0)
        return self(rows)

    def forward(self, rows: Tensor) -> Tensor:
        return ((rows - self.mean) * self.scale).clamp(-MOST_DEVIATIONS, MOST_DEVIATIONS) * self.weights


class KernelRidge(Fitted):
    """Regression with a Gaussian kernel on a `Scaler`'s rows.

    It is exact for up to `MOST_ANCHORS` rows. Of more, all are fitted but only so many are kept as the
    kernel's centres (Nyström's method), which bounds the time and the model's size.
    """

    anchors: Tensor
    weights: Tensor
    bias: Tensor

    def __init__(self, dim: int, outputs: int, anchors: int = 1) -> None:
        super().__init__()
        self.register_buffer("anchors", torch.zeros(anchors, dim))
        self.register_buffer("weights", torch.zeros(anchors, outputs))
        self.register_buffer("bias", torch.zeros(outputs))

    def fit(
        self, rows: Tensor, targets: Tensor, groups: Tensor | Origins, one_penalty: bool = False
    ) -> Tensor:
        """As `solve`. Gives each row's prediction by the model that was fitted without its group."""
        self.anchors = rows[torch.linspace(0, len(rows) - 1, min(len(rows), MOST_ANCHORS)).round().long()]
        whiten = self.whitening()
        weights, bias, held_out = solve(
            self.kernel(rows).cpu().double() @ whiten, targets, groups, one_penalty
        )
        # To float32 while still on the CPU, since MPS has no float64.
        self.weights, self.bias = (whiten @ weights).float().to(rows), bias.float().to(rows)
        return held_out.float().to(rows)

    def forward(self, rows: Tensor) -> Tensor:
        return self.kernel(rows) @ self.weights + self.bias

    def whitening(self) -> Tensor:
        """Takes `kernel`'s values to those on which a plain ridge regression is the kernel's."""
        values, vectors = torch.linalg.eigh(self.kernel(self.anchors).cpu().double())
        return (vectors * values.rsqrt())[:, values > 1e-6]

    def kernel(self, rows: Tensor) -> Tensor:
        anchors = self.anchors.T
        lengths = (rows * rows).sum(-1, keepdim=True) + (anchors * anchors).sum(0)
        return torch.exp((2 * (rows @ anchors) - lengths) * 0.25)


def solve(
    design: Tensor, targets: Tensor, groups: Tensor | Origins, one_penalty: bool = False
) -> tuple[Tensor, Tensor, Tensor]:
    """Ridge regression with a free intercept, at the penalty that best predicts each left-out group.

    Each corpus has an intercept of its own, so that only differences within a corpus are learnt. The bias is
    their mean.

    Args:
        design: (rows, dim), with rows of a length near 1.
        targets: (rows, outputs), NaN where not known.
        groups: (rows,) numbers, or those with each row's corpus and weight.
        one_penalty: Choose one penalty for all outputs, as classes need, and not one for each.

    Returns:
        The (dim, outputs) weights, the (outputs,) bias and the (rows, outputs) held-out predictions.
    """
    origins = Origins(
        *(column.cpu() for column in (groups if isinstance(groups, Origins) else Origins.alike(groups)))
    )
    design, targets = design.cpu().double(), targets.cpu().double()
    weights, bias = (
        design.new_zeros(design.shape[1], targets.shape[1]),
        design.new_full(targets.shape[1:], 0.5),
    )
    held_out = torch.full_like(targets, torch.nan)
    patterns, pattern_of = targets.isfinite().unique(dim=1, return_inverse=True)
    for number, known in enumerate(patterns.T):
        if known.any():
            outputs = pattern_of == number
            solved = _solve(design[known], targets[known][:, outputs], origins.select(known), one_penalty)
            weights[:, outputs], bias[outputs] = solved[:2]
            held_out[known[:, None] & outputs] = solved[2].flatten()
    return weights, bias, held_out


def _solve(
    design: Tensor, targets: Tensor, origins: Origins, one_penalty: bool
) -> tuple[Tensor, Tensor, Tensor]:
    root = (origins.weight.double() / origins.weight.double().mean()).sqrt()[:, None]
    indicators = torch.nn.functional.one_hot(origins.corpus.unique(return_inverse=True)[1]) * root
    lengths = indicators.norm(dim=0)
    intercepts = indicators / lengths
    # Each corpus's weighted means, which are taken off before the rows are weighted.
    centres, means = ((intercepts * root / lengths).T @ values for values in (design, targets))
    scaled, centred = design * root - indicators @ centres, targets * root - indicators @ means
    values, vectors = torch.linalg.eigh(scaled.T @ scaled)
    rotated = scaled @ vectors
    inverses = 1 / (values.clamp_min(0) + _PENALTIES[:, None])
    solutions = inverses[..., None] * (rotated.T @ centred)
    errors = _left_out(rotated, inverses, intercepts, centred - rotated @ solutions, origins.group)
    losses = errors.square().mean(1)
    best = (losses.mean(1, keepdim=True).expand_as(losses) if one_penalty else losses).argmin(0)
    outputs = torch.arange(len(best))
    weights = vectors @ solutions[best, :, outputs].T
    return weights, (means - centres @ weights).mean(0), targets - errors[best, :, outputs].T / root


def _left_out(
    rotated: Tensor, inverses: Tensor, intercepts: Tensor, residuals: Tensor, groups: Tensor
) -> Tensor:
    """(penalties, rows, outputs) errors with each group left out in turn, from the hat matrix's blocks."""
    _, groups, sizes = groups.unique(return_inverse=True, return_counts=True)
    if len(sizes) == 1:
        rows = torch.arange(len(groups))
        return _left_out(rotated, inverses, intercepts, residuals, rows) if len(groups) > 1 else residuals
    order, errors = groups.argsort(stable=True), torch.empty_like(residuals)
    for size in sizes.unique().tolist():
        members = order[sizes[groups[order]] == size].view(-1, size)
        block = rotated[members]
        # Slightly less than 1, since a group that is a whole corpus leaves its intercept undetermined.
        rest = torch.eye(size) - (1 - 1e-9) * intercepts[members] @ intercepts[members].mT
        for number, inverse in enumerate(inverses):
            errors[number, members] = torch.linalg.solve(
                rest - (block * inverse) @ block.mT, residuals[number, members]
            )
    return errors
