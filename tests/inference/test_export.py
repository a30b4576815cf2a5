import json
import shutil
import subprocess
import sys

import numpy as np
import onnx
import onnxruntime
import pytest
import torch
from torch import nn

import mer as package
from mer.audio import decode
from mer.data.provenance import Provenance
from mer.inference import export
from mer.inference.engine import TorchEngine
from mer.inference.recurrent import replace_recurrent
from mer.inference.runtime import OnnxEngine
from mer.inference.weights import Member, save_model
from mer.messages import MerError
from mer.nn.cba import CBA
from mer.nn.heads.classifier import Classifier
from mer.paths import PACKAGED
from mer.targets import Ratings
from mer.targets.base import CorpusSpec
from tests.support import RATE, mer, music, write_wav


def cba(**settings):
    return ["cba", *(f"--model.network.{name}={value}" for name, value in settings.items())]


def song(seconds, rate=RATE):
    return music(seconds, 5, rate) + np.random.default_rng(0).normal(0, 0.01, round(seconds * rate))


# Descriptors take most of an export's time, and the signal layers' tests export them all.
@pytest.mark.parametrize(
    ("command", "recipe"),
    [
        ("crossval", [*cba(descriptors=["mfcc"]), "--folds=2"]),
        (
            "fit",
            cba(finetune=True, squeeze=False, frontend="gammatone", attention="self", descriptors=["flux"]),
        ),
        ("fit", cba(train_frontend=True, frontend="cqt", layers=0, attention="none", descriptors=[])),
        ("fit", ["enmi_audio", "--model.network.descriptors=[centroid]"]),
        ("fit", ["sa_bilstm"]),
    ],
    ids=lambda value: value if isinstance(value, str) else " ".join(value).replace("--model.network.", ""),
)
def test_export_agrees_with_prediction_at_a_length_of_its_own(trained, tmp_path, command, recipe):
    run = trained(*recipe) if command == "fit" else trained(*recipe, command=command)
    path = write_wav(tmp_path / "a.wav", song(21.7))
    assert mer("export", run, "--output", tmp_path / "m.onnx") == 0
    model, engine = package.load(run, device="cpu"), OnnxEngine(tmp_path / "m.onnx")
    expected, outputs = model.predict(path), model.spec.outputs
    np.testing.assert_allclose(
        engine.run(decode(path, model.spec.sample_rate)),
        list(expected.values.values()) if expected.curve is None else expected.curve,
        atol=5e-3,
    )
    assert np.isfinite(engine.run(np.zeros(RATE, np.float32))).all()
    assert [
        (end.name, end.shape) for end in (*engine.session.get_inputs(), *engine.session.get_outputs())
    ] == [
        ("waveform", [1, "samples"]),
        ("output", [1, outputs] if expected.curve is None else [1, "steps", outputs]),
    ]
    metadata = engine.session.get_modelmeta().custom_metadata_map
    assert json.loads(metadata["sample_rate"]) == model.spec.sample_rate


def test_the_packaged_model_exports_to_what_is_shipped_and_says_nothing_else(tmp_path, capfd):
    assert mer("export", "packaged", "--output", tmp_path / "m.onnx") == 0
    printed = capfd.readouterr()
    assert (len(printed.out.splitlines()), printed.err) == (1, "")
    assert [path.name for path in tmp_path.iterdir()] == ["m.onnx"]
    onnx.checker.check_model(tmp_path / "m.onnx")
    assert b".py" not in b"".join(
        node.SerializeToString() for node in onnx.load(tmp_path / "m.onnx").graph.node
    )
    exported, shipped = OnnxEngine(tmp_path / "m.onnx"), package.load()
    for seconds in (0.1, 0.74, 0.76, 40):
        audio = song(seconds).astype(np.float32)
        np.testing.assert_allclose(exported.run(audio), shipped.predict(audio, RATE).curve, atol=1e-3)


