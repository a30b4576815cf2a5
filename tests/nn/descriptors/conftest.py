import numpy as np
import pytest
import torch

from mer.nn.descriptors import Descriptors


@pytest.fixture(params=[22050, 16000])
def rate(request):
    return request.param


@pytest.fixture
def describe(rate):
    """(steps, values) of one clip."""
    return lambda audio, *names: Descriptors(rate, names)(torch.tensor(audio)[None])[0].numpy()


@pytest.fixture
def chord(rate):
    """MIDI notes with a few overtones."""

    def play(notes, seconds=1.0, harmonics=4):
        time = np.arange(round(seconds * rate)) / rate
        pitches = 440 * 2 ** ((np.array(notes) - 69) / 12)
        return sum(
            0.1 / n**2 * np.sin(2 * np.pi * n * hz * time) for hz in pitches for n in range(1, harmonics + 1)
        )

    return play


@pytest.fixture
def noise(rate):
    return lambda seconds: 0.05 * np.random.default_rng(0).normal(size=round(seconds * rate))
