"""Seeded splits and folds that keep each group on one side, and the splits that come with the data."""

import re
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from mer.data.dealing import Clips, Strata, by_genre, by_labels, deal_folds, hold_out
from mer.data.grouping import Twins, grouping_notes, join_twins, straddling_notes, widest_grouping
from mer.data.id_lists import read_id_lists
from mer.data.manifest import PARTS, Clip, Manifest, Part, Split
from mer.data.validation import resize_validation
from mer.messages import MerError, listing, log, suggest

RANDOM_PROTOCOLS = ("grouped", "genre", "shared_speakers")
TWIN_PROTOCOLS = ("grouped", "genre")
"""These keep copies of one recording together. The others lose the training copy."""


def make_split(
    manifest: Manifest,
    protocol: str | None,
    seed: int,
    *,
    val_share: float = 0.15,
    test_share: float = 0.2,
    twins: Twins = (),
    split_version: int = 2,
) -> Split:
    """Training, validation and test clips.

    Args:
        protocol: `given`, one of `RANDOM_PROTOCOLS`, a name that the source offers, or a folder of id
            lists. None is `given` where the data has a split, and otherwise `grouped`.
        val_share: The share of the training side that validates, unless a given split has its own.
        test_share: The share of all clips that tests, unless a given split has its own.
        twins: Sets of ids that are the same audio.
        split_version: 1 validates on whole groups, however few clips that gives.
    """
    _check_shares(val_share=val_share, test_share=test_share)
    protocol = protocol or ("given" if any(clip.part for clip in manifest.clips) else "grouped")
    if protocol == "shared_speakers":
        return _shared_speakers(manifest, _generator(seed), f"seed {seed}")
    drawing = _Drawing(seed, val_share, twins, split_version)
    if not _is_random(manifest, protocol):
        parts, name = _given_parts(manifest, protocol)
        split = _given_split(manifest, parts, name, drawing, test_share)
        return replace(split, notes=(*straddling_notes(manifest, parts.items()), *split.notes))

    def draw(grouped: Manifest) -> list[Split]:
        clips, strata, how = _pool(drawing.join(grouped, protocol), protocol)
        shares = ((1 - test_share) * (1 - val_share), (1 - test_share) * val_share, test_share)
        train, val, test = hold_out(clips, shares, strata, _generator(seed), grouped.grouped_by)
        return [_checked(Split(train, val, test, f"A random split {how}, seed {seed}."))]

    return drawing.run(manifest, draw)[0]


def make_folds(
    manifest: Manifest,
    protocol: str | None,
    folds: int,
    seed: int,
    *,
    val_share: float = 0.15,
    twins: Twins = (),
    split_version: int = 2,
    folds_given: bool = True,
) -> list[Split]:
    """Splits that test each clip once; for `shared_speakers`, independent random splits.

    Args:
        protocol: None is the data's own folds where it has them, and otherwise `grouped`.
        folds_given: False where `folds` is only a default, which the data's own folds replace.
    """
    _check_shares(val_share=val_share)
    if folds < 2:
        raise MerError(f"--folds is {folds}; cross-validation needs at least 2.")
    drawing = _Drawing(seed, val_share, twins, split_version)
    if protocol in (None, "given") and any(clip.fold for clip in manifest.clips):
        return _given_folds(manifest, folds if folds_given else None, drawing)
    protocol = protocol or "grouped"
    if protocol == "shared_speakers":
        rng = _generator(seed)
        return [_shared_speakers(manifest, rng, f"one of {folds}, seed {seed}") for _ in range(folds)]
    if not _is_random(manifest, protocol):
        _given_parts(manifest, protocol)  # A mistyped name gets its own message.
        raise MerError(f"`{protocol}` is one fixed split and has no folds. Pass --data.split grouped.")

    splits = drawing.run(
        manifest, lambda grouped: _folds(drawing.join(grouped, protocol), protocol, folds, drawing)
    )
    if any(clip.part for clip in manifest.clips):
        note = "The folds are drawn over all clips. `mer fit` uses the data's own split."
        splits = [replace(split, notes=(*split.notes, note)) for split in splits]
    sizes = Counter(clip.label for split in splits for clip in split.test if clip.label is not None)
    if rare := sorted(f"{label} ({size})" for label, size in sizes.items() if size < folds):
        log.warning(f"Some of the {folds} folds test no clip of these small classes: {listing(rare)}.")
    return splits


def given_part(manifest: Manifest, protocol: str | None, part: Part) -> Clips:
    """The clips that a given, official or listed split itself puts in `part`; there may be none."""
    if protocol and _is_random(manifest, protocol):
        raise MerError(f"`{protocol}` is drawn at random, so the data names no {part} clips for it.")
    parts, _ = _given_parts(manifest, protocol or "given")
    return tuple(clip for clip in _by_id(manifest.clips) if parts.get(clip.id) == part)


