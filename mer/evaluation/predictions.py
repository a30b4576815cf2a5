"""Predictions as tables, in the labels' own units, and the trivial baselines on the same items."""

from collections.abc import Iterable

import numpy as np
import pandas as pd

from mer.messages import MerError
from mer.targets import Spec
from mer.targets.base import Items


def item_table(spec: Spec, items: Items, fold: int) -> pd.DataFrame:
    """What is to be predicted: a row for each clip, each step of a song, or each step of a forecast.

    The rows follow the model's outputs one for one, so unrated ones are still there.
    """
    rows, columns = spec.label_columns(items)
    owners = {"id": [clip.id for clip in items.clips]}
    if spec.corpora:
        owners["id"] = [clip.id.removeprefix(f"{clip.corpus}/") for clip in items.clips]
        owners["corpus"] = [clip.corpus for clip in items.clips]
    owners["group"] = [clip.group for clip in items.clips]
    return pd.DataFrame(
        {name: np.repeat(cells, rows) for name, cells in owners.items()} | {"fold": fold} | columns
    )


def in_own_units(spec: Spec, values: np.ndarray, corpora: Iterable[str | None] | None) -> np.ndarray:
    """(rows, ..., outputs) predictions from 0..1 to the units of each row's corpus."""
    decoded = spec.decode(values).copy()
    for corpus in spec.corpora:
        rows = np.array(list(corpora if corpora is not None else ())) == corpus.name
        decoded[rows] = spec.of_corpus(corpus.name).decode(values[rows])
    return decoded


def prediction_table(spec: Spec, items: Items, values: np.ndarray, fold: int) -> pd.DataFrame:
    """Each rated row's labels beside its predictions, from the items' padded outputs on 0..1."""
    predicted = spec.stack(items, values).astype(np.float64)
    if not np.isfinite(predicted).all():
        raise MerError(
            "The weights give predictions that are not finite. Train again with a lower --model.lr."
        )
    table = item_table(spec, items, fold)
    return spec.with_predictions(table, in_own_units(spec, predicted, table.get("corpus")))


def baseline_table(spec: Spec, train: Items, items: Items, table: pd.DataFrame) -> pd.DataFrame:
    """Each baseline's predictions for the `item_table` of `items`.

    Each of several corpora has its own, from its training clips or, if it is left out, from all the others'.
    """
    parts = [(train, items, table)]
    if spec.corpora:
        parts = []
        for name, rows in table.groupby("corpus", sort=False):
            own = train.of_corpus(name)
            if not own.clips:
                converted = {clip: spec.converted(clip, name) for clip in set(train.clips)}
                own = train._replace(clips=[converted[clip] for clip in train.clips])
            parts.append((own, items.of_corpus(name), rows))
    tables = [
        spec.with_predictions(rows, values).assign(baseline=name)
        for known, asked, rows in parts
        for name, values in spec.baselines(known, asked, len(rows)).items()
    ]
    return pd.concat(tables, ignore_index=True)
