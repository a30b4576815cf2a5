"""`mer evaluate`: a saved model on another data set, through the path that `mer predict` takes."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from mer.data.corpus import fit_curve, usable_corpus
from mer.data.manifest import Clip, Kind, Manifest, observed_scales
from mer.data.sources import describe_source, native_kinds, read_manifest
from mer.data.splits import RANDOM_PROTOCOLS, given_part, make_split
from mer.experiments import predictions
from mer.experiments.alignment import Bounds, align_scales
from mer.experiments.folder import Outcome, RunFolder
from mer.experiments.report import conclude
from mer.experiments.seen import unseen_clips
from mer.inference.model import Model
from mer.inference.prediction import Prediction
from mer.messages import MerError, listing, progress
from mer.spec import Job, Spec, plain_name

# A curve model can also rate whole clips, by its curve's mean.
_KINDS: dict[Job, tuple[Kind, ...]] = {
    "clip": ("ratings",),
    "curve": ("ratings", "curves"),
    "class": ("classes",),
}
_JOBS: dict[Kind, Job] = {"ratings": "clip", "curves": "curve", "classes": "class"}


def evaluate(
    model: Model, name: str, scale: Bounds | None, data: dict[str, Any], run_dir: str | None
) -> RunFolder:
    """`scale` states the bounds of the model's ratings, and `data` holds the `--data.*` options."""
    if run_dir:
        RunFolder(Path(run_dir).expanduser()).refuse_if_taken()
    corpus = usable_corpus(_read(model.spec, data), model.spec.sample_rate, data["skip_missing"])
    manifest, notes = corpus.manifest, list(corpus.manifest.notes)
    train, listed, protocol = _choose(manifest, data["split"])
    clips = unseen_clips(listed, corpus.recordings, model.card.heard)
    if not clips:
        raise MerError(f"The model saw all {len(listed)} clips in training, so none can be scored.")
    notes.append(
        f"{len(listed) - len(clips)} of {len(listed)} clips are left out as seen by the model in training."
    )
    if not train:
        notes.append("With no training part, the baseline is fitted on the scored clips themselves.")
    own = model.spec
    if scale:
        own = replace(own, scales=(scale,) * len(own.targets), scale_stated=True)
    own, spec = _align(own, manifest, train or listed, notes)

    folder = RunFolder.choose(run_dir, "evaluate")
    with folder.locked():
        folder.start("evaluate", {"model": name, "model_scale": scale, "data": data}, corpus.digest)
        results = progress(model.predict_each([clip.path for clip in clips]), "Predicting", len(clips))
        values = np.vstack([_values(spec, clip, result) for clip, result in zip(clips, results, strict=True)])
        if spec.targets:
            values = spec.denormalize(own.normalize(values[:, _sources(model.spec, manifest)]))
        items = predictions.item_table(spec, clips, 1)
        if spec.over_time:
            # A silent step has no prediction, so it is not scored.
            items.loc[np.isnan(values[:, 0]), list(spec.targets)] = np.nan
        baselines = predictions.constant_baseline(spec, train or clips, len(items))
        details: dict[str, Any] = {
            "data": describe_source(data["source"], data["root"]),
            "protocol": protocol,
            "notes": notes,
        }
        details |= {"clips": {"test": len(clips)}, "histories": [], "attention": [], "flow": {}}
        table = predictions.with_predictions(spec, items, values)
        counts = {"clips/scored": len(clips), "clips/seen": len(listed) - len(clips)}
        conclude(
            folder,
            Outcome(spec, {"test": table}, predictions.baseline_table(spec, items, baselines), details),
            extra=counts,
        )
    return folder


def _read(spec: Spec, data: dict[str, Any]) -> Manifest:
    root = Path(data["root"]) if data["root"] else None
    offered = native_kinds(data["source"], root)
    kinds = [kind for kind in _KINDS[spec.job] if kind in offered]
    if not kinds:
        raise MerError(
            f"The model gives {' and '.join(_KINDS[spec.job])}, and the data has {' and '.join(offered)}."
        )
    targets, scale = data["targets"], data["scale"]
    if not targets and {plain_name(target) for target in spec.targets} - {"valence", "arousal"}:
        targets = spec.targets
    return read_manifest(
        data["source"],
        root,
        kinds[0],
        targets=targets,
        scale=scale,
        group=data["group"],
        labels=data["labels"],
    )


def _choose(manifest: Manifest, protocol: str | None) -> tuple[Sequence[Clip], Sequence[Clip], str]:
    """The training clips, if the data has any; the clips to score; and how they were chosen."""
    if protocol == "all" or (protocol is None and not any(clip.part == "test" for clip in manifest.clips)):
        return (), manifest.clips, "Every clip."
    if protocol in (*RANDOM_PROTOCOLS, *manifest.subsets):
        split = make_split(manifest, protocol, 0)
        return split.train, split.test, split.protocol
    train, test = (given_part(manifest, protocol, part) for part in ("train", "test"))  # type: ignore[arg-type]
    if not test:
        raise MerError("The split has no test clips. Pass --data.split all.")
    return train, test, f"The test part of the split {protocol or 'given'}."


def _sources(own: Spec, manifest: Manifest) -> list[int]:
    """Which of the model's targets answers each of the data's."""
    if unknown := sorted(set(manifest.classes) - set(own.classes)):
        raise MerError(
            f"The model does not know the classes {listing(unknown)}; it has {listing(own.classes, 12)}."
        )
    names = [plain_name(target) for target in own.targets]
    if any(plain_name(target) not in names for target in manifest.targets):
        raise MerError(
            f"The model gives {listing(own.targets)}, not {listing(manifest.targets)}. Pass --data.targets."
        )
    return [names.index(plain_name(target)) for target in manifest.targets]


def _align(own: Spec, manifest: Manifest, reference: Sequence[Clip], notes: list[str]) -> tuple[Spec, Spec]:
    """The model's side and the data's side of the mapping, both in the order of the data's targets."""
    sources = _sources(own, manifest)
    if manifest.kind == "classes":
        return own, own
    pairs, stated = [], manifest.scales or [None] * len(sources)
    for target, source, bounds, seen in zip(
        manifest.targets, sources, stated, observed_scales(reference), strict=True
    ):
        pairs.append(pair := align_scales(target, own.scales[source], own.scale_stated, bounds, seen))
        guessed = not (own.scale_stated and manifest.scales)
        advice = (
            " That goes by the range of the ratings; --model_scale and --data.scale state the bounds."
            * guessed
        )
        if pair[0] != pair[1]:
            ends = ["{:g} to {:g}".format(*side) for side in pair]
            notes.append(f"The model's {target}, {ends[0]}, is mapped to the data's {ends[1]}.{advice}")
    spec = replace(
        own, job=_JOBS[manifest.kind], targets=manifest.targets, scale_stated=bool(manifest.scales)
    )
    ours, theirs = zip(*pairs, strict=True)
    return replace(spec, scales=ours), replace(spec, scales=theirs)


def _values(spec: Spec, clip: Clip, result: Prediction | MerError) -> np.ndarray:
    if isinstance(result, MerError):
        raise result
    if spec.over_time and result.curve is not None and clip.ratings is not None:
        return fit_curve(result.curve, len(clip.ratings))
    return np.array(list(result.values.values()), float)
