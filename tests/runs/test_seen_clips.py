"""No path scores, resumes, reuses or ranks across what the weights have seen. All labels here are random."""

import json
import shutil

import numpy as np
import pandas as pd
import pytest
import torch
import yaml
from lightning.pytorch import Trainer

from mer.audio import decode
from mer.data.module import EmotionData
from mer.messages import MerError
from mer.nn.cba import CBA
from mer.tasks import ClipTask
from tests.support import RATE, encode, mer, music, predictions, scores, write_wav

pytestmark = pytest.mark.usefixtures("unrendered")

NETWORK = ["--config=cba", "--model.network.backbone=none", "--model.network.layers=0"]
TRAINING = ["--model.lr=0.01", "--model.network.dropout=0", "--trainer.accelerator=cpu", "--data.scale=[1,9]"]


def fit(table, folder, *options, epochs=2):
    arguments = [*NETWORK, *TRAINING, f"--data.root={table}", f"--trainer.max_epochs={epochs}", *options]
    return mer("fit", *arguments, f"--run_dir={folder}")


def rescore(command, run, folder, *options):
    checkpoint = f"--ckpt_path={run / 'checkpoints' / 'best.ckpt'}"
    return mer(command, "--config", run / "config.yaml", checkpoint, *options, f"--run_dir={folder}")


def stems(run, name="predictions.csv"):
    return {id_.split("/")[-1].split(".")[0] for id_ in predictions(run, name)["id"]}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """`wav.csv` and `mp3.csv` list the same 30 clips, in two encodings."""
    folder, labels = tmp_path_factory.mktemp("random"), np.random.default_rng(0).uniform(1, 9, (30, 2))
    for number in range(30):
        samples = decode(write_wav(folder / f"{number}.wav", music(3, 500 + number)), RATE)
        encode(folder / f"{number}.mp3", samples, RATE, "libmp3lame")
    for kind in ("wav", "mp3"):
        rows = {"file": [f"{n}.{kind}" for n in range(30)], "valence": labels[:, 0], "arousal": labels[:, 1]}
        pd.DataFrame(rows).to_csv(folder / f"{kind}.csv", index=False)
    return folder


@pytest.fixture(scope="module")
def run(folder):
    assert fit(folder / "wav.csv", folder / "run") == 0
    return folder / "run"


@pytest.mark.parametrize("kind", ["wav", "mp3"])
@pytest.mark.parametrize("command", ["test", "validate"])
def test_a_checkpoint_is_scored_on_no_clip_that_it_saw_in_any_encoding(run, folder, tmp_path, command, kind):
    shares = ["--data.test_share=0.7"] if command == "test" else ["--data.val_share=0.7"]
    assert (
        rescore(command, run, tmp_path, f"--data.root={folder / f'{kind}.csv'}", "--data.seed=1", *shares)
        == 0
    )
    allowed = stems(run) | (stems(run, "validation.csv") if command == "validate" else set())
    assert stems(tmp_path) <= allowed
    assert "clips are left out" in (tmp_path / "report.html").read_text()


def test_evaluate_and_start_from_score_no_seen_clip(run, folder, tmp_path):
    data = [f"--data.root={folder / 'mp3.csv'}", "--data.scale=[1,9]"]
    assert mer("evaluate", "--model", run, *data, "--run_dir", tmp_path / "evaluated") == 0
    assert stems(tmp_path / "evaluated") == stems(run)
    split = ["--data.seed=1", "--data.test_share=0.5", "--data.val_share=0.5", "--trainer.max_epochs=1"]
    assert (
        mer("fit", "--config=cba", f"--model.start_from={run}", *data, *split, "--run_dir", tmp_path / "on")
        == 0
    )
    assert stems(tmp_path / "on") <= stems(run)
    assert stems(tmp_path / "on", "validation.csv") <= stems(run) | stems(run, "validation.csv")
    # The record of the first training travels on with the second.
    assert mer("evaluate", "--model", tmp_path / "on", *data, "--run_dir", tmp_path / "again") == 0
    assert stems(tmp_path / "again") == stems(tmp_path / "on")


def write_lists(folder, **parts):
    folder.mkdir(exist_ok=True)
    for part, names in parts.items():
        (folder / f"{part}.txt").write_text("\n".join(sorted(names)))
    return f"--data.split={folder}"


