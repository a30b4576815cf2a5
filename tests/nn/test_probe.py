"""The `best_*` recipes and the packaged one, on tiny encoders."""

import json
import shutil

import numpy as np
import pandas as pd
import pytest
import torch

from mer.messages import MerError
from mer.nn.base import Batch, Steps
from mer.nn.compact import Compact
from mer.nn.descriptors import Descriptors
from mer.nn.heads.curve_ridge import CurveRidge
from mer.nn.layers import full_mask
from mer.nn.probe import Probe
from mer.nn.summary import Summary
from mer.targets import Classes, Curves
from tests.nn.tiny_encoders import save_encoder
from tests.support import RATE, mer, music, predictions, scores

CURVE = Curves(RATE, ("valence", "arousal"))


@pytest.mark.parametrize(
    ("recipe", "table"), [("best_clip", "clips"), ("best_curve", "curves"), ("best_class", "classes")]
)
def test_a_recipe_learns_and_its_model_predicts_without_the_encoders_source(
    recipe, table, data, tmp_path, capsys
):
    source = save_encoder("wav2vec2" if recipe == "best_class" else "whisper", tmp_path / "encoder")
    run, output = tmp_path / "run", tmp_path / "predicted.csv"
    options = {
        "encoders": json.dumps([{"name": source, "layers": [1, 2], "share": 0.2}]),
        "backbone": "test_resnet",
    }
    network = [
        f"--model.network.{name}={value}" for name, value in (options | {"pretrained": "false"}).items()
    ]
    assert mer("fit", "--config", recipe, f"--data.root={data / table}.csv", *network, "--run_dir", run) == 0
    shutil.rmtree(source)
    assert mer("export", run) == 1 and "train adapt or cba" in capsys.readouterr().err
    stored = predictions(run)
    files = [data / name for name in stored.id.unique()]
    curve = ["--curve"] * (recipe == "best_curve")
    assert mer("predict", *files, "--model", run, *curve, "--format", "csv", "--output", output) == 0
    predicted = pd.read_csv(output, keep_default_na=False)
    if recipe == "best_class":
        assert predicted.label.tolist() == stored.label_pred.tolist()
    else:
        np.testing.assert_allclose(predicted.arousal, stored.arousal_pred, atol=1e-3)
        assert scores(run)["test/arousal/rmse"] < 0.7 * scores(run)["baseline/mean/arousal/rmse"]


def test_classes_are_learnt_with_a_rare_one_among_them():
    torch.manual_seed(0)
    network = Probe([], backbone_share=0)
    network.build(Classes(RATE, classes=("a", "b", "c")))
    classes = torch.tensor([0] * 8 + [1] * 3 + [2]).repeat(10)
    dim = network.features["descriptors"].dim
    values = torch.randn(3, 1, dim)[classes] + 2 * torch.randn(120, 4, dim)
    rows = torch.arange(96)
    network.prepare([Batch({"descriptors": full_mask(values[:96])}, classes[:96], rows, rows // 12)])
    probabilities = network({"descriptors": full_mask(values[96:])}).values.softmax(1)
    assert probabilities[range(24), classes[96:]].min() > 0.8


def test_curves_need_the_descriptors():
    with pytest.raises(MerError, match="descriptor_share"):
        Probe([], descriptor_share=0, backbone="test_resnet", pretrained=False).build(CURVE)


def fitted_curve(match_spread=False):
    """Ratings that follow one value's mean noisily, and its last two steps exactly."""
    torch.manual_seed(0)
    summary = Summary({"descriptors": Descriptors(RATE, ["loudness"])}, {"descriptors": 1}, 0, 0)
    mood, movement = torch.randn(300, 1, 4), torch.randn(300, 20, 4)
    target = (
        0.1 * (mood[..., 1:2] + torch.randn(300, 1, 1)) + 0.02 * (movement + movement.roll(1, 1))[..., 2:3]
    )
    model = CurveRidge(summary, 4, 1, span=20, match_spread=match_spread)
    rows = torch.arange(200)
    model.fit([Batch({"descriptors": full_mask((mood + movement)[:200])}, target[:200], rows, rows)])
    return model, (mood + movement)[200:], target[200:]


def test_a_curve_follows_both_the_song_and_the_movement_within_it():
    model, values, target = fitted_curve()
    curve = model({"descriptors": full_mask(values)})[0]
    assert np.corrcoef(curve.mean(1)[:, 0], target.mean(1)[:, 0])[0, 1] > 0.5
    within = [(side - side.mean(1, keepdim=True)).flatten() for side in (curve, target)]
    assert np.corrcoef(*within)[0, 1] > 0.9


def test_matching_the_spread_undoes_the_shrinkage():
    ratios = []
    for match_spread in (False, True):
        model, values, target = fitted_curve(match_spread)
        ratios.append(float(model({"descriptors": full_mask(values)})[0].std() / target.std()))
    assert ratios[0] < 0.8
    assert ratios[1] == pytest.approx(1, abs=0.15)


@pytest.mark.parametrize("silence", [False, True])
def test_neither_padding_nor_silence_changes_a_curve(silence):
    model, values, _ = fitted_curve()
    longer = torch.cat([values, torch.full((100, 7, 4), -90.0 * silence)], 1)
    mask = (torch.arange(27) < 20 + 7 * silence).expand(100, -1)
    curve = model({"descriptors": Steps(longer, mask)})[0][:, :20]
    torch.testing.assert_close(curve, model({"descriptors": full_mask(values)})[0], atol=2e-3, rtol=0)


@torch.no_grad()
def test_the_compact_network_hears_no_further_than_its_reach():
    torch.manual_seed(0)
    network = Compact(pretrained=False).eval()
    network.build(CURVE)

    def inputs(audio):
        return {name: full_mask(feature(audio)) for name, feature in network.named_features.items()}

    songs = torch.stack([torch.from_numpy(music(3, seed, level=0.03 * seed)) for seed in range(1, 9)])
    rows = torch.arange(8)
    network.prepare([Batch(inputs(songs), (rows / 8).view(8, 1, 1).expand(8, 6, 2), rows, rows)])
    song, step, middle = torch.from_numpy(music(50))[None], RATE // 2, 50
    near = song[:, (middle - network.reach) * step : (middle + network.reach + 1) * step]
    whole = network(inputs(song)).values
    assert whole.std(1).min() > 1e-4
    torch.testing.assert_close(network(inputs(near)).values[:, network.reach], whole[:, middle])
