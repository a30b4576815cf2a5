import librosa
import numpy as np
import pytest
import torch
from scipy.fft import dct
from scipy.linalg import solve_toeplitz
from scipy.signal import lfilter

from mer.messages import MerError
from mer.nn.cepstra import Cepstra


def obvious(audio, rate, kind, order):
    size, hop, n_fft = {16000: (400, 160, 512), 22050: (551, 220, 1024)}[rate]
    filters = librosa.filters.mel(sr=rate, n_fft=n_fft, n_mels=26, norm=None)
    padded = np.pad(lfilter([1, -0.97], [1], audio), (size // 2, size))
    window = np.hamming(size) * 2 / np.hamming(size).sum()
    rows = []
    for start in range(0, len(audio) + 1, hop):
        frame = transformed = padded[start : start + size] * window
        if kind == "lpmfcc":
            lags = np.array([frame[lag:] @ frame[: size - lag] for lag in range(order + 1)])
            lags[0] = lags[0] * (1 + 1e-5) + 1e-9
            transformed = [1, *-solve_toeplitz(lags[:-1], lags[1:])]
        bands = np.log(filters @ np.abs(np.fft.rfft(transformed, n_fft)) ** 2 + 1e-9)
        values = bands if kind == "logmel" else dct(bands, norm="ortho")[1:12]
        rows.append([*values, np.log(frame @ frame * size / 2 + 1e-9)])
    first = librosa.feature.delta(np.array(rows), width=5, axis=0, mode="nearest")
    return np.hstack([rows, first, librosa.feature.delta(first, width=5, axis=0, mode="nearest")])


@pytest.mark.parametrize("rate", [16000, 22050])
@pytest.mark.parametrize(
    ("kind", "order", "dim"), [("lpmfcc", 16, 36), ("lpmfcc", 400, 36), ("mfcc", 16, 36), ("logmel", 16, 81)]
)
def test_equals_the_obvious_version(rate, kind, order, dim):
    audio = lfilter([0.05], [1, -1.2, 0.7], np.random.default_rng(0).normal(size=4000))
    cepstra = Cepstra(rate, kind, order)
    values = cepstra(torch.tensor(audio)[None])[0]
    assert cepstra.dim == values.shape[1] == dim
    np.testing.assert_allclose(values, obvious(audio, rate, kind, order), atol=3e-3)


def test_gain_changes_only_the_energy():
    audio = 0.3 * torch.randn(1, 4000, generator=torch.Generator().manual_seed(0))
    change = Cepstra(16000)(2 * audio) - Cepstra(16000)(audio)
    np.testing.assert_allclose(change[0], np.tile(np.eye(36)[11] * np.log(4), (26, 1)), atol=2e-3)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"kind": "lpmfc"}, "Did you mean lpmfcc"),
        ({"order": 401}, "1 to 400"),
        ({"coefficients": 26}, "1 to 25"),
    ],
)
def test_wrong_settings_are_named(settings, message):
    with pytest.raises(MerError, match=message):
        Cepstra(16000, **settings)
