import errno
import os
import shutil

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.linear_model import LinearRegression

import mer as package
from mer.inference.weights import read_tensors
from mer.runs.folder import RunFolder
from mer.tasks import Task
from tests.processes import forked
from tests.rendering import rendering
from tests.support import SMALL, mer, predictions, scores, small

pytestmark = pytest.mark.usefixtures("unrendered")

CROSSVAL = ("cba", "--folds=3")


def test_crossval_tests_each_clip_once_with_its_group_on_one_side(trained):
    run = trained(*CROSSVAL, command="crossval")
    table, validation, found = predictions(run), predictions(run, "validation.csv"), scores(run)
    assert table["id"].is_unique and len(table) == 23
    assert (table.groupby("group")["fold"].nunique() == 1).all()
    assert table.merge(validation, on=["group", "fold"]).empty
    assert found["test/arousal/pearson"] == pytest.approx(table["arousal"].corr(table["arousal_pred"]))
    each = [found[f"fold{fold}/test/arousal/mae"] for fold in (1, 2, 3)]
    assert found["folds/test/arousal/mae/mean"] == pytest.approx(np.mean(each))


def test_crossval_again_does_only_what_is_unfinished(trained, data, tmp_path, capsys):
    run = shutil.copytree(trained(*CROSSVAL, command="crossval"), tmp_path / "run")
    expected = scores(run)
    for name in ("metrics.json", "folds/2/metrics.json"):
        (run / name).unlink()
    capsys.readouterr()
    assert mer("crossval", *small("cba", data), "--folds=3", "--run_dir", run) == 0
    assert [line for line in capsys.readouterr().err.splitlines() if line.startswith("Fold")] == [
        "Fold 2 of 3"
    ]
    assert scores(run) == pytest.approx(expected)
    assert mer("crossval", *small("cba", data), "--folds=3", "--run_dir", run) == 0
    assert "nothing was trained" in capsys.readouterr().err
    assert mer("crossval", *small("cba", data), "--folds=3", "--model.lr=0.5", "--run_dir", run) == 1
    assert "differs in model.lr" in capsys.readouterr().err


@pytest.mark.parametrize("recipe", SMALL)
def test_test_labels_feed_nothing(trained, data, tmp_path, recipe):
    folder = shutil.copytree(data, tmp_path / "data")
    path = small(recipe, folder)[2].partition("=")[2]
    table = pd.read_csv(path, keep_default_na=False)
    parts = [predictions(trained(recipe), name)["id"] for name in ("predictions.csv", "validation.csv")]
    test, val = (table["file"].isin(ids) for ids in parts)
    table["split"] = np.select([test, val], ["test", "val"], "train")
    table.loc[test, table.columns[-2]] = "low" if recipe == "sa_bilstm" else table["arousal"].max() * 1.2
    table.to_csv(path, index=False)
    assert mer("fit", *small(recipe, folder), "--run_dir", tmp_path / "run") == 0
    ours, theirs = (
        read_tensors(run / "model" / "weights-1.safetensors") for run in (tmp_path / "run", trained(recipe))
    )
    torch.testing.assert_close(ours, theirs, atol=0, rtol=0)
    assert scores(tmp_path / "run") != scores(trained(recipe))


def test_the_mean_baseline_comes_from_the_training_clips(trained, data):
    run, table = trained("cba"), pd.read_csv(data / "clips.csv")
    held_out = {
        name for file in ("predictions.csv", "validation.csv") for name in predictions(run, file)["id"]
    }
    expected = table["arousal"][~table["file"].isin(held_out)].mean()
    np.testing.assert_allclose(predictions(run, "baselines.csv")["arousal_pred"], expected)


