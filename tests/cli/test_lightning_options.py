"""What Lightning's documentation promises of its options holds in `mer fit`."""

import json
import math
import warnings

import numpy as np
import pandas as pd
import pytest
import torch
from lightning.pytorch import Callback
from lightning.pytorch.callbacks import BaseFinetuning

from mer.runs.folder import RunFolder
from mer.tasks import ClipTask
from tests.support import mer, predictions, scores, small

pytestmark = pytest.mark.usefixtures("unrendered")


class Spy(Callback):
    steps = []

    def on_train_batch_start(self, trainer, task, batch, number):
        optimizer = trainer.optimizers[0]
        step = {"epoch": trainer.current_epoch, "items": batch.item.tolist(), "optimizer": type(optimizer)}
        self.steps.append(step | {name: optimizer.param_groups[0].get(name) for name in ("lr", "momentum")})
        self.steps[-1]["weights"] = sum(p.numel() for p in optimizer.param_groups[0]["params"])


@pytest.fixture
def fit(data, tmp_path, monkeypatch):
    """Runs `mer fit`, and gives a table of its training steps."""

    def run(*options, recipe="cba", epochs=3):
        monkeypatch.setattr(Spy, "steps", [])
        spy = f"--trainer.callbacks+={__name__}.Spy"
        assert mer("fit", *small(recipe, data, epochs), *options, spy, "--run_dir", tmp_path / "run") == 0
        return pd.DataFrame(Spy.steps)

    return run


def callback(name, **arguments):
    return f"--trainer.callbacks+={json.dumps({'class_path': name, 'init_args': arguments})}"


def logged(folder):
    (path,) = folder.rglob("metrics.csv")
    return pd.read_csv(path)


def test_optimizer_and_scheduler_replace_the_recipes_and_are_saved(fit, tmp_path):
    options = "--optimizer SGD --optimizer.lr 0.08 --optimizer.momentum 0.5 --lr_scheduler StepLR"
    steps = fit(
        *options.split(), "--lr_scheduler.step_size=1", "--lr_scheduler.gamma=0.5", recipe="sa_bilstm"
    )
    assert set(steps["optimizer"]) == {torch.optim.SGD} and set(steps["momentum"]) == {0.5}
    np.testing.assert_allclose(steps["lr"], 0.08 * 0.5 ** steps["epoch"])
    run = tmp_path / "run"
    stored = torch.load(run / "checkpoints" / "best.ckpt", weights_only=True)["state_dict"]
    trained = sum(v.numel() for k, v in stored.items() if not k.startswith(("classifier", "network.scaler")))
    assert set(steps["weights"]) == {trained}
    assert mer("fit", "--config", run / "config.yaml", "--run_dir", tmp_path / "again") == 0
    assert scores(tmp_path / "again") == scores(run)


def test_a_scheduler_alone_steers_the_recipes_optimizer(fit):
    steps = fit("--lr_scheduler=ExponentialLR", "--lr_scheduler.gamma=0.1")
    assert set(steps["optimizer"]) == {torch.optim.AdamW}
    np.testing.assert_allclose(steps["lr"], 0.001 * 0.1 ** steps["epoch"])


def test_checkpointing_can_be_turned_off(fit, tmp_path, data):
    fit("--trainer.enable_checkpointing=false", epochs=1)
    assert not list(tmp_path.rglob("*.ckpt"))
    assert mer("predict", data / "audio/00.wav", "--model", tmp_path / "run") == 0
    assert mer("fit", "--config", tmp_path / "run/config.yaml", "--run_dir", tmp_path / "again") == 0
    assert not list(tmp_path.rglob("*.ckpt"))


class Thaw(BaseFinetuning):
    rates = []

    def freeze_before_training(self, task):
        self.freeze(task.network.gru)

    def finetune_function(self, task, epoch, optimizer):
        if epoch == 1:
            self.unfreeze_and_add_param_group(task.network.gru, optimizer)

    def on_train_batch_start(self, trainer, task, batch, number):
        self.rates.append([group["lr"] for group in trainer.optimizers[0].param_groups])


def test_a_group_that_finetuning_adds_falls_with_the_cosine_and_resumes(fit, tmp_path, monkeypatch):
    monkeypatch.setattr(Thaw, "rates", [])
    options = ["--model.schedule=cosine", f"--trainer.callbacks+={__name__}.Thaw"]
    fit(*options, epochs=2)
    fit(*options, f"--ckpt_path={tmp_path}/run/checkpoints/last.ckpt", epochs=3)
    first, added = np.array([rates for rates in Thaw.rates if len(rates) == 2]).T
    assert len(first) == len(Thaw.rates) * 2 // 3 and added[1] < added[0] and added[-1] < added[-2]
    np.testing.assert_allclose(added[:2], first[:2] / 10)


def test_cosine_warms_up_for_an_epoch_and_then_falls(fit):
    rates = fit("--model.schedule=cosine", "--model.lr=0.01", "--data.batch_size=4")["lr"].to_numpy()
    each = len(rates) // 3
    assert (np.diff(rates[:each]) > 0).all() and (np.diff(rates[each - 1 :]) < 0).all()
    assert rates[-1] == pytest.approx(0.01 * (1 + math.cos(math.pi * 3 / 4)) / 2)


