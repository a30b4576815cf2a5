"""The `finetune` overlay and parts, from the command line to a saved model."""

import json

import numpy as np
import pytest
import yaml

import mer as package
from mer.messages import MerError
from mer.tasks import ClipTask
from tests.processes import MER, forked
from tests.support import mer, predictions, scores, small

pytestmark = pytest.mark.usefixtures("unrendered")

PARTS = "tests.nn.own_parts"


def settings_of(run):
    return json.loads((run / "model" / "model.json").read_text())["network"]["init_args"]


def assert_predicts_as_scored(run, data, **options):
    name, rows = next(iter(predictions(run).groupby("id")))
    found = package.load(run, device="cpu", **options).predict(data / name).to_frame()
    if "label" in rows:
        assert found["label"].tolist() == rows["label_pred"].tolist()
    else:
        np.testing.assert_allclose(found["arousal"], rows["arousal_pred"], atol=2e-3)


@pytest.mark.parametrize("recipe", ["cba", "enmi_audio", "sa_bilstm", "enmi"])
def test_the_finetune_overlay_follows_each_recipe(trained, data, recipe):
    run = trained(recipe, "--config=finetune")
    assert settings_of(run) == settings_of(trained(recipe)) | {"finetune": True}
    if recipe != "enmi":
        assert_predicts_as_scored(run, data)


# The export's own tests cover a fine-tuned CBA, and the descriptors, which take most of an export's time.
@pytest.mark.parametrize(
    "recipe",
    [("enmi_audio", "--model.network.descriptors=[]"), ("sa_bilstm", "--model.network.cepstra=mfcc")],
    ids=str,
)
def test_a_finetuned_run_exports(trained, recipe, tmp_path):
    assert mer("export", trained(*recipe, "--config=finetune"), "--output", tmp_path / "model.onnx") == 0


def test_a_backbone_with_a_conv_head_is_finetuned_under_ddp_in_bfloat16(data, tmp_path):
    options = ["--config=finetune", "--config=ddp", "--trainer.devices=2", "--trainer.precision=bf16-mixed"]
    options += ["--model.network.backbone=lcnet_035", "--model.network.descriptors=[]"]
    done = forked(MER, "fit", *small("cba", data), *options, f"--run_dir={tmp_path}", ranks=2)
    assert done.returncode == 0, done.stderr
    assert_predicts_as_scored(tmp_path, data)


def test_parts_come_from_options_and_yaml_and_need_trust_to_load(data, tmp_path):
    parts = {
        "frontend": {"class_path": f"{PARTS}.Bands", "init_args": {"size": 128}},
        "sequence": {"class_path": f"{PARTS}.Convolution", "init_args": {"width": 5}},
    }
    overlay, run = tmp_path / "parts.yaml", tmp_path / "run"
    overlay.write_text(yaml.safe_dump({"model": {"init_args": {"network": {"init_args": parts}}}}))
    options = [f"backbone={PARTS}.SmallCNN", "backbone.channels=3", f"pooling={PARTS}.MaxPooling"]
    options = [f"--config={overlay}", *(f"--model.network.{option}" for option in options)]
    assert mer("fit", *small("cba", data), *options, "--run_dir", run) == 0
    parts["backbone"] = {"class_path": f"{PARTS}.SmallCNN", "init_args": {"channels": 3, "pretrained": True}}
    parts["pooling"] = {"class_path": f"{PARTS}.MaxPooling", "init_args": {}}
    assert settings_of(run).items() >= parts.items()
    with pytest.raises(MerError, match="trust_code"):
        package.load(run)
    assert_predicts_as_scored(run, data, trust_code=True)

    assert mer("fit", "--config", run / "config.yaml", "--run_dir", tmp_path / "again") == 0
    assert scores(tmp_path / "again") == scores(run)
    task = ClipTask.load_from_checkpoint(run / "checkpoints" / "best.ckpt", trust_code=True)
    assert task.network.settings == settings_of(run)
    onward = ["--config=cba", f"--data.root={data / 'clips.csv'}", f"--model.start_from={run}"]
    assert mer("fit", *onward, "--run_dir", tmp_path / "refused") != 0
    assert mer("fit", *onward, "--trainer.max_epochs=1", "--trust_code", "--run_dir", tmp_path / "on") == 0
    assert settings_of(tmp_path / "on")["sequence"] == parts["sequence"]


@pytest.mark.parametrize(
    ("options", "named"),
    [
        ([f"backbone={PARTS}.Missing"], "Missing"),
        ([f"backbone={PARTS}.SmallCNN", "backbone.chanels=3"], "chanels"),
        ([f"pooling={PARTS}.Convolution"], "must give"),
    ],
)
def test_a_mistake_in_a_part_is_named(data, tmp_path, capsys, options, named):
    options = [f"--model.network.{option}" for option in options]
    assert mer("fit", *small("cba", data), *options, "--run_dir", tmp_path) != 0
    error = capsys.readouterr().err
    assert named in error and "Traceback" not in error