@dataclass(frozen=True)
class _Drawing:
    """What random splits, folds and the missing parts of a given split have in common."""

    seed: int
    val_share: float
    twins: Twins
    split_version: int

    def join(self, manifest: Manifest, protocol: str) -> Manifest:
        return join_twins(manifest, self.twins) if protocol in TWIN_PROTOCOLS else manifest

    def run(
        self, manifest: Manifest, draw: Callable[[Manifest], list[Split]], *, draws_val: bool = True
    ) -> list[Split]:
        """The splits that `draw` makes of the widest grouping that it can."""
        splits, columns = widest_grouping(manifest, draw)
        splits = [replace(split, notes=grouping_notes(manifest, columns)) for split in splits]
        if self.split_version == 1 or not draws_val:
            return splits
        rng = _generator(self.seed)
        return [
            resize_validation(split, manifest, columns, self.twins, self.val_share, rng) for split in splits
        ]


def _folds(manifest: Manifest, protocol: str, folds: int, drawing: _Drawing) -> list[Split]:
    clips, strata, how = _pool(manifest, protocol)
    groups, unit, rng = {clip.group for clip in clips}, manifest.grouped_by, _generator(drawing.seed)
    if folds > len(groups):
        raise MerError(
            f"{folds} folds need {folds} groups, but by {unit} there are {len(groups)}. Lower --folds."
        )
    fold_of = deal_folds(clips, folds, strata, rng)
    leaves_one_out = f", one {unit} left out at a time" if folds == len(groups) else ""
    sentence = f"{folds}-fold cross-validation {how}{leaves_one_out}, seed {drawing.seed}."
    splits = []
    for fold in range(folds):
        rest = tuple(clip for clip in clips if fold_of[clip.group] != fold)
        train, val = hold_out(rest, (1 - drawing.val_share, drawing.val_share), strata, rng, unit)
        test = tuple(clip for clip in clips if fold_of[clip.group] == fold)
        splits.append(_checked(Split(train, val, test, sentence, unused_shares=_shares_of("test"))))
    return splits


def _is_random(manifest: Manifest, protocol: str) -> bool:
    return protocol in RANDOM_PROTOCOLS or protocol in manifest.subsets


def _generator(seed: int) -> np.random.Generator:
    return np.random.default_rng(seed % 2**64)


def _by_id(clips: Sequence[Clip]) -> Clips:
    return tuple(sorted(clips, key=lambda clip: clip.id))


def _in_counting_order(name: str) -> str:
    return re.sub(r"\d+", lambda number: number[0].zfill(20), name)


def _shares_of(*parts: str) -> frozenset[str]:
    return frozenset(f"{part}_share" for part in parts)


def _check_shares(**shares: float) -> None:
    for name, share in shares.items():
        if not 0 < share < 1:
            raise MerError(f"{name} is {share}; it must lie between 0 and 1.")


def _pool(manifest: Manifest, protocol: str) -> tuple[Clips, Strata, str]:
    """The clips that a random protocol draws from, what it balances, and its description."""
    clips, how = _by_id(manifest.clips), f"by {manifest.grouped_by}"
    has_genres = any(clip.genre for clip in clips)
    if protocol in manifest.subsets:
        clips = tuple(clip for clip in clips if clip.id in manifest.subsets[protocol])
        how = f"of {protocol} {how}"
    _check_classes(clips, manifest.grouped_by)
    if protocol == "genre" and not has_genres:
        raise MerError("This data names no genres. Add a `genre` column, or pass --data.split grouped.")
    genres = protocol != "grouped" and has_genres
    balanced = {"genre": genres, "tag": any(c.tags for c in clips), "corpus": any(c.corpus for c in clips)}
    if manifest.classes and not genres:
        how += ", stratified by class"
    if any(balanced.values()):
        how += f", balanced by {' and '.join(name for name, used in balanced.items() if used)}"
    return clips, by_genre if genres else by_labels, how


def _shared_speakers(manifest: Manifest, rng: np.random.Generator, which: str) -> Split:
    originals = {clip.id: clip for clip in manifest.clips}
    clips = tuple(replace(clip, group=clip.id) for clip in _by_id(manifest.clips))
    _check_classes(clips, "clip")
    parts = hold_out(clips, (0.6, 0.2, 0.2), by_labels, rng, "clip")
    train, val, test = (tuple(originals[clip.id] for clip in part) for part in parts)
    stratified = ", stratified by class" if manifest.classes else ""
    sentence = (
        f"A random 60/20/20 split of clips{stratified} ({which}); speakers are shared between its parts."
    )
    return _checked(Split(train, val, test, sentence, grouped=False, unused_shares=_shares_of("val", "test")))


def _given_parts(manifest: Manifest, protocol: str) -> tuple[Mapping[str, Part], str]:
    """Each listed clip's part, and the split's name in a sentence."""
    if protocol == "given":
        if parts := {clip.id: clip.part for clip in manifest.clips if clip.part}:
            return parts, "The data's own split"
        choices = " or ".join(["grouped", *manifest.protocols])
        raise MerError(f"This data has no split of its own. Pass --data.split {choices}.")
    if protocol in manifest.protocols:
        return manifest.protocols[protocol], f"The official split {protocol}"
    folder = Path(protocol).expanduser()
    if folder.is_dir():
        return read_id_lists(folder, manifest.clips), f"The split listed in {folder.resolve().name}"
    names = ["given", *RANDOM_PROTOCOLS, *manifest.protocols, *manifest.subsets]
    raise MerError(f"--data.split {protocol} is neither a protocol nor a folder. {suggest(protocol, names)}")


