"""Running a trained task over the parts of its split."""

import warnings
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from mer.data.batches import Examples
from mer.data.corpus import fit_curve
from mer.data.manifest import PARTS, Clip, Part
from mer.data.module import EmotionData
from mer.experiments import predictions
from mer.experiments.folder import Outcome
from mer.messages import MerError
from mer.metrics import defined
from mer.spec import STEP_SECONDS
from mer.tasks import Task

_ATTENDED_CLIPS = 4
_FLOW_STEPS, _FLOW_SONGS = 240, 500


def predict_part(task: Task, data: EmotionData, part: Part, fold: int) -> pd.DataFrame:
    spec, examples = data.spec, data.examples(part)
    values = task.predict(data.loader(examples))
    if spec.job == "curve":
        values = [
            curve[:steps] for curve, steps in zip(values, examples.labels.lengths[examples.rows], strict=True)
        ]
    predicted = np.vstack(values).astype(np.float64)
    if not np.isfinite(predicted).all():
        raise MerError(
            "The weights give predictions that are not finite. Train again with a lower --model.lr."
        )
    return predictions.with_predictions(
        spec, _items(examples, fold), predicted if spec.classes else spec.denormalize(predicted)
    )


def describe(task: Task, data: EmotionData, parts: dict[str, pd.DataFrame], fold: int) -> Outcome:
    """Add the baselines and the report's details to the predictions of `parts`."""
    spec, scored = data.spec, list(parts)[-1]
    examples = data.examples(scored)  # type: ignore[arg-type]
    items, clips = _items(examples, fold), getattr(data.split, scored)
    if spec.job == "forecast":
        labels = (
            predictions.window_labels(spec, _clips(each), each.first)
            for each in (data.examples("train"), examples)
        )
        baselines = predictions.forecast_baselines(spec, *labels)
    else:
        baselines = predictions.constant_baseline(spec, data.split.train, len(items))
    details = {
        "data": data.description,
        "protocol": data.split.protocol,
        "notes": list(data.notes),
        "clips": {part: len(getattr(data.split, part)) for part in PARTS},
        "histories": [],
        "attention": []
        if spec.over_time
        else _attention(task, data, clips[:: max(1, len(clips) // _ATTENDED_CLIPS)][:_ATTENDED_CLIPS]),
        "flow": _flow(data.whole(clips[:_FLOW_SONGS])) if spec.over_time else {},
    }
    return Outcome(spec, parts, predictions.baseline_table(spec, items, baselines), details)


def pool(folds: Sequence[Outcome]) -> Outcome:
    """The folds' outcomes as one."""
    first = folds[0]
    details = first.details | {
        "clips": {"test over all folds": sum(fold.details["clips"]["test"] for fold in folds)},
        "notes": list(dict.fromkeys(note for fold in folds for note in fold.details["notes"])),
        "histories": [history for fold in folds for history in fold.details["histories"]],
    }
    parts = {part: pd.concat([fold.parts[part] for fold in folds], ignore_index=True) for part in first.parts}
    return replace(
        first,
        parts=parts,
        baselines=pd.concat([f.baselines for f in folds], ignore_index=True),
        details=details,
    )


def _clips(examples: Examples) -> list[Clip]:
    return [examples.clips[row] for row in examples.rows]


def _items(examples: Examples, fold: int) -> pd.DataFrame:
    return predictions.item_table(
        examples.spec, _clips(examples), fold, examples.first if examples.windowed else None
    )


def _attention(task: Task, data: EmotionData, clips: Sequence[Clip]) -> list[dict[str, Any]]:
    return [
        {
            "id": clip.id,
            "seconds": data.corpus.recordings[clip.id].seconds,
            "weights": weights[weights > 0].tolist(),
        }
        for clip in clips
        for weights in task.predict(data.loader(data.whole([clip])), "attention")
    ]


def _flow(songs: Examples) -> dict[str, Any]:
    """ENMI's emotion flow: at each time, the correlation over songs between how far a feature moves and
    how far a label moves."""
    steps = min(_FLOW_STEPS, int(songs.labels.lengths[songs.rows].max()))

    def changes(rows: list[np.ndarray]) -> np.ndarray:
        return np.stack([np.abs(np.diff(fit_curve(row, steps), axis=0)) for row in rows])

    label_changes = changes([songs.labels.row(row)[:steps, 0].cpu().numpy() for row in songs.rows])
    series = {}
    with warnings.catch_warnings():
        # Times with too few rated songs come out as undefined.
        warnings.simplefilter("ignore")
        for name, bank in songs.features.items():
            if not np.array_equal(bank.lengths, songs.labels.lengths):
                continue
            rows = [bank.row(row)[:steps, 0].flatten(1).cpu().numpy() for row in songs.rows]
            spread = np.concatenate(rows).std(0) + 1e-9
            moved = pd.DataFrame([np.nanmean(changes([row / spread])[0], 1) for row in rows])
            for number, target in enumerate(songs.spec.targets):
                labels = pd.DataFrame(label_changes[..., number])
                correlation = moved.corrwith(labels).where(labels.count() >= 3)
                series[f"{name}, {target}"] = [defined(value) for value in correlation]
    return {"times": ((np.arange(1, steps) + 1) * STEP_SECONDS).tolist(), "series": series}
