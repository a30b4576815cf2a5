"""Spectrograms in decibels, and the framing, transform and filter banks that all features share.

Levels are relative to a full-scale sine, never to the clip, so a frame depends only on the audio under it.
"""

import math
from collections.abc import Callable
from functools import wraps
from typing import Any, Literal, get_args

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from mer.messages import MerError, suggest

Kind = Literal["mel", "cqt", "gammatone"]

FLOOR_DB = -90.0
FLOOR = 10 ** (FLOOR_DB / 10)
HANN_BINS = 1.5
"""A sine's power summed over the bins of a Hann window, as a multiple of its peak."""

LOWEST_CQT_HZ = 32.7
LARGEST_SAMPLE = 1e6
CPU_BLOCK_SAMPLES = 1 << 20
GPU_BLOCK_SAMPLES = 1 << 28


def in_float32(forward: Callable[[Any, Tensor], Tensor]) -> Callable[[Any, Tensor], Tensor]:
    """Run a `forward` in float32 whatever the autocast, with NaN and infinite samples taken as zeros."""

    @wraps(forward)
    def guarded(self: Any, audio: Tensor) -> Tensor:
        audio = audio.float()
        with torch.autocast(audio.device.type, enabled=False):
            return forward(self, torch.where(audio.abs() < LARGEST_SAMPLE, audio, 0.0))

    return guarded


def table(values: Any) -> Tensor:
    """A constant that follows its module's device and stays out of its state dict."""
    return nn.Buffer(torch.tensor(np.ascontiguousarray(values), dtype=torch.float32), persistent=False)


def decibels(power: Tensor) -> Tensor:
    return power.clamp_min(FLOOR).log() * (10 / math.log(10))


def hann(size: int) -> np.ndarray:
    return 0.5 - 0.5 * np.cos(2 * np.pi * np.arange(size) / size)


def mel_filters(sample_rate: int, n_fft: int, bands: int, top: float | None = None) -> np.ndarray:
    """(n_fft // 2 + 1, bands) triangles of height 1 on Slaney's mel scale, from 0 Hz to `top`."""
    top = top or sample_rate / 2
    octave = 27 / math.log2(6.4)
    mels = np.linspace(0, top * 0.015 if top < 1000 else 15 + octave * math.log2(top / 1000), bands + 2)
    edges = np.where(mels < 15, mels / 0.015, 1000 * 2 ** ((mels - 15) / octave))
    hz = np.fft.rfftfreq(n_fft, 1 / sample_rate)
    return np.stack([np.interp(hz, edges[band : band + 3], [0, 1, 0]) for band in range(bands)], 1)


def cosine_basis(bands: int, coefficients: int) -> np.ndarray:
    """(bands, coefficients) of the orthonormal DCT-II."""
    basis = np.cos(np.pi * np.outer(np.arange(bands) + 0.5, np.arange(coefficients)) / bands)
    return basis / np.linalg.norm(basis, axis=0)


def frame(audio: Tensor, size: int, hop: int) -> Tensor:
    """(batch, samples) -> (batch, frames, size): each whole frame, with no padding."""
    if not torch.jit.is_tracing():
        return audio.unfold(1, size, hop)
    # ONNX has no unfold for a free length, and joining shifted slices is faster there than a gather.
    frames, parts = (audio.shape[1] - size) // hop + 1, -(-size // hop)
    rows = F.pad(audio, (0, hop))[:, : (frames + parts - 1) * hop].reshape(audio.shape[0], -1, hop)
    return torch.cat([rows[:, part : part + frames, : size - part * hop] for part in range(parts)], 2)