def test_forecast_baselines(trained, data):
    run, curves = trained("enmi"), pd.read_csv(data / "curves.csv")
    held_out = {
        name for file in ("predictions.csv", "validation.csv") for name in predictions(run, file)["id"]
    }
    labels = curves.groupby("file")[["valence", "arousal"]]
    past = pd.concat([labels.shift(2), labels.shift(3)], axis=1).to_numpy()
    known, train = np.isfinite(past).all(1), ~curves["file"].isin(held_out)
    test = known & curves["file"].isin(predictions(run)["id"])
    fitted = LinearRegression().fit(past[known & train], curves["arousal"][known & train])
    for name, expected in (("last", past[test, 1]), ("autoregression", fitted.predict(past[test]))):
        error = np.sqrt(np.mean((expected - curves["arousal"][test]) ** 2))
        assert scores(run)[f"baseline/{name}/arousal/step2/rmse"] == pytest.approx(error)


@pytest.mark.parametrize(("command", "part"), [("test", "test"), ("validate", "val")])
@pytest.mark.parametrize("recipe", ["cba", "sa_bilstm"])
def test_a_checkpoint_scores_as_its_run_did(trained, tmp_path, recipe, command, part):
    run = trained(recipe)
    options = ["--ckpt_path", run / "checkpoints" / "best.ckpt", "--data.batch_size=1", "--run_dir", tmp_path]
    assert mer(command, "--config", run / "config.yaml", *options) == 0
    assert scores(tmp_path)[f"{part}/score"] == pytest.approx(scores(run)[f"{part}/score"], abs=1e-5)


def test_another_split_leaves_out_what_the_checkpoint_trained_on(trained, tmp_path):
    run = trained("cba")
    options = ["--ckpt_path", run / "checkpoints" / "best.ckpt", "--data.seed=3", "--data.test_share=0.6"]
    assert mer("test", "--config", run / "config.yaml", *options, "--run_dir", tmp_path) == 0
    assert set(predictions(tmp_path)["id"]) <= set(predictions(run)["id"])


KILLER = """
import os, signal, sys
from mer.cli.main import main
from mer.callbacks import checkpoints
checkpoints._SAVING_SHARE = 1e9
replace, left = os.replace, int(sys.argv[1])
def dying(source, target):
    global left
    left -= str(target).endswith("last.ckpt")
    if left == 0:
        os.kill(os.getpid(), signal.SIGKILL)
    replace(source, target)
os.replace = dying
main(sys.argv[2:])
"""


@pytest.mark.parametrize(
    ("recipe", "killed_at", "options"),
    [
        ("cba", 1, ""),
        (
            "cba",
            9,
            "--model.network.train_frontend=true --model.network.descriptors=[] --model.network.sample_rate=8000",
        ),
        ("enmi", 8, "--model.schedule=plateau"),
        ("sa_bilstm", 4, "--model.schedule=cosine --data.num_workers=1"),
        # With so high a threshold, the rate falls in every second epoch.
        (
            "cba",
            5,
            "--lr_scheduler={class_path:ReduceLROnPlateau,init_args:{monitor:val/loss,patience:1,threshold:0.9}}",
        ),
    ],
)
def test_a_killed_run_resumes_to_the_same_scores(data, tmp_path, recipe, killed_at, options):
    command = [
        "fit",
        *small(recipe, data, 10),
        "--model.lr=0.01",
        *(o.replace(":", ": ") for o in options.split()),
    ]
    assert mer(*command, "--run_dir", tmp_path / "whole") == 0
    run = RunFolder(tmp_path / "broken")
    assert forked(KILLER, killed_at, *command, f"--run_dir={run.path}").returncode == -9
    assert mer(*command, "--ckpt_path", run.last) == 0
    assert scores(run.path) == scores(tmp_path / "whole")
    assert run.outcome().details["histories"] == RunFolder(tmp_path / "whole").outcome().details["histories"]


def test_a_run_that_stopped_early_trains_no_further_when_resumed(data, tmp_path):
    command, run = (
        ["fit", *small("sa_bilstm", data, 40), "--model.patience=2", "--model.lr=0.03"],
        RunFolder(tmp_path),
    )
    assert mer(*command, "--run_dir", tmp_path) == 0
    (history,), before = run.outcome().details["histories"], scores(tmp_path)
    assert np.argmin([epoch["val/loss"] for epoch in history]) == len(history) - 3
    assert mer(*command, "--ckpt_path", run.last) == 0
    assert (run.outcome().details["histories"], scores(tmp_path)) == ([history], before)


