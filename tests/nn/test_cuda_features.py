"""The features' own paths on a GPU, against those on the CPU."""

import pytest
import torch

from mer.nn.encoders import Encoder
from mer.nn.images import StepImages
from mer.nn.stages import Stages
from tests.nn.tiny_encoders import KINDS, save_encoder
from tests.support import RATE, music

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")

CUDA = torch.device("cuda")


@torch.no_grad()
def largest_error(feature, *seconds):
    """Of any step, as a share of the step's length."""
    clips = [torch.from_numpy(music(length, seed)) for seed, length in enumerate(seconds)]
    expected = feature.cpu().extract(clips, [0] * len(clips))
    found = feature.cuda().extract([clip.cuda() for clip in clips], [0] * len(clips))
    assert [values.shape for values in found] == [values.shape for values in expected]
    found, expected = (torch.cat(values).cpu().flatten(1) for values in (found, expected))
    return ((found - expected).norm(dim=1) / expected.norm(dim=1)).max()


@pytest.fixture
def without_tf32():
    # monkeypatch cannot restore these flags, and one that stays changed breaks every later export.
    with torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
        yield


@pytest.mark.parametrize("kind", KINDS)
def test_an_encoders_chunks_pass_together(kind, tmp_path, without_tf32):
    assert largest_error(Encoder(save_encoder(kind, tmp_path), [1, 2]), 67.3, 0.3) < 1e-3


@pytest.mark.parametrize("seconds", [135.5, 136, 250.2, 601])
def test_stages_run_in_blocks_of_one_width(seconds, without_tf32):
    assert largest_error(Stages(RATE, "test_resnet", 4, 64, 32, 512, pretrained=False), seconds) < 1e-4


def step_images(published):
    torch.manual_seed(0)
    feature = StepImages(RATE, "test_resnet", False, 64, "segment").eval()
    feature.published = published
    return feature


def test_step_images_of_ragged_clips_share_batches_and_keep_float32_if_tf32_is_off(without_tf32):
    assert largest_error(step_images(True), 3.3, 0.2, 170) < 1e-4
    assert step_images(True).cache_key(CUDA) == step_images(False).cache_key(CUDA)


def test_published_backbones_run_in_float16_unless_they_overflow():
    feature = step_images(True)
    assert feature.cache_key(CUDA) != step_images(False).cache_key(CUDA)
    assert largest_error(feature, 3.3, 2) < 5e-3
    next(feature.backbone.parameters()).data *= 1e6
    assert largest_error(feature, 3.3, 2) < 5e-3
