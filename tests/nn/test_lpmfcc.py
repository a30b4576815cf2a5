import numpy as np
import pytest
import torch
from scipy.linalg import solve_toeplitz
from scipy.signal import lfilter

from mer.nn.lpmfcc import autocorrelation, levinson_durbin


def predict(frame, order):
    frames = torch.tensor(frame, dtype=torch.float32)[None, None]
    return levinson_durbin(autocorrelation(frames, order), order).flatten().numpy()


def resonance(samples):
    return lfilter([1], [1, -1.2, 0.7], np.random.default_rng(0).normal(size=samples))


@pytest.mark.parametrize("order", [1, 2, 16, 64, 400])
def test_equals_scipys_toeplitz_solver(order):
    frame = resonance(400) * np.hamming(400)
    lags = np.append(np.correlate(frame, frame, "full")[399:], 0)[: order + 1]
    np.testing.assert_allclose(predict(frame, order), solve_toeplitz(lags[:-1], lags[1:]), atol=3e-3)


def test_finds_a_known_filter():
    np.testing.assert_allclose(predict(resonance(20000), 4), [1.2, -0.7, 0, 0], atol=0.03)


@pytest.mark.parametrize("order", [16, 100])
@pytest.mark.parametrize("cycles", [0, 0.01, 0.25, 0.5])
def test_a_pure_tone_gives_a_stable_filter(order, cycles):
    coefficients = predict(np.cos(2 * np.pi * cycles * np.arange(400)) * np.hamming(400), order)
    assert np.abs(np.roots([1, *-coefficients])).max() < 1


def test_silence_predicts_nothing():
    assert not predict(np.zeros(400), 16).any()
