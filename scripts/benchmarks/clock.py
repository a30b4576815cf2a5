"""A callback for both sides, which prints when each epoch starts and how many steps it took."""

import time
from typing import Any

import torch
from lightning.pytorch import Callback, Trainer


class Clock(Callback):
    def on_train_epoch_start(self, trainer: Trainer, task: Any) -> None:
        if task.device.type == "cuda":
            torch.cuda.synchronize()
        if trainer.is_global_zero:
            print(f"epoch {time.time()}")

    def on_train_end(self, trainer: Trainer, task: Any) -> None:
        if trainer.is_global_zero:
            print(
                f"steps {trainer.global_step}\nweights {sum(p.numel() for p in task.parameters() if p.requires_grad)}"
            )