def test_a_run_that_keeps_its_graph_predicts_alike_without_torch_until_it_is_trained_on(trained, tmp_path):
    run = shutil.copytree(trained("sa_bilstm", "--model.network.cepstra=mfcc"), tmp_path / "run")
    path = tmp_path / "a.wav"
    write_wav(path, np.r_[np.zeros(RATE), song(2), np.zeros(2 * RATE), song(1)])
    before = package.load(run)
    expected, identity = before.predict(path).values, before.identity
    assert mer("export", run) == 0
    code = "import mer, sys, json; print(json.dumps(mer.load(sys.argv[1]).predict(sys.argv[2]).values))"
    printed = subprocess.check_output(
        [sys.executable, "-c", f"{code}; assert 'torch' not in sys.modules", run, path]
    )
    assert json.loads(printed) == pytest.approx(expected, abs=2e-3)
    assert package.load(run).identity == identity
    more = ["--trainer.max_epochs=3", f"--ckpt_path={run}/checkpoints/last.ckpt"]
    assert mer("fit", "--config", run / "config.yaml", *more) == 0
    assert not list(run.rglob("*.onnx"))


def test_a_target_that_the_model_had_no_labels_for_is_nan_in_its_graph(tmp_path):
    network, audio = CBA(None, descriptors=("zero_crossings",), layers=0), song(2).astype(np.float32)
    left_out = CorpusSpec("a", 1, ((1, 9),) * 2, ("arousal",), True, False)
    network.build(Ratings(network.sample_rate, ("valence", "arousal"), ((1, 9),) * 2, corpora=(left_out,)))
    save_model(tmp_path, Member(network, Classifier()), Provenance())
    export.export(tmp_path, tmp_path / "m.onnx")
    expected = package.load(tmp_path).predict(audio, network.sample_rate)
    assert expected.valence is None
    np.testing.assert_allclose(
        OnnxEngine(tmp_path / "m.onnx").run(audio), [np.nan, expected.arousal], atol=1e-3
    )


def test_an_export_that_disagrees_is_not_kept(tmp_path, monkeypatch):
    class Zeros(nn.Module):
        def forward(self, audio):
            return audio[:, :2, None].transpose(1, 2) * 0

    graph = export.as_graph(Zeros(), {"waveform": torch.zeros(1, 9)}, ["output"], ({1: "samples"},))
    monkeypatch.setattr(export, "_whole_graph", lambda *_: graph)
    with pytest.raises(MerError, match="differs from torch"):
        export.export(PACKAGED, tmp_path / "m.onnx")
    assert not list(tmp_path.iterdir())


def test_a_network_that_cannot_be_followed_is_refused_in_one_line(tmp_path, monkeypatch, capfd):
    def forward(self, audio):
        if torch.compiler.is_exporting():
            raise ValueError("The true\ncause.")
        return audio.new_ones(1, 1, 2)

    monkeypatch.setattr(TorchEngine, "forward", forward)
    assert mer("export", "packaged", "--output", tmp_path / "m.onnx") != 0
    (line,) = capfd.readouterr().err.splitlines()
    assert line.endswith("Distilled cannot be exported: The true cause.")
    assert not list(tmp_path.iterdir())


class Twice(nn.Module):
    """Runs a recurrent layer, then runs it again from its final state."""

    def __init__(self, layer):
        super().__init__()
        self.layer = layer

    def forward(self, values):
        return self.layer(values, self.layer(values)[1])[0]


@pytest.mark.parametrize("kind", [nn.GRU, nn.LSTM])
@pytest.mark.parametrize(
    "options", [{"batch_first": True, "bias": False}, {"num_layers": 2, "bidirectional": True}], ids=str
)
def test_a_recurrent_layer_stays_one_operator_of_any_length(kind, options):
    torch.manual_seed(0)
    module, values = Twice(kind(3, 4, **options)).eval(), torch.randn(5, 7, 3)
    expected = module(values).detach()
    replace_recurrent(module)
    free = ({0: "first", 1: "second"},)
    graph = torch.onnx.export(
        module, (torch.zeros(2, 4, 3),), dynamic_shapes=free, optimize=False
    ).model_proto
    assert sum(node.op_type == kind.__name__ for node in graph.graph.node) == 2 * options.get("num_layers", 1)
    (found,) = onnxruntime.InferenceSession(graph.SerializeToString()).run(None, {"values": values.numpy()})
    np.testing.assert_allclose(found, expected, atol=1e-5)
