"""The early stages of an ImageNet network on a mel spectrogram, as a frozen feature that is local in time."""

from typing import Any, Self

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from mer.messages import MerError, suggest
from mer.nn.base import Feature
from mer.nn.frontends import Spectrogram
from mer.nn.hub import fetch
from mer.nn.spectra import in_float32, to_length
from mer.nn.subnormals import without_subnormals
from mer.steps import STEP_SECONDS, count_steps

_CENTRE_DB, _SPREAD_DB = -50.0, 20.0
_REGISTERS = 2
_BLOCK_STEPS, _MARGIN_STEPS = 240, 16
_GPU_BLOCKS_AT_ONCE = 4


class Stages(Feature):
    """(batch, samples) -> (batch, steps, dim): each channel's mean and spread, in a low and a high register.

    Args:
        name: A convolutional timm model, such as `efficientnet_b0`, `resnet18` or `densenet121`.
        depth: How many of its stages are kept. Each halves the resolution.
        bands: Mel bands.
        frames: Spectrogram frames in a step.

    Attributes:
        sizes: How many of the `dim` values each stage gives.
    """

    def __init__(
        self,
        sample_rate: int,
        name: str,
        depth: int,
        bands: int,
        frames: int,
        n_fft: int,
        pretrained: bool = True,
    ) -> None:
        super().__init__()
        import timm
        from timm.models._efficientnet_blocks import SqueezeExcite

        if ":" in name or not timm.is_model(name):
            raise MerError(f"timm has no backbone {name!r}. {suggest(name, timm.list_models())}")
        self.sample_rate = sample_rate
        self.step, self.bands, self.frames = round(sample_rate * STEP_SECONDS), bands, frames
        if self.step % frames or frames % 2**depth or bands % (_REGISTERS * 2**depth):
            raise MerError(
                f"With {depth} stages, frames must be a multiple of {2**depth} that divides {self.step}, "
                f"and bands a multiple of {_REGISTERS * 2**depth}; they are {frames} and {bands}."
            )
        self.spectrogram = Spectrogram("mel", sample_rate, bands, n_fft, self.step // frames)
        stages = {"features_only": True, "in_chans": 1, "out_indices": range(depth), "feature_cls": "getter"}
        self.model = without_subnormals(fetch(name, lambda: timm.create_model(name, pretrained, **stages)))
        for block in list(self.model.modules()):
            if isinstance(getattr(block, "se", None), SqueezeExcite):
                block.se = _ColumnExcite(block.se)
        self.model.to(memory_format=torch.channels_last)
        self.strides: list[int] = self.model.feature_info.reduction()
        if self.strides != [2 ** (stage + 1) for stage in range(depth)]:
            raise MerError(f"{name} has the strides {self.strides}, but each stage must halve the image.")
        self.sizes = [2 * _REGISTERS * channels for channels in self.model.feature_info.channels()]
        self.dim = sum(self.sizes)
        self.eval()

    def antialias(self) -> Self:
        """Low-pass in time before each halving, so that a codec's delay of 25 ms changes little."""
        for layer in self.model.modules():
            if isinstance(layer, nn.Conv2d) and layer.stride[1] > 1:
                shifted = [F.pad(layer.weight.detach(), (shift, 2 - shift)) for shift in (0, 1, 1, 2)]
                layer.weight = nn.Parameter(torch.stack(shifted).mean(0))
                layer.padding = (int(layer.padding[0]), int(layer.padding[1]) + 1)
        return self

    @in_float32
    def forward(self, audio: Tensor) -> Tensor:
        steps = count_steps(audio.shape[1], self.sample_rate)
        whole_steps = to_length(audio, steps * self.step)
        image = (self.spectrogram(whole_steps)[:, None, :, :-1] - _CENTRE_DB) / _SPREAD_DB
        if torch.compiler.is_exporting():
            return self._describe(image)
        if audio.is_cuda and steps >= _BLOCK_STEPS + 2 * _MARGIN_STEPS:
            return torch.stack([self._describe_in_even_blocks(clip) for clip in image])
        blocks = []
        for first in range(0, steps, _BLOCK_STEPS):
            start, stop = max(0, first - _MARGIN_STEPS), first + _BLOCK_STEPS + _MARGIN_STEPS
            heard = image[..., start * self.frames : stop * self.frames]
            # One clip at a time keeps the maps in the CPU's cache.
            clips = heard.contiguous(memory_format=torch.channels_last).split(64 if audio.is_cuda else 1)
            blocks.append(
                torch.cat([self._describe(clip) for clip in clips])[:, first - start :][:, :_BLOCK_STEPS]
            )
        return torch.cat(blocks, 1)

    def _describe_in_even_blocks(self, image: Tensor) -> Tensor:
        """One clip's blocks as a batch, all of one width, since cuDNN plans anew for each shape."""
        steps, width = image.shape[-1] // self.frames, _BLOCK_STEPS + 2 * _MARGIN_STEPS
        starts = {i: min(max(0, i - _MARGIN_STEPS), steps - width) for i in range(0, steps, _BLOCK_STEPS)}
        blocks = torch.stack(
            [image.narrow(-1, start * self.frames, width * self.frames) for start in starts.values()]
        )
        batches = blocks.contiguous(memory_format=torch.channels_last).split(_GPU_BLOCKS_AT_ONCE)
        described = zip(torch.cat([self._describe(batch) for batch in batches]), starts.items(), strict=True)
        return torch.cat([block[first - start :][:_BLOCK_STEPS] for block, (first, start) in described])

    def _describe(self, image: Tensor) -> Tensor:
        values = []
        for maps, stride in zip(self.model(image), self.strides, strict=True):
            cell = (self.bands // stride // _REGISTERS, self.frames // stride)
            mean = F.avg_pool2d(maps, cell)
            values += [
                mean.flatten(1, 2),
                ((F.avg_pool2d(maps * maps, cell) - mean * mean).relu() + 1e-3).sqrt().flatten(1, 2),
            ]
        return torch.cat(values, 1).transpose(1, 2)


class _ColumnExcite(nn.Module):
    """Squeeze-and-excitation from each column alone. Otherwise each step would hear the whole song."""

    def __init__(self, excite: Any) -> None:
        super().__init__()
        self.gate = nn.Sequential(excite.conv_reduce, excite.act1, excite.conv_expand, excite.gate)

    def forward(self, maps: Tensor) -> Tensor:
        return maps * self.gate(maps.mean(2, keepdim=True))
