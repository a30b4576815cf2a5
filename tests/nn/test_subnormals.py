import pytest
import timm
import torch

from mer.nn.backbone import Backbone
from mer.nn.stages import Stages
from tests.support import RATE

SMALL = torch.tensor([1e-40, -1e-30, 1e-12, -0.5])
KEPT = torch.tensor([0, 0, 1e-12, -0.5])

BUILDERS = [
    lambda: Backbone("test_resnet", False, 64),
    lambda: Stages(RATE, "test_resnet", 4, 64, 32, 512, pretrained=False),
]


def first_norm(module):
    return next(layer for layer in module.modules() if isinstance(layer, torch.nn.BatchNorm2d))


def decayed(module):
    norm = first_norm(module)
    norm.weight.data[:4] = norm.running_mean[:4] = SMALL
    return module


def assert_only_negligible_weights_are_gone(module):
    norm = first_norm(module)
    assert torch.equal(norm.weight[:4], KEPT)
    assert torch.equal(norm.running_mean[:4], KEPT)


@pytest.mark.parametrize("build", BUILDERS)
def test_a_timm_model_starts_without_negligible_weights(build, monkeypatch):
    create = timm.create_model
    monkeypatch.setattr(timm, "create_model", lambda *args, **options: decayed(create(*args, **options)))
    assert_only_negligible_weights_are_gone(build())


@pytest.mark.parametrize("build", BUILDERS)
def test_stored_weights_do_not_bring_them_back(build):
    module = build()
    module.load_state_dict(decayed(build()).state_dict())
    assert_only_negligible_weights_are_gone(module)
