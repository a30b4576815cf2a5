import librosa
import numpy as np
import pytest
from scipy.signal import lfilter


@pytest.fixture
def audio(chord, noise):
    return chord([48, 64, 79], 2) * np.linspace(0.2, 1, len(noise(2))) + lfilter([0.3], [1, -0.7], noise(2))


@pytest.fixture
def n_fft(rate):
    return {22050: 2048, 16000: 1536}[rate]


@pytest.fixture
def magnitude(audio, rate, n_fft):
    """librosa's STFT on our frames, from the second step on."""
    start = rate // 2 + rate // 50 - n_fft
    return np.abs(librosa.stft(audio[start:], n_fft=n_fft, hop_length=rate // 50, center=False)) * 4 / n_fft


@pytest.fixture
def heard(magnitude, rate, n_fft):
    hz = librosa.fft_frequencies(sr=rate, n_fft=n_fft)
    return {"S": magnitude[hz <= 8000], "freq": hz[hz <= 8000]}


def means(values, count=25):
    return values.reshape(len(values), -1, count).mean(2)


def test_mfcc_equals_librosas(describe, audio, magnitude, rate):
    mel = librosa.feature.melspectrogram(S=magnitude**2 / 1.5, sr=rate, n_mels=40, fmax=8000, norm=None)
    mfcc = librosa.feature.mfcc(S=librosa.power_to_db(mel, top_db=None), n_mfcc=13)
    np.testing.assert_allclose(describe(audio, "mfcc")[1:], means(mfcc).T, atol=1e-2)
    spread = mfcc[:8].reshape(8, -1, 25).std(2).T
    np.testing.assert_allclose(describe(audio, "mfcc_spread")[1:], np.log1p(spread), atol=1e-3)


def test_moments_and_flatness_equal_librosas(describe, audio, heard):
    expected = [
        np.log2(means(librosa.feature.spectral_centroid(**heard))),
        np.log2(means(librosa.feature.spectral_bandwidth(**heard))),
        means(10 * np.log10(librosa.feature.spectral_flatness(S=heard["S"], amin=1e-11))),
    ]
    values = describe(audio, "centroid", "bandwidth", "flatness")
    np.testing.assert_allclose(values[1:], np.vstack(expected).T, atol=1e-3)


def test_contrast_and_rolloff_equal_librosas(describe, audio, heard, rate):
    slices, hz = means(heard["S"] ** 2, 5), heard["freq"]
    contrast = means(librosa.feature.spectral_contrast(S=slices, sr=rate, freq=hz, quantile=0.2), 5).T
    np.testing.assert_allclose(describe(audio, "band_contrast")[1:], contrast, atol=0.1)
    np.testing.assert_allclose(describe(audio, "contrast")[1:, 0], contrast.mean(1), atol=0.1)
    rolloffs = [
        librosa.feature.spectral_rolloff(S=slices**0.5, freq=hz, roll_percent=p) for p in (0.5, 0.85, 0.95)
    ]
    expected = 2 ** means(np.log2(np.vstack(rolloffs)), 5).T
    np.testing.assert_allclose(2 ** describe(audio, "rolloff")[1:], expected, atol=hz[1] / 2)


def test_zero_crossings_and_loudness_equal_librosas(describe, audio, chord, rate):
    steps = {"frame_length": rate // 2, "hop_length": rate // 2, "center": False}
    crossings = librosa.feature.zero_crossing_rate(audio, threshold=1e-4, **steps)[0] * rate
    np.testing.assert_allclose(2 ** describe(audio, "zero_crossings")[1:, 0], crossings[1:], rtol=0.01)
    steady = chord([60, 64, 67], 2)
    level = 10 * np.log10(2 * librosa.feature.rms(y=steady, **steps)[0] ** 2)
    np.testing.assert_allclose(describe(steady, "loudness")[:, 0], level, atol=0.1)


def test_a_semitone_is_rougher_than_a_third_and_that_than_an_octave(describe, chord):
    semitone, third, octave = (describe(chord([69, 69 + step]), "roughness")[1, 0] for step in (1, 4, 12))
    assert semitone > third > octave


def test_flux_and_entropy_tell_noise_from_a_chord(describe, chord, noise):
    names = ("flux", "spectral_entropy")
    assert (describe(noise(1), *names) > describe(chord([60, 64, 67]), *names) + 1).all()


def test_the_spectrums_shape_ignores_the_level(describe, audio):
    names = (
        "centroid",
        "bandwidth",
        "flatness",
        "contrast",
        "roughness",
        "rolloff",
        "spectral_entropy",
        "flux",
    )
    np.testing.assert_allclose(describe(audio / 10, *names), describe(audio, *names), atol=0.1)
