"""Shapley values of musical concepts, and occlusion of passages."""

import math
import os
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import cache, partial
from itertools import pairwise
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from mer.audio import SILENCE, AudioError, AudioFile, stream_file
from mer.audio.finding import find_files
from mer.inference.card import Card
from mer.inference.explaining.concepts import LEARNT
from mer.inference.explaining.explanation import SHORTEST_FOR_WORDS, Explanation, Passage, Reasons
from mer.inference.explaining.hearing import Hearing
from mer.inference.explaining.in_graphs import GraphHearing
from mer.inference.explaining.shapley import shapley
from mer.inference.outputs import as_prediction, mean_of_rated
from mer.inference.packaged import PackagedEngine
from mer.inference.prediction import Prediction
from mer.inference.sources import Listen
from mer.messages import MerError, progress
from mer.steps import STEP_SECONDS, count_steps

if TYPE_CHECKING:
    from mer.inference.engine import TorchEngine

Hear = Callable[[Iterable[np.ndarray]], Hearing]
Predict = Callable[[str | None, Listen], Prediction]

_MOST_PASSAGES, _PASSAGE_SECONDS = 16, 3
_MOST_PAIRS, _PAIR_SECONDS = 8, 480
"""A pair of orders costs by the recording's length, so they are as many as fit in these seconds, and at least one."""


def in_graphs(engine: PackagedEngine, folder: Path) -> Hear:
    return partial(GraphHearing, engine, folder)


def in_torch(engine: "TorchEngine") -> Hear:
    from mer.inference.explaining.in_torch import TorchHearing

    return partial(TorchHearing, engine)


def explain_file(card: Card, hear: Hear, predict: Predict | None, file: Any) -> Explanation:
    if not isinstance(file, str | os.PathLike):
        raise MerError("explain takes one path, or an array with its sample_rate.")
    if os.path.isdir(file):
        raise MerError(f"{file} is a folder, and explain takes one recording. Name a file in it.")
    (path,) = find_files([file]).values()
    source = AudioFile(Path(path))
    try:
        found = explain(card, hear, predict, partial(stream_file, source, card.spec.sample_rate), str(path))
    except AudioError as error:
        raise AudioError(f"{path}: {error}.") from error
    except MemoryError as error:
        raise AudioError(f"{path}: there is not enough memory for it.") from error
    return replace(found, prediction=replace(found.prediction, shortfall=source.note))


def explain(
    card: Card, hear: Hear, predict: Predict | None, listen: Listen, file: str | None = None
) -> Explanation:
    """`predict` is given where the model predicts in another runtime than `hear` uses."""
    spec, samples, peak = card.spec, 0, 0.0

    def blocks() -> Iterator[np.ndarray]:
        nonlocal samples, peak
        for block in listen():
            samples, peak = samples + len(block), max(peak, abs(block).max(initial=0))
            yield block

    hearing = hear(blocks())
    concepts, rows = hearing.concepts, hearing.answer
    if np.isnan(rows).all():
        cause = (
            "silent"
            if peak < SILENCE
            else "no music is heard in it"
            if card.moods
            else "the model fails on it"
        )
        raise AudioError(f"{cause}, so it has no rating to explain")
    seconds, whole = samples / spec.sample_rate, mean_of_rated(rows)[: spec.outputs]
    prediction = predict(file, listen) if predict else as_prediction(card, file, seconds, rows, listen)
    values = np.array(list(prediction.values.values()), float)
    spans = _passages(count_steps(samples, spec.sample_rate))
    pairs = int(np.clip(_PAIR_SECONDS // seconds, 1, _MOST_PAIRS))

    with progress(None, "explaining") as bar:

        def rating(rows: np.ndarray) -> np.ndarray:
            bar.update()
            return mean_of_rated(rows)[: spec.outputs]

        @cache
        def worth(present: frozenset[str]) -> np.ndarray:
            return whole if len(present) == len(concepts) else rating(hearing.with_only(present))

        shares = dict(zip(concepts, shapley(worth, concepts, pairs), strict=True))
        effects = [whole - rating(hearing.without(*span)) for span in spans]
    reference = worth(frozenset()) if hearing.has_average else _neutral(card)
    # This is what no scaler covers, if anything, and the rounding by which two runtimes differ.
    rest = values - reference - sum(shares.values())
    catch_all = LEARNT if LEARNT in shares or not hearing.has_average else concepts[0]
    shares[catch_all] = shares.get(catch_all, 0) + rest
    reasons = {
        name: Reasons(
            float(values[i]),
            float(reference[i]),
            {own: float(shares[own][i]) for own in sorted(shares, key=lambda own: -abs(shares[own][i]))},
            tuple(
                Passage(start * STEP_SECONDS, min(stop * STEP_SECONDS, seconds), float(effect[i]))
                for (start, stop), effect in zip(spans, effects, strict=True)
                if np.isfinite(effect[i])
            ),
        )
        for i, name in enumerate(spec.names)
        if np.isfinite(values[i])
    }
    words = hearing.words if seconds >= SHORTEST_FOR_WORDS else {}
    return Explanation(prediction, reasons, words, hearing.has_average)


def _passages(steps: int) -> list[tuple[int, int]]:
    """Each one's first step, and the step after it. They last whole seconds, and the last takes what is left."""
    per_second = round(1 / STEP_SECONDS)
    seconds = steps // per_second
    length = per_second * max(math.ceil(seconds / _MOST_PASSAGES), min(_PASSAGE_SECONDS, seconds // 3), 1)
    edges = [*range(0, steps - length // 2, length), steps]
    return list(pairwise(edges)) if len(edges) > 2 else []


def _neutral(card: Card) -> np.ndarray:
    """The answer of a model that knows nothing: the middle of each scale, or even odds."""
    import torch

    return card.spec.decode(card.spec.finalize(torch.full((card.spec.outputs,), card.spec.middle)).numpy())
