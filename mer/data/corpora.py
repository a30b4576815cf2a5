"""Several data sets as one, with no recording or artist of two of them on two sides of a split."""

import os
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from mer.data.corpus import Corpus
from mer.data.grouping import grouping_notes, join_twins, widest_grouping
from mer.data.manifest import PARTS, Clip, Manifest, Split
from mer.data.splits import make_split
from mer.messages import MerError, listing
from mer.targets.base import CorpusSpec, Spec
from mer.targets.plane import plain_name
from mer.targets.tags import tag_key

LEAVE_ONE_OUT = "corpus"
_ARTISTS = re.compile("artist|band|composer|performer|singer|vocalist|musician|pianist")
_CODES = re.compile(r"(_|\b)(id|no|nr|num|number|code)\b")


class Member(NamedTuple):
    """One of the data sets, its weight in the loss, and its own `split` option."""

    corpus: Corpus
    weight: float
    protocol: str | None


@dataclass(frozen=True)
class Corpora(Corpus):
    """Ids and groups begin with their corpus's name. Ratings stay in its units, and are NaN where it has none."""

    members: Mapping[str, Member]

    @classmethod
    def merge(cls, members: Mapping[str, Member], kind: type[Spec]) -> "Corpora":
        targets: dict[str, str] = {}
        for target in (target for member in members.values() for target in member.corpus.manifest.targets):
            plain = plain_name(target)
            targets[plain] = target if targets.get(plain, target) == target else plain
        clips, recordings, notes, units = [], {}, [], []
        spellings: dict[str, str] = {}
        for name, (corpus, *_) in members.items():
            manifest, columns = widest_grouping(corpus.manifest, lambda grouped: grouped)
            places = [list(targets).index(plain_name(target)) for target in manifest.targets]
            if len(set(places)) < len(places):
                raise MerError(f"The corpus {name} has both arousal and energy. Choose one in its `targets`.")
            for clip in manifest.clips:
                labels: dict[str, Any] = {
                    "ratings": None
                    if clip.ratings is None
                    else _spread(clip.ratings, places, len(targets), kind),
                    "label": clip.label and spellings.setdefault(clip.label.casefold(), clip.label),
                    "tags": clip.tags and tuple(spellings.setdefault(tag_key(tag), tag) for tag in clip.tags),
                }
                clips.append(
                    replace(clip, id=f"{name}/{clip.id}", group=f"{name}/{clip.group}", corpus=name, **labels)
                )
                recordings[clips[-1].id] = corpus.recordings[clip.id]
            notes += [
                f"{name}: {note}" for note in (*manifest.notes, *grouping_notes(corpus.manifest, columns))
            ]
            units.append(manifest.grouped_by)
        grouped_by = " or ".join(dict.fromkeys(units))
        merged = Manifest(
            kind.labels, tuple(clips), tuple(targets.values()), None, grouped_by, notes=tuple(notes)
        )
        return cls(merged, recordings, (), members)

    def splits(  # type: ignore[override]
        self,
        protocol: str | None,
        folds: int | None,
        seed: int,
        val_share: float,
        test_share: float,
        **rules: Any,
    ) -> tuple[list[Split], list[str]]:
        """As `Corpus.splits`. Without folds, a corpus that has a split of its own keeps it."""
        links = self._links()
        linked = join_twins(self.manifest, links)
        notes = [f"{len(links)} recordings or artists are in several corpora, and stay on one side."] * bool(
            links
        )
        if not all(clip.fold for clip in linked.clips):
            linked = replace(linked, clips=tuple(replace(clip, fold=None) for clip in linked.clips))
        if protocol == LEAVE_ONE_OUT:
            if not folds or (folds != len(self.members) and rules.get("folds_given", True)):
                raise MerError(
                    f"--data.split corpus is for `mer crossval`, with {len(self.members)} folds, one a corpus."
                )
            joined = join_twins(linked, self.twins())
            splits = [_leave_out(joined, name, seed, val_share) for name in self.members]
            return splits, [*notes, *dict.fromkeys(note for split in splits for note in split.notes)]
        if protocol not in (None, "grouped", "given"):
            raise MerError(
                f"For corpora, --data.split is grouped, given or corpus. Put {protocol} in one's own `split`."
            )
        own = {
            name: member
            for name, member in self.members.items()
            if member.protocol not in (None, "grouped")
            or (
                not folds
                and "grouped" not in (protocol, member.protocol)
                and any(c.part for c in member.corpus.manifest.clips)
            )
        }
        if own and folds:
            raise MerError(
                f"Folds are drawn over all corpora at once, so {listing(list(own))} can have no `split`."
            )
        drawn = tuple(clip for clip in linked.clips if clip.corpus not in own)
        splits = []
        if drawn:
            rest = Corpus(
                replace(linked, clips=drawn), {clip.id: self.recordings[clip.id] for clip in drawn}, ()
            )
            splits, more = rest.splits(
                None if folds and protocol is None else "grouped", folds, seed, val_share, test_share, **rules
            )
            notes += more
        if not own:
            return splits, notes
        by_id = {clip.id: clip for clip in linked.clips}
        for name, member in own.items():
            (split,), more = member.corpus.splits(member.protocol, None, seed, val_share, test_share)
            parts: Any = {p: tuple(by_id[f"{name}/{clip.id}"] for clip in getattr(split, p)) for p in PARTS}
            splits.append(replace(split, protocol=f"{name}: {split.protocol}", **parts))
            notes += [f"{name}: {note}" for note in more]
        return [_keep_apart(splits, links)], notes

    def complete(self, kind: Spec, split: Split) -> tuple[Spec, list[str]]:
        """The spec with each corpus's labels and their common scale, for training on `split`; and notes on that.

        The common scale is the corpora's own if they all state the same one, and -1 to 1 otherwise. If none
        states one, it is 0 to 1 and has no known middle.
        """
        specs, notes = [], []
        for name, member in self.members.items():
            manifest, train = member.corpus.manifest, [clip for clip in split.train if clip.corpus == name]
            clips = [clip for clip in self.manifest.clips if clip.corpus == name]
            own = list(map(plain_name, manifest.targets))
            stated = dict(zip(own, manifest.scales or (), strict=False))
            units = [
                stated.get(plain_name(target)) or _range(train or clips, number)
                for number, target in enumerate(self.manifest.targets)
            ]
            if own and not train and not stated:
                notes.append(
                    f"{name} states no `scale`, so predictions are mapped to the range of its ratings."
                )
            names = [
                target for target in self.manifest.targets if plain_name(target) in own
            ] or kind.names_of(clips)
            whole_clips = kind.over_time and manifest.kind != kind.labels
            specs.append(
                CorpusSpec(name, member.weight, tuple(units), tuple(names), bool(train), whole_clips)
            )
        learnt = {name for spec in specs if spec.trains for name in spec.names}
        specs = [spec._replace(names=tuple(name for name in spec.names if name in learnt)) for spec in specs]
        if alone := [spec.name for spec in specs if not spec.names]:
            raise MerError(f"No other corpus has any of the targets of {alone[0]}, so it cannot be left out.")
        bounds = {
            scale for member in self.members.values() for scale in member.corpus.manifest.scales or [None]
        }
        common = (next(iter(bounds)) or (0.0, 1.0)) if len(bounds) == 1 else (-1.0, 1.0)
        scales, known = (common,) * len(kind.targets), bounds != {None}
        return replace(kind, scales=scales, scale_stated=known, corpora=tuple(specs)), notes

    def _links(self) -> list[list[str]]:
        """The sets of ids, each of several corpora, that share a recording or an artist."""
        sets: dict[tuple[str, str], list[str]] = defaultdict(list)
        for name, (corpus, *_) in self.members.items():
            for clip in corpus.manifest.clips:
                keys = [
                    ("file", os.path.realpath(clip.path)),
                    *(("name", n) for n in _names(corpus.manifest, clip)),
                ]
                for key in keys:
                    sets[key].append(f"{name}/{clip.id}")
        found = dict.fromkeys(tuple(sorted(ids)) for ids in (*sets.values(), *self.twins()))
        return [list(ids) for ids in found if len({_corpus_of(id_) for id_ in ids}) > 1]


