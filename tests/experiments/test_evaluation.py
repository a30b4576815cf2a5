import numpy as np
import pandas as pd
import pytest

from mer.audio import decode
from tests.support import RATE, TABLES, encode, mer, predictions, scores


@pytest.mark.parametrize("recipe", ["cba", "enmi_audio", "sa_bilstm"])
def test_on_its_own_data_a_model_is_scored_on_its_test_clips_alone(trained, data, tmp_path, recipe):
    run = trained(recipe)
    assert mer("evaluate", "--model", run, "--data.root", data / TABLES[recipe], "--run_dir", tmp_path) == 0
    assert scores(tmp_path)["clips/seen"] == 23 - predictions(run)["id"].nunique()
    columns = [name for name in predictions(run) if name != "group"]
    pd.testing.assert_frame_equal(predictions(tmp_path)[columns], predictions(run)[columns], atol=1e-4)


def test_scales_are_aligned_energy_is_arousal_and_reencoded_clips_count_as_seen(trained, data, tmp_path):
    run, table = trained("cba", "--data.scale=[1,9]"), pd.read_csv(data / "clips.csv")
    own = predictions(run)
    seen = ~table["file"].isin(own["id"])
    table["file"] = [
        encode(tmp_path / f"{i}.mp3", decode(data / name, RATE), RATE, "libmp3lame") if old else data / name
        for i, (name, old) in enumerate(zip(table["file"], seen, strict=True))
    ]
    table[["valence", "arousal"]] = (table[["valence", "arousal"]] - 1) * 12.5
    table.rename(columns={"arousal": "energy"}).to_csv(tmp_path / "t.csv", index=False)
    options = ["--data.root", tmp_path / "t.csv", "--data.scale=[0,100]", "--run_dir", tmp_path / "run"]
    assert mer("evaluate", "--model", run, *options) == 0
    assert scores(tmp_path / "run")["clips/seen"] == seen.sum()
    np.testing.assert_allclose(
        predictions(tmp_path / "run")["energy_pred"], (own["arousal_pred"] - 1) * 12.5, atol=1e-3
    )


def test_data_of_another_kind_is_refused(trained, data, capsys):
    assert mer("evaluate", "--model", trained("cba"), "--data.root", data / "classes.csv") == 1
    assert "the data has classes" in capsys.readouterr().err