def centred(audio: Tensor, size: int) -> Tensor:
    """Pad with zeros so that `frame` gives `samples // hop + 1` frames, centred on multiples of the hop."""
    return F.pad(audio, (size // 2, size - size // 2))


def in_blocks(function: Callable[[Tensor], Tensor], frames: Tensor) -> Tensor:
    """Apply a function of single frames to (batch, frames, size) a block at a time, to bound its memory."""
    if torch.jit.is_tracing():
        return function(frames)
    samples = CPU_BLOCK_SAMPLES if frames.device.type == "cpu" else GPU_BLOCK_SAMPLES
    count = max(1, samples // (frames.shape[0] * frames.shape[2]))
    return torch.cat([function(block) for block in frames.split(count, 1)], 1)


class PowerSpectrum(nn.Module):
    """(batch, frames, size) -> (batch, frames, size // 2 + 1), the squared magnitude of the DFT.

    A traced graph gets two stages of matrix products (Cooley-Tukey) in place of the FFT, since ONNX
    Runtime's own transform is slower, and much slower where the size is no power of two.
    """

    def __init__(self, size: int) -> None:
        super().__init__()
        self.size = size
        self.rows = max(rows for rows in range(1, math.isqrt(size) + 1) if size % rows == 0)

    def forward(self, frames: Tensor) -> Tensor:
        if torch.jit.is_tracing():
            return self._by_products(frames)
        spectrum = torch.fft.rfft(frames, self.size)
        return spectrum.real.square().addcmul(spectrum.imag, spectrum.imag)

    def _by_products(self, frames: Tensor) -> Tensor:
        rows, columns = self.rows, self.size // self.rows
        kept = columns // 2 + 1
        first = np.exp(-2j * np.pi * np.outer(np.arange(rows), np.arange(rows)) / rows)
        first = np.stack([first.real, first.imag], 1).reshape(2 * rows, rows)
        bins = np.arange(rows)[:, None, None] + rows * np.arange(kept)
        second = np.exp(-2j * np.pi * bins * np.arange(columns)[:, None] / self.size)
        second = np.block([[second.real, second.imag], [-second.imag, second.real]])
        values = frames.new_tensor(first) @ frames.reshape(-1, rows, columns)
        values = values.reshape(-1, rows, 2 * columns).transpose(0, 1) @ frames.new_tensor(second)
        real, imaginary = (values * values).split(kept, 2)
        power = (real + imaginary).permute(1, 2, 0).reshape(frames.shape[0], -1, kept * rows)
        return power[..., : self.size // 2 + 1]


class Spectrogram(nn.Module):
    """(batch, samples) -> (batch, bins, samples // hop + 1) in dB, no lower than `FLOOR_DB`.

    A full-scale sine is near 0 dB in its own bin. Frames are centred, and the ends are padded with zeros.

    Args:
        kind: `cqt` spreads its bins from C1 to about 0.9 of the Nyquist frequency, and ignores `n_fft`.
        trainable: Whether the kernels and filters are parameters. Otherwise the state dict is empty.
    """

    def __init__(
        self, kind: Kind, sample_rate: int, bins: int, n_fft: int, hop: int, trainable: bool = False
    ) -> None:
        super().__init__()
        if kind not in get_args(Kind):
            raise MerError(f"No spectrogram is called {kind}. {suggest(kind, get_args(Kind))}")
        if min(bins, hop) < 1 or n_fft < 2:
            raise MerError("A spectrogram's bins, n_fft and hop must be positive.")
        self.power: nn.Module
        if kind == "mel" and not trainable:
            self.power = _FastMel(sample_rate, bins, n_fft, hop)
        elif kind == "cqt":
            self.power = _ConstantQ(sample_rate, bins, hop, trainable)
        else:
            self.power = _FilterBank(kind, sample_rate, bins, n_fft, hop, trainable)
        for module in self.modules():
            for name, buffer in list(module.named_buffers(recurse=False)):
                module.register_buffer(name, buffer, persistent=False)

    @in_float32
    def forward(self, audio: Tensor) -> Tensor:
        return decibels(self.power(audio))


class _FastMel(nn.Module):
    """nnAudio's mel by an FFT in place of its convolution."""

    def __init__(self, sample_rate: int, bins: int, n_fft: int, hop: int) -> None:
        super().__init__()
        self.n_fft, self.hop = n_fft, hop
        self.window = table(hann(n_fft) * 4 / n_fft)
        self.spectrum = PowerSpectrum(n_fft)
        self.filters = table(mel_filters(sample_rate, n_fft, bins) / HANN_BINS)

    def forward(self, audio: Tensor) -> Tensor:
        frames = frame(centred(audio, self.n_fft), self.n_fft, self.hop)
        return in_blocks(self._bands, frames).transpose(1, 2)

    def _bands(self, frames: Tensor) -> Tensor:
        return self.spectrum(frames * self.window) @ self.filters


class _FilterBank(nn.Module):
    """nnAudio's mel or gammatone layer."""

    def __init__(
        self, kind: Kind, sample_rate: int, bins: int, n_fft: int, hop: int, trainable: bool
    ) -> None:
        from nnAudio.features import Gammatonegram, MelSpectrogram

        super().__init__()
        self.n_fft = n_fft
        shared = {"n_fft": n_fft, "hop_length": hop, "center": False, "trainable_STFT": trainable}
        if kind == "mel":
            self.layer = MelSpectrogram(
                sample_rate, n_mels=bins, norm=None, trainable_mel=trainable, verbose=False, **shared
            )
            # nnAudio misplaces the filters if n_fft is odd.
            self.layer.mel_basis.data.copy_(torch.from_numpy(mel_filters(sample_rate, n_fft, bins).T))
        else:
            self.layer = Gammatonegram(
                sample_rate, n_bins=bins, fmin=20.0, trainable_bins=trainable, verbose=False, **shared
            )
            # Filters of height 1, like the mel's, which an optimiser's first step does not swamp.
            self.layer.gammatone_basis.data *= n_fft

    def forward(self, audio: Tensor) -> Tensor:
        # Training makes some weights negative. A sum below zero would stick at the floor, with no gradient.
        return self.layer(centred(audio, self.n_fft)).abs() * ((4 / self.n_fft) ** 2 / HANN_BINS)


class _ConstantQ(nn.Module):
    """nnAudio's constant-Q layer."""

    def __init__(self, sample_rate: int, bins: int, hop: int, trainable: bool) -> None:
        from nnAudio.features import CQT1992v2

        super().__init__()
        self.layer = CQT1992v2(
            sample_rate,
            hop,
            LOWEST_CQT_HZ,
            n_bins=bins,
            bins_per_octave=bins / math.log2(0.45 * sample_rate / LOWEST_CQT_HZ),
            pad_mode="constant",
            trainable=trainable,
            verbose=False,
        )
        # Kernels of height 1, like the STFT's, which an optimiser's first step does not swamp.
        for kernels in (self.layer.cqt_kernels_real, self.layer.cqt_kernels_imag):
            kernels.data *= self.layer.lenghts[:, None, None] / 2
        self.gain = table((4 / self.layer.lenghts[:, None].numpy()) ** 2)

    def forward(self, audio: Tensor) -> Tensor:
        return self.layer(audio, "Complex", "convolutional").square().sum(-1) * self.gain
