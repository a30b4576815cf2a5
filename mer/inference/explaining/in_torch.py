"""A trained network's hearing of a recording."""

import threading
from collections.abc import Collection, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from itertools import pairwise
from typing import Any, cast

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from mer.audio import SILENCE, join, silent_steps, without_silence
from mer.inference.engine import TorchEngine
from mer.inference.explaining.absence import Absence
from mer.inference.explaining.concepts import LEARNT, Column, describe, mean_descriptors
from mer.inference.explaining.hearing import FLAT_DB
from mer.inference.explaining.remembering import Remembering
from mer.inference.explaining.scalers import Columns, feature_columns, statistics
from mer.nn.adapted import PackagedFeatures
from mer.nn.backbone import Backbone
from mer.nn.base import Inputs, Network
from mer.nn.distilled import RATINGS
from mer.nn.heads.moods import LEVEL, MoodRegression
from mer.nn.heads.ridge import Scaler
from mer.nn.layers import Standardizer, full_mask
from mer.nn.precision import autocast_off
from mer.steps import STEP_SECONDS, count_steps

_SAME = 1e-3
"""Answers that differ by less than this share of the scale are the same."""
_QUICK = 0.6
"""About this much of a descriptor's spread within a clip is from step to step; the rest is drift."""


class TorchHearing:
    """See `Hearing`. Concepts are taken out just after the network has standardised their values."""

    def __init__(self, engine: TorchEngine, blocks: Iterable[np.ndarray]) -> None:
        networks = [cast(Network, member.network) for member in engine.members]
        self._engine, self._spec = engine, networks[0].spec
        rate = self._spec.sample_rate
        self._recording = join(blocks, rate)
        self._audio = self._recording if self._spec.over_time else without_silence(self._recording, rate)
        self._silent = silent_steps(self._recording, rate)
        columns = {name: feature_columns(own) for name, own in networks[0].named_features.items()}
        in_step = (part for network in networks for part in network.children() if isinstance(part, Backbone))
        self._backbones = list(map(Remembering, in_step))
        with self._inferring():
            self._inputs = engine.inputs(self._tensor(self._audio))
            self.answer = self._rated(self._answer(self._inputs), self._silent)
        descriptors, self._absences, self.words = self._descriptors(columns), {}, {}
        measured: list[Column] = []
        for network in networks:
            known = statistics(network, columns)
            named = [own for own in known.values() if any(column.name for column in own.columns)]
            for scaler, own in known.items():
                # The scalers of one network saw the same clips, so the descriptors' examples serve the image's.
                partners = (other for other in named if len(other.examples) == len(own.examples))
                partner = own if any(own is other for other in named) else next(partners, own)
                self._absences[scaler] = Absence(own, partner, descriptors)
                measured += own.columns
            if named and network is networks[0]:
                self.words = describe(named[0].columns, descriptors, named[0].standardize(descriptors))
        self.concepts = list(dict.fromkeys(column.concept for column in measured)) or [LEARNT]
        self.has_average = self.concepts != [LEARNT] and self._forgets()

    def with_only(self, present: Collection[str]) -> np.ndarray:
        return self._rated(self._with_only(present, self._inputs), self._silent)

    def without(self, start: int, stop: int) -> np.ndarray:
        first, last = self._place(start, stop)
        silent, inputs = np.delete(self._silent, slice(start, stop)), {}
        if silent.all() or last - first == len(self._audio):
            return np.full((1, self._spec.outputs), np.nan)
        with self._inferring():
            for name, (values, _) in self._inputs.items():
                steps = values.shape[1]
                if steps == len(self._silent) and len(self._audio) == len(self._recording):
                    values = torch.cat([values[:, :start], values[:, stop:]], 1)
                elif steps >= count_steps(len(self._audio), self._spec.sample_rate):
                    a, b = (round(sample * steps / len(self._audio)) for sample in (first, last))
                    values = torch.cat([values[:, :a], values[:, min(b, steps - (not a)) :]], 1)
                else:
                    # A clip that is squeezed into one image has no steps of the passage's own.
                    rest = without_silence(np.delete(self._audio, slice(first, last)), self._spec.sample_rate)
                    values = self._engine.features[name](self._tensor(rest)).float()
                inputs[name] = full_mask(values)
            return self._rated(self._answer(inputs), silent)

    def _descriptors(self, columns: Columns) -> dict[str, float]:
        """Their means over the steps that sound."""
        means: dict[str, float] = {}
        for name, own in columns.items():
            if any(column.name for column in own):
                steps = self._inputs[name].values[0].cpu().numpy()
                means |= mean_descriptors(own, steps[~self._silent] if self._spec.over_time else steps)
        return means

    def _forgets(self) -> bool:
        """Whether, with every concept absent, the answer no longer depends on the features."""
        halved = {name: full_mask(steps.values / 2) for name, steps in self._inputs.items()}
        gaps = (self._with_only((), self._inputs) - self._with_only((), halved)).mean(0)
        return bool((abs(gaps) < _SAME * (np.ptp(self._spec.scales, 1) if self._spec.scales else 1)).all())

    def _with_only(self, present: Collection[str], inputs: Inputs) -> np.ndarray:
        with self._inferring(), ExitStack() as hooks:
            for scaler, absence in self._absences.items():
                kept, added = (self._tensor(values)[0] for values in absence(present))
                added = added * scaler.weights if isinstance(scaler, Scaler) else added
                hooks.enter_context(
                    scaler.register_forward_hook(
                        _on_this_thread(partial(_replace, kept, added, _movement(scaler)))
                    )
                )
            for module in self._engine.modules() if "dynamics" not in present else ():
                if isinstance(module, MoodRegression):
                    hooks.enter_context(module.register_forward_pre_hook(_on_this_thread(_flatten_level)))
            return self._answer(inputs)

    def _answer(self, inputs: Inputs) -> np.ndarray:
        inputs = dict(inputs)
        for name, feature in self._engine.features.items():
            # The packaged model's ratings are among these values, and must follow the others.
            if isinstance(feature, PackagedFeatures):
                inputs[name] = full_mask(feature.with_ratings(inputs[name].values[..., len(RATINGS) :]))
        return np.atleast_2d(self._engine.answer(inputs)[0].cpu().numpy())

    def _rated(self, rows: np.ndarray, silent: np.ndarray) -> np.ndarray:
        return np.where(silent[:, None] if self._spec.over_time else silent.all(), np.nan, rows)

    def _place(self, start: int, stop: int) -> tuple[int, int]:
        """The samples of these steps in the audio that the network hears, from which silence may have been cut."""
        rate, whole = self._spec.sample_rate, len(self._recording)
        hop = round(rate * STEP_SECONDS)
        edges = np.array([0, start * hop, stop * hop if stop < len(self._silent) else whole, whole])
        if len(self._audio) != whole:
            parts = (self._recording[a:b] for a, b in pairwise(edges))
            kept = [len(without_silence(part, rate)) * (abs(part) >= SILENCE).any() for part in parts]
            edges = np.cumsum([0, *kept]) * len(self._audio) // sum(kept)
        return edges[1], edges[2]

    def _tensor(self, values: np.ndarray) -> Tensor:
        return torch.from_numpy(values).to(self._engine.device)[None]

    @contextmanager
    def _inferring(self) -> Iterator[None]:
        with torch.no_grad(), autocast_off(self._engine.device), ExitStack() as stack:
            for backbone in self._backbones:
                stack.enter_context(backbone.in_place())
            yield


