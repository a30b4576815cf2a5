"""A saved model in torch, as one function from a waveform to its output."""

from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from mer.allocator import returns_freed_memory
from mer.inference.card import Card
from mer.inference.forward import infer
from mer.inference.weights import load_members
from mer.messages import MerError
from mer.nn.backbone import Backbone
from mer.nn.base import Inputs
from mer.nn.layers import full_mask
from mer.nn.precision import autocast_off

_SMALL_BATCH = 4
"""Its tensors are small enough for glibc to keep, so a user's program need not change its allocator."""


class TorchEngine(nn.Module):
    """(1, samples) to the mean of the members' ratings, in the labels' units, or of their probabilities."""

    def __init__(self, folder: Path, card: Card, trust_code: bool) -> None:
        super().__init__()
        members = load_members(folder, card, trust_code)
        self.members, self.features = nn.ModuleList(members), members[0].network.features
        self.scales = nn.Buffer(torch.tensor(card.member_scales, dtype=torch.float32), persistent=False)
        votes = torch.tensor([[name not in own for name in card.spec.names] for own in card.member_untrained])
        votes |= ~votes.any(0)
        self.shares = nn.Buffer(votes / votes.sum(0), persistent=False)
        self.device = torch.device("cpu")
        self.eval()

    def place(self, device: str) -> "TorchEngine":
        try:
            self.device = torch.device(
                ("cuda" if torch.cuda.is_available() else "cpu") if device == "auto" else device
            )
            self.to(self.device)
        except (RuntimeError, AssertionError) as error:
            raise MerError(f"The device {device} cannot be used: {str(error).splitlines()[0]}") from error
        if self.device.type == "cpu" and returns_freed_memory():
            for module in self.modules():
                if isinstance(module, Backbone):
                    module.images_at_once = _SMALL_BATCH
        return self

    def forward(self, audio: Tensor) -> Tensor:
        return self.answer(self.inputs(audio))

    def inputs(self, audio: Tensor) -> Inputs:
        return {name: full_mask(feature(audio).float()) for name, feature in self.features.items()}

    def answer(self, inputs: Inputs) -> Tensor:
        outputs = []
        for number, member in enumerate(self.members):
            values = infer(member.network, member.classifier, inputs).values  # type: ignore[arg-type]
            if self.scales.numel():
                low, high = self.scales[number].T
                values = values * (high - low) + low
            outputs.append(values)
        return (torch.stack(outputs, -2) * self.shares).sum(-2)

    @torch.no_grad()
    def run(self, audio: np.ndarray) -> np.ndarray:
        # A caller's autocast would give the network other features than those it was trained on.
        with autocast_off(self.device):
            return self(torch.from_numpy(audio).to(self.device)[None])[0].cpu().numpy()
