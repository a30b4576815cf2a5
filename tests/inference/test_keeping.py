import shutil
import subprocess
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch
import yaml

import mer as package
from mer.audio import decode, without_silence
from mer.callbacks import SaveModel
from mer.callbacks.saving import keep_if_quick
from mer.cli.recipes import find_config
from mer.data.provenance import Provenance
from mer.inference import export, keeping, kept
from mer.inference.card import Card
from mer.inference.engine import TorchEngine
from mer.inference.kept import Blocks, drop_graphs, keeps_graphs
from mer.inference.runtime import carrying, open_graph
from mer.inference.weights import Member, join_models, load_frozen, save_model
from mer.nn.cba import CBA
from mer.nn.descriptors import Descriptors
from mer.nn.heads.classifier import Classifier
from mer.nn.images import Tiler
from mer.targets import Ratings
from tests.support import mer, music, write_wav

RATE, STEP = 22050, 11025


def recipes_network(seed, scales):
    """With other targets and scales than the blueprint was traced with."""
    recipe = yaml.safe_load(find_config("cba").read_text())["model"]["init_args"]["network"]["init_args"]
    torch.manual_seed(seed)
    network = CBA(**recipe, pretrained=False)
    network.build(Ratings(RATE, ("a", "b", "c"), scales))
    network.head.weight.data *= 30
    return network


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    network, folder = recipes_network(0, ((0, 1), (-5, 5), (1, 7))), tmp_path_factory.mktemp("model")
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
    for name, (_, blocks) in keeping._taken_apart(engine).pieces.items():
        piece = open_graph(saved / f"graph-{name}.onnx")
        assert len(list(blocks.cut([audio]))) > 1
        found = kept._in_blocks(piece, [audio], map)()
        np.testing.assert_allclose(found, carrying(piece)(audio[None]), atol=1e-4)


