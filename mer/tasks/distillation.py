"""Teaching the student its teachers' embeddings."""

from typing import Any

import torch
import torch.nn.functional as F
from lightning.pytorch import LightningModule
from torch import Tensor, nn
from torch.optim.lr_scheduler import LambdaLR

from mer.nn.descriptors.levelled import Leveller
from mer.nn.precision import autocast_off
from mer.nn.student import TEACHERS, Student

_WARM_UP_STEPS = 100


class DistillationTask(LightningModule):
    """The mean of a patch's steps learns the teachers' embeddings, and each step whether it is music.

    Muon trains the hidden matrices, and AdamW the rest. The rate falls linearly to zero.

    Args:
        steadiness: How much each single step is drawn to the embeddings too.
        music_weight: How much it counts to tell music from other sound.
    """

    def __init__(
        self,
        lr: float = 3e-3,
        weight_decay: float = 0.05,
        dropout: float = 0.05,
        steadiness: float = 0.15,
        music_weight: float = 0.5,
    ) -> None:
        super().__init__()
        self.save_hyperparameters()
        self.leveller, self.student = Leveller(), Student(dropout)
        self.automatic_optimization = False

    def forward(self, power: Tensor) -> Tensor:
        with autocast_off(self.device):
            levelled = power * self.leveller(power, {})
        return self.student(levelled, {}).float()

    def training_step(self, batch: list[Tensor], batch_idx: int) -> None:
        optimizers: Any = self.optimizers()
        schedulers: Any = self.lr_schedulers()
        self.manual_backward(self._loss("train", *batch))
        for optimizer, scheduler in zip(optimizers, schedulers, strict=True):
            optimizer.step()
            optimizer.zero_grad()
            scheduler.step()

    def validation_step(self, batch: list[Tensor], batch_idx: int) -> None:
        self._loss("val", *batch)

    def configure_optimizers(self) -> Any:
        layers = (layer for layer in self.student.modules() if layer is not self.student.output)
        matrices = [layer.weight for layer in layers if isinstance(layer, nn.Linear)]
        others = [weight for weight in self.student.parameters() if all(weight is not m for m in matrices)]
        settings = {"lr": self.hparams["lr"], "weight_decay": self.hparams["weight_decay"]}
        optimizers = [
            torch.optim.Muon(matrices, **settings, adjust_lr_fn="match_rms_adamw"),
            torch.optim.AdamW(others, **settings, fused=True),
        ]
        steps = self.trainer.estimated_stepping_batches

        def factor(step: int) -> float:
            return min((step + 1) / _WARM_UP_STEPS, 1) * (1 - step / steps)

        return optimizers, [LambdaLR(optimizer, factor) for optimizer in optimizers]

    def _loss(self, part: str, power: Tensor, targets: Tensor, music: Tensor) -> Tensor:
        outputs = self(power).unflatten(1, (music.shape[1], -1))
        logits, known = outputs[..., 0], targets.isfinite()
        errors = (outputs[..., 1:] - targets.nan_to_num()[:, :, None]) * known[:, :, None]
        of_patches = errors.mean(2).square()
        confusion = F.binary_cross_entropy_with_logits(logits, music[..., None].expand_as(logits).float())
        loss = of_patches.mean() + self.hparams["steadiness"] * errors.square().mean()
        loss = loss + self.hparams["music_weight"] * confusion
        sizes = list(TEACHERS.values())
        parts = zip(TEACHERS, of_patches.split(sizes, 2), known.split(sizes, 2), strict=True)
        logged = {f"{name}/mse": squares.sum() / heard.sum().clamp_min(1) for name, squares, heard in parts}
        logged |= {"music/loss": confusion, "loss": loss}
        self.log_dict(
            {f"{part}/{name}": value for name, value in logged.items()}, on_step=False, on_epoch=True
        )
        return loss