def test_plateau_halves_the_rate_and_patience_stops(fit, monkeypatch):
    monkeypatch.setattr(ClipTask, "network_output", lambda _, values: 0 * values)
    steps = fit("--model.schedule=plateau", "--model.patience=7", epochs=20)
    assert steps.groupby("epoch")["lr"].first().tolist() == [0.001] * 6 + [0.0005] * 2


def test_a_users_callbacks_monitor_the_validation_score(fit, tmp_path):
    steps = fit(
        callback("ModelCheckpoint", dirpath=str(tmp_path / "mine"), monitor="val/score", mode="max"),
        callback("EarlyStopping", monitor="val/score", mode="max", patience=2, min_delta=5),
        callback("LearningRateMonitor", logging_interval="epoch"),
        "--model.patience=1",
        epochs=9,
    )
    table = logged(tmp_path / "run")
    by_epoch = table.dropna(subset=["val/loss"])["val/score"].tolist()
    assert steps["epoch"].max() == 2 and len(by_epoch) == 3 and set(table["lr-AdamW"].dropna()) == {0.001}
    (saved,) = (tmp_path / "mine").iterdir()
    assert saved.name.startswith(f"epoch={np.argmax(by_epoch)}-")
    assert ClipTask.load_from_checkpoint(saved).spec.targets == ("valence", "arousal")
    assert {path.name for path in (tmp_path / "run" / "checkpoints").iterdir()} == {"best.ckpt", "last.ckpt"}


def test_weight_averaging_runs_to_the_end_and_is_what_is_scored(fit, trained, tmp_path):
    steps = fit(
        callback("StochasticWeightAveraging", swa_lrs=0.01, swa_epoch_start=2), "--model.patience=1", epochs=5
    )
    assert steps["epoch"].max() >= 4
    run = tmp_path / "run"
    assert "device: cpu" in (run / "config.yaml").read_text()
    options = ["--ckpt_path", run / "checkpoints" / "best.ckpt", "--run_dir", tmp_path / "test"]
    assert mer("test", "--config", run / "config.yaml", *options) == 0
    assert scores(tmp_path / "test")["test/score"] == pytest.approx(scores(run)["test/score"], abs=1e-5)


def test_tensorboard_and_csv_loggers_get_epochs_and_final_scores(fit, tmp_path):
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    loggers = [
        {"class_path": name, "init_args": {"save_dir": str(tmp_path / name)}}
        for name in ("TensorBoardLogger", "CSVLogger")
    ]
    fit(f"--trainer.logger={json.dumps(loggers)}")
    events = EventAccumulator(str(tmp_path / "TensorBoardLogger" / "lightning_logs" / "version_0")).Reload()
    final = scores(tmp_path / "run")
    assert len(events.Scalars("train/loss")) == 3
    assert events.Scalars("val/score")[-1].value == pytest.approx(final["val/score"])
    assert logged(tmp_path / "CSVLogger")["test/score"].iloc[-1] == pytest.approx(final["test/score"])


@pytest.mark.parametrize("shown", [True, False])
def test_the_progress_bar_goes_to_standard_error(fit, capsys, shown):
    fit(*["--trainer.enable_progress_bar=false"] * (not shown))
    printed = capsys.readouterr()
    assert ("Epoch 2" in printed.err) == shown and printed.out.startswith("Ratings of clips")


def test_fast_dev_run_takes_one_batch_of_each_and_keeps_no_weights(fit, tmp_path):
    assert len(fit("--trainer.fast_dev_run=true", "--data.batch_size=2")) == 1
    run = RunFolder(tmp_path / "run")
    assert len(predictions(run.path)) == 2 and not run.model.exists() and not run.last.parent.exists()


def test_batches_can_be_limited(fit, tmp_path, capsys):
    limits = [f"--trainer.limit_{part}_batches={n}" for part, n in (("train", 2), ("val", 1), ("test", 3))]
    assert len(fit(*limits, "--data.batch_size=1")) == 6
    assert [len(predictions(tmp_path / "run", name)) for name in ("validation.csv", "predictions.csv")] == [
        1,
        3,
    ]
    assert "only some of the clips" in capsys.readouterr().out


@pytest.mark.parametrize(("off", "left"), [("val", "test"), ("test", "val")])
def test_validation_or_testing_can_be_turned_off(fit, tmp_path, off, left):
    fit(f"--trainer.limit_{off}_batches=0", recipe="sa_bilstm")
    found = scores(tmp_path / "run")
    assert f"{left}/score" in found and f"{off}/score" not in found


def test_overfit_batches_trains_on_the_same_items_each_epoch(fit):
    steps = fit("--trainer.overfit_batches=1", "--data.batch_size=4")
    assert steps["items"].tolist() == [[0, 1, 2, 3]] * 3


def test_workers_change_no_score(trained):
    assert scores(trained("cba", "--data.num_workers=2")) == scores(trained("cba"))


def test_lightnings_warnings_are_shown(fit):
    with warnings.catch_warnings(record=True) as caught:
        fit("--trainer.log_every_n_steps=50")
    assert ["logging interval" in str(each.message) for each in caught] == [True]
