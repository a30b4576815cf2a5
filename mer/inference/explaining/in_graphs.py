"""The packaged model's hearing of a recording, without torch."""

from collections.abc import Collection, Iterable
from pathlib import Path

import numpy as np
from safetensors.numpy import load_file

from mer.inference.card import weights_name
from mer.inference.explaining.absence import Absence, Statistics
from mer.inference.explaining.concepts import columns_of, describe, mean_descriptors
from mer.inference.explaining.hearing import FLAT_DB
from mer.inference.packaged import PackagedEngine


class GraphHearing:
    """See `Hearing`."""

    has_average = True

    def __init__(self, engine: PackagedEngine, folder: Path, blocks: Iterable[np.ndarray]) -> None:
        self._engine, known = engine, _statistics(engine, folder)
        self._features = np.concatenate(list(engine.features(blocks, threaded=True)))
        self.answer = engine.rate([self._features])
        descriptors = mean_descriptors(known.columns, self._features[np.isfinite(self.answer[:, 0]), :-1])
        self.concepts = list(dict.fromkeys(column.concept for column in known.columns))
        self.words = describe(known.columns, descriptors, known.standardize(descriptors))
        self._known, self._absence = known, Absence(known, known, descriptors)

    def with_only(self, present: Collection[str]) -> np.ndarray:
        kept, added = self._absence(present)
        level, music = map(self._engine.columns.index, ("level", "music"))
        features = self._features.copy()
        if not kept[level]:
            features[:, level] = features[:, level].clip(max=FLAT_DB)
        # These two also say which steps count, and that must stay as it is.
        kept[[level, music]] = True
        np.copyto(features[:, :-1], self._known.mean, where=~kept)
        features[:, :-1] += added / self._known.scale
        return self._engine.rate([features])

    def without(self, start: int, stop: int) -> np.ndarray:
        return self._engine.rate([self._features[:start], self._features[stop:]])


def _statistics(engine: PackagedEngine, folder: Path) -> Statistics:
    stored = load_file(folder / weights_name(0))
    mean, scale, anchors = (
        stored[f"network.trunk.{key}"] for key in ("scaler.mean", "scaler.scale", "kernel.anchors")
    )
    # What the kernel makes of one standard deviation is each feature's weight.
    weights = engine.kernel_rows((mean + 1 / scale)[None])[0]
    return Statistics(columns_of(engine.columns, len(mean), True), mean, scale, anchors / weights.clip(1e-12))
