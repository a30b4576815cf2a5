"""The LightningDataModule: from a source's files to batches for any task."""

from collections.abc import Collection, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from lightning.pytorch import LightningDataModule, Trainer
from torch.utils.data import DataLoader

from mer.data.corpora import Corpora
from mer.data.corpus import Corpus
from mer.data.dataset import ClipDataset
from mer.data.features import filling
from mer.data.loaders import ShortestFirst, ShuffledBatches, make_loader
from mer.data.manifest import PARTS, Clip, Part, Split, observed_scales
from mer.data.packing import PackedClips
from mer.data.provenance import Provenance, audit
from mer.data.reader import DataReader
from mer.messages import MerError, log
from mer.nn.base import Batch, Feature
from mer.targets import Spec

_CPU = torch.device("cpu")
_WINDOWS_A_CLIP = 8
"""Windows are tiny and scoring keeps no gradients, so its batches hold this many times as many."""


@dataclass(frozen=True)
class Needs:
    """What a LightningModule asks of the data, as its attribute `needs`.

    Attributes:
        kind: The kind of label.
        sample_rate: In Hz.
        features: The frozen functions of the audio that its batches hold, by name.
        seed: For the order of the training batches.
        spec: The names, scales and windows that it was built for, once it is.
        provenance: What its weights have seen. Such clips are not served for scoring.
    """

    kind: type[Spec]
    sample_rate: int
    features: Mapping[str, Feature]
    seed: int = 0
    spec: Spec | None = None
    provenance: Provenance = Provenance()