def _names(manifest: Manifest, clip: Clip) -> set[str]:
    """Who made the clip, and its group's name. Codes such as `3` or `g3` mean something only in their own corpus."""
    names = {value for column, value in clip.related if _ARTISTS.search(column) and not _CODES.search(column)}
    if not manifest.relations and clip.group != clip.id:
        by_artist = _ARTISTS.search(manifest.grouped_by) and not _CODES.search(manifest.grouped_by)
        names |= {clip.group} if by_artist or re.fullmatch(r"\D{4,}", clip.group) else set()
    plain = (re.sub(r"^the\s+|\W+", "", name.casefold()) for name in names)
    return {name for name in plain if name and not name.isdecimal()}


def _corpus_of(id_: str) -> str:
    return id_.partition("/")[0]


def _spread(ratings: np.ndarray, places: Sequence[int], targets: int, kind: type[Spec]) -> np.ndarray:
    """A corpus's ratings among all the targets. A model of whole clips takes a curve's mean."""
    if ratings.ndim == 2 and not kind.over_time:
        ratings = np.ma.masked_invalid(ratings).mean(0).filled(np.nan)
    spread = np.full((*ratings.shape[:-1], targets), np.nan)
    spread[..., places] = ratings
    return spread


def _range(clips: Iterable[Clip], target: int) -> tuple[float, float]:
    ratings = np.concatenate([np.atleast_2d(np.asarray(clip.ratings))[:, target] for clip in clips])
    known = ratings[np.isfinite(ratings)].tolist() or [0.5]
    return (min(known), max(known)) if max(known) > min(known) else (known[0] - 0.5, known[0] + 0.5)


