"""What all tasks share: the steps, the scores, the optimiser and the checkpoint."""

from abc import abstractmethod
from collections import OrderedDict
from collections.abc import Callable, Iterable, Mapping
from functools import reduce
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
import torch
from lightning.pytorch import Callback, LightningModule
from torch import Tensor, nn
from torch.optim import Optimizer

from mer import callbacks, ranks
from mer.data.module import Needs
from mer.data.provenance import Provenance
from mer.evaluation.predictions import in_own_units, prediction_table
from mer.evaluation.scoring import score_coverage, score_outputs
from mer.inference.card import starting_model
from mer.inference.forward import call, infer
from mer.inference.weights import FEATURES, load_frozen, load_trained
from mer.messages import MerError, log
from mer.nn.backbone import Backbone
from mer.nn.base import Batch, Network, Output
from mer.nn.heads.classifier import Classifier
from mer.nn.heads.corpus_offsets import CorpusOffsets
from mer.nn.precision import autocast_off
from mer.nn.rebuild import rebuild
from mer.targets import Spec, read_spec
from mer.targets.base import Items
from mer.targets.intervals import Intervals
from mer.tasks import checkpoints
from mer.tasks.schedules import Schedule, scheduler_config

Embedded = tuple[np.ndarray, np.ndarray]
"""(items, width) embeddings and their targets."""