@pytest.mark.parametrize("epoch", [0, 2])
def test_a_nan_loss_stops_the_run_and_keeps_the_best_weights(
    trained, data, tmp_path, monkeypatch, capsys, epoch
):
    expected, loss = scores(trained("cba")), Task.batch_loss
    monkeypatch.setattr(
        Task, "batch_loss", lambda task, b: loss(task, b) * (np.nan if task.current_epoch == epoch else 1)
    )
    assert mer("fit", *small("cba", data, 5), "--run_dir", tmp_path) == (0 if epoch else 1)
    assert f"NaN or infinite in epoch {epoch + 1}" in capsys.readouterr().err
    assert not epoch or scores(tmp_path) == expected


@pytest.mark.parametrize(
    ("fault", "status", "words"),
    [
        (KeyboardInterrupt(), 130, "Interrupted"),
        (OSError(errno.ENOSPC, os.strerror(errno.ENOSPC)), 1, "Free some space"),
    ],
)
def test_ctrl_c_or_a_full_disk_ends_in_one_line_and_can_resume(
    trained, data, tmp_path, monkeypatch, capsys, fault, status, words
):
    expected, loss = scores(trained("cba")), Task.batch_loss

    def failing(task, batch):
        if task.current_epoch:
            raise fault
        return loss(task, batch)

    with monkeypatch.context() as patch:
        patch.setattr(Task, "batch_loss", failing)
        assert mer("fit", *small("cba", data), "--run_dir", tmp_path) == status
    line = capsys.readouterr().err.splitlines()[-1]
    assert words in line and "--ckpt_path" in line
    assert mer("fit", *small("cba", data), "--ckpt_path", RunFolder(tmp_path).last) == 0
    assert scores(tmp_path) == expected


@pytest.mark.parametrize("command", ["fit", "crossval --folds=3"])
def test_a_job_that_slurm_requeues_goes_on_in_its_folder(trained, data, in_tmp, monkeypatch, command):
    command, *options = command.split()
    expected, loss, epochs = scores(trained("cba", *options, command=command)), Task.batch_loss, []

    def preempted(task, batch):
        epochs.append(task.current_epoch)
        if task.current_epoch and "SLURM_RESTART_COUNT" not in os.environ:
            # What Lightning does on Slurm's signal, before it asks for the requeue.
            task.trainer.save_checkpoint(f"{task.trainer.default_root_dir}/hpc_ckpt_1.ckpt")
            raise KeyboardInterrupt
        return loss(task, batch)

    monkeypatch.setattr(Task, "batch_loss", preempted)
    for name, value in {"JOB_ID": "7", "JOB_NAME": "mer", "NTASKS": "1"}.items():
        monkeypatch.setenv(f"SLURM_{name}", value)
    assert mer(command, *small("cba", data), *options) == 130
    epochs.clear()
    monkeypatch.setenv("SLURM_RESTART_COUNT", "1")
    assert mer(command, *small("cba", data), *options) == 0
    (run,) = (in_tmp / "runs").iterdir()
    assert epochs[0] == 1 and scores(run) == expected
    monkeypatch.setenv("SLURM_JOB_ID", "8")
    assert mer(command, *small("cba", data), *options) == 0
    assert len(list((in_tmp / "runs").iterdir())) == 2


def test_classes_called_none_or_na_stay_classes_in_every_file(data, tmp_path, capsys):
    table = pd.read_csv(data / "classes.csv", keep_default_na=False)
    table["label"] = table["label"].replace({"low": "None", "high": "nan"})
    table["group"] = table["group"].replace({"g0": "NA", "g1": "null", "g2": "007"})
    table.assign(file=f"{data}/" + table["file"]).to_csv(tmp_path / "classes.csv", index=False)
    run = RunFolder(tmp_path / "run")
    assert mer("crossval", *small("sa_bilstm", tmp_path, 1), "--folds=2", "--run_dir", run.path) == 0
    found = run.outcome().predictions
    assert set(found["label"]) == {"None", "NA", "nan"} and {"NA", "null", "007"} < set(found["group"])
    assert scores(run.path)["test/label/accuracy"] == pytest.approx(
        (found["label"] == found["label_pred"]).mean()
    )