def _on_this_thread(hook: Any) -> Any:
    """Another thread may be predicting with the same network meanwhile."""
    own = threading.get_ident()
    return lambda _, *arguments: hook(*arguments) if threading.get_ident() == own else None


def _movement(scaler: Scaler | Standardizer) -> Tensor | None:
    """(dim,) how far each value swings from step to step in the training music, if the scaler can tell."""
    if isinstance(scaler, Scaler) or scaler.examples is None or not scaler.examples.any():
        return None
    means = scaler.examples[scaler.examples.any(1)].float()
    # A value that never varied was left unscaled, and has no variance to share out.
    return _QUICK * (1 - means.square().mean(0)).relu().sqrt() * (scaler.std != 1)


def _replace(kept: Tensor, added: Tensor, movement: Tensor | None, _: Any, standardized: Tensor) -> Tensor:
    """An absent value swings about its mean as usual. Music in which it stood still would not be average."""
    if movement is not None:
        steps, dim = standardized.shape[-2:]
        signs = torch.from_numpy(np.random.default_rng(0).choice([-1, 1], (steps // 2, 1, dim)))
        swings = F.pad(torch.cat([signs, -signs], 1).flatten(0, 1), (0, 0, 0, steps % 2))
        added = added + swings.to(movement) * movement * ~kept
    return standardized * kept + added


def _flatten_level(arguments: tuple[Tensor, Tensor]) -> tuple[Tensor, Tensor]:
    features, mask = arguments[0].clone(), arguments[1]
    features[..., LEVEL].clamp_(max=FLAT_DB)
    return features, mask
