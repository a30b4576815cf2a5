"""Where a network standardises its features, and so knows their average over its training music."""

from collections.abc import Iterator, Mapping

from torch import nn

from mer.inference.explaining.concepts import LEARNT, Column, columns_of
from mer.nn.adapted import Adapted, PackagedFeatures
from mer.nn.base import Feature, Network
from mer.nn.descriptors import Descriptors
from mer.nn.distilled import RATINGS, Distilled, DistilledFeatures
from mer.nn.heads.contour import Contour
from mer.nn.heads.curve_ridge import CurveRidge
from mer.nn.heads.ridge import Scaler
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


def scalers(network: Network, columns: Columns) -> Iterator[tuple[Scaler | Standardizer, list[Column]]]:
    """Each scaler with what its values measure, from the `columns` of each feature."""
    if isinstance(network, Adapted):
        own = columns["packaged"][len(RATINGS) :]
        yield network.scaler, own + _spreads(own)
        yield network.features["packaged"].trunk.scaler, own  # type: ignore[union-attr, misc]
    elif isinstance(network, Distilled):
        yield network.trunk.scaler, columns["distilled"]
    elif isinstance(network, Probe) and not network.spec.over_time:
        yield network.scaler, _summarized(network.summary, columns)
    for path, module in network.named_modules():
        if isinstance(module, CurveRidge | Contour):
            yield module.scaler, _summarized(module.summary, columns)
        if isinstance(module, CurveRidge):
            changes = _spreads(columns["descriptors"])
            yield module.change_scaler, changes * (len(module.change_scaler.mean) // len(changes))
        if isinstance(module, Standardizer) and not path.startswith(("features.", "head.")):
            yield module, _standardized(path, module, columns)


def _standardized(path: str, scaler: nn.Module, columns: Columns) -> list[Column]:
    """A scaler is taken to serve the feature that it is named after, or else the only one of its size."""
    dim, name = len(scaler.mean), path.rpartition(".")[2]  # type: ignore[arg-type]
    fitting = [own for own in ([columns[name]] if name in columns else columns.values()) if len(own) == dim]
    return fitting[0] if len(fitting) == 1 else [Column()] * dim


def _summarized(summary: Summary, columns: Columns) -> list[Column]:
    return [
        c for name, varies in summary.varies.items() for c in columns[name] + _spreads(columns[name]) * varies
    ]


def _spreads(columns: list[Column]) -> list[Column]:
    """How a descriptor varies belongs to its concept, but does not say whether that is high."""
    return [Column(column.concept) for column in columns]
