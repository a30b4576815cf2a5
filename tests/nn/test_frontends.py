import librosa
import numpy as np
import pytest
import torch
from nnAudio.features import CQT1992v2, Gammatonegram, MelSpectrogram

from mer.messages import MerError
from mer.nn.frontends import FLOOR_DB, FftGammatonegram, FftMelSpectrogram, Spectrogram
from mer.nn.spectra import FLOOR
from tests.host_traffic import refusing_host_traffic

KINDS = ["mel", "cqt", "gammatone"]


def noise(samples):
    return 0.1 * torch.randn(2, samples, generator=torch.Generator().manual_seed(0))


def in_decibels(power, n_fft):
    return librosa.power_to_db(power * (4 / n_fft) ** 2 / 1.5, amin=FLOOR, top_db=None)


@pytest.mark.parametrize(
    ("rate", "n_fft", "hop"), [(22050, 2048, 512), (22050, 1103, 220), (16000, 800, 160)]
)
def test_mel_equals_librosas(rate, n_fft, hop):
    audio = noise(150_001)
    power = librosa.feature.melspectrogram(
        y=audio.numpy(), sr=rate, n_fft=n_fft, hop_length=hop, n_mels=64, norm=None, pad_mode="constant"
    )
    values = Spectrogram("mel", rate, 64, n_fft, hop)(audio)
    np.testing.assert_allclose(values, in_decibels(power, n_fft), atol=1e-3)


@pytest.mark.parametrize(("rate", "n_fft", "hop"), [(22050, 1024, 256), (16000, 400, 160)])
def test_the_fft_layers_equal_nnaudios_own(rate, n_fft, hop):
    audio, shared = noise(9000), {"hop_length": hop, "pad_mode": "constant", "verbose": False}
    mel = MelSpectrogram(rate, n_fft, n_mels=40, norm=None, **shared)
    gammatone = Gammatonegram(rate, n_fft, n_bins=40, fmin=20, **shared)
    for fast, theirs in (FftMelSpectrogram, mel), (FftGammatonegram, gammatone):
        ours = fast(rate, n_fft, 40, hop)
        torch.testing.assert_close(ours(audio), theirs(audio), rtol=1e-4, atol=0)
        assert ours.extra_repr() == theirs.extra_repr()


@pytest.mark.parametrize("trainable", [False, True])
@pytest.mark.parametrize(
    ("kind", "theirs"), [("mel", MelSpectrogram), ("cqt", CQT1992v2), ("gammatone", Gammatonegram)]
)
def test_the_values_come_from_an_nnaudio_layer(kind, theirs, trainable):
    spectrogram, audio = Spectrogram(kind, 16000, 24, 256, 200, trainable), noise(4000)
    (layer,) = (module for module in spectrogram.modules() if isinstance(module, theirs))
    before = spectrogram(audio)
    layer.register_forward_hook(lambda module, inputs, output: 10 * output)
    assert (spectrogram(audio) - before).mean().item() == pytest.approx(20 if kind == "cqt" else 10, abs=0.01)


@pytest.mark.parametrize(
    ("kind", "names"),
    [
        ("mel", {"mel_basis", "stft.wsin", "stft.wcos"}),
        ("gammatone", {"gammatone_basis", "stft.wsin", "stft.wcos"}),
        ("cqt", {"cqt_kernels_real", "cqt_kernels_imag"}),
    ],
)
def test_trained_kernels_keep_the_names_that_stored_models_have(kind, names):
    stored = Spectrogram(kind, 16000, 24, 256, 200, trainable=True).state_dict()
    assert set(stored) == {f"power.layer.{name}" for name in names}


@pytest.mark.parametrize("trainable", [False, True])
@pytest.mark.parametrize("kind", KINDS)
def test_no_value_is_read_back_from_the_device(kind, trainable):
    layer = Spectrogram(kind, 16000, 24, 256, 200, trainable).to("meta")
    with refusing_host_traffic():
        assert layer.power(torch.empty(2, 4000, device="meta")).shape == (2, 24, 21)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("n_fft", [512, 551])
def test_a_trainable_layer_starts_as_the_frozen_one(kind, n_fft):
    frozen, trainable = (Spectrogram(kind, 16000, 32, n_fft, 200, flag) for flag in (False, True))
    torch.testing.assert_close(trainable(noise(4000)), frozen(noise(4000)), atol=1e-2, rtol=0)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("n_fft", [551, 1024])
def test_levels_and_frames(kind, n_fft):
    layer = Spectrogram(kind, 16000, 48, n_fft, 200)
    tones = (2 * torch.pi * torch.tensor([[300], [1000], [5000]]) * torch.arange(8000) / 16000).sin()
    peaks, bins = layer(tones)[:, :, 20].max(1)
    assert peaks.min() > -4 and peaks.max() < 0.5
    assert bins[0] < bins[1] < bins[2]
    torch.testing.assert_close(layer(tones / 10)[:, :, 20].amax(1), peaks - 20)
    for samples in (199, 200, 1600, 1601):
        silence = layer(torch.zeros(1, samples))
        torch.testing.assert_close(silence, torch.full((1, 48, samples // 200 + 1), FLOOR_DB))


@pytest.mark.parametrize("kind", KINDS)
def test_a_frame_ignores_distant_audio(kind):
    layer, quiet = Spectrogram(kind, 16000, 24, 512, 400), noise(16000) / 100
    longer = torch.cat([quiet, 5 * noise(4000)], 1)
    torch.testing.assert_close(layer(longer)[..., :25], layer(quiet)[..., :25], atol=1e-3, rtol=0)


@pytest.mark.parametrize("kind", KINDS)
def test_kernels_get_finite_gradients_beside_silence(kind):
    layer = Spectrogram(kind, 16000, 24, 256, 200, trainable=True)
    layer(noise(4000) * torch.tensor([[1], [0]])).sum().backward()
    gradients = [parameter.grad for parameter in layer.parameters()]
    assert len(gradients) >= 2
    assert all(gradient.isfinite().all() and gradient.any() for gradient in gradients)


def test_a_wrong_kind_gets_a_suggestion():
    with pytest.raises(MerError, match="Did you mean gammatone"):
        Spectrogram("gamatone", 16000, 24, 256, 200)
