import librosa
import numpy as np
import pytest


@pytest.fixture
def drums(rate, noise):
    def play(times, seconds=10):
        time = np.arange(seconds * rate) / rate
        since = time - times[np.searchsorted(times, time, "right") - 1]
        return noise(seconds) * (0.1 + 5 * np.exp(-30 * since))

    return play


def librosas_onsets(audio, rate):
    """Onset strength on our frames; the first step is void."""
    n_fft, hop = {22050: 2048, 16000: 1536}[rate], rate // 50
    mel = librosa.feature.melspectrogram(
        y=np.pad(audio, (n_fft - hop, 0)),
        sr=rate,
        n_fft=n_fft,
        hop_length=hop,
        center=False,
        n_mels=40,
        fmax=8000,
    )
    return librosa.onset.onset_strength(S=librosa.power_to_db(mel, top_db=None), lag=2, center=False)


def test_onset_strength_and_tempogram_equal_librosas(describe, drums, rate):
    audio = drums(np.arange(0, 10, 0.43))
    onsets = librosas_onsets(audio, rate)
    expected = np.log(onsets.reshape(-1, 25).mean(1) + 0.05)
    np.testing.assert_allclose(describe(audio, "onset_strength")[1:, 0], expected[1:], atol=1e-3)
    lags = librosa.autocorrelate(onsets[-300:], max_size=101) / (300 - np.arange(101))
    assert describe(audio, "tempogram")[-1, 0] == pytest.approx((lags / lags[0]).mean(), rel=0.1)


@pytest.mark.parametrize("bpm", [72, 100, 128, 150])
def test_finds_the_tempo_and_counts_the_onsets(describe, drums, bpm):
    tempo, onsets = describe(drums(np.arange(0, 10, 60 / bpm)), "tempo", "onset_rate").T
    np.testing.assert_allclose(2 ** tempo[10:], bpm, rtol=0.03)
    assert onsets.mean() == pytest.approx(bpm / 60, abs=0.4)


def test_pulse_is_clear_only_when_regular(describe, drums):
    random = np.sort([0, *np.random.default_rng(0).uniform(0, 10, 20)])
    assert describe(drums(np.arange(0, 10, 0.5)), "pulse_clarity")[10:, 0].min() > 0.8
    assert describe(drums(random), "pulse_clarity")[10:, 0].max() < 0.5


def test_attack_changes_sign_when_time_is_reversed(describe, drums):
    audio = drums(np.arange(0, 3, 0.5), 3)
    assert describe(audio, "attack").mean() > 0.5
    assert describe(audio[::-1].copy(), "attack").mean() < -0.5
