"""The packaged model's hearing of a recording, without torch."""

from collections.abc import Collection, Iterable
from pathlib import Path

import numpy as np
from safetensors.numpy import load_file

from mer.inference.card import weights_name
from mer.inference.explaining.concepts import columns_of, describe
from mer.inference.explaining.hearing import FLAT_DB
from mer.inference.packaged import PackagedEngine


class GraphHearing:
    """See `Hearing`."""

    has_average = True

    def __init__(self, engine: PackagedEngine, folder: Path, blocks: Iterable[np.ndarray]) -> None:
        weights = load_file(folder / weights_name(0))
        self._mean, self._scale = (weights[f"network.trunk.scaler.{name}"] for name in ("mean", "scale"))
        self._engine, self._columns = engine, columns_of(engine.columns, len(self._mean), levelled=True)
        self._features = np.concatenate(list(engine.features(blocks, threaded=True)))
        self.concepts = list(dict.fromkeys(column.concept for column in self._columns))

    def with_only(self, present: Collection[str]) -> np.ndarray:
        absent = np.array([column.concept not in present for column in self._columns])
        level, music = map(self._engine.columns.index, ("level", "music"))
        features = self._features.copy()
        if absent[level]:
            features[:, level] = features[:, level].clip(max=FLAT_DB)
        # These two also say which steps count, and that must stay as it is.
        absent[[level, music]] = False
        np.copyto(features[:, :-1], self._mean, where=absent)
        return self._engine.rate([features])

    def without(self, start: int, stop: int) -> np.ndarray:
        return self._engine.rate([self._features[:start], self._features[stop:]])

    def words(self, rated: np.ndarray) -> dict[str, str]:
        values = self._features[rated, :-1].mean(0)
        return describe(self._columns, values, (values - self._mean) * self._scale)
