import pandas as pd
import pytest
import timm
import yaml

from mer.cli.recipes import CONF
from mer.runs.study import Study
from tests.processes import forked
from tests.support import mer, scores, small, write_data


@pytest.fixture(scope="module")
def few(tmp_path_factory):
    return write_data(tmp_path_factory.mktemp("few"), 18)


def without_twins(path, folder):
    """A copy of the study with one backbone of each family, and fewer values of a number that it varies."""
    study, kinds = yaml.safe_load(path.read_text()), {}
    for variation in study["variations"]:
        settings = variation.get("settings", {})
        if (backbone := settings.get("model.network.backbone", "none")) != "none":
            assert timm.is_model(backbone)
            kinds.setdefault(backbone.rstrip("0123456789"), [variation])
        else:
            form = {key: None if type(value) in (int, float) else value for key, value in settings.items()}
            kinds.setdefault(str(form), []).append(variation)
    # The paper's figures often stand at the second value.
    kept = [variation for alike in kinds.values() for variation in (*alike[:2], *alike[2:][-1:])]
    (copy := folder / path.name).write_text(yaml.safe_dump(study | {"variations": kept}))
    return copy


@pytest.mark.parametrize("path", sorted((CONF / "studies").glob("*.yaml")), ids=lambda path: path.stem)
def test_shipped_study(path, few, tmp_path, tmp_path_factory, unrendered):
    size = ["--model.network.image_size=96", "--model.network.views=0"] * (path.stem == "cba_backbones")
    copy = without_twins(path, tmp_path_factory.mktemp("study"))
    name, path = (path.stem, path) if Study.read(copy) == Study.read(path) else (copy, copy)
    study = Study.read(path)
    assert mer("study", name, *small(study.recipe, few, 1)[2:], *size, "--run_dir", tmp_path) == 0
    table = pd.read_csv(tmp_path / "table.csv", index_col=0, dtype=str).head(len(study.variations))
    assert list(table.index) == [variation.name for variation in study.variations]
    for variation, (_, row) in zip(study.variations, table.iterrows(), strict=True):
        steps = variation.settings.get("data.context", 2) + variation.settings.get("data.horizon", 2)
        if steps > 10:
            assert row["note"].startswith("skipped: A context of")
        else:
            assert pd.notna(row.iloc[0]) or steps > 6
        assert set(map(str, variation.paper.values())) <= set(row)


def test_a_run_starts_its_loader_workers_as_any_program_would():
    code = "import multiprocessing as m; assert m.get_start_method() == m.get_all_start_methods()[0]"
    assert forked(code).returncode == 0


def test_a_failure_stops_no_other_run_and_a_second_call_skips_the_finished(few, tmp_path, capsys):
    variations = [{"name": "bad", "settings": {"model.network.order": 0}}, {"name": "=50% & <b>_\\input{x}"}]
    (tmp_path / "s.yaml").write_text(
        yaml.safe_dump({"recipe": "sa_bilstm", "seeds": [0, 1], "variations": variations})
    )
    command = ["study", tmp_path / "s.yaml", *small("sa_bilstm", few, 1)[2:], "--run_dir", tmp_path / "out"]
    assert mer(*command) == 1
    assert "4 of 4 runs to do" in capsys.readouterr().err
    latex, markdown, csv = ((tmp_path / "out" / f"table.{end}").read_text() for end in ("tex", "md", "csv"))
    assert r"=50\% \& \textless{}b\textgreater{}\_\textbackslash{}input\{x\}" in latex and r"$\pm$" in latex
    assert "failed: The LPC order" in markdown and "<b>" not in markdown
    assert "\n'=50%" in csv
    drawn = pd.read_csv(tmp_path / "out" / "figures" / "study.csv")
    assert drawn["test"].tolist() == pytest.approx(
        [scores(run)["test/label/uar"] for run in sorted((tmp_path / "out").glob("02-*[01]"))]
    )
    assert "=50% &amp; &lt;b&gt;" in (tmp_path / "out" / "figures" / "study.svg").read_text()
    assert mer(*command) == 1
    assert "2 of 4 runs to do" in capsys.readouterr().err
    assert mer(*command, "--model.lr=0.1") == 1
    assert "differs in model.lr" in capsys.readouterr().err