def _leave_out(manifest: Manifest, name: str, seed: int, val_share: float) -> Split:
    tested = {clip.group for clip in manifest.clips if clip.corpus == name}
    kept = [clip for clip in manifest.clips if clip.corpus == name or clip.group not in tested]
    if all(clip.corpus == name for clip in kept):
        raise MerError(
            f"All other clips share a recording or an artist with {name}, so it cannot be left out."
        )
    clips = tuple(replace(clip, part="test" if clip.corpus == name else "train") for clip in kept)
    split = make_split(replace(manifest, clips=clips), "given", seed, val_share=val_share)
    lost = len(manifest.clips) - len(kept)
    notes = [f"{lost} clips are related to {name}, and do not train while it is left out."] * bool(lost)
    sentence = f"Each corpus is left out in turn; validation is drawn from the others, seed {seed}."
    return replace(split, protocol=sentence, grouped=True, notes=(*split.notes, *notes))


def _keep_apart(splits: Sequence[Split], links: Sequence[Sequence[str]]) -> Split:
    """The splits as one, less each clip that is linked to a clip of another corpus in a later part."""
    side = {
        clip.id: number
        for split in splits
        for number, part in enumerate(PARTS)
        for clip in getattr(split, part)
    }
    dropped = {
        id_
        for ids in links
        for id_ in ids
        if any(
            side.get(other, 0) > side.get(id_, 2) and _corpus_of(other) != _corpus_of(id_) for other in ids
        )
    }
    train, val, test = (
        tuple(
            sorted(
                (c for split in splits for c in getattr(split, part) if c.id not in dropped),
                key=lambda c: c.id,
            )
        )
        for part in PARTS
    )
    if not (train and val):
        raise MerError(
            "The corpora's own splits put their shared recordings on different sides. Use --data.split grouped."
        )
    lost = (
        f" {len(dropped)} clips are left out, since another corpus scores their recording or artist."
        * bool(dropped)
    )
    sentence = " ".join(split.protocol for split in splits) + lost
    unused = frozenset.intersection(*(split.unused_shares for split in splits))
    return Split(train, val, test, sentence, grouped=False, unused_shares=unused)
