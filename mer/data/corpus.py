"""A manifest whose audio has been found and decoded, and its splits."""

import hashlib
import sys
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from mer.audio import AudioError
from mer.data.grouping import leaders
from mer.data.manifest import PARTS, Clip, Manifest, Passage, Split
from mer.data.recordings import Listener, Recording, open_passages, open_recordings
from mer.data.splits import TWIN_PROTOCOLS, make_folds, make_split
from mer.data.twins import twin_pairs
from mer.messages import MerError, listing
from mer.steps import count_steps

T = TypeVar("T")
R = TypeVar("R")


@dataclass(frozen=True)
class Corpus:
    """The usable clips, each one's recording by id, and why the others cannot be used."""

    manifest: Manifest
    recordings: dict[str, Recording]
    faults: tuple[tuple[Clip, str], ...]

    @property
    def digest(self) -> str:
        """A hash of the audio and the labels."""
        digest = hashlib.sha256()
        for clip in self.manifest.clips:
            ratings = None if clip.ratings is None else clip.ratings.tolist()
            facts = (clip.id, self.recordings[clip.id].digest, clip.group, clip.part, clip.label, ratings)
            digest.update(repr(facts if clip.tags is None else (*facts, clip.tags)).encode())
        return digest.hexdigest()

    def twins(self, split_version: int = 2) -> list[list[str]]:
        """Sets of ids that are the same audio; after `split_version` 1, also if padded or a little trimmed."""
        ids = list(self.recordings)
        first: dict[str, str] = {}
        pairs = [(first.setdefault(self.recordings[id_].digest, id_), id_) for id_ in ids]
        distinct = list(first.values())
        found = twin_pairs([self.recordings[id_] for id_ in distinct], shifted=split_version > 1)
        pairs += [(distinct[a], distinct[b]) for a, b in found]
        sets = defaultdict(list)
        for id_, leader in leaders(pairs).items():
            sets[leader].append(id_)
        return [sorted(members) for members in sets.values() if len(members) > 1]

    def splits(
        self,
        protocol: str | None,
        folds: int | None,
        seed: int,
        val_share: float,
        test_share: float,
        *,
        split_version: int = 2,
        folds_given: bool = True,
    ) -> tuple[list[Split], list[str]]:
        """One split or the folds, none with the same audio on two sides; and notes on how they came about.

        Args:
            split_version: 1 draws the splits of release 0.1.0, for the runs that it stored.
            folds_given: False where `folds` is only a default, which the data's own folds replace.
        """
        manifest, twins = self.manifest, self.twins(split_version)
        options: dict[str, Any] = {"val_share": val_share, "twins": twins, "split_version": split_version}
        if folds:
            splits = make_folds(manifest, protocol, folds, seed, folds_given=folds_given, **options)
        else:
            splits = [make_split(manifest, protocol, seed, test_share=test_share, **options)]
        notes = list(dict.fromkeys(note for split in splits for note in split.notes))
        if twins and splits[0].grouped and protocol in (None, *TWIN_PROTOCOLS):
            notes.append(
                f"The same audio under several names stays on one side of the split: {_name(twins)}."
            )
        sides = [_sides(split) for split in splits]
        crossing = [
            ids for ids in twins if any(len({side[i] for i in ids if i in side}) > 1 for side in sides)
        ]
        if crossing:
            splits = [_without_leaks(split, crossing) for split in splits]
            notes.append(
                f"The same audio is on two sides of the split, so its training copy is left out: {_name(crossing)}."
            )
        return splits, notes


