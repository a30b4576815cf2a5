"""Early stopping, the best and last checkpoints, and the record of each epoch."""

import io
import math
import time
from pathlib import Path
from typing import Any

import lightning
import torch
from lightning.pytorch import Callback, Trainer
from lightning.pytorch.callbacks import Checkpoint
from lightning.pytorch.plugins.io import TorchCheckpointIO

from mer.experiments.folder import RunFolder
from mer.files import atomic
from mer.inference.card import check_version
from mer.messages import MerError, progress
from mer.tasks.base import CHECKPOINT_VERSION, Task

_SAVING_SHARE = 0.05


class AtomicCheckpointIO(TorchCheckpointIO):
    """Writes beside the target and renames; never unpickles code."""

    def save_checkpoint(self, checkpoint: dict[str, Any], path: Any, storage_options: Any = None) -> None:
        # Through memory, so that a full disk is an OSError that names its cause.
        buffer = io.BytesIO()
        torch.save(checkpoint, buffer)
        with atomic(Path(path)) as partial:
            partial.write_bytes(buffer.getbuffer())

    def load_checkpoint(self, path: Any, *args: Any, **kwargs: Any) -> dict[str, Any]:
        if not Path(path).is_file():
            raise MerError(f"There is no checkpoint at {path}.")
        try:
            checkpoint = torch.load(path, map_location="cpu", weights_only=True)
            version = checkpoint["mer"]["format_version"]
        except Exception as error:  # torch reports a damaged file by many kinds of exception.
            raise MerError(f"{path} is damaged, or is not a checkpoint of mer.") from error
        check_version(Path(path), version, CHECKPOINT_VERSION)
        return checkpoint


def save_weights(task: Task, path: Path, state: dict[str, torch.Tensor] | None = None) -> None:
    checkpoint = {
        "pytorch-lightning_version": lightning.__version__,
        "state_dict": state or task.state_dict(),
    }
    task.on_save_checkpoint(checkpoint)
    AtomicCheckpointIO().save_checkpoint(checkpoint, path)


def load_weights(task: Task, checkpoint: dict[str, Any]) -> None:
    task.on_load_checkpoint(checkpoint)
    try:
        task.load_state_dict(checkpoint["state_dict"])
    except RuntimeError as error:
        raise MerError(
            "The checkpoint does not fit this config's network. Use its run's config.yaml."
        ) from error


class Checkpoints(Checkpoint):
    """Keeps `best.ckpt` and `last.ckpt`, and stops when validation stalls or a loss is not finite.

    Lightning calls a `Checkpoint` after the task's own end of an epoch.
    """

    def __init__(self, folder: RunFolder) -> None:
        self.folder = folder
        self.history: list[dict[str, float | None]] = []
        self.best, self.waited = math.inf, 0
        self._unsaved_best: dict[str, torch.Tensor] | None = None
        self._next_save = 0.0

    def state_dict(self) -> dict[str, Any]:
        return {"history": self.history, "best": self.best, "waited": self.waited}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        vars(self).update(state_dict)

    def on_fit_start(self, trainer: Trainer, task: Any) -> None:
        trainer.should_stop = self.waited >= max(1, task.patience)

    def on_train_epoch_start(self, trainer: Trainer, task: Any) -> None:
        task.results = {}

    def on_train_epoch_end(self, trainer: Trainer, task: Any) -> None:
        losses = {name: task.results[name] for name in ("train/loss", "val/loss") if name in task.results}
        self.history.append({"epoch": trainer.current_epoch + 1, **losses})
        if None in losses.values():
            raise Diverged
        if "val/loss" in losses:
            self.waited += 1
            if losses["val/loss"] < self.best:
                self.best, self.waited = losses["val/loss"], 0
                self._unsaved_best = {key: value.clone() for key, value in task.own_state().items()}
        trainer.should_stop |= self.waited >= max(1, task.patience)
        ending = trainer.should_stop or trainer.current_epoch + 1 == trainer.max_epochs
        # An epoch on cached features can be quicker than writing a checkpoint.
        if trainer.strategy.broadcast(ending or time.monotonic() >= self._next_save):
            started = time.monotonic()
            self.save_best(trainer, task)
            trainer.save_checkpoint(self.folder.last, weights_only=False)
            self._next_save = started + (time.monotonic() - started) / _SAVING_SHARE

    def on_train_end(self, trainer: Trainer, task: Any) -> None:
        self.save_best(trainer, task)

    def on_exception(self, trainer: Trainer, task: Any, exception: BaseException) -> None:
        if not isinstance(exception, OSError):
            self.save_best(trainer, task)

    def save_best(self, trainer: Trainer, task: Task) -> None:
        if self._unsaved_best is not None and trainer.is_global_zero:
            save_weights(task, self.folder.best, self._unsaved_best)
        self._unsaved_best = None


class Diverged(Exception):
    """A loss is no longer a number."""


class Progress(Callback):
    """One bar over all epochs, on standard error; Lightning's own writes to standard output."""

    def on_train_start(self, trainer: Trainer, task: Any) -> None:
        steps = trainer.estimated_stepping_batches - trainer.global_step
        self.bar = progress(None, "Training", int(steps) if 0 < steps < math.inf else None)

    def on_train_batch_end(self, trainer: Trainer, task: Any, *args: Any) -> None:
        self.bar.update(1 / trainer.accumulate_grad_batches if trainer.accumulate_grad_batches > 1 else 1)

    def on_validation_end(self, trainer: Trainer, task: Any) -> None:
        if not trainer.sanity_checking:
            self.bar.set_postfix(
                {"epoch": trainer.current_epoch + 1, "val/loss": task.results["val/loss"]}, False
            )

    def on_train_end(self, trainer: Trainer, task: Any) -> None:
        self.bar.close()
