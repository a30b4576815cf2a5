import numpy as np
import pytest


def violin(cents, hz, rate):
    phase = 2 * np.pi * np.cumsum(hz * 2 ** (cents / 1200)) / rate
    return sum(0.3 / n * np.sin(n * phase) for n in range(1, 5) if n * hz < 7500)


@pytest.mark.parametrize("hz", [196, 453, 1000, 3520])
@pytest.mark.parametrize(("speed", "extent"), [(4, 20), (5.5, 50), (6.3, 10), (8, 100)])
def test_finds_rate_and_extent(describe, noise, rate, hz, speed, extent):
    time = np.arange(2 * rate) / rate
    audio = violin(extent * np.sin(2 * np.pi * speed * time), hz, rate) + noise(2) / 10
    rates, extents, regularity = describe(audio, "vibrato")[1:].T
    np.testing.assert_allclose(rates, speed, atol=0.2)
    np.testing.assert_allclose(extents, extent, rtol=0.08)
    assert regularity.min() > 0.9


@pytest.mark.parametrize("cents_a_second", [0, 100])
def test_a_steady_or_gliding_tone_has_none(describe, rate, cents_a_second):
    audio = violin(cents_a_second * np.arange(2 * rate) / rate, 440, rate)
    assert describe(audio, "vibrato")[1:].max() < 0.5


def test_tremolo_and_silence_are_no_vibrato(describe, chord, rate):
    tremolo = chord([69]) * (1 + 0.5 * np.sin(2 * np.pi * 6 * np.arange(rate) / rate))
    assert describe(tremolo, "vibrato_extent").max() < 1
    assert describe(np.zeros(rate), "vibrato").max() < 0.01
