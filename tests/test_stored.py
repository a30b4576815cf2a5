"""What users stored with each format version must open in every later release.

`stored/vN` holds runs on `write_data`'s generated clips. Never rewrite them; add a folder for a new version.
"""

import shutil
from pathlib import Path

import numpy as np
import pytest

import mer as package
from tests.support import mer, predictions, scores

RUNS = sorted((Path(__file__).parent / "stored").glob("v*/*"))


@pytest.mark.parametrize("run", RUNS, ids=lambda run: f"{run.parent.name}/{run.name}")
def test_a_stored_run_compares_and_its_model_gives_the_stored_predictions(run, data, tmp_path):
    assert mer("compare", run, "--output", tmp_path / "page.html") == 0
    model = package.load(run, device="cpu")
    for name, rows in predictions(run).groupby("id"):
        found = model.predict(data / name).to_frame()
        if model.spec.classes:
            assert found["label"].tolist() == rows["label_pred"].tolist()
        else:
            np.testing.assert_allclose(found["arousal"], rows["arousal_pred"], atol=2e-3)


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