def test_validation_clips_that_were_all_trained_on_get_no_score(run, folder, tmp_path):
    trained = sorted(set(map(str, range(30))) - stems(run) - stems(run, "validation.csv"))
    split = write_lists(tmp_path / "lists", train=trained[4:], val=trained[:4], test=stems(run))
    options = [
        f"--model.start_from={run}",
        f"--data.root={folder / 'wav.csv'}",
        "--trainer.max_epochs=1",
        split,
    ]
    assert mer("fit", "--config=cba", *options, "--run_dir", tmp_path / "run") == 0
    assert "test/score" in scores(tmp_path / "run") and "val/score" not in scores(tmp_path / "run")
    assert rescore("validate", run, tmp_path / "validated", split) == 1
    assert not (tmp_path / "validated").exists()


def test_a_plain_trainer_leaves_seen_clips_out_and_resumes_no_other_split(run, folder):
    task = ClipTask.load_from_checkpoint(run / "checkpoints" / "best.ckpt")
    data = EmotionData(root=str(folder / "mp3.csv"), scale=(1, 9), seed=1, test_share=0.7)
    trainer = Trainer(accelerator="cpu", logger=False, enable_checkpointing=False, max_epochs=3)
    trainer.test(task, datamodule=data, verbose=False)
    assert {clip.path.stem for clip in task.predictions["test"][0].clips} <= stems(run)
    with pytest.raises(MerError, match="cannot be resumed"):
        trainer.fit(task, datamodule=data, ckpt_path=run / "checkpoints" / "last.ckpt")


@pytest.mark.parametrize(
    ("option", "words"), [("--data.seed=1", "the training clips"), ("--model.lr=0.5", "another model.lr")]
)
def test_resuming_elsewhere_takes_no_other_split_or_rate(run, folder, tmp_path, capsys, option, words):
    resume = f"--ckpt_path={run / 'checkpoints' / 'last.ckpt'}"
    assert fit(folder / "wav.csv", tmp_path / "run", resume, option, epochs=3) == 1
    assert words in capsys.readouterr().err and not (tmp_path / "run").exists()
    assert fit(folder / "wav.csv", tmp_path / "run", resume, epochs=3) == 0
    assert stems(tmp_path / "run") == stems(run)


def test_resuming_in_place_after_the_lists_were_edited_is_refused(folder, tmp_path, capsys):
    names = list(map(str, range(30)))
    split = write_lists(tmp_path / "lists", train=names[:20], val=names[20:25], test=names[25:])
    assert fit(folder / "wav.csv", tmp_path / "run", split) == 0
    before = scores(tmp_path / "run")
    write_lists(tmp_path / "lists", train=names[10:], val=names[5:10], test=names[:5])
    resume = f"--ckpt_path={tmp_path / 'run' / 'checkpoints' / 'last.ckpt'}"
    assert fit(folder / "wav.csv", tmp_path / "run", split, resume, epochs=3) == 1
    assert "the test clips" in capsys.readouterr().err and scores(tmp_path / "run") == before


def test_a_group_that_was_seen_earns_a_note_under_a_given_split_and_is_left_out_under_a_drawn_one(
    folder, tmp_path
):
    table = pd.read_csv(folder / "wav.csv").assign(group=[f"song {n // 2}" for n in range(30)])
    table["file"] = f"{folder}/" + table["file"]
    table[::2].to_csv(tmp_path / "halves.csv", index=False)
    assert fit(tmp_path / "halves.csv", tmp_path / "run") == 0

    table[1::2].assign(split=["train"] * 5 + ["val"] * 2 + ["test"] * 8).to_csv(
        tmp_path / "t.csv", index=False
    )
    assert rescore("test", tmp_path / "run", tmp_path / "given", f"--data.root={tmp_path / 't.csv'}") == 0
    assert len(stems(tmp_path / "given")) == 8
    assert "share their group" in (tmp_path / "given" / "report.html").read_text()

    table.to_csv(tmp_path / "t.csv", index=False)
    options = [f"--data.root={tmp_path / 't.csv'}", "--data.test_share=0.8", "--data.seed=1"]
    assert rescore("test", tmp_path / "run", tmp_path / "drawn", *options) == 0
    assert set(predictions(tmp_path / "drawn")["group"]) <= set(predictions(tmp_path / "run")["group"])


