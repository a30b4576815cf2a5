"""Where a network standardises its features, and so knows its training music."""

from collections.abc import Iterator, Mapping
from typing import cast

import numpy as np
from torch import Tensor

from mer.inference.explaining.absence import Statistics
from mer.inference.explaining.concepts import LEARNT, Column, columns_of
from mer.nn.adapted import Adapted, PackagedFeatures
from mer.nn.base import Feature, Network
from mer.nn.descriptors import Descriptors
from mer.nn.distilled import RATINGS, DistilledFeatures
from mer.nn.heads.contour import Contour
from mer.nn.heads.curve_ridge import CurveRidge
from mer.nn.heads.moods import MoodRegression
from mer.nn.heads.ridge import MOST_DEVIATIONS, Scaler
from mer.nn.layers import Standardizer
from mer.nn.probe import Probe
from mer.nn.summary import Summary

Columns = Mapping[str, list[Column]]


def feature_columns(feature: Feature) -> list[Column]:
    if isinstance(feature, PackagedFeatures):
        return [Column()] * len(RATINGS) + feature_columns(feature.distilled)
    if isinstance(feature, Descriptors | DistilledFeatures):
        return columns_of(feature.columns, feature.dim, isinstance(feature, DistilledFeatures))
    return [Column(group or LEARNT) for group in feature.value_groups] or [Column()] * feature.dim


def statistics(network: Network, columns: Columns) -> dict[Scaler | Standardizer, Statistics]:
    """Of each of the network's scalers, from the `columns` of each of its features."""
    found = {}
    for scaler, measured, rows in _scalers(network, columns):
        if isinstance(scaler, Scaler):
            scale, rows = scaler.scale, None if rows is None else rows / scaler.weights.clamp_min(1e-12)
        else:
            scale = 1 / scaler.std
        # Rows of zeros only fill a buffer of a fixed size.
        examples = np.zeros((0, len(measured))) if rows is None else rows[rows.any(1)].float().cpu().numpy()
        found[scaler] = Statistics(measured, scaler.mean.cpu().numpy(), scale.cpu().numpy(), examples)
    if isinstance(network, Adapted):
        # The ratings that it starts from must be measured from its own training music too.
        packaged = cast(PackagedFeatures, network.features["packaged"]).trunk.scaler
        found[packaged] = _in_units_of(found[packaged], found[network.scaler])
    return found


def _in_units_of(layer: Statistics, music: Statistics) -> Statistics:
    """What `music` knows of its first values, for a `layer` that standardises them by other music."""
    mean, scale, examples = (values[..., : len(layer.mean)] for values in music[1:4])
    average = ((mean - layer.mean) * layer.scale).clip(-MOST_DEVIATIONS, MOST_DEVIATIONS)
    return Statistics(layer.columns, mean, layer.scale, examples * layer.scale / scale.clip(1e-12), average)


def _scalers(
    network: Network, columns: Columns
) -> Iterator[tuple[Scaler | Standardizer, list[Column], Tensor | None]]:
    """Each scaler, what its values measure, and any of its outputs for training music, such as a kernel's centres."""
    distilled = columns.get("distilled") or columns.get("packaged", [])[len(RATINGS) :]
    for path, module in network.named_modules():
        if isinstance(module, Adapted):
            yield module.scaler, distilled + _spreads(distilled), module.head.anchors
        elif isinstance(module, MoodRegression):
            yield module.scaler, distilled, module.kernel.anchors
        elif isinstance(module, Probe) and not module.spec.over_time:
            yield module.scaler, _summarized(module.summary, columns), module.head.anchors
        elif isinstance(module, CurveRidge):
            rows, changes = module.mood.anchors, _spreads(columns["descriptors"])
            rows = rows if module.projection is None else rows @ module.projection.T
            yield module.scaler, _summarized(module.summary, columns), rows
            yield module.change_scaler, changes * (len(module.change_scaler.mean) // len(changes)), None
        elif isinstance(module, Contour):
            yield module.scaler, _summarized(module.summary, columns), None
        elif isinstance(module, Standardizer) and not path.startswith(("features.", "head.")):
            yield module, _standardized(path, len(module.mean), columns), module.examples


def _standardized(path: str, dim: int, columns: Columns) -> list[Column]:
    """A `Standardizer` is taken to serve the feature that it is named after, or else the only one of its size."""
    name = path.rpartition(".")[2]
    fitting = [own for own in ([columns[name]] if name in columns else columns.values()) if len(own) == dim]
    return fitting[0] if len(fitting) == 1 else [Column()] * dim


def _summarized(summary: Summary, columns: Columns) -> list[Column]:
    return [
        c for name, varies in summary.varies.items() for c in columns[name] + _spreads(columns[name]) * varies
    ]


def _spreads(columns: list[Column]) -> list[Column]:
    """How a descriptor varies belongs to its concept, but does not say whether that is high."""
    return [Column(column.concept) for column in columns]
