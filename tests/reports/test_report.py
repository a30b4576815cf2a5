import re
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest

from mer.reports.figures import write_figures
from mer.reports.plots import run_plots
from mer.runs.folder import RunFolder
from tests.support import SMALL, predictions


@pytest.mark.parametrize("recipe", SMALL)
def test_each_figure_of_the_page_is_a_pdf_and_an_svg_with_text_and_numbers(trained, recipe):
    run = trained(recipe)
    figures, page = sorted((run / "figures").glob("*.pdf")), (run / "report.html").read_text()
    assert len(figures) == page.count("data:image/png") and "Largest errors" in page
    for path in figures:
        pdf = path.read_bytes()
        assert b"/FontFile2" in pdf and b"/Type3" not in pdf
        assert round(float(re.search(rb"/MediaBox \[ 0 0 ([\d.]+)", pdf)[1]) / 72 * 25.4) in (84, 175)
        assert ElementTree.parse(path.with_suffix(".svg")).findall(".//{*}text")
        assert len(pd.read_csv(path.with_suffix(".csv")))
    assert len(pd.read_csv(run / "figures" / "permutation-importance.csv")["features"].unique()) >= 3


def test_a_cross_validations_figures_and_methods_are_those_of_all_its_folds(trained):
    run = trained("cba", "--folds=3", command="crossval")
    drawn = pd.read_csv(run / "figures" / "predicted-against-true.csv")
    np.testing.assert_allclose(drawn["arousal_pred"], predictions(run)["arousal_pred"])
    assert pd.read_csv(run / "figures" / "permutation-importance.csv").eval("low <= high").all()
    methods, torch = (run / "methods.txt").read_text(), RunFolder(run).record()["versions"]["torch"]
    for fact in ("clips.csv", "23 clips were tested in 3 folds", "test_resnet", "mean absolute error", torch):
        assert fact in methods
    assert "Its backbone test_resnet was frozen, with random weights." in methods
    assert "AdamW (learning rate 0.001, weight decay 0, batches of 8, seed 0) for 2 epochs" in methods


def test_users_names_stay_text_in_a_figures_files(trained, tmp_path):
    outcome, name = RunFolder(trained("cba")).outcome(), "=$曲\x01<b>"
    outcome.details["attention"][0]["id"] = name
    plots = run_plots(outcome, {}, pd.DataFrame())
    write_figures(tmp_path, (pair for pair in plots if pair[0].startswith("Attention")))
    texts = ElementTree.parse(tmp_path / "attention-over-time.svg").findall(".//{*}text")
    assert "=$曲 <b>" in [text.text for text in texts]
    assert pd.read_csv(tmp_path / "attention-over-time.csv")["id"][0] == f"'{name}"
