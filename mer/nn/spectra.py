"""The framing, transform and filter banks that all features share.

Levels are relative to a full-scale sine, never to the clip, so a frame depends only on the audio under it.
"""

import math
from collections.abc import Callable
from functools import wraps
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from nnAudio.librosa_functions import get_mel
from scipy.fft import dct
from torch import Tensor, nn

from mer.nn.precision import autocast_off

FLOOR_DB = -90.0
FLOOR = 10 ** (FLOOR_DB / 10)
HANN_BINS = 1.5
"""A sine's power summed over the bins of a Hann window, as a multiple of its peak."""

LARGEST_SAMPLE = 1e6
CPU_BLOCK_SAMPLES = 1 << 20
GPU_BLOCK_SAMPLES = 1 << 28


def in_float32(forward: Callable[..., Tensor]) -> Callable[..., Tensor]:
    """Run a `forward` in float32 whatever the autocast, with NaN and infinite samples taken as zeros."""

    @wraps(forward)
    def guarded(self: Any, audio: Tensor, *args: Any, **kwargs: Any) -> Tensor:
        audio = audio.float()
        with autocast_off(audio.device):
            return forward(self, torch.where(audio.abs() < LARGEST_SAMPLE, audio, 0.0), *args, **kwargs)

    return guarded


def table(values: Any) -> Tensor:
    """A constant that follows its module's device and stays out of its state dict."""
    return nn.Buffer(torch.tensor(np.ascontiguousarray(values), dtype=torch.float32), persistent=False)


def decibels(power: Tensor) -> Tensor:
    return power.clamp_min(FLOOR).log() * (10 / math.log(10))


def hann(size: int) -> np.ndarray:
    return torch.hann_window(size, dtype=torch.float64, device="cpu").numpy()


def mel_filters(sample_rate: int, n_fft: int, bands: int, top: float | None = None) -> np.ndarray:
    """(n_fft // 2 + 1, bands) triangles of height 1 on Slaney's mel scale, from 0 Hz to `top`."""
    # nnAudio misplaces the bins of an odd n_fft. Twice the size at twice the rate has the same spacing.
    filters = get_mel(
        2 * sample_rate, 2 * n_fft, bands, 0, top or sample_rate / 2, norm=None, dtype=np.float64
    )
    return filters[:, : n_fft // 2 + 1].T


def cosine_basis(bands: int, coefficients: int) -> np.ndarray:
    """(bands, coefficients) of the orthonormal DCT-II."""
    return dct(np.eye(bands), norm="ortho")[:, :coefficients]


def frame(audio: Tensor, size: int, hop: int) -> Tensor:
    """(batch, samples) -> (batch, frames, size): each whole frame, with no padding."""
    if not torch.compiler.is_exporting():
        return audio.unfold(1, size, hop)
    # ONNX has no unfold for a free length, and joining shifted slices is faster there than a gather.
    frames, parts = (audio.shape[1] - size) // hop + 1, -(-size // hop)
    rows = to_length(audio, (frames + parts - 1) * hop).unflatten(1, (frames + parts - 1, hop))
    # `PowerSpectrum` wants time last. The flattening keeps the runtime from moving this cheap transpose there.
    columns = rows.mT.flatten(0, 1)
    shifted = [columns[:, part : part + frames].unflatten(0, (-1, hop)) for part in range(parts)]
    return torch.cat([*shifted[:-1], shifted[-1][:, : size - (parts - 1) * hop]], 1).mT


def to_length(audio: Tensor, samples: int) -> Tensor:
    """Cut (batch, any) to (batch, samples), or fill its end with zeros."""
    return F.pad(audio, (0, samples - audio.shape[1]))


def centred(audio: Tensor, size: int) -> Tensor:
    """Pad with zeros so that `frame` gives `samples // hop + 1` frames, centred on multiples of the hop."""
    return F.pad(audio, (size // 2, size - size // 2))


def in_blocks(function: Callable[[Tensor], Tensor], frames: Tensor) -> Tensor:
    """Apply a function of single frames to (batch, frames, size) a block at a time, to bound its memory."""
    if torch.compiler.is_exporting():
        return function(frames)
    samples = CPU_BLOCK_SAMPLES if frames.device.type == "cpu" else GPU_BLOCK_SAMPLES
    count = max(1, samples // (frames.shape[0] * frames.shape[2]))
    return torch.cat([function(block) for block in frames.split(count, 1)], 1)


class PowerSpectrum(nn.Module):
    """(batch, frames, size) -> (batch, frames, bins), the squared magnitude of the DFT; by default all its bins.

    An exported graph gets two stages of matrix products (Cooley-Tukey) in place of the FFT, since ONNX
    Runtime's own transform is slower, and much slower where the size is no power of two.
    """

    def __init__(self, size: int, bins: int | None = None) -> None:
        super().__init__()
        self.size, self.bins = size, bins or size // 2 + 1

    def forward(self, frames: Tensor) -> Tensor:
        if torch.compiler.is_exporting():
            return self._by_products(frames)
        spectrum = torch.fft.rfft(frames, self.size)[..., : self.bins]
        return spectrum.real.square().addcmul(spectrum.imag, spectrum.imag)

    def _by_products(self, frames: Tensor) -> Tensor:
        first, second, places = _dft_stages(self.size, self.bins)
        batch, residues, rows = frames.shape[0], len(second), first.shape[1]
        values = frames.new_tensor(first) @ frames.mT.reshape(batch, rows, -1)
        values = frames.new_tensor(second) @ values.reshape(batch, residues, second.shape[2], -1)
        power = (values * values).reshape(batch * residues, 2, -1).sum(1)
        power = power.reshape(batch, residues * second.shape[1] // 2, -1)
        return power.index_select(1, torch.from_numpy(places)).mT


def _dft_stages(size: int, bins: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The two stages' matrices, with real parts before imaginary ones, and each bin's place in their result.

    Bins k and -k of real audio have the same power, so only half of the residues modulo `rows` are needed.
    """
    rows = min((rows for rows in range(1, size + 1) if size % rows == 0), key=lambda n: n + 4 * bins / n)
    residues, laps = np.arange(rows // 2 + 1), max(1, math.ceil((bins - 1) / rows))
    first = np.exp(-2j * np.pi * np.outer(residues, np.arange(rows)) / rows)
    first = np.stack([first.real, first.imag], 1).reshape(-1, rows)
    signed_bins = residues[:, None] + rows * np.arange(-laps, laps)
    second = np.exp(-2j * np.pi * signed_bins[..., None] * np.arange(size // rows) / size)
    second = np.block([[second.real, -second.imag], [second.imag, second.real]])
    places = np.unique(np.abs(signed_bins), return_index=True)[1][:bins]
    return first.astype("f4"), second.astype("f4"), places
