import json
import os
import struct
import subprocess
import sys

import pytest
from sklearn.metrics import roc_auc_score

from tests.processes import MER, forked
from tests.support import SMALL, predictions, scores, small, write_tags


def records(path):
    """The messages of an offline run: a LevelDB log of protocol buffers, after a header of 7 bytes."""
    from wandb.proto.wandb_internal_pb2 import Record

    stored, at, message = path.read_bytes(), 7, b""
    while at + 7 <= len(stored):
        if (left := -at % 32768) and left < 7:
            at += left
            continue
        _, length, kind = struct.unpack_from("<IHB", stored, at)
        message += stored[at + 7 : at + 7 + length]
        at += 7 + length
        if kind in (1, 4):
            yield Record.FromString(message)
            message = b""


def offline(folder):
    """The variables that keep W&B in this folder."""
    places = {f"WANDB_{name}_DIR": str(folder / name) for name in ("CACHE", "CONFIG", "DATA")}
    return places | {"WANDB_MODE": "offline", "WANDB_ERROR_REPORTING": "false"}


def wandb_runs(folder):
    return [list(records(path)) for path in folder.rglob("run-*.wandb")]


def logged(log, kind, field):
    items = (item for record in log for item in getattr(getattr(record, kind), field))
    return {"/".join(item.nested_key) or item.key: json.loads(item.value_json) for item in items}


def test_wandb_gets_each_fold_and_the_pooled_run_once_in_one_group(data, tmp_path):
    options = [*small("cba", data), "--config=wandb", "--folds=2", "--trainer.devices=2"]
    command = [sys.executable, "-m", "mer", "crossval", *options, "--run_dir=cv"]
    subprocess.run(command, env=os.environ | offline(tmp_path), check=True, timeout=400, cwd=tmp_path)
    logs = wandb_runs(tmp_path)
    runs = {next(r.run for r in log if r.HasField("run")).display_name: log for log in logs}
    assert len(logs) == 3 and set(runs) == {"cv", "cv-fold1", "cv-fold2"}
    assert {r.run.run_group for log in logs for r in log if r.HasField("run")} == {"cv"}

    for name, folder in (("cv", tmp_path / "cv"), ("cv-fold2", tmp_path / "cv" / "folds" / "2")):
        history = logged(runs[name], "history", "item")
        for key in ("val/score", "val/arousal/mae", "test/arousal/pearson", "baseline/mean/valence/rmse"):
            assert history[key] == pytest.approx(scores(folder)[key])
        assert logged(runs[name], "config", "update")["model.network.backbone"] == "test_resnet"
        assert any(key.startswith("predictions") for key in history)
        (model,) = (r.artifact for r in runs[name] if r.artifact.type == "model")
        assert "model.json" in [entry.path for entry in model.manifest.contents]
    assert any(
        key.startswith("plots/Predicted against true") for key in logged(runs["cv"], "history", "item")
    )
    assert "train/loss" in logged(runs["cv-fold1"], "history", "item")
    assert not list(tmp_path.rglob("*.wav"))


def test_without_the_overlay_wandb_is_never_imported(data, tmp_path):
    code = "import sys; from mer.cli.main import main; assert main(sys.argv[1:]) == 0 and 'wandb' not in sys.modules"
    done = subprocess.run(
        [sys.executable, "-c", code, "fit", *small("sa_bilstm", data), f"--run_dir={tmp_path}"],
        capture_output=True,
    )
    assert done.returncode == 0
    assert b"Warning" not in done.stderr


def test_tags_of_two_processes_reach_wandb_and_are_scored_as_by_one(data, tmp_path):
    options = ["--config=cba_tags", *write_tags(data, tmp_path / "tags.csv"), *SMALL["cba"], "--config=wandb"]
    trainer = ["--trainer.devices=2", "--trainer.accelerator=cpu", "--trainer.max_epochs=2"]
    options += [*trainer, "--data.test_share=0.4", f"--run_dir={tmp_path / 'run'}"]
    done = forked(MER, "fit", *options, ranks=2, env=offline(tmp_path), rendered=True)
    assert done.returncode == 0, done.stderr
    (log,) = wandb_runs(tmp_path)
    rows = predictions(tmp_path / "run")
    assert rows["id"].is_unique
    expected = roc_auc_score(rows["loud"], rows["loud_pred"])
    assert logged(log, "history", "item")["test/tags/loud/roc_auc"] == pytest.approx(expected)
