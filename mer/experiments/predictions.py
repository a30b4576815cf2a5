"""Predictions as tables, in the labels' own units, and the trivial baselines on the same items."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from mer.data.manifest import Clip
from mer.files import as_cell, from_cell, write_text
from mer.spec import STEP_SECONDS, Spec

_TEXT = ("id", "group", "label", "label_pred", "baseline")


def item_table(
    spec: Spec, clips: Sequence[Clip], fold: int, starts: np.ndarray | None = None
) -> pd.DataFrame:
    """What is to be predicted: a row for each clip, each step of a song, or each step of a forecast.

    A forecast has one entry in `clips` for each window, which begins at that entry of `starts`. The rows
    follow the model's outputs one for one, so unrated ones are still there; `with_predictions` drops them.
    """
    columns: dict[str, object] = {}
    if spec.job == "class":
        repeats = np.ones(len(clips), int)
        columns["label"] = [clip.label for clip in clips]
    else:
        ratings = [np.atleast_2d(np.asarray(clip.ratings)) for clip in clips]
        if starts is not None:
            ratings = list(window_labels(spec, clips, starts)[:, spec.context :])
        repeats = np.array([len(rows) for rows in ratings])
        step = np.arange(repeats.sum()) - np.repeat(repeats.cumsum() - repeats, repeats) + 1
        if starts is not None:
            columns |= {
                "time": (np.repeat(starts, repeats) + spec.context + step) * STEP_SECONDS,
                "step": step,
            }
        elif spec.over_time:
            columns["time"] = step * STEP_SECONDS
        columns |= dict(zip(spec.targets, np.concatenate(ratings).T, strict=True))
    owners = {name: np.repeat([getattr(clip, name) for clip in clips], repeats) for name in ("id", "group")}
    return pd.DataFrame({**owners, "fold": fold, **columns})


def with_predictions(spec: Spec, items: pd.DataFrame, predicted: np.ndarray) -> pd.DataFrame:
    """Put each prediction beside its label. `predicted` is (rows, outputs): ratings, or class probabilities."""
    table = items.copy()
    if spec.job == "class":
        return table.assign(label_pred=np.array(spec.classes)[predicted.argmax(1)])
    for target, values in zip(spec.targets, predicted.T, strict=True):
        table.insert(table.columns.get_loc(target) + 1, f"{target}_pred", values)
    return table.dropna(subset=list(spec.targets), how="all").reset_index(drop=True)


def window_labels(spec: Spec, clips: Sequence[Clip], starts: np.ndarray) -> np.ndarray:
    """(windows, context + horizon, targets), NaN beyond a song's end."""
    labels = np.full((len(clips), spec.context + spec.horizon, spec.outputs), np.nan)
    for window, clip, start in zip(labels, clips, starts, strict=True):
        part = np.asarray(clip.ratings)[start : start + len(window)]
        window[: len(part)] = part
    return labels


def constant_baseline(spec: Spec, train: Sequence[Clip], rows: int) -> dict[str, np.ndarray]:
    """The training clips' mean rating, or their commonest class."""
    if spec.job == "class":
        counts = Counter(clip.label for clip in train)
        return {"majority": np.tile([counts[name] for name in spec.classes], (rows, 1))}
    return {
        "mean": np.tile(np.nanmean(np.vstack([np.asarray(clip.ratings) for clip in train]), 0), (rows, 1))
    }


def forecast_baselines(spec: Spec, train: np.ndarray, test: np.ndarray) -> dict[str, np.ndarray]:
    """The last label repeated, and a linear autoregression on the context; from `window_labels`."""
    context = spec.context
    past, test_past = (np.c_[w[:, :context].reshape(len(w), -1), np.ones(len(w))] for w in (train, test))
    change = (train[:, context:] - train[:, context - 1 : context]).reshape(len(train), -1)
    weights = [np.linalg.lstsq(past[np.isfinite(y)], y[np.isfinite(y)], rcond=None)[0] for y in change.T]
    last = np.repeat(test[:, context - 1], spec.horizon, axis=0)
    return {"last": last, "autoregression": last + (test_past @ np.stack(weights, 1)).reshape(last.shape)}


def baseline_table(spec: Spec, items: pd.DataFrame, baselines: dict[str, np.ndarray]) -> pd.DataFrame:
    tables = [
        with_predictions(spec, items, values).assign(baseline=name) for name, values in baselines.items()
    ]
    return pd.concat(tables, ignore_index=True)


def write_table(path: Path, table: pd.DataFrame) -> None:
    text = {name: table[name].map(as_cell) for name in _TEXT if name in table}
    write_text(path, table.assign(**text).rename(columns=as_cell).to_csv(index=False, lineterminator="\n"))


def read_table(path: Path) -> pd.DataFrame:
    table = pd.read_csv(path, converters=dict.fromkeys(_TEXT, from_cell))
    return table.rename(columns=from_cell)
