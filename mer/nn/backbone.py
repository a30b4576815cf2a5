"""Any timm image model, or a user's module, as a function from a one-channel image to a feature map."""

import math
import re
from functools import partial
from typing import TYPE_CHECKING, Any, Self

import torch
from jsonargparse.typing import register_type
from torch import Tensor, nn

from mer.messages import MerError, suggest
from mer.nn.hub import fetch
from mer.nn.layers import evaluating
from mer.nn.parts import BackbonePart, make_part, try_part
from mer.nn.subnormals import without_subnormals

_IMAGE_PIXELS = 224 * 224


def is_timm_name(value: Any) -> bool:
    """Whether a value is shaped like `resnet18` or `resnet18.a1_in1k`, and not like a class path."""
    return isinstance(value, str) and bool(re.fullmatch(r"[\w-]+(\.[a-z0-9][\w-]*)?", value))


def _checked_name(value: Any) -> str:
    if not is_timm_name(value):
        raise ValueError("it is no timm model's name")
    return value


if TYPE_CHECKING:
    TimmName = str
else:

    class TimmName(str):
        """A timm model's name in an annotation. As `str`, the command line would take a part for a name too."""

    register_type(TimmName, _checked_name, _checked_name, type_check=lambda value, _: is_timm_name(value))


class Backbone(nn.Module):
    """(batch, size, size) images on 0..1 to a (batch, channels, rows, columns) map.

    Args:
        name: A timm model's name, or a part.
        pretrained: Start a timm model from its published weights.
        size: The images' side, which models of a fixed input size must know.

    Attributes:
        images_at_once: The batch of a frozen pass on the CPU, in images of 224 by 224. A GPU takes 16 times as many.
    """

    mean: Tensor
    std: Tensor
    channels: int
    images_at_once: int = 20

    def __init__(self, name: str | BackbonePart, pretrained: bool, size: int) -> None:
        super().__init__()
        self.size, self.from_timm = size, isinstance(name, str)
        self.model: Any
        self._unused: list[Tensor] = []
        if not isinstance(name, str):
            self.model = make_part("backbone", name, size)
            shape = (2, "channels", "rows", "columns")
            self.channels = try_part("backbone", self.model, shape, torch.zeros(2, 1, size, size)).shape[1]
            return
        self.model = _timm_model(name, pretrained, size)
        for statistic in ("mean", "std"):
            values = torch.tensor(self.model.pretrained_cfg.get(statistic, (0.5,) * 3))
            self.register_buffer(statistic, values.view(1, 3, 1, 1), persistent=False)
        try:
            with evaluating(self):
                self.channels = self(torch.zeros(1, size, size)).shape[1]
        except (AssertionError, RuntimeError, ValueError) as error:
            raise _wrong_size(name, size) from error

    def freeze_unused(self) -> Self:
        """Freeze the weights that the map does not depend on, such as a `conv_head`, since DDP refuses them."""
        weights, training = [weight for weight in self.parameters() if weight.requires_grad], self.training
        if weights and not torch.is_inference_mode_enabled():
            with torch.enable_grad():
                maps = self.eval()(weights[0].new_zeros(1, self.size, self.size))
                gradients = torch.autograd.grad(maps.sum(), weights, allow_unused=True)
            unused = (weight for weight, gradient in zip(weights, gradients, strict=True) if gradient is None)
            self._unused += [weight.requires_grad_(False) for weight in unused]
        return self.train(training)

    def thaw_unused(self) -> None:
        """Give those weights back to the optimiser, whose state in format 1 counts them. Their gradient is 0."""
        for weight in self._unused:
            weight.requires_grad_()

    def synchronize_batch_norm(self) -> None:
        """Share the statistics of a backbone that is trained between GPUs."""
        # torch's own converter drops the activation that timm keeps inside its norm layers.
        from timm.layers import convert_sync_batchnorm

        if any(parameter.requires_grad for parameter in self.parameters()):
            self.model = convert_sync_batchnorm(self.model)

    def as_input(self, images: Tensor) -> Tensor:
        return ((images[:, None] - self.mean) / self.std).contiguous(memory_format=torch.channels_last)

    def forward(self, images: Tensor) -> Tensor:
        if not self.from_timm:
            return self.model(images[:, None])
        maps = self.model.forward_features(self.as_input(images))
        channels = self.model.num_features
        if isinstance(maps, list | tuple):
            # Models with several branches give a map for each, the deepest last.
            maps, channels = maps[-1], self.model.feature_info[-1]["num_chs"]
        channels_first, channels_last = (int(maps.shape[axis]) == channels for axis in (1, -1))
        if maps.ndim == 4:
            return maps.permute(0, 3, 1, 2) if channels_last and not channels_first else maps
        tokens = maps if channels_first and not channels_last else maps.transpose(1, 2)
        count = int(tokens.shape[2]) - getattr(self.model, "num_prefix_tokens", 0)
        rows = round(math.sqrt(count))
        # Some models do not declare their class token.
        count = rows * rows if count % rows else count
        return tokens[..., -count:].unflatten(2, (rows, -1))

    def columns(self, images: Tensor) -> Tensor:
        """The map's time axis as a sequence: (batch, columns, channels)."""
        if self.training or torch.compiler.is_exporting():
            columns = self(images).mean(2).transpose(1, 2)
            return sum((0 * weight.sum() for weight in self._unused if weight.requires_grad), columns)
        pixels = self.images_at_once * _IMAGE_PIXELS
        at_once = max(1, pixels // images[0].numel()) * (16 if images.is_cuda else 1)
        return torch.cat([self(part).mean(2) for part in images.split(at_once)]).transpose(1, 2)


def _timm_model(name: str, pretrained: bool, size: int) -> nn.Module:
    import timm

    if ":" in name or not timm.is_model(name):
        raise MerError(f"timm has no backbone {name!r}. {suggest(name, timm.list_models())}")
    try:
        config = timm.get_pretrained_cfg(name)
    except RuntimeError as error:
        raise MerError(f"timm has no weights {name!r}. {suggest(name, timm.list_pretrained())}") from error
    options = {"img_size": size} if config and config.fixed_input_size else {}
    try:
        create = partial(timm.create_model, name, pretrained=pretrained, **options)
        model = fetch(name, create) if pretrained else create()
    except (AssertionError, ValueError) as error:
        raise _wrong_size(name, size) from error
    # The head goes whole: VGG's has 120M weights that would never be used.
    model.reset_classifier(0)
    for part in ("pre_logits", "head", "fc_norm"):
        if hasattr(model, part):
            setattr(model, part, nn.Identity())
    return without_subnormals(model.to(memory_format=torch.channels_last))


def _wrong_size(name: str, size: int) -> MerError:
    import timm

    config = timm.get_pretrained_cfg(name)
    advice = f" It was made for an image_size of {config.input_size[-1]}." if config else ""
    return MerError(f"{name} cannot take images of {size} by {size}.{advice}")