def _given_folds(manifest: Manifest, folds: int | None, drawing: _Drawing) -> list[Split]:
    """The folds of the `fold` column, in its order. `folds` is the number that the user asked for."""
    for clip in manifest.clips:
        if clip.fold is None:
            raise MerError(
                f"{clip.where}: `fold` names no single fold for {clip.id}. Fill it in, or pass --data.split grouped."
            )
    names = sorted({str(clip.fold) for clip in manifest.clips}, key=_in_counting_order)
    if len(names) < 2 or folds not in (None, len(names)):
        asked = f"--folds is {folds}" if len(names) > 1 else "Cross-validation needs at least 2 folds"
        raise MerError(
            f"{asked}, but the `fold` column has {len(names)}: {listing(names, 10)}. "
            f"{'Leave --folds out, or pass' if len(names) > 1 else 'Pass'} --data.split grouped to draw new folds."
        )
    splits = []
    for name in names:
        parts: dict[str, Part] = {c.id: "test" if c.fold == name else "train" for c in manifest.clips}
        splits.append(
            _given_split(manifest, parts, f"The data's own split into {len(names)} folds", drawing, 0)
        )
    shared = straddling_notes(manifest, ((clip.id, str(clip.fold)) for clip in manifest.clips))
    return [replace(split, notes=(*shared, *split.notes)) for split in splits]


def _given_split(
    manifest: Manifest, parts: Mapping[str, Part], name: str, drawing: _Drawing, test_share: float
) -> Split:
    listed = replace(manifest, clips=tuple(clip for clip in _by_id(manifest.clips) if clip.id in parts))
    if not manifest.relations:
        _check_sides(listed, parts, name)
    given = {parts[clip.id] for clip in listed.clips}
    if "train" not in given:
        raise MerError(f"{name} has no training clips. Pass --data.split grouped.")

    def complete(grouped: Manifest) -> list[Split]:
        train, val, test = (tuple(clip for clip in grouped.clips if parts[clip.id] == part) for part in PARTS)
        remarks, unit, rng = [name], grouped.grouped_by, _generator(drawing.seed)
        if manifest.relations and given != set(PARTS):
            train = join_twins(replace(grouped, clips=train), drawing.twins).clips
        if not test:
            train, test = hold_out(train, (1 - test_share, test_share), by_labels, rng, unit)
            remarks.append(f"test clips drawn from its training side by {unit}")
        if not val:
            train, val = hold_out(train, (1 - drawing.val_share, drawing.val_share), by_labels, rng, unit)
            remarks.append(f"validation drawn from its training side by {unit}")
        if unlisted := len(manifest.clips) - len(listed.clips):
            remarks.append(f"{unlisted} clips that it does not list are left out")
        sentence, unused = "; ".join(remarks) + ".", _shares_of(*given - {"train"})
        return [_checked(Split(train, val, test, sentence, grouped=False, unused_shares=unused))]

    (split,) = (
        complete(listed)
        if given == set(PARTS)
        else drawing.run(listed, complete, draws_val="val" not in given)
    )
    return split


def _check_sides(manifest: Manifest, parts: Mapping[str, Part], name: str) -> None:
    """Refuse a given split that contradicts the stated groups."""
    first_of_group: dict[str, Clip] = {}
    for clip in manifest.clips:
        first = first_of_group.setdefault(clip.group, clip)
        if parts[first.id] != parts[clip.id]:
            raise MerError(
                f"{clip.where}: {name[0].lower()}{name[1:]} has the {manifest.grouped_by} {clip.group!r} in "
                f"both {parts[first.id]} ({first.id}) and {parts[clip.id]} ({clip.id}), which would inflate "
                "the scores. Pass --data.split grouped, or --data.group clip to keep the split."
            )


def _check_classes(clips: Clips, unit: str) -> None:
    groups = Counter(label for label, _ in {(clip.label, clip.group) for clip in clips} if label is not None)
    if small := sorted(f"{label!r} has {count}" for label, count in groups.items() if count < len(PARTS)):
        need = "3 clips" if unit == "clip" else f"clips from 3 groups by {unit}"
        raise MerError(
            f"A class needs {need}, to train, validate and test, but {listing(small)}. "
            "Add clips, or merge or remove the class."
        )


def _checked(split: Split) -> Split:
    unseen = {clip.label for clip in split.val + split.test} - {clip.label for clip in split.train}
    if names := sorted(repr(label) for label in unseen if label is not None):
        raise MerError(
            f"The split leaves no training clip of the class {listing(names)}. "
            "Add clips, merge or remove the class, or choose another --data.split."
        )
    return split
