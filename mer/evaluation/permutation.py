"""How much worse a model predicts when one group of its features comes from another clip."""

from collections.abc import Callable, Mapping
from pathlib import PurePath
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from mer.data.dataset import ClipDataset
from mer.nn.base import Batch, Feature, Output, Steps
from mer.nn.cepstra import Cepstra
from mer.nn.descriptors import FAMILIES, GROUPS, Descriptors

_DRAWS, _MOST_ROUNDS = 256, 3
"""Items that are predicted for each group of features. Fewer items are permuted several times."""
_STEPS, _FEWEST_SONGS = 8192, 16
"""A whole song costs by its steps, so fewer long ones are drawn."""

FeatureGroups = dict[str, tuple[str, Tensor | None]]
"""By each group's name: its input, and which of that input's (dim,) values it holds; None for all."""


def feature_groups(features: Mapping[str, Feature]) -> FeatureGroups:
    """Each feature is one group, unless its `groups` gives a name for each value. An empty name is in none."""
    found: FeatureGroups = {}
    for name, feature in features.items():
        names = _group_of_each_value(feature)
        for own in filter(None, dict.fromkeys(names)):
            found[f"{name}: {own}" if own in found else own] = name, torch.tensor([n == own for n in names])
        if not names:
            source = feature.settings.get("name") or feature.settings.get("backbone")
            found[f"{name} ({PurePath(source).name})" if isinstance(source, str) else name] = name, None
    return found


@torch.no_grad()
def permutation_errors(
    model: Callable[[Batch], Output], dataset: ClipDataset, groups: FeatureGroups, batch_size: int
) -> list[dict[str, Any]]:
    """A record for each group of clips, with sums that `mer.evaluation.findings.importance` takes.

    `spread` is the squared error of the mean label, and `rise` what each permutation adds to the model's. Both
    have a value for each of `spec.scored`. Partners come from an item's own corpus.
    """
    spec = dataset.spec
    groups = groups | ({"past labels": ("past", None)} if spec.horizon else {})
    items, partners, corpus = _draw(dataset)
    if not (len(items) and groups):
        return []
    moments, rises = [], []
    for start in range(0, len(items), batch_size):
        batch = dataset.__getitems__(items[start : start + batch_size].tolist())
        donors = [dataset.__getitems__(each[start : start + batch_size]).inputs for each in partners]
        true = spec.ideal(batch.target)
        moments.append(torch.stack([_total(true**power + 0 * true) for power in range(3)]))
        plain = _total((model(batch).values - true) ** 2)
        errors = []
        for name, columns in groups.values():
            swapped = (batch.inputs | {name: _swap(batch.inputs[name], d[name], columns)} for d in donors)
            each = [_total((model(batch._replace(inputs=inputs)).values - true) ** 2) for inputs in swapped]
            errors.append(torch.stack(each).mean(0) - plain)
        rises.append(torch.stack(errors, 1))
    count, total, square = torch.cat(moments, 1).numpy()
    spread = np.zeros_like(total)
    for own in (corpus == place for place in np.unique(corpus)):
        mean = total[own].sum(0) / np.maximum(count[own].sum(0), 1)
        # Bessel's correction, since a fold of a cross-validation may hold very few items.
        spread[own] = (square - 2 * mean * total + count * mean**2)[own] * own.sum() / (own.sum() - 1)
    sums = np.concatenate([spread[:, None], torch.cat(rises).numpy()], 1)
    sums = sums if len(spec.scored) == spec.outputs else sums.sum(2, keepdims=True)
    if not np.isfinite(sums).all():
        return []
    owner, owners = pd.factorize(np.array([clip.group for clip in dataset.items(items).clips], object))
    totals = (sums[owner == number].sum(0).tolist() for number in range(len(owners)))
    return [{"spread": first, "rise": dict(zip(groups, rest, strict=True))} for first, *rest in totals]


def _group_of_each_value(feature: Feature) -> tuple[str, ...]:
    if isinstance(feature, Descriptors):
        family = {name: group for group, names in GROUPS.items() for name in names}
        return tuple(
            name if name == "loudness" else family[name]
            for name in feature.names
            for _ in getattr(FAMILIES[family[name]], name).columns
        )
    if isinstance(feature, Cepstra):
        parts = ("cepstra", "first differences", "second differences")
        return tuple(part for part in parts for _ in range(feature.dim // 3))
    return feature.value_groups


def _draw(dataset: ClipDataset) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The (items,) numbers, shortest first; their (rounds, items) partners; and their corpora."""
    random, most = np.random.default_rng(0), _DRAWS
    if not dataset.windowed:
        most = int(np.clip(_STEPS / dataset.labels.lengths[dataset.rows].mean(), _FEWEST_SONGS, _DRAWS))
    items = random.permutation(len(dataset))[:most]
    items = items[np.argsort(dataset.lengths[items], kind="stable")]
    corpus = dataset.corpora[dataset.rows[items]]
    paired = np.bincount(corpus)[corpus] > 1
    items, corpus = items[paired], corpus[paired]
    partners = np.empty((min(_MOST_ROUNDS, most // max(1, len(items))), len(items)), int)
    for row in partners:
        for place in np.unique(corpus):
            # A ring, so that no item keeps its own features.
            ring = random.permutation(np.flatnonzero(corpus == place))
            row[ring] = items[np.roll(ring, 1)]
    return items, partners, corpus


def _swap(own: Steps, donor: Steps, columns: Tensor | None) -> Steps:
    """`own` with the donor's values, which are cut or repeated to its length."""
    device, ones = own.mask.device, [1] * (own.values.ndim - 2)
    steps = torch.arange(own.mask.shape[1], device=device) % donor.mask.sum(1, keepdim=True).clamp_min(1)
    values = donor.values[torch.arange(len(steps), device=device)[:, None], steps]
    taken = own.mask.view(*own.mask.shape, *ones)
    return own._replace(
        values=values.where(taken if columns is None else taken & columns.to(device), own.values)
    )


def _total(values: Tensor) -> Tensor:
    """(batch, outputs) sums over any steps, without what is not rated."""
    return values.cpu().double().reshape(len(values), -1, values.shape[-1]).nansum(1)