def open_corpus(manifest: Manifest, sample_rate: int, on_decoded: Listener | None = None) -> Corpus:
    """Decode the manifest's audio, and cut each curve to its recording's length."""
    clips, recordings, faults, overlong = [], {}, [], []
    for clip, recording in zip(manifest.clips, _open(manifest.clips, sample_rate, on_decoded), strict=True):
        if not isinstance(recording, Recording):
            faults.append((clip, str(recording)))
            continue
        if manifest.kind == "curves" and clip.ratings is not None and clip.ratings.ndim == 2:
            steps = count_steps(recording.samples, sample_rate)
            if np.isnan(clip.ratings[:steps]).all():
                faults.append(
                    (
                        clip,
                        f"it ends at {recording.seconds:.1f} s, before its first label; `time` is in seconds",
                    )
                )
                continue
            if len(clip.ratings) > steps + 1:
                overlong.append(clip.id)
            clip = replace(clip, ratings=fit_curve(clip.ratings, steps))
        clips.append(clip)
        recordings[clip.id] = recording
    notes = [
        f"{len(overlong)} clips have labels after the audio's end, left out: {listing(overlong)}."
    ] * bool(overlong)
    return Corpus(
        replace(manifest, clips=tuple(clips), notes=(*manifest.notes, *notes)), recordings, tuple(faults)
    )


def usable_corpus(
    manifest: Manifest, sample_rate: int, skip_missing: bool, on_decoded: Listener | None = None
) -> Corpus:
    """`open_corpus`, where a clip that cannot be used is an error unless `skip_missing`."""
    corpus = open_corpus(manifest, sample_rate, on_decoded)
    if not corpus.faults:
        return corpus
    named = listing([f"{clip.id} ({clip.where}: {cause})" for clip, cause in corpus.faults], 3)
    counted = f"{len(corpus.faults)} of {len(manifest.clips)} clips have missing or unreadable audio"
    if not corpus.recordings:
        raise MerError(
            f"{counted}: {named}. Check --data.root, or say where the audio lies with --data.audio."
        )
    if not skip_missing:
        raise MerError(
            f"{counted}: {named}. `mer inspect` lists them; --data.skip_missing true goes on without."
        )
    notes = (*corpus.manifest.notes, f"{counted}, and are left out: {named}.")
    return replace(corpus, manifest=replace(corpus.manifest, notes=notes))


def fit_curve(curve: np.ndarray, steps: int) -> np.ndarray:
    """Cut a curve to `steps`, or fill it with unrated ones."""
    return np.pad(curve[:steps], ((0, max(0, steps - len(curve))), (0, 0)), constant_values=np.nan)


def _open(
    clips: Sequence[Clip], sample_rate: int, on_decoded: Listener | None
) -> list[Recording | AudioError]:
    passages: dict[Path, list[Passage]] = defaultdict(list)
    for clip in clips:
        if clip.passage:
            passages[clip.path].append(clip.passage)
    paths = [clip.path for clip in clips if not clip.passage]
    whole = iter(_share(lambda some: open_recordings(some, sample_rate, on_decoded), paths))
    cut = _share(lambda some: open_passages(some, sample_rate), list(passages.items()))
    return [cut[clip.path, clip.passage] if clip.passage else next(whole) for clip in clips]


def _share(work: Callable[[Sequence[T]], R], items: Sequence[T]) -> R:
    """A process that has not imported torch has no other ranks, and is spared the import."""
    if "torch" not in sys.modules:
        return work(items)
    from mer import ranks

    return ranks.share(work, items)


def _without_leaks(split: Split, twins: list[list[str]]) -> Split:
    """Keep each set of twins in its last part alone, so that the test set stays as it is given."""
    side = _sides(split)
    dropped = {id_ for ids in twins for id_ in ids if side.get(id_, 3) < max(side.get(i, 0) for i in ids)}
    parts = {part: tuple(clip for clip in getattr(split, part) if clip.id not in dropped) for part in PARTS}
    if not all(parts.values()):
        raise MerError(
            f"The split has the same audio on two sides: {_name(twins)}. Use --data.split grouped."
        )
    return replace(split, train=parts["train"], val=parts["val"], test=parts["test"])


def _sides(split: Split) -> dict[str, int]:
    return {clip.id: number for number, part in enumerate(PARTS) for clip in getattr(split, part)}


def _name(twins: list[list[str]]) -> str:
    return listing([" = ".join(ids[:3]) for ids in twins], 3)
