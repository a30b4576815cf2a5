"""`adapt` and its kin, on the packaged model's features."""

import json

import numpy as np
import pandas as pd
import pytest

import mer as package
from mer.paths import PACKAGED
from mer.targets import Ratings
from tests.support import mer, predictions, scores, write_tags


def seen_by(model):
    return set(json.loads((model / "model.json").read_text())["provenance"]["trained"])


def test_ratings_start_from_the_packaged_answer_and_inherit_what_it_has_seen(data, tmp_path):
    files = sorted((data / "audio").iterdir())
    answers = np.array([song.valence for song in package.load().predict(files)])
    # A listener who agrees with the packaged model, but on another scale.
    table = pd.DataFrame({"file": files, "valence": 5 + (answers - answers.mean()) / answers.std()})
    table.to_csv(tmp_path / "mine.csv", index=False)
    options = ["--config=adapt", f"--data.root={tmp_path / 'mine.csv'}", "--data.scale=[1,9]"]
    assert mer("fit", *options, "--run_dir", tmp_path / "from") == 0
    assert mer("fit", *options, "--model.network.from_packaged=false", "--run_dir", tmp_path / "alone") == 0
    errors = [scores(tmp_path / run)["test/valence/rmse"] for run in ("from", "alone")]
    assert errors[0] < min(errors[1], 0.6 * scores(tmp_path / "from")["baseline/mean/valence/rmse"])
    assert seen_by(PACKAGED) < seen_by(tmp_path / "from" / "model")
    assert not seen_by(PACKAGED) & seen_by(tmp_path / "alone" / "model")
    importance = pd.read_csv(tmp_path / "from" / "figures" / "permutation-importance.csv")
    assert importance.nlargest(1, "importance")["features"].item() == "packaged ratings"
    assert {"timbre", "rhythm", "learnt embedding"} < set(importance["features"])
    assert "packaged ratings" not in (tmp_path / "alone" / "methods.txt").read_text()
    model = package.load(tmp_path / "from")
    for row in predictions(tmp_path / "from").itertuples():
        assert model.predict(tmp_path / row.id).valence == pytest.approx(row.valence_pred, abs=0.02)
    assert "_torch" not in vars(model)
    with (tmp_path / "from" / "model" / "adapted" / "head.onnx").open("ab") as graph:
        graph.write(b"\0")
    with pytest.raises(package.MerError, match=r"head\.onnx is damaged"):
        package.load(tmp_path / "from").predict(files[0])


@pytest.mark.parametrize("recipe", ["adapt_class", "adapt_tags"])
def test_classes_and_tags_take_the_features_alone(data, tmp_path, recipe):
    options = (
        write_tags(data, tmp_path / "t.csv") if "tags" in recipe else [f"--data.root={data / 'classes.csv'}"]
    )
    assert mer("fit", "--config", recipe, *options, "--run_dir", tmp_path / "run") == 0
    assert not seen_by(PACKAGED) & seen_by(tmp_path / "run" / "model")
    assert all(
        0 < value < 1
        for value in package.load(tmp_path / "run").predict(data / "audio/00.wav").values.values()
    )


def test_clips_whose_labels_the_packaged_model_has_learnt_are_not_scored(real_data, tmp_path, capsys):
    table = pd.read_csv(real_data / "deam_excerpts" / "clips.csv").query("split == 'train'")[:12]
    table = table.assign(file=[real_data / "deam_excerpts" / name for name in table.file])
    table[["file", "valence", "arousal"]].to_csv(tmp_path / "deam.csv", index=False)
    assert (
        mer("fit", "--config=adapt", f"--data.root={tmp_path / 'deam.csv'}", "--run_dir", tmp_path / "run")
        == 1
    )
    assert "seen in training" in capsys.readouterr().err


def test_a_run_says_when_its_predictions_hardly_vary():
    spec = Ratings(16000, ("stars", "valence"), ((1, 5),) * 2)
    true = np.random.default_rng(0).uniform(1, 5, (20, 2))
    found = {f"test/{name}": value for name, value in spec.score(3 + (true - 3) * [0.001, 0.5], true).items()}
    (remark,) = spec.remarks(found, "test")
    assert "of stars hardly vary" in remark


def test_clips_that_the_packaged_model_has_learnt_are_refused_before_a_folder_is_made(
    real_data, tmp_path, capsys
):
    files = sorted((real_data / "soundtracks").rglob("*.opus"))[:12]
    pd.DataFrame({"file": files, "valence": range(12)}).to_csv(tmp_path / "mine.csv", index=False)
    options = ["--config=adapt", f"--data.root={tmp_path / 'mine.csv'}", "--run_dir", tmp_path / "run"]
    assert mer("crossval", *options, "--folds=2") == 1
    assert "from_packaged false" in capsys.readouterr().err.splitlines()[-1]
    assert not (tmp_path / "run").exists()
