import shutil
from types import SimpleNamespace

import numpy as np
import pytest
import torch
import yaml

import mer as package
from mer.callbacks import SaveModel
from mer.callbacks.saving import keep_if_quick
from mer.cli.recipes import find_config
from mer.data.provenance import Provenance
from mer.inference import export, keeping
from mer.inference.card import Card
from mer.inference.engine import TorchEngine
from mer.inference.kept import Blocks, drop_graphs, keeps_graphs
from mer.inference.runtime import OnnxEngine
from mer.nn.cba import CBA
from mer.nn.heads.classifier import Classifier
from mer.targets import Ratings
from tests.support import music

RATE = 22050


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    """The recipe's own network, with other targets and scales than the blueprint was traced with."""
    recipe = yaml.safe_load(find_config("cba").read_text())["model"]["init_args"]["network"]["init_args"]
    torch.manual_seed(0)
    network, folder = CBA(**recipe, pretrained=False), tmp_path_factory.mktemp("model")
    network.build(Ratings(RATE, ("a", "b", "c"), ((0, 1), (-5, 5), (1, 7))))
    network.head.weight.data *= 30
    task = SimpleNamespace(network=network, classifier=Classifier(), provenance=Provenance(), intervals=None)
    state = torch.get_rng_state()
    with pytest.MonkeyPatch.context() as patch:
        patch.delattr(export, "as_graph")
        SaveModel(folder).on_fit_end(None, task)
    assert torch.equal(state, torch.get_rng_state())
    assert keeps_graphs(folder), "If CBA or its features have changed, run scripts/write_blueprint.py."
    return folder


def test_a_fit_of_cba_keeps_graphs_that_give_what_torch_does_across_their_blocks(saved):
    audio = music(43.3, 1, RATE) + np.random.default_rng(0).normal(0, 0.01, round(43.3 * RATE)).astype("f4")
    engine, model = TorchEngine(saved, Card.read(saved), False), package.load(saved)
    expected = engine.run(audio)
    assert np.abs(expected - engine.run(audio[: 20 * RATE] / 9)).max() > 0.01
    np.testing.assert_allclose(list(model.predict(audio, RATE).values.values()), expected, atol=1e-4)
    assert "_torch" not in vars(model)
    for name, (module, blocks) in keeping._taken_apart(engine).pieces.items():
        piece, whole = OnnxEngine(saved / f"graph-{name}.onnx"), module(torch.from_numpy(audio)[None])[0]
        parts = [piece.run(block).swapaxes(0, blocks.axis - 1)[new] for block, new in blocks.cut(audio)]
        assert len(parts) > 1
        found = np.concatenate(parts).swapaxes(0, blocks.axis - 1)
        np.testing.assert_allclose(found, piece.run(audio), atol=1e-4)
        np.testing.assert_allclose(found, whole, atol=0.02)


@pytest.mark.parametrize("samples", [1, 511, 65536, 65536 + 1023, 65536 + 1024, 65536 + 1536, 200_000])
def test_blocks_give_each_frame_once(samples):
    audio = np.arange(samples)
    firsts = [block[::512][new] for block, new in Blocks(2, 512, 2, 2).cut(audio)]
    np.testing.assert_array_equal(np.concatenate(firsts), audio[::512])


def test_a_blueprint_that_computes_something_else_is_not_kept(saved, tmp_path, monkeypatch):
    folder = shutil.copytree(saved, tmp_path / "model")
    drop_graphs(folder)
    before = sorted(folder.iterdir())
    assert not list(folder.glob("*.onnx"))
    monkeypatch.setattr("mer.nn.images.brightness", lambda decibels: decibels)
    keep_if_quick(folder)
    assert sorted(folder.iterdir()) == before