def test_runs_with_other_validation_clips_are_not_ranked_together(run, folder, in_tmp, capsys):
    others = sorted(set(map(str, range(30))) - stems(run))
    split = write_lists(in_tmp / "lists", train=others[5:], val=others[:5], test=stems(run))
    assert fit(folder / "wav.csv", in_tmp / "other", split) == 0
    assert mer("compare", run, in_tmp / "other") == 0
    printed = capsys.readouterr().out
    assert "since their validation clips or their labels differ" in printed and "\n2. " in printed


def test_a_study_reuses_no_run_whose_table_audio_or_recipe_has_changed(folder, tmp_path, capsys):
    own = shutil.copytree(folder, tmp_path / "data", ignore=shutil.ignore_patterns("run", "*.mp3"))
    network = {"class_path": "mer.nn.cba.CBA", "init_args": {"backbone": "none", "layers": 0}}
    recipe = {"model": {"class_path": "ClipTask", "init_args": {"network": network, "lr": 0.01}}}
    (own / "recipe.yaml").write_text(yaml.safe_dump(recipe))
    (own / "s.yaml").write_text(json.dumps({"recipe": "recipe.yaml", "variations": [{"name": "only"}]}))
    options = [f"--data.root={own / 'wav.csv'}", "--trainer.max_epochs=1", "--trainer.accelerator=cpu"]
    command = ["study", own / "s.yaml", *options, "--run_dir", tmp_path / "out"]
    assert mer(*command) == 0
    changes = {
        "wav.csv": (lambda old: old.replace(b"valence,arousal", b"arousal,valence"), "the data"),
        "3.wav": (lambda old: old[:-2000], "the data"),
        "recipe.yaml": (lambda old: old.replace(b"0.01", b"0.02"), "model.lr"),
    }
    for name, (change, words) in changes.items():
        old = (own / name).read_bytes()
        (own / name).write_bytes(change(old))
        capsys.readouterr()
        assert mer(*command) == 1
        assert f"differs in {words}" in capsys.readouterr().err
        (own / name).write_bytes(old)
    assert mer(*command, "--trainer.max_epochs=2") == 1
    assert "differs in trainer.max_epochs" in capsys.readouterr().err
    assert mer(*command) == 0
    assert "0 of 1 runs to do" in capsys.readouterr().err


@pytest.mark.parametrize("way", ["network", "network's state", "task's state", "checkpoint's state"])
def test_the_record_follows_the_weights_into_a_new_task(run, folder, way):
    path = run / "checkpoints" / "best.ckpt"
    old = ClipTask.load_from_checkpoint(path)
    task = ClipTask(network=old.network if way == "network" else CBA(**old.network.settings))
    task.build(old.spec)
    if way == "network's state":
        task.network.load_state_dict(old.network.state_dict())
    elif way == "task's state":
        task.load_state_dict(old.state_dict())
    elif way == "checkpoint's state":
        task.load_state_dict(torch.load(path)["state_dict"], strict=False)
    data = EmotionData(root=str(folder / "wav.csv"), scale=(1, 9), seed=1, test_share=0.7)
    trainer = Trainer(accelerator="cpu", logger=False, enable_checkpointing=False, max_epochs=1)
    trainer.fit(task, datamodule=data)
    trainer.test(task, datamodule=data, verbose=False)
    assert {clip.path.stem for clip in task.predictions["test"][0].clips} <= stems(run)


def test_a_seen_song_earns_a_note_even_where_each_table_has_it_once(folder, tmp_path, capsys):
    table = pd.read_csv(folder / "wav.csv").assign(song=[f"Song {n // 2}" for n in range(30)])
    table["file"] = f"{folder}/" + table["file"]
    table[::2].to_csv(tmp_path / "verses.csv", index=False)
    table[1::2].to_csv(tmp_path / "choruses.csv", index=False)
    assert fit(tmp_path / "verses.csv", tmp_path / "run") == 0
    assert mer("evaluate", "--model", tmp_path / "run", f"--data.root={tmp_path / 'choruses.csv'}") == 0
    assert f"{15 - len(stems(tmp_path / 'run'))} clips share their group" in "".join(capsys.readouterr())


def test_start_from_does_not_drop_finetune_in_silence(run, folder, tmp_path, capsys):
    options = [f"--data.root={folder / 'wav.csv'}", f"--model.start_from={run}"]
    assert mer("fit", "--config=cba", "--config=finetune", *options, "--run_dir", tmp_path / "run") == 1
    assert "`finetune` cannot apply" in capsys.readouterr().err
