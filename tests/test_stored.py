"""What users stored with each format version must open in every later release.

`stored/vN` holds runs on `write_data`'s generated clips. Never rewrite them; add a folder for a new version.
`stored/interrupted-v1` stopped in its fourth epoch, and `expected.csv` is what it would have predicted.
`stored/corpora-v2` learnt from two corpora, and its `expected.csv` is what `mer predict` gave.
"""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import mer as package
from mer.tasks import ClassTask, ClipTask
from tests.support import mer, predictions, scores

pytestmark = pytest.mark.usefixtures("unrendered")

STORED = Path(__file__).parent / "stored"
RUNS = sorted(STORED.glob("v*/*"))


@pytest.mark.parametrize("run", RUNS, ids=lambda run: f"{run.parent.name}/{run.name}")
def test_a_stored_run_compares_and_its_model_gives_the_stored_predictions(run, data, tmp_path):
    assert mer("compare", run, "--output", tmp_path / "page.html") == 0
    model = package.load(run, device="cpu")
    for name, rows in predictions(run).groupby("id"):
        found = model.predict(data / name).to_frame()
        if "label_pred" in rows:
            assert found["label"].tolist() == rows["label_pred"].tolist()
        else:
            target = "loud" if "loud" in rows else "arousal"
            np.testing.assert_allclose(found[target], rows[f"{target}_pred"], atol=2e-3)


@pytest.mark.parametrize(
    "run", [run for run in RUNS if (run / "checkpoints").exists()], ids=lambda run: run.parent.name
)
def test_stored_checkpoints_score_and_resume(run, data, tmp_path):
    copy = shutil.copytree(run, tmp_path / "copy")
    options = ["--config", copy / "config.yaml", f"--data.root={data / 'classes.csv'}"]
    assert (
        mer("test", *options, f"--ckpt_path={copy}/checkpoints/best.ckpt", "--run_dir", tmp_path / "test")
        == 0
    )
    assert scores(tmp_path / "test")["test/score"] == pytest.approx(scores(run)["test/score"])
    more = ["--trainer.max_epochs=3", f"--ckpt_path={copy}/checkpoints/last.ckpt"]
    assert mer("fit", *options, *more, "--run_dir", tmp_path / "more") == 0
    assert predictions(tmp_path / "more")["id"].tolist() == predictions(run)["id"].tolist()
    assert ClassTask.load_from_checkpoint(copy / "checkpoints" / "best.ckpt").classifier.fitted


def test_an_interrupted_run_goes_on_with_the_split_that_it_had(data, tmp_path):
    """Its table has a `song_id` column, by which today's default would group."""
    run, own = (
        shutil.copytree(STORED / "interrupted-v1", tmp_path / "run"),
        shutil.copytree(data, tmp_path / "data"),
    )
    (own / "songs.csv").write_text((own / "clips.csv").read_text().replace("group", "song_id", 1))
    options = ["--config", run / "config.yaml", f"--data.root={own / 'songs.csv'}"]
    expected = predictions(run, "expected.csv")
    assert mer("fit", *options, "--trainer.max_epochs=1", "--run_dir", tmp_path / "new") == 0
    assert (tmp_path / "new/checkpoints/last.ckpt").exists()
    assert set(predictions(tmp_path / "new")["id"]) != set(expected["id"])

    assert (
        mer("test", *options, f"--ckpt_path={run}/checkpoints/best.ckpt", "--run_dir", tmp_path / "test") == 0
    )
    assert predictions(tmp_path / "test")["id"].tolist() == expected["id"].tolist()
    assert mer("fit", *options, f"--ckpt_path={run}/checkpoints/last.ckpt") == 0
    pd.testing.assert_frame_equal(predictions(run)[expected.columns], expected, atol=2e-3)
    assert mer("fit", *options, f"--ckpt_path={run}/checkpoints/last.ckpt", "--trainer.max_epochs=6") == 0
    assert predictions(run)["id"].tolist() == expected["id"].tolist()


def test_a_stored_model_is_validated_and_not_tested_on_what_it_saw(data, tmp_path):
    run = STORED / "v1" / "sa_bilstm"
    options = [f"--data.root={data / 'classes.csv'}", "--trainer.max_epochs=1", "--trainer.accelerator=cpu"]
    assert mer("fit", "--config=sa_bilstm", f"--model.start_from={run}", *options, "--run_dir", tmp_path) == 0
    for name in ("predictions.csv", "validation.csv"):
        assert set(predictions(tmp_path, name)["id"]) == set(predictions(run, name)["id"])


def test_a_stored_run_of_two_corpora_compares_and_predicts_on_their_common_scale(data, tmp_path):
    run = STORED / "corpora-v2"
    assert mer("compare", run, "--output", tmp_path / "page.html") == 0
    model = package.load(run, device="cpu")
    for row in predictions(run, "expected.csv").itertuples():
        assert model.predict(data / "audio" / Path(row.file).name).arousal == pytest.approx(
            row.arousal, abs=2e-3
        )
    offsets, _ = ClipTask.load_from_checkpoint(run / "checkpoints" / "best.ckpt").corpus_offsets.terms()
    assert offsets[1, 1] > offsets[0, 1]
