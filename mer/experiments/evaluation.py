"""`mer evaluate`: a saved model on another data set, through the path that `mer predict` takes."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from mer.data.corpus import fit_curve, usable_corpus
from mer.data.manifest import Clip, Kind, Manifest, observed_scales
from mer.data.sources import native_kinds, read_manifest
from mer.data.splits import RANDOM_PROTOCOLS, given_part, make_split
from mer.experiments import predictions
from mer.experiments.folder import Outcome, RunFolder
from mer.experiments.report import conclude
from mer.experiments.seen import unseen_clips
from mer.inference.model import Model
from mer.inference.prediction import Prediction
from mer.messages import MerError, listing, log, progress
from mer.spec import Job, Spec, plain_name

# A curve model can also rate whole clips, by its curve's mean.
_KINDS: dict[Job, tuple[Kind, ...]] = {
    "clip": ("ratings",),
    "curve": ("ratings", "curves"),
    "class": ("classes",),
}
_JOBS: dict[Kind, Job] = {"ratings": "clip", "curves": "curve", "classes": "class"}
_SAME_UNITS = 0.2


def evaluate(model: Model, name: str, data: dict[str, Any], run_dir: str | None) -> RunFolder:
    """`data` holds the `--data.*` options."""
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
    spec, sources = _align(model.spec, manifest, train or listed, notes)
    for note in notes:
        log.info(note)

    folder = RunFolder.choose(run_dir, "evaluate")
    with folder.locked():
        folder.start("evaluate", {"model": name, "data": data}, corpus.digest)
        results = progress(model.predict_each([clip.path for clip in clips]), "Predicting", len(clips))
        values = np.vstack([_values(spec, clip, result) for clip, result in zip(clips, results, strict=True)])
        if spec.targets:
            values = spec.denormalize(model.spec.normalize(values)[:, sources])
        items = predictions.item_table(spec, clips, 1)
        if spec.over_time:
            # A silent step has no prediction, so it is not scored.
            items.loc[np.isnan(values[:, 0]), list(spec.targets)] = np.nan
        baselines = predictions.constant_baseline(spec, train or clips, len(items))
        details: dict[str, Any] = {
            "data": f"{data['source']} {Path(data['root'] or '').name}",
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
    targets, scale = data["targets"], data["scale"] and tuple(data["scale"])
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


def _align(
    own: Spec, manifest: Manifest, reference: Sequence[Clip], notes: list[str]
) -> tuple[Spec, list[int]]:
    """The spec of the data's labels, and which of the model's targets answers each of its targets."""
    if manifest.kind == "classes":
        if unknown := sorted(set(manifest.classes) - set(own.classes)):
            raise MerError(
                f"The model does not know the classes {listing(unknown)}; it has {listing(own.classes, 12)}."
            )
        return own, []
    names = [plain_name(target) for target in own.targets]
    shared = [number for number, target in enumerate(manifest.targets) if plain_name(target) in names]
    if len(shared) < len(manifest.targets):
        raise MerError(
            f"The model gives {', '.join(own.targets)}, not {', '.join(manifest.targets)}. Pass --data.targets."
        )
    sources = [names.index(plain_name(target)) for target in manifest.targets]
    scales = list(manifest.scales or observed_scales(reference))
    for number, (target, source) in enumerate(zip(manifest.targets, sources, strict=True)):
        theirs, ours = np.array(scales[number]), np.array(own.scales[source])
        if not manifest.scales and np.abs(theirs - ours).max() <= _SAME_UNITS * np.ptp(ours):
            scales[number] = own.scales[source]
        elif (theirs != ours).any():
            advice = (
                "" if manifest.scales else ", the range of its ratings; --data.scale states the true bounds"
            )
            notes.append(
                f"The model's {target}, {ours[0]:g} to {ours[1]:g}, "
                f"is mapped to the data's {theirs[0]:g} to {theirs[1]:g}{advice}."
            )
    return replace(own, job=_JOBS[manifest.kind], targets=manifest.targets, scales=tuple(scales)), sources


def _values(spec: Spec, clip: Clip, result: Prediction | MerError) -> np.ndarray:
    if isinstance(result, MerError):
        raise result
    if spec.over_time and result.curve is not None and clip.ratings is not None:
        return fit_curve(result.curve, len(clip.ratings))
    return np.array(list(result.values.values()), float)
