"""Any timm image model, as a function from a one-channel image to a feature map."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import Tensor, nn

from mer.messages import MerError, suggest

_CPU_PIXELS_AT_ONCE = 20 * 224 * 224


@contextmanager
def downloading(name: str) -> Iterator[None]:
    """Turn a failure to fetch pretrained weights into one line."""
    # The hub's client logs each retry, and asks for a token that public weights do not need.
    logging.getLogger("huggingface_hub").setLevel(logging.ERROR)
    try:
        yield
    except (OSError, RuntimeError) as error:
        raise MerError(
            f"The pretrained weights of {name} could not be fetched ({type(error).__name__}). Run once with "
            "access to huggingface.co, or set HF_HOME to a copy of a cache that holds them."
        ) from error


class Backbone(nn.Module):
    """(batch, height, width) images on 0..1 to a (batch, channels, rows, columns) map.

    Args:
        name: A timm model's name.
        pretrained: Start from its published weights.
        size: The images' side, which models of a fixed input size must know.
    """

    mean: Tensor
    std: Tensor

    def __init__(self, name: str, pretrained: bool, size: int) -> None:
        super().__init__()
        import timm

        if ":" in name or not timm.is_model(name):
            raise MerError(f"timm has no backbone {name!r}. {suggest(name, timm.list_models())}")
        try:
            config = timm.get_pretrained_cfg(name)
        except RuntimeError as error:
            raise MerError(
                f"timm has no weights {name!r}. {suggest(name, timm.list_pretrained())}"
            ) from error
        options = {"img_size": size} if config and config.fixed_input_size else {}
        with downloading(name):
            self.model = timm.create_model(name, pretrained=pretrained, **options)
        # The head goes whole: VGG's has 120M weights that would never be used.
        self.model.reset_classifier(0)
        for part in ("pre_logits", "head", "fc_norm"):
            if hasattr(self.model, part):
                setattr(self.model, part, nn.Identity())
        self.model.to(memory_format=torch.channels_last)
        for statistic in ("mean", "std"):
            values = torch.tensor(self.model.pretrained_cfg.get(statistic, (0.5,) * 3))
            self.register_buffer(statistic, values.view(1, 3, 1, 1), persistent=False)
        self.channels: int = self.model.num_features

    def synchronize_batch_norm(self) -> None:
        """Share the statistics of a backbone that is trained between GPUs."""
        # torch's own converter drops the activation that timm keeps inside its norm layers.
        from timm.layers import convert_sync_batchnorm

        if any(parameter.requires_grad for parameter in self.parameters()):
            self.model = convert_sync_batchnorm(self.model)

    def as_input(self, images: Tensor) -> Tensor:
        return ((images[:, None] - self.mean) / self.std).contiguous(memory_format=torch.channels_last)

    def forward(self, images: Tensor) -> Tensor:
        maps = self.model.forward_features(self.as_input(images))
        if maps.ndim == 3:
            tokens = maps[:, getattr(self.model, "num_prefix_tokens", 0) :]
            return tokens.transpose(1, 2).unflatten(2, (round(int(tokens.shape[1]) ** 0.5), -1))
        channels_first = int(maps.shape[1]) == self.channels
        return maps if channels_first else maps.permute(0, 3, 1, 2)

    def columns(self, images: Tensor) -> Tensor:
        """The map's time axis as a sequence: (batch, columns, channels)."""
        if self.training or torch.jit.is_tracing():
            return self(images).mean(2).transpose(1, 2)
        at_once = max(1, _CPU_PIXELS_AT_ONCE // images[0].numel()) * (16 if images.is_cuda else 1)
        return torch.cat([self(part).mean(2) for part in images.split(at_once)]).transpose(1, 2)
