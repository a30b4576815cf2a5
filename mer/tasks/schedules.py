"""`--model.schedule` as torch's own schedulers."""

import math
from collections.abc import Callable
from typing import Any, Literal

from lightning.pytorch import Trainer
from torch.optim import Optimizer
from torch.optim.lr_scheduler import CyclicLR, LRScheduler, OneCycleLR, ReduceLROnPlateau

Schedule = Literal["constant", "plateau", "cosine"]


def scheduler_config(
    trainer: Trainer, optimizer: Optimizer, schedule: Schedule | Callable[[Optimizer], Any]
) -> dict[str, Any] | None:
    """The `lr_scheduler` entry of `configure_optimizers`, for a schedule's name or a function that makes one."""
    if schedule == "constant":
        return None
    if schedule == "cosine":
        return {"scheduler": _WarmCosine(trainer, optimizer), "interval": "step"}
    if callable(schedule):
        scheduler = schedule(optimizer)
    else:
        scheduler = ReduceLROnPlateau(optimizer, factor=0.5, patience=4, threshold=0, min_lr=1e-8)
    if isinstance(scheduler, ReduceLROnPlateau):
        return {
            "scheduler": scheduler,
            "monitor": getattr(scheduler, "monitor", "val/loss"),
            "frequency": trainer.check_val_every_n_epoch or 1,
            "strict": bool(trainer.limit_val_batches),
        }
    # torch defines these two in batches, and all others in epochs.
    return {
        "scheduler": scheduler,
        "interval": "step" if isinstance(scheduler, OneCycleLR | CyclicLR) else "epoch",
    }


class _WarmCosine(LRScheduler):
    """Rises through the first epoch, and falls along half a cosine.

    A group that is added later, as Lightning's finetuning callbacks do, falls from whatever rate it is given.
    """

    def __init__(self, trainer: Trainer, optimizer: Optimizer) -> None:
        trainer.fit_loop.setup_data()
        steps = max(1, math.ceil(trainer.num_training_batches / trainer.accumulate_grad_batches))
        epochs = max(0, trainer.max_epochs or 0) or max(0, trainer.max_steps) / steps or math.inf
        self.span = steps, epochs
        super().__init__(optimizer)

    def state_dict(self) -> dict[str, Any]:
        """Without the span, since a resumed run may be given more epochs."""
        return {key: value for key, value in super().state_dict().items() if key != "span"}

    def get_lr(self) -> list[Any]:
        steps, epochs = self.span
        done = (self.last_epoch + 1) / steps
        before, now = (1 + math.cos(math.pi * at / (epochs + 1)) for at in (self.last_epoch / steps, done))
        added = self.optimizer.param_groups[len(self.base_lrs) :]
        return [rate * (min(1, done) * now / 2) for rate in self.base_lrs] + [
            group["lr"] * now / before for group in added
        ]
