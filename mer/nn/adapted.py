"""A user's own labels on the packaged model's features, in closed form."""

import json
from collections.abc import Iterable
from typing import cast

import torch
from safetensors.torch import load_file
from torch import Tensor

from mer.messages import log
from mer.nn.base import Batch, Feature, Inputs, Network, Output
from mer.nn.descriptors.levelled import SAMPLE_RATE
from mer.nn.distilled import RATINGS, SHARES, Distilled, DistilledFeatures
from mer.nn.heads.moods import music_logit, music_weights
from mer.nn.heads.ridge import KernelRidge, Origins, Scaler
from mer.nn.heads.sharing import fit_shared
from mer.nn.layers import full_mask
from mer.nn.student import TEACHERS
from mer.paths import PACKAGED
from mer.targets import Spec
from mer.targets.plane import plain_name

_SHARES = SHARES | {"harmony": 0.4, "chords": 0.1, "mtt": 0.25}
_VARIATION = 0.1
_USUAL_CORRELATION, _PRIOR_CLIPS = 0.6, 20
"""How well the packaged model is taken to agree with a new listener, and how many clips outweigh that."""


class PackagedFeatures(Feature):
    """(batch, samples) -> (batch, steps, dim): the packaged model's valence and arousal, then its features."""

    def __init__(self) -> None:
        super().__init__()
        card = json.loads((PACKAGED / "model.json").read_bytes())
        network = Distilled(**card["network"]["init_args"])
        stored = {k: v for path in PACKAGED.glob("*.safetensors") for k, v in load_file(path).items()}
        network.load_state_dict({key: stored[f"network.{key}"] for key in network.state_dict()})
        self.distilled, self.trunk = cast(DistilledFeatures, network.features["distilled"]), network.trunk
        self.seen, self.dim = card["provenance"], len(RATINGS) + self.distilled.dim
        described = ("learnt embedding" if group in TEACHERS else group for group in self.distilled.groups)
        self.groups = (*[""] * len(RATINGS), *described)
        self.eval()

    def forward(self, audio: Tensor) -> Tensor:
        return self.with_ratings(self.distilled(audio))

    def with_ratings(self, features: Tensor) -> Tensor:
        return torch.cat([self.trunk(*full_mask(features)).whole[..., 1 : 1 + len(RATINGS)], features], 2)


class Adapted(Network):
    """A kernel ridge regression on the mean and the spread of the packaged model's features.

    Args:
        from_packaged: For valence and arousal, start from the packaged model's answer and learn the difference.
            The clips that it was trained on then count as seen.
        share_outputs: Let a clip's tags, or other outputs, learn from each other where that helps left-out groups.
    """

    jobs = ("clip", "class", "tags")
    start: Tensor

    def __init__(self, from_packaged: bool = True, share_outputs: bool = False) -> None:
        features = PackagedFeatures()
        super().__init__(SAMPLE_RATE, {"packaged": features})
        self.from_packaged, self.share_outputs = from_packaged, share_outputs
        self.packaged_record = features.seen
        weights = features.distilled.weights(_SHARES)
        self.scaler = Scaler(torch.cat([weights * (1 - _VARIATION), weights * _VARIATION]))

    def build(self, spec: Spec) -> None:
        super().build(spec)
        self.head = KernelRidge(len(self.scaler.mean), spec.outputs)
        self.register_buffer("start", torch.zeros(len(RATINGS), spec.outputs))
        self.inherit(spec)

    def inherit(self, spec: Spec) -> None:
        names = [plain_name(target) for target in spec.targets] if self.from_packaged else []
        self.answered = [
            (RATINGS.index(name), output) for output, name in enumerate(names) if name in RATINGS
        ]
        features = cast(PackagedFeatures, self.features["packaged"])
        features.groups = ("packaged ratings" * bool(self.answered),) * len(RATINGS) + features.groups[
            len(RATINGS) :
        ]
        if self.answered and not any(
            self.packaged_record["trained"].keys() <= r["trained"].keys() for r in self.seen
        ):
            self.seen = [self.packaged_record, *self.seen]
            if not self.rebuilt:
                log.info(
                    "Starting from the packaged model's ratings, so the clips that it has learnt from get no score. "
                    "--model.network.from_packaged false uses its features alone."
                )

    def prepare(self, train: Iterable[Batch]) -> None:
        parts = [(*self._summarize(batch.inputs), batch.target, Origins.of(batch)) for batch in train]
        *columns, origins = zip(*parts, strict=True)
        answers, summaries, targets = map(torch.cat, columns)
        wanted = self.spec.regression_targets(targets)
        for rating, output in self.answered:
            self.start[rating, output] = _slope(answers[:, rating], wanted[:, output])
        fit, start = fit_shared if self.share_outputs else KernelRidge.fit, answers @ self.start
        rows = self.scaler.fit(summaries)
        held_out = start + fit(self.head, rows, wanted - start, Origins.join(origins), self.spec.one_penalty)
        gain, offset = self.spec.calibrate(held_out, targets)
        self.head.weights, self.head.bias = self.head.weights * gain, self.head.bias * gain + offset

    def forward(self, inputs: Inputs) -> Output:
        answers, summary = self._summarize(inputs)
        values = answers @ self.start + self.head(self.scaler(summary))
        return Output(self.spec.bound(values), values)

    def _summarize(self, inputs: Inputs) -> tuple[Tensor, Tensor]:
        """The packaged model's ratings of each clip, and the mean and spread of its features, over its music."""
        values, mask = inputs["packaged"]
        weights = music_weights(music_logit(values[..., len(RATINGS) :], mask), mask)
        weights = weights / weights.sum(1, keepdim=True)
        mean = (values * weights).sum(1)
        spread = ((values - mean[:, None]).square() * weights).sum(1).sqrt()
        return mean[:, : len(RATINGS)], torch.cat([mean[:, len(RATINGS) :], spread[:, len(RATINGS) :]], 1)


def _slope(answers: Tensor, ratings: Tensor) -> Tensor:
    """Of the ratings on the packaged answers, drawn towards the usual one where the clips are few."""
    known = ratings.isfinite()
    answers, ratings = (values[known] - values[known].mean() for values in (answers, ratings))
    doubt = _PRIOR_CLIPS / (len(ratings) + _PRIOR_CLIPS)
    correlation = (1 - doubt) * torch.cosine_similarity(answers, ratings, 0) + doubt * _USUAL_CORRELATION
    # Clips that the packaged model hardly tells apart must not have their small differences blown up.
    return correlation * ratings.norm() / answers.norm().clamp_min(0.1 * len(ratings) ** 0.5 + 1e-6)
