from dataclasses import replace

import numpy as np
import pandas as pd

from mer.experiments.comparison import paired_gap
from mer.experiments.folder import Outcome
from mer.spec import Spec
from tests.support import mer, scores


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


def test_pairing_finds_a_small_steady_gap_and_none_between_equals():
    random = np.random.default_rng(0)
    true, noise = random.normal(size=(2, 60))
    table = pd.DataFrame({"group": np.arange(60), "v": true, "v_pred": true + noise})
    best = Outcome(Spec("clip", 1, ("v",)), {"test": table}, table, {})
    (_, high), p = paired_gap(best, replace(best, parts={"test": table.assign(v_pred=true + 1.05 * noise)}))
    assert high < 0 and p < 0.01
    assert paired_gap(best, best) == ((0, 0), 1)
