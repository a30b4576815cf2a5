"""What spectrograms, cepstra and descriptors all promise."""

import numpy as np
import onnxruntime
import pytest
import torch

from mer.nn.cepstra import Cepstra
from mer.nn.descriptors import ALL, Descriptors
from mer.nn.frontends import Spectrogram
from tests.host_traffic import refusing_host_traffic

RATE = 16000
LAYERS = {
    "mel": lambda: Spectrogram("mel", RATE, 64, 1024, 256),
    "mel of a prime size": lambda: Spectrogram("mel", RATE, 32, 401, 160),
    "trainable mel": lambda: Spectrogram("mel", RATE, 32, 256, 160, trainable=True),
    "lpmfcc": lambda: Cepstra(RATE),
    "lpmfcc of order 3": lambda: Cepstra(RATE, order=3),
    "mfcc": lambda: Cepstra(RATE, "mfcc"),
    "logmel": lambda: Cepstra(22050, "logmel"),
    "descriptors": lambda: Descriptors(RATE, ALL),
    "descriptors at 22050 Hz": lambda: Descriptors(22050, ALL),
    "cqt": lambda: Spectrogram("cqt", RATE, 24, 512, 512),
    "gammatone": lambda: Spectrogram("gammatone", RATE, 32, 256, 160),
}
ALIKE_IN_ONNX = ("mfcc", "lpmfcc", "descriptors")
"""Others cover the operations of these, and an export takes seconds."""


@pytest.fixture(scope="module", params=LAYERS)
def layer(request):
    return LAYERS[request.param]().requires_grad_(False)


def music(clips, samples):
    """Decaying notes over noise."""
    generator = torch.Generator().manual_seed(samples)
    time = torch.arange(samples) / RATE
    hz = 200 + 800 * torch.rand(clips, 3, 1, generator=generator)
    notes = (2 * torch.pi * hz * time).sin().sum(1) * (-4 * (time % 0.4)).exp()
    return 0.2 * notes + 0.02 * torch.randn(clips, samples, generator=generator)


@pytest.mark.parametrize("samples", [1, RATE // 10, RATE])
def test_finite_on_hard_audio(layer, samples):
    tone = (2 * torch.pi * 440 * torch.arange(samples) / RATE).sin()
    click = (torch.arange(samples) == samples // 2).float()
    clips = [0 * tone, tone, (20 * tone).clamp(-1, 1), 0 * tone + 1, click, 1e-20 * tone, 32767 * tone]
    assert layer(torch.stack(clips)).isfinite().all()


def test_samples_that_are_no_numbers_count_as_zeros(layer):
    broken, mended = music(1, RATE), music(1, RATE)
    broken[0, 5000:5003] = torch.tensor([torch.nan, torch.inf, -torch.inf])
    mended[0, 5000:5003] = 0
    assert torch.equal(layer(broken), layer(mended))


def test_float32_under_autocast_and_from_half_input(layer):
    audio = music(1, RATE).half()
    with torch.autocast("cpu", torch.bfloat16):
        values = layer(audio)
    assert values.dtype == torch.float32
    assert torch.equal(values, layer(audio.float()))


def test_a_clip_does_not_depend_on_its_batch(layer):
    audio = music(3, RATE) * torch.tensor([[0.01], [1], [0]])
    torch.testing.assert_close(layer(audio)[:1], layer(audio[:1]), atol=2e-3, rtol=1e-4)


def test_only_parameters_are_saved(layer):
    assert set(layer.state_dict()) == set(dict(layer.named_parameters()))


@pytest.mark.parametrize("name", [name for name in LAYERS if name not in ALIKE_IN_ONNX])
def test_the_documented_export_matches_at_any_batch_size_and_length(name, tmp_path, monkeypatch):
    monkeypatch.setattr(torch.fx.config, "do_not_emit_stack_traces", True, raising=False)  # For speed.
    layer = LAYERS[name]().requires_grad_(False)
    torch.onnx.export(
        layer.eval(),
        (torch.zeros(2, 48000),),
        tmp_path / "layer.onnx",
        dynamo=True,
        dynamic_shapes=({0: "batch", 1: "samples"},),
        input_names=["audio"],
        optimize=False,
    )
    session = onnxruntime.InferenceSession(tmp_path / "layer.onnx")
    for audio in music(1, 1600), music(3, 24000), music(2, 29001), music(1, 430000), torch.zeros(1, 20000):
        expected = layer(audio).numpy()
        (values,) = session.run(None, {"audio": audio.numpy()})
        assert values.shape == expected.shape
        np.testing.assert_allclose(values, expected, atol=0.02, rtol=1e-3)


@pytest.mark.parametrize("name", LAYERS)
def test_nothing_passes_between_host_and_device(name):
    layer, audio = LAYERS[name]().to("meta"), music(2, 3 * RATE).to("meta")
    with refusing_host_traffic():
        assert layer(audio).is_meta


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
@pytest.mark.parametrize("name", LAYERS)
def test_cuda_matches_and_never_waits_for_the_device(name):
    layer, audio = LAYERS[name]().requires_grad_(False), music(2, 3 * RATE)
    expected = layer(audio)
    layer, audio = layer.cuda(), audio.cuda()
    torch.cuda.set_sync_debug_mode("error")
    try:
        values = layer(audio)
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert (values.cpu() - expected).abs().mean() < 0.02