@pytest.mark.parametrize(
    "samples", [2205, 32 * STEP, 32 * STEP + STEP // 2, 32 * STEP + STEP // 2 + 1, 70 * STEP - 99]
)
@pytest.mark.parametrize("name", ["image", "descriptors"])
def test_a_piece_gives_its_features_frames_wherever_the_last_block_ends(saved, name, samples):
    audio = music(samples / RATE, 1, RATE) + np.random.default_rng(0).normal(0, 0.01, samples).astype("f4")
    feature = (
        Descriptors(RATE, ["all"])
        if name == "descriptors"
        else Tiler("mel", RATE, 128, True, False).spectrogram
    )
    found = kept._in_blocks(open_graph(saved / f"graph-{name}.onnx"), np.array_split(audio, 9), map)()
    np.testing.assert_allclose(found, feature(torch.from_numpy(audio)[None]), atol=0.02)


def test_a_file_with_gaps_is_rated_as_in_torch_on_one_core_or_more(saved, tmp_path):
    gap = np.zeros(2 * RATE)
    path = write_wav(tmp_path / "a.wav", np.r_[gap, music(19, 1, RATE), gap, music(17, 2, RATE), gap], RATE)
    expected = TorchEngine(saved, Card.read(saved), False).run(without_silence(decode(path, RATE), RATE))
    for jobs in (1, 2):
        (found,) = package.load(saved).predict_each([path], jobs)
        np.testing.assert_allclose(list(found.values.values()), expected, atol=1e-3)
        assert found.seconds == 42


def test_folds_keep_one_graph_that_gives_their_mean_and_has_one_backbone(saved, tmp_path, monkeypatch):
    other, joined, audio = tmp_path / "other", tmp_path / "joined", music(6, 1, RATE)
    network = recipes_network(1, ((0, 2), (-4, 5), (2, 9)))
    load_frozen(network, saved)
    save_model(other, Member(network, Classifier()), Provenance())
    first, second = (TorchEngine(part, Card.read(part), False).run(audio) for part in (saved, other))
    assert np.abs(first - second).min() > 0.01
    join_models(joined, [saved, other])
    monkeypatch.delattr(export, "as_graph")
    keep_if_quick(joined)
    found = kept.KeptEngine(joined).run([audio])
    np.testing.assert_allclose(found, (first + second) / 2, atol=1e-3)
    assert (joined / kept.GRAPH).stat().st_size < 1.3 * (saved / kept.GRAPH).stat().st_size


def test_a_cba_of_another_form_is_traced_and_carries_its_past(tmp_path):
    network, audio = CBA(None, descriptors=("loudness",), layers=0), music(40, 1, RATE)
    network.build(Ratings(RATE, ("valence",), ((1, 9),)))
    save_model(tmp_path, Member(network, Classifier()), Provenance())
    keeping.keep(tmp_path)
    found = kept._in_blocks(open_graph(tmp_path / "graph-descriptors.onnx"), [audio], map)()
    np.testing.assert_allclose(
        found, Descriptors(RATE, ["loudness"])(torch.from_numpy(audio)[None]), atol=1e-3
    )


def zero_some_weights(path):
    with path.open("r+b") as file:
        file.seek(path.stat().st_size // 2)
        file.write(bytes(64))


@pytest.mark.parametrize(
    ("name", "damage", "cause"),
    [
        ("graph-image.onnx", Path.unlink, "missing"),
        ("graph-image.onnx", lambda path: path.write_bytes(b"cut"), "damaged"),
        ("graph.onnx", zero_some_weights, "damaged"),
    ],
)
def test_a_lost_or_damaged_graph_is_named_with_the_remedy(saved, tmp_path, name, damage, cause):
    damage(shutil.copytree(saved, tmp_path / "my model") / name)
    message = f"{name} is {cause}. Copy the model again, .*`mer export '.*my model'`"
    with pytest.raises(package.MerError, match=message):
        package.load(tmp_path / "my model").predict(music(1), 16000)


def test_a_model_that_lost_its_main_graph_says_so_and_predicts_in_torch(saved, tmp_path, capsys):
    folder, song = shutil.copytree(saved, tmp_path / "model"), write_wav(tmp_path / "a.wav", music(1))
    assert mer("predict", song, "--model", folder) == 0
    whole = capsys.readouterr()
    (folder / kept.GRAPH).unlink()
    assert mer("predict", song, "--model", folder) == 0
    lacking = capsys.readouterr()
    assert lacking.out == whole.out and not whole.err
    assert "has lost a graph" in lacking.err and "mer export" in lacking.err


def test_a_cut_graph_without_checksums_is_named_too(saved, tmp_path):
    folder = shutil.copytree(saved, tmp_path / "model")
    (folder / "SHA256SUMS").unlink()
    (folder / "graph-image.onnx").write_bytes(b"cut")
    with pytest.raises(package.MerError, match=r"graph-image\.onnx cannot be run.*`mer export"):
        package.load(folder).predict(music(1), 16000)


def test_damaged_weights_never_take_the_place_of_sound_graphs(saved, tmp_path, capsys):
    folder = shutil.copytree(saved, tmp_path / "model")
    zero_some_weights(folder / "frozen.safetensors")
    assert mer("export", folder) == 1
    assert "frozen.safetensors is missing or damaged" in capsys.readouterr().err
    assert (folder / kept.GRAPH).read_bytes() == (saved / kept.GRAPH).read_bytes()


@pytest.mark.skipif(not shutil.which("sha256sum"), reason="needs sha256sum")
def test_sha256sum_checks_the_graphs_and_the_weights(saved):
    printed = subprocess.check_output(["sha256sum", "-c", "SHA256SUMS"], cwd=saved, text=True)
    files = [path.name for path in saved.iterdir() if path.suffix in (".onnx", ".safetensors")]
    assert printed.splitlines() == [f"{name}: OK" for name in sorted(files)]


def test_live_audio_is_refused_without_advice_that_would_not_help(saved, capsys):
    assert mer("predict", "-", "--live", "--model", saved) == 1
    assert "Only the packaged model rates live audio" in capsys.readouterr().err


@pytest.mark.parametrize("samples", [1, 511, 65536, 65536 + 1023, 65536 + 1024, 65536 + 1536, 200_000])
def test_blocks_give_each_frame_once(samples):
    audio = np.arange(samples)
    firsts = [block[::512][new] for block, new in Blocks(2, 512, 2, 2).cut(np.array_split(audio, 7))]
    np.testing.assert_array_equal(np.concatenate(firsts), audio[::512])


def test_a_blueprint_that_computes_something_else_is_not_kept(saved, tmp_path, monkeypatch):
    folder = shutil.copytree(saved, tmp_path / "model")
    drop_graphs(folder)
    before = sorted(folder.iterdir())
    assert not list(folder.glob("*.onnx"))
    monkeypatch.setattr("mer.nn.images.brightness", lambda decibels: decibels)
    keep_if_quick(folder)
    assert sorted(folder.iterdir()) == before