class Task(LightningModule):
    """Trains a network for one kind of label.

    Its callbacks size the network for the data, stop early, keep the best weights and fit any final head, so
    that every `Trainer` gives the same model.

    Args:
        network: Any `mer.nn.base.Network` that can do the job.
        lr: AdamW's learning rate.
        weight_decay: AdamW's weight decay.
        schedule: `plateau` halves the rate after 5 epochs with no better validation loss; `cosine` rises
            for one epoch, then falls towards zero at the last.
        patience: Stop after this many validations with no lower loss.
        refit: Once validation is scored, fit on the validation clips too. For networks without epochs.
        start_from: A run, a model folder or `packaged`, whose network and weights training starts from.
        cuda_graph: On one GPU, replay each step as a CUDA graph.

    Attributes:
        spec: The labels' names and scales, once the network is built.
        predictions: For `val` and `test`, the items and their predictions, on 0..1, by the final weights.
        intervals: The ratings' 90% intervals, from the errors on the validation clips, once a fit has ended.
    """

    kind: ClassVar[type[Spec]]

    def __init__(
        self,
        network: Network,
        lr: float = 1e-3,
        weight_decay: float = 0.0,
        schedule: Schedule = "constant",
        patience: int = 10,
        refit: bool = False,
        start_from: str | None = None,
        cuda_graph: bool = True,
    ) -> None:
        super().__init__()
        self.save_hyperparameters(ignore="network", logger=False)
        self.network, self.classifier = network, Classifier()
        # A trained curve network can go on to a clip's job, by its curve's mean; `prepare` checks that.
        if self.kind.over_time or "curve" not in network.jobs:
            self._check_job()
        if lr <= 0 or weight_decay < 0:
            raise MerError("--model.lr must be positive, and --model.weight_decay not negative.")
        self.lr, self.weight_decay, self.schedule, self.patience = lr, weight_decay, schedule, patience
        self.refit, self.start_from, self.cuda_graph = refit, start_from, cuda_graph
        self.seed = torch.initial_seed() % (1 << 32)
        self.spec: Spec | None = None
        self.corpus_offsets: CorpusOffsets | None = None
        self.prepared = False
        self.predictions: dict[str, tuple[Items, np.ndarray]] = {}
        self.intervals = Intervals()
        self._batches: list[tuple[Tensor, ...]] = []
        if start_from:
            self.starting_model = starting_model(start_from, network.class_path)
            load_frozen(network, self.starting_model)
            self.provenance = self.provenance.then(checkpoints.model_provenance(self.starting_model))
        self._inherited = self.provenance

    @abstractmethod
    def loss(self, values: Tensor, target: Tensor, weight: Tensor | None = None) -> Tensor:
        """The mean loss of a batch, from the network's output. Several corpora give each item a `weight`."""

    def network_output(self, predictions: Tensor) -> Tensor:
        """What `loss` takes, from predictions, which hold probabilities where the network gives logits."""
        return predictions

    @property
    def provenance(self) -> Provenance:
        """What the weights have seen."""
        return reduce(Provenance.then, (Provenance(**record) for record in self.network.seen or [{}]))

    @provenance.setter
    def provenance(self, provenance: Provenance) -> None:
        self.network.seen = [provenance.as_dict()]

    @property
    def backbone(self) -> nn.Module:
        """The network's trainable backbone, where Lightning's `BackboneFinetuning` looks for it."""
        return self.network.get_submodule("backbone")

    @property
    def needs(self) -> Needs:
        network = self.network
        return Needs(
            self.kind, network.sample_rate, network.named_features, self.seed, self.spec, self.provenance
        )

    @property
    def learns(self) -> bool:
        """Whether there is anything for epochs to do."""
        return any(p.requires_grad for name, p in self.named_parameters() if name != "placeholder")

    @property
    def lacks_head(self) -> bool:
        """Whether `fit_head` is still to be called."""
        return False

    def fit_head(self, train: Embedded, val: Embedded, weights: np.ndarray | None) -> None:
        """Fit what follows the network, on the (weighted) training clips and the validation clips."""

    def build(self, spec: Spec) -> None:
        """Make the layers and the metrics whose size depends on the data."""
        torch.manual_seed(self.seed)
        self.network.build(spec)
        # Lightning keeps the modes that it finds, and this lets a network keep its frozen parts in theirs.
        self.network.train()
        self.spec, self.metrics = spec, spec.metrics()
        if spec.corpora and spec.corpus_offsets:
            self.corpus_offsets = CorpusOffsets(spec).requires_grad_(self.learns)
        if not self.learns:
            # Optimisers and DDP refuse a module with no trainable parameter.
            self.placeholder = nn.Parameter(torch.zeros(()))
        elif self.refit:
            advice = " This recipe needs no --model.start_from; leave it out, or use cba." * bool(
                self.start_from
            )
            raise MerError(f"--model.refit is for networks that are fitted without epochs.{advice}")

    def prepare(self, train: Iterable[Batch]) -> None:
        """Fit what needs no gradients, and take over `start_from`'s weights."""
        inherits = self.start_from and self.learns
        if not inherits:
            self._check_job()
        if self.start_from and not inherits:
            log.info(
                "This network has no epochs, so it takes only its frozen features from --model.start_from, and "
                "learns from this data alone. To add clips to a model, list the old and the new ones together."
            )
        self.fit_in_closed_form(train)
        if inherits:
            load_trained(self.network, self.starting_model)
        self.prepared = True

    def fit_in_closed_form(self, train: Iterable[Batch]) -> None:
        """Fit the network's scalers and regressions, and any corpora's offsets."""
        if self.corpus_offsets and not self.learns:
            self.corpus_offsets.solve(
                self.loss, self.network, lambda batch: call(self.network, batch.inputs).values, train
            )
            return
        self.network.prepare(train)
        if self.corpus_offsets:
            self.corpus_offsets.start(self.loss, train)

    def forward(self, batch: Batch) -> Output:
        """Ratings on 0..1 or probabilities, in float32 whatever the training precision."""
        with autocast_off(self.device):
            if not (offsets := self.corpus_offsets):
                return infer(self.network, self.classifier, batch.inputs)
            bound = self.network.spec.bound
            return infer(
                self.network, self.classifier, batch.inputs, lambda values: bound(offsets(values, batch))
            )

    def batch_loss(self, batch: Batch) -> Tensor:
        values = call(self.network, batch.inputs).values
        values = self.corpus_offsets(values, batch) if self.corpus_offsets else values
        return self._weighted_loss(values, batch.target, batch.weight)

    def configure_callbacks(self) -> list[Callback]:
        return callbacks.attach(self.trainer, self.patience)

    def setup(self, stage: str) -> None:
        if self.trainer.world_size > 1 and self.trainer.strategy.root_device.type == "cuda":
            for module in self.modules():
                if isinstance(module, Backbone):
                    module.synchronize_batch_norm()

    def configure_optimizers(
        self,
        make_optimizer: Callable[[list[nn.Parameter]], Optimizer] | None = None,
        make_scheduler: Callable[[Optimizer], Any] | None = None,
    ) -> Any:
        """AdamW and `schedule`, unless the command line's `--optimizer` or `--lr_scheduler` is passed in."""
        trained = [parameter for parameter in self.parameters() if parameter.requires_grad]
        if make_optimizer:
            optimizer = make_optimizer(trained)
        else:
            # Lightning refuses to clip a fused optimiser's gradients in mixed precision.
            fused = not self.trainer.gradient_clip_val
            optimizer = torch.optim.AdamW(trained, self.lr, weight_decay=self.weight_decay, fused=fused)
        config = scheduler_config(self.trainer, optimizer, make_scheduler or self.schedule)
        return {"optimizer": optimizer, "lr_scheduler": config} if config else optimizer

    def on_train_epoch_start(self) -> None:
        # Seeding each epoch lets a resumed run draw the numbers that an unbroken one would.
        random = np.random.default_rng([self.seed, self.current_epoch, self.global_rank])
        torch.manual_seed(int(random.integers(1 << 62)))

    def training_step(self, batch: Batch, batch_idx: int) -> Tensor:
        loss = self.batch_loss(batch)
        size = len(batch.item)
        self.log("train/loss", loss, True, on_step=False, on_epoch=True, sync_dist=True, batch_size=size)
        return loss

    def validation_step(self, batch: Batch, batch_idx: int) -> None:
        self._batches.append((batch.item, self(batch).values, batch.target))

    def test_step(self, batch: Batch, batch_idx: int) -> None:
        self._batches.append((batch.item, self(batch).values, batch.target))

    def on_validation_epoch_end(self) -> None:
        self._score("val", self.trainer.val_dataloaders)

    def on_test_epoch_end(self) -> None:
        self._score("test", self.trainer.test_dataloaders)

    def predict_step(self, batch: Batch, batch_idx: int) -> Tensor:
        """(batch, outputs) ratings in the labels' units or probabilities; for curves, (batch, steps, targets).

        A curve is NaN beyond its song's end.
        """
        spec, values = self.network.spec, self(batch).values
        if spec.over_time and not spec.horizon:
            values = values.where(next(iter(batch.inputs.values())).mask[..., None], torch.nan)
        corpora = (
            [None] * len(values) if batch.corpus is None else [spec.corpora[n].name for n in batch.corpus]
        )
        return torch.from_numpy(in_own_units(spec, values.cpu().numpy(), corpora)).float()

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        checkpoint["mer"] = checkpoints.describe(self.network, self.provenance, self.intervals)
        state: Any = OrderedDict((k, v) for k, v in checkpoint["state_dict"].items() if self._is_stored(k))
        # This is for those who load the state dictionary alone.
        state._metadata = {"network": {"seen": [checkpoint["mer"]["provenance"]]}}
        checkpoint["state_dict"] = state

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        checkpoints.upgrade(checkpoint, self._trainer.ckpt_path if self._trainer else None)
        stored = checkpoint["mer"]
        spec = read_spec(stored["spec"])
        if not self.spec:
            self.build(spec)
        checkpoints.check_fits(stored, self.network)
        self.spec = self.network.spec = spec
        self.provenance, self.prepared = self._inherited.then(Provenance(**stored["provenance"])), True
        self.intervals = Intervals.read(stored.get("intervals", {}))
        checkpoint["state_dict"] |= {k: v for k, v in self.state_dict().items() if not self._is_stored(k)}

    def load_state_dict(self, state_dict: Mapping[str, Any], *args: Any, **kwargs: Any) -> Any:
        try:
            return super().load_state_dict(state_dict, *args, **kwargs)
        except RuntimeError as error:
            raise MerError("The checkpoint does not fit this network. Use its run's config.yaml.") from error

    @classmethod
    def load_from_checkpoint(  # type: ignore[override]
        cls,
        checkpoint_path: str | Path,
        map_location: str | torch.device | None = None,
        strict: bool | None = None,
        weights_only: bool | None = True,
        trust_code: bool = False,
        **overrides: Any,
    ) -> Self:
        """The task and its network, from a checkpoint alone. Frozen published weights are fetched by name.

        Args:
            map_location: The device to put it on; by default the CPU.
            weights_only: Whatever it says, the file is read with `weights_only=True`.
            trust_code: Let the checkpoint name a network from outside `mer`, or an encoder's remote code.
            overrides: Arguments of the task, in place of the stored ones.
        """
        checkpoint = checkpoints.read(checkpoint_path)
        if "network" not in overrides:
            if not (network := checkpoint["mer"]["network"]):
                raise MerError(f"{checkpoint_path} has format 1, and needs its run folder or `network=`.")
            overrides["network"] = rebuild(
                network["class_path"], network["init_args"], trust_code, download=True
            )
        if (job := checkpoint["mer"]["spec"]["job"]) != cls.kind.job:
            raise MerError(
                f"{checkpoint_path} was trained for the job {job}, and {cls.__name__} does {cls.kind.job}."
            )
        # The network is the checkpoint's own, so the model that its training started from is not needed.
        stored = {k: v for k, v in checkpoint.get("hyper_parameters", {}).items() if k != "start_from"}
        task = cls(**stored | overrides)
        task.on_load_checkpoint(checkpoint)
        task.load_state_dict(checkpoint["state_dict"], strict is not False)
        return task.to(map_location or "cpu")

    def _weighted_loss(self, values: Tensor, target: Tensor, weight: Tensor | None) -> Tensor:
        """A subclass's own `loss` needs to take a weight only if it is to learn from several corpora."""
        return self.loss(values, target) if weight is None else self.loss(values, target, weight)

    def _check_job(self) -> None:
        if self.kind.job not in self.network.jobs:
            jobs = ", ".join(self.network.jobs)
            raise MerError(f"{type(self.network).__name__} does the jobs {jobs}, not {self.kind.job}.")

    def _is_stored(self, key: str) -> bool:
        """Checkpoints leave out frozen weights that are fetched by name."""
        if key.startswith(FEATURES):
            return not self.network.named_features[key.split(".")[2]].settings.get("pretrained")
        return key != "placeholder"

    def _score(self, part: str, loader: Any) -> None:
        """Score all ranks' items together, since a correlation is no mean over batches."""
        spec, (numbers, values, target) = self.network.spec, ranks.merge_items(self._batches)
        self._batches, dataset = [], loader.dataset
        if self.trainer.state.fn != "fit":
            self.predictions[part] = dataset.items(numbers), values
        corpus, weight = dataset.corpus_of(numbers)
        scores = score_outputs(spec, self.metrics, values, target, corpus)
        if part == "test" and self.intervals:
            table = prediction_table(spec, *self.predictions[part], fold=1)
            scores |= score_coverage(spec, self.intervals.add_columns(spec, table))
        outputs, weights = (
            self.network_output(torch.from_numpy(values)),
            None if weight is None else torch.from_numpy(weight),
        )
        logged = {name: score for name, score in scores.items() if score is not None}
        overall = spec.overall(scores)
        shown = {
            "loss": self._weighted_loss(outputs, torch.from_numpy(target), weights).item(),
            "score": np.nan if overall is None else overall,
        }
        for values_by_name, on_bar in ((logged, False), (shown, True)):
            self.log_dict({f"{part}/{name}": v for name, v in values_by_name.items()}, on_bar, sync_dist=True)


def weighted_mean(losses: Tensor, known: Tensor, weight: Tensor | None) -> Tensor:
    """The mean of the (batch, ...) losses whose labels are `known`, with a (batch,) weight for each item."""
    counts = known if weight is None else known * weight.view(-1, *[1] * (known.ndim - 1))
    return (losses * counts).sum() / counts.sum().float().clamp_min(1e-12)