def test_constant_target_and_one_item_parts_are_undefined(data, tmp_path, capsys):
    table = pd.read_csv(data / "clips.csv").head(6).drop(columns="group")
    table.assign(file=f"{data}/" + table["file"], valence=3, split=["train"] * 4 + ["val", "test"]).to_csv(
        tmp_path / "clips.csv", index=False
    )
    assert mer("fit", *small("cba", tmp_path), "--run_dir", tmp_path / "run") == 0
    assert scores(tmp_path / "run")["test/valence/pearson"] is None
    assert "undefined" in capsys.readouterr().out


def test_a_folder_with_a_run_or_a_users_file_is_refused(trained, data, tmp_path, capsys):
    (tmp_path / "report.html").write_text("mine")
    for folder, words in ((trained("cba"), "holds another run"), (tmp_path, "already holds report.html")):
        assert mer("fit", *small("cba", data), "--run_dir", folder) == 1
        assert words in capsys.readouterr().err
    assert (tmp_path / "report.html").read_text() == "mine"


def test_runs_in_the_same_second_get_folders_of_their_own(in_tmp):
    assert len({RunFolder.choose(None, "cba").path for _ in range(3)}) == 3


def test_a_folder_in_use_is_refused(data, tmp_path, capsys):
    with RunFolder(tmp_path).locked():
        assert mer("crossval", *small("cba", data), "--run_dir", tmp_path) == 1
    assert "Another process" in capsys.readouterr().err


def test_starting_from_a_model_keeps_its_body_and_makes_a_new_head(trained, tmp_path):
    from tests.support import write_data

    other, source = write_data(tmp_path / "data", 12, seed=1), trained("cba")
    options = [
        f"--data.root={other / 'clips.csv'}",
        "--data.targets=[arousal]",
        "--model.lr=1e-9",
        "--trainer.max_epochs=1",
    ]
    assert (
        mer("fit", "--config=cba", f"--model.start_from={source}", *options, "--run_dir", tmp_path / "run")
        == 0
    )
    old, new = (read_tensors(run / "model" / "weights-1.safetensors") for run in (source, tmp_path / "run"))
    assert new.pop("network.head.weight").shape[0] == new.pop("network.head.bias").shape[0] == 1
    torch.testing.assert_close(new, {key: old[key] for key in new})
    assert set(package.load(source).card.provenance.trained) < set(
        package.load(tmp_path / "run").card.provenance.trained
    )


def test_starting_from_a_model_never_tests_on_what_it_heard(trained, data, tmp_path):
    options = [f"--model.start_from={trained('cba')}", "--data.seed=3", "--trainer.max_epochs=1"]
    assert mer("fit", *small("cba", data)[:3], *options, "--data.test_share=0.6", "--run_dir", tmp_path) == 0
    assert set(predictions(tmp_path)["id"]) <= set(predictions(trained("cba"))["id"])


def test_users_text_stays_text(data, tmp_path):
    table, names = pd.read_csv(data / "classes.csv"), ["=1+1", "<script>a</script>", "$\\frac{$"]
    table["label"] = [names[i % 3] for i in range(len(table))]
    table["file"] = [
        shutil.copy(data / name, tmp_path / f"@{i}<b>$_$.wav").name for i, name in enumerate(table["file"])
    ]
    table.to_csv(tmp_path / "classes.csv", index=False)
    run = RunFolder(tmp_path / "<i>run")
    with rendering(True):
        assert mer("fit", *small("sa_bilstm", tmp_path), "--run_dir", run.path) == 0
    assert not any(tag in run.report.read_text() for tag in ("<script>", "<b>", "<i>"))
    assert not any(
        cell[0] in "=@" for cell in predictions(run.path)[["id", "label", "label_pred"]].to_numpy().flat
    )
    assert set(run.outcome().predictions["label"]) == set(names)
