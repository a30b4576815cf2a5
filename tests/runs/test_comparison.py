import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from tests.support import mer, predictions, scores


def test_runs_are_ranked_by_validation_with_the_settings_that_differ(trained, tmp_path, capsys):
    runs = [
        trained("cba"),
        trained("cba", "--model.network.finetune=true"),
        trained("cba", "--model.lr=0.01"),
    ]
    capsys.readouterr()
    assert mer("compare", *runs, "--output", tmp_path / "page.html") == 0
    lines = [line for line in capsys.readouterr().out.splitlines() if line.startswith("/")]
    assert [line.split()[0] for line in lines] == [
        str(r) for r in sorted(runs, key=lambda r: -scores(r)["val/score"])
    ]
    assert all("model.lr=" in line and "finetune=" in line and "batch_size" not in line for line in lines)
    assert "data:image/png" in (tmp_path / "page.html").read_text()
    assert mer("compare", *runs, "--output", tmp_path / "page.html") == 1


def test_other_tasks_or_test_items_are_not_ranked_together(trained, in_tmp, capsys):
    for other, why in ((trained("enmi"), "tasks differ"), (trained("cba", "--data.seed=1"), "test items")):
        assert mer("compare", trained("cba"), other) == 0
        printed = capsys.readouterr().out
        assert why in printed and "\n2. " in printed


def test_any_metric_ranks_and_tests_and_the_table_is_written_in_three_formats(trained, tmp_path, capsys):
    runs = [
        trained("cba", *options) for options in ([], ["--model.lr=0.01"], ["--model.network.finetune=true"])
    ]
    # The runs have too few groups to be resampled.
    runs = [shutil.copytree(run, tmp_path / f"run_{number}") for number, run in enumerate(runs)]
    for run in runs:
        predictions(run).assign(group=lambda rows: rows["id"]).to_csv(run / "predictions.csv", index=False)
    command = ["compare", *runs, "--output", tmp_path / "page.html", "--overwrite", "--metric"]
    for metric, keys, sign in (
        ("MAE", ["valence/mae", "arousal/mae"], 1),
        ("arousal/r", ["arousal/pearson"], -1),
    ):
        assert mer(*command, metric) == 0
        table = pd.read_csv(tmp_path / "page_files" / "table.csv")
        val, test = (
            np.array([np.mean([scores(run)[f"{part}/{key}"] for key in keys]) for run in table["run"]])
            for part in ("val", "test")
        )
        assert (np.diff(sign * val) > 0).all()
        np.testing.assert_allclose(table["gap"][1:], test[1:] - test[0])
        assert table["p_holm"].min() == pytest.approx(min(1, 2 * table["p"].min()))
    for name in ("table.md", "table.tex"):
        text = (tmp_path / "page_files" / name).read_text()
        assert r"run\_2" in text and ("settings" in text) == (name == "table.md")
    assert {path.name for path in (tmp_path / "page_files" / "figures").iterdir()} == {
        f"{stem}.{end}" for stem in ("scores", "validation-loss") for end in ("pdf", "svg", "csv")
    }
    for metric, words in (("pearsn", "Did you mean pearson?"), ("test/valence/mae", "never by test")):
        assert mer(*command, metric) == 1 and words in capsys.readouterr().err


def test_it_imports_no_torch_and_replaces_no_folder_of_files(tmp_path):
    run = Path(__file__).parents[1] / "stored" / "v1" / "enmi_audio"
    code = "import sys; from mer.cli.main import main; assert main(sys.argv[1:]) == 0 and 'torch' not in sys.modules"
    command = ["compare", run, "--metric=per_song/mae", "--output", tmp_path / "page.html"]
    subprocess.run([sys.executable, "-c", code, *command], check=True)
    (tmp_path / "page.html").unlink()
    assert mer(*command) == 1