class EmotionData(DataReader, LightningDataModule):
    """Clips, songs or windows of one data set.

    It takes the arguments of `mer.data.reader.DataReader`.

    Attributes:
        split: The training, validation and test clips, each in the order of their ids.
        spec: The labels' names and scales.
        notes: What the user should know about the data and the split.
    """

    corpus: Corpus
    split: Split
    spec: Spec
    provenance: Provenance
    _opened_for: tuple[type[Spec], int] | None = None
    _first_epoch = 0

    def note(self, text: str) -> None:
        """Tell the user, and keep it for the report."""
        if text not in self.notes:
            self.notes.append(text)
            log.warning(text)

    def open(self, needs: Needs, device: torch.device = _CPU) -> None:
        """Read and check the labels and the audio, and select the fold.

        Features wait until a batch is needed, but a GPU starts on those of the files that are being decoded.
        """
        if self._opened_for != (needs.kind, needs.sample_rate):
            trimmed, on_host = not needs.kind.over_time, self.num_workers > 0
            early = filling(list(needs.features.values()), trimmed, device)
            with early if device.type == "cuda" else nullcontext() as on_decoded:
                self.corpus = self.load(needs.kind, needs.sample_rate, on_decoded)
                self.splits, notes = self.make_splits(self.corpus)
            for note in (*self.corpus.manifest.notes, *notes):
                self.note(note)
            self._opened_for = (needs.kind, needs.sample_rate)
            self._packed = PackedClips(self.splits, self.corpus.recordings, self.augment, trimmed, on_host)
        self._needs, self.device, self.split = needs, device, self.splits[self.fold - 1]
        self.provenance = Provenance.of(self.corpus, [self.split], self.split_version)
        self.spec = self._own_spec(needs)
        self._check_fits(needs.spec or self.spec)
        for part in PARTS:
            self.spec.check(part, getattr(self.split, part))

    def setup(self, stage: str) -> None:
        self._first_epoch = 0
        if not self.trainer:
            raise MerError(
                "What the data serves depends on the task. Without a Trainer, call `data.open(task.needs)`."
            )
        self.open(self.trainer.lightning_module.needs, self.trainer.strategy.root_device)  # type: ignore[arg-type]

    @property
    def needs(self) -> Needs:
        """Asked anew each time, since Lightning loads a checkpoint only after `setup`."""
        return self.trainer.lightning_module.needs if self.trainer else self._needs  # type: ignore[return-value]

    def unseen(self, part: Part) -> tuple[Clip, ...]:
        """The clips of `val` or `test` that the weights may be scored on. There may be none."""
        clips = getattr(self.split, part)
        found = audit(self.needs.provenance, self.provenance, clips, self.corpus.recordings, part == "val")
        kept = _unspoilt(clips, found.seen, self.split.grouped)
        if 0 < len(kept) < len(clips):
            self.note(
                f"{len(clips) - len(kept)} {part} clips are left out, since the model has seen them before."
            )
        if part == "test" and (related := sum(clip.id in found.related for clip in kept)):
            self.note(f"{related} test clips share their group with clips that the model has seen before.")
        return kept

    def check_testable(self, splits: Sequence[Split], past: Provenance) -> None:
        """Refuse to train where the weights that a run starts from have seen all of a split's test clips."""
        for split in splits if past.trained or past.validated else ():
            found = audit(past, self.provenance, split.test, self.corpus.recordings)
            if not _unspoilt(split.test, found.seen, split.grouped):
                raise MerError(
                    f"All {len(split.test)} test clips were seen in training by the model that this run starts "
                    "from, so none can be scored. With `adapt`, pass --model.network.from_packaged false."
                )

    def scored_clips(self, part: Part) -> tuple[Clip, ...]:
        """`unseen`, where having none is an error unless they only decide when training stops."""
        if clips := self.unseen(part):
            return clips
        if part == "val" and self.trainer and self.trainer.state.fn != "validate":
            self.note(
                "The model has seen all the val clips before, so they only steer training and get no score."
            )
            return self.split.val
        count = len(getattr(self.split, part))
        raise MerError(f"All {count} {part} clips were seen in training by the model, so none can be scored.")

    def whole(self, clips: Sequence[Clip], augmented: bool = False) -> ClipDataset:
        """The clips or songs, uncut; with their augmented copies if asked."""
        needs = self.needs
        self._check_fits(needs.spec or self.spec)
        return self._packed.dataset(clips, augmented, needs.spec or self.spec, needs.features, self.device)

    def for_scoring(self, clips: Sequence[Clip]) -> ClipDataset:
        """What clips are scored as: themselves, whole songs, or every window of a forecast."""
        dataset = self.whole(clips)
        return dataset.windows(1) if dataset.spec.horizon else dataset

    def batches(self, dataset: ClipDataset, shared: bool = False, workers: int = 0) -> DataLoader[Batch]:
        """All items, shortest first, or this rank's share. Without workers, batches are on the device."""
        sampler, size = ShortestFirst(dataset, shared), self._scoring_batch_size(dataset)
        return make_loader(dataset, workers, sampler=sampler, batch_size=size)

    def train_dataloader(self) -> DataLoader[Batch]:
        dataset = self.whole(self.split.train, augmented=True)
        dataset = dataset.windows(self.stride) if dataset.spec.context else dataset
        if getattr(self.trainer, "overfit_batches", 0):
            return make_loader(dataset, self.num_workers, batch_size=self.batch_size)
        sampler = ShuffledBatches(dataset, self.batch_size, self.needs.seed, self.bucket)
        # Workers start on the first batches before Lightning tells the sampler of a resumed run's epoch.
        sampler.set_epoch(max(self._first_epoch, _epochs_done(self.trainer)))
        return make_loader(dataset, self.num_workers, sampler=sampler, batch_size=None)

    def val_dataloader(self) -> DataLoader[Batch]:
        return self.batches(self.for_scoring(self.scored_clips("val")), True, self.num_workers)

    def test_dataloader(self) -> DataLoader[Batch]:
        return self.batches(self.for_scoring(self.scored_clips("test")), True, self.num_workers)

    def predict_dataloader(self) -> DataLoader[Batch]:
        """The test items, in the order of `split.test`."""
        dataset = self.for_scoring(self.split.test)
        return make_loader(dataset, self.num_workers, batch_size=self._scoring_batch_size(dataset))

    def state_dict(self) -> dict[str, Any]:
        return {"epoch": _epochs_done(self.trainer)}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self._first_epoch = state_dict["epoch"]

    def _scoring_batch_size(self, dataset: ClipDataset) -> int:
        return self.batch_size * (_WINDOWS_A_CLIP if dataset.windowed else 1)

    def _own_spec(self, needs: Needs) -> Spec:
        """With scales from the training rows where the source has none, and a built model's windows by default."""
        manifest = self.corpus.manifest
        window = {
            name: value or getattr(needs.spec, name, value)
            for name, value in self.window.items()
            if name in needs.kind.window_options
        }
        scales = manifest.scales or (observed_scales(self.split.train) if manifest.targets else ())
        training = {clip.id: clip for split in self.splits for clip in split.train}
        classes, notes = needs.kind.choose_classes(manifest.clips, list(training.values()))
        spec = needs.kind(
            needs.sample_rate, manifest.targets, scales, classes, **window, scale_stated=bool(manifest.scales)
        )
        if isinstance(self.corpus, Corpora):
            spec, more = self.corpus.complete(spec, self.split)
            notes += more
        for note in notes:
            self.note(note)
        return spec

    def _check_fits(self, trained: Spec) -> None:
        if [corpus.name for corpus in trained.corpora] != list(self.corpora):
            raise MerError(
                "The model was trained on other corpora than these. `mer evaluate` scores it on any data."
            )
        if not trained.can_score(self.spec):
            raise MerError("The model was trained for other targets, classes or windows than this data has.")
        if (
            trained.scales
            and (
                np.abs(np.subtract(trained.scales, self.spec.scales)).max(1) > np.ptp(trained.scales, 1)
            ).any()
        ):
            raise MerError(
                "The model was trained on another scale than this data's. `mer evaluate` aligns them."
            )


def _unspoilt(clips: Sequence[Clip], seen: Collection[str], grouped: bool) -> tuple[Clip, ...]:
    """Where the protocol keeps groups apart, a seen clip spoils its whole group."""
    spoilt = {clip.group for clip in clips if clip.id in seen and grouped}
    return tuple(clip for clip in clips if clip.id not in seen and clip.group not in spoilt)


def _epochs_done(trainer: Trainer | None) -> int:
    return trainer.fit_loop.epoch_progress.current.processed if trainer else 0  # type: ignore[attr-defined]
