"""A run folder's checkpoints."""

import math
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from lightning.pytorch import Callback, Trainer
from lightning.pytorch.callbacks import ModelCheckpoint

from mer.callbacks.best_weights import best_of

_SAVING_SHARE = 0.05


class PacedCheckpoint(ModelCheckpoint):
    """Keeps one file up to date, but skips epochs while saving would take over a twentieth of the time.

    An epoch on cached features can be quicker than writing a checkpoint. The last epoch is never skipped.
    With `monitor="val/loss"`, only the best epochs are saved.
    """

    def __init__(self, path: Path, **options: Any) -> None:
        super().__init__(path.parent, path.stem, enable_version_counter=False, **options)
        self._next_save = 0.0

    def state_dict(self) -> dict[str, Any]:
        """Nothing, so that any trainer loads the checkpoint. `BestWeights` remembers the lowest loss."""
        return {}

    def on_train_epoch_end(self, trainer: Trainer, task: Any) -> None:
        self._paced(super().on_train_epoch_end, trainer, task)

    def on_validation_end(self, trainer: Trainer, task: Any) -> None:
        self._paced(super().on_validation_end, trainer, task)

    def _paced(self, save: Callable[[Trainer, Any], None], trainer: Trainer, task: Any) -> None:
        if self.monitor and not trainer.callback_metrics.get(self.monitor, math.nan) <= best_of(trainer).loss:
            return
        ending = trainer.current_epoch + 1 == trainer.max_epochs or trainer.global_step == trainer.max_steps
        started, saved_at = time.monotonic(), self._last_global_step_saved
        if trainer.strategy.broadcast(trainer.should_stop or ending or started >= self._next_save):
            save(trainer, task)
        if self._last_global_step_saved != saved_at:
            self._next_save = started + (time.monotonic() - started) / _SAVING_SHARE


class FinalCheckpoint(Callback):
    """Writes the weights that a fit ends with, its head among them, to `best`; and to `last` if no epoch ran."""

    def __init__(self, best: Path, last: Path) -> None:
        self.best, self.last = best, last

    def on_fit_end(self, trainer: Trainer, task: Any) -> None:
        for path in [self.best] if trainer.global_step else [self.best, self.last]:
            trainer.save_checkpoint(path, weights_only=True)


class DropRequeued(Callback):
    """Under Slurm, Lightning would load what a requeue left in place of the weights that a fit ends with."""

    def on_fit_end(self, trainer: Trainer, task: Any) -> None:
        if trainer.is_global_zero:
            for requeued in Path(trainer.default_root_dir).glob("hpc_ckpt_*.ckpt"):
                requeued.unlink()
