"""A data set's options, and the reading and splitting that they ask for. None of it needs torch."""

from pathlib import Path
from typing import Any, Literal

from mer.data.corpora import LEAVE_ONE_OUT, Corpora, Member
from mer.data.corpus import Corpus, usable_corpus
from mer.data.corpus_options import CorpusOptions, by_name
from mer.data.manifest import Kind, Manifest, Split
from mer.data.members import in_corpus, read_members
from mer.data.recordings import Listener
from mer.data.sources import describe_source, native_kinds, read_manifest
from mer.messages import MerError
from mer.targets import Spec

Augmentation = Literal["noise", "stretch", "faster", "slower"]
"""The last two play the audio at another speed, which also moves its pitch and formants."""

_TEST_SHARE, _VAL_SHARE = 0.2, 0.15


class DataReader:
    """Clips, songs or windows of one data set.

    Args:
        source: table, folders, deam, emomusic, pmemo, soundtracks, emotify, mirex_like, mtg_jamendo, emodb,
            ravdess or generated.
        root: The data set's folder, or the table's file.
        targets: The ratings or tags to learn. By default valence, and arousal or energy; or all tags.
        scale: The ratings' bounds. By default the source's; for a table, those of its training rows.
        split: given, grouped, genre, shared_speakers, corpus, a source's protocol, or a folder of id lists.
        group: The column whose values never straddle a split.
        skip_missing: Go on without clips whose audio is missing or unreadable.
        labels: Mend DEAM's crossed valence and arousal, or keep them as published.
        corpora: Several data sets in place of one. Other options for reading are their defaults.
        seed: Seeds the split alone, so that runs with different seeds share their test items.
        test_share: The share of the clips to test on, where no split is given.
        val_share: The share of the training side to validate on, where none is given.
        batch_size: Items in a batch, on each device.
        bucket: Batch training clips of like length together, which saves padding.
        context: Steps of 0.5 s that a forecast looks back on, or in a recognition window (0: whole songs).
        horizon: Steps that a forecast looks ahead.
        horizon_audio: Let a forecast hear the steps that it forecasts.
        stride: Steps between training windows.
        augment: Copies to add of each training clip: noise, stretch, faster, slower.
        num_workers: Processes that gather batches. They pay where the features do not fit into memory.
        folds: The number of folds of a cross-validation.
        fold: Which of those is served, from 1.
        split_version: The rules for grouping and splitting. A stored run keeps those that it was made by.
        columns: The column that plays each role or gives each target, as in "{file: Stimulus, valence: V_mean}".
        audio: The folder under which the audio lies, at any depth, if not where the table says.
        metadata: A second table, joined by the clips' names. Its columns can group, split or label.
        rater: The one rater whose labels are used, in place of the mean.
    """

    def __init__(
        self,
        source: str = "table",
        root: str | None = None,
        targets: list[str] | None = None,
        scale: tuple[float, float] | None = None,
        split: str | None = None,
        group: str | None = None,
        skip_missing: bool = False,
        labels: Literal["corrected", "published"] = "corrected",
        corpora: list[CorpusOptions] | None = None,
        seed: int = 0,
        test_share: float = _TEST_SHARE,
        val_share: float = _VAL_SHARE,
        batch_size: int = 64,
        bucket: bool = False,
        context: int = 0,
        horizon: int = 0,
        horizon_audio: bool = False,
        stride: int = 1,
        augment: tuple[Augmentation, ...] = (),
        num_workers: int = 0,
        folds: int | None = None,
        fold: int | None = None,
        split_version: Literal[1, 2] = 2,
        columns: dict[str, Any] | None = None,
        audio: str | None = None,
        metadata: str | None = None,
        rater: str | int | None = None,
    ) -> None:
        super().__init__()
        if min(batch_size, stride) < 1 or min(context, horizon, seed, num_workers) < 0:
            raise MerError(
                "--data.batch_size and stride must be positive; context, horizon, seed and num_workers not negative."
            )
        if fold is not None and not 1 <= fold <= (folds or 0):
            raise MerError(f"--fold runs from 1 to --folds, and {fold} does not.")
        self.source, self.root, self.protocol, self.skip_missing = source, root, split, skip_missing
        self.reading: dict[str, Any] = {
            "targets": targets,
            "scale": scale and tuple(scale),
            "group": group,
            "labels": labels,
        }
        self.reading |= {"columns": columns, "audio": audio, "metadata": metadata, "rater": rater}
        self.seed, self.test_share, self.val_share, self.split_version = (
            seed,
            test_share,
            val_share,
            split_version,
        )
        shares = {"test_share": test_share != _TEST_SHARE, "val_share": val_share != _VAL_SHARE}
        self.shares_given = {name for name, changed in shares.items() if changed}
        """Those that the user chose, and is told of if the split has no use for them."""
        self.batch_size, self.bucket, self.stride, self.augment = batch_size, bucket, stride, augment
        self.window: dict[str, Any] = {"context": context, "horizon": horizon, "horizon_audio": horizon_audio}
        self.num_workers, self.folds, self.fold = num_workers, folds, fold or 1
        self.folds_given = True
        """False where `folds` is only a default, which a `fold` column or the number of corpora replaces."""
        self.corpora = {} if corpora is None else by_name(corpora)
        if self.corpora and root:
            raise MerError("--data.root cannot stand beside --data.corpora. Give each corpus its own `root`.")
        if split == LEAVE_ONE_OUT and not self.corpora:
            raise MerError(
                "--data.split corpus leaves out one of --data.corpora at a time, and there are none."
            )
        self.splits: list[Split] = []
        self.notes: list[str] = []

    @property
    def description(self) -> str:
        return (
            f"the corpora {', '.join(self.corpora)}"
            if self.corpora
            else describe_source(self.source, self.root)
        )

    def read(self, kind: Kind) -> Manifest:
        root = Path(self.root).expanduser() if self.root else None
        return read_manifest(self.source, root, kind, **self.reading, split_version=self.split_version)

    def member(self, name: str) -> "DataReader":
        """One of the `corpora` alone."""
        source = "table" if self.source == "generated" else self.source
        options = {"source": source, "skip_missing": self.skip_missing, **self.reading, **self.corpora[name]}
        del options["weight"]
        return DataReader(**options, split_version=self.split_version)

    def load(self, kind: type[Spec], sample_rate: int, on_decoded: Listener | None = None) -> Corpus:
        """The labels with their checked audio."""
        if not self.corpora:
            return usable_corpus(self.read(kind.labels), sample_rate, self.skip_missing, on_decoded)
        members = {name: self.member(name) for name in self.corpora}
        # All tables are checked before any audio is decoded.
        manifests = read_members(members, kind, self.reading["targets"])
        loaded = {}
        for name, member in members.items():
            with in_corpus(name):
                corpus = usable_corpus(manifests[name], sample_rate, member.skip_missing, on_decoded)
            loaded[name] = Member(corpus, self.corpora[name]["weight"], member.protocol)
        return Corpora.merge(loaded, kind)

    def kinds(self) -> tuple[Kind, ...]:
        """The kinds of label that the data offers, the most usual first."""
        layout = {name: self.reading[name] for name in ("targets", "columns", "metadata")}
        return native_kinds(self.source, Path(self.root) if self.root else None, **layout)

    def make_splits(self, corpus: Corpus) -> tuple[list[Split], list[str]]:
        """One split or the folds, and notes on them."""
        options = (self.protocol, self.folds, self.seed, self.val_share, self.test_share)
        splits, notes = corpus.splits(
            *options, split_version=self.split_version, folds_given=self.folds_given
        )
        for name in sorted(self.shares_given & splits[0].unused_shares):
            by_folds = self.folds and name == "test_share" and self.protocol != "shared_speakers"
            why = (
                "each fold is tested once"
                if by_folds
                else "the split is fixed. --data.split grouped draws one"
            )
            notes.append(f"--data.{name} has no effect, since {why}.")
        return splits, notes
