import pytest
import torch
import yaml

from mer.cli.recipes import CONF
from tests.support import SMALL, mer, predictions, scores, small

pytestmark = pytest.mark.usefixtures("unrendered")

COLUMNS = {
    "cba": "id group fold valence valence_pred arousal arousal_pred "
    "valence_low valence_high arousal_low arousal_high",
    "enmi": "id group fold time step valence valence_pred arousal arousal_pred",
    "enmi_audio": "id group fold time valence valence_pred arousal arousal_pred "
    "valence_low valence_high valence_song_low valence_song_high "
    "arousal_low arousal_high arousal_song_low arousal_song_high",
    "sa_bilstm": "id group fold label label_pred NA_probability high_probability low_probability",
}


def test_quickstart_beats_the_mean_and_says_that_its_data_is_synthetic(in_tmp, capsys):
    assert mer("fit", "--config", "quickstart") == 0
    (run,) = (in_tmp / "runs").iterdir()
    found, printed = scores(run), capsys.readouterr().out
    for target in ("valence", "arousal"):
        assert found[f"test/{target}/rmse"] < 0.6 * found[f"baseline/mean/{target}/rmse"]
    assert "synthetic" in printed
    assert printed.strip().endswith("report.html")


@pytest.mark.parametrize("recipe", SMALL)
def test_run_folder(trained, recipe):
    run = trained(recipe)
    table = predictions(run)
    assert list(table) == COLUMNS[recipe].split()
    assert not table.duplicated([name for name in ("id", "time", "step") if name in table]).any()
    assert not set(table["group"]) & set(predictions(run, "validation.csv")["group"])
    assert isinstance(scores(run)["val/score"], float)
    assert "data:image/png" in (run / "report.html").read_text()
    assert {path.suffix for path in (run / "model").iterdir()} == {".json", ".safetensors"}
    for name in ("best", "last"):
        assert torch.load(run / "checkpoints" / f"{name}.ckpt", weights_only=True)["state_dict"]


@pytest.mark.parametrize("recipe", SMALL)
def test_saved_config_repeats_the_run(trained, recipe, tmp_path):
    assert mer("fit", "--config", trained(recipe) / "config.yaml", "--run_dir", tmp_path) == 0
    assert scores(tmp_path) == scores(trained(recipe))


@pytest.mark.parametrize(
    "options",
    [
        "finetune=true",
        "finetune=true squeeze=false",
        "squeeze=false views=0 standardize=false",
        "train_frontend=true",
        "frontend=cqt",
        "frontend=gammatone",
        "backbone=test_vit",
    ],
)
def test_cba_settings_change_the_result(trained, options):
    run = trained("cba", *(f"--model.network.{option}" for option in options.split()))
    assert scores(run)["test/arousal/rmse"] != scores(trained("cba"))["test/arousal/rmse"]


def test_cba_can_classify(data, tmp_path):
    options = ["--model=ClassTask", "--model.network=mer.nn.cba.CBA", *SMALL["cba"], "--trainer.max_epochs=1"]
    assert mer("fit", *options, f"--data.root={data / 'classes.csv'}", "--run_dir", tmp_path) == 0
    assert set(predictions(tmp_path)["label_pred"]) <= {"low", "NA", "high"}


def test_sweep_drives_fit_by_a_validation_score(data, tmp_path):
    sweep = yaml.safe_load((CONF / "sweeps" / "cba.yaml").read_text())
    drawn = [f"--{name}={rule.get('min') or rule['values'][0]}" for name, rule in sweep["parameters"].items()]
    assert sweep["command"][1:4] == ["fit", "--config=cba", "--config=wandb"]
    assert mer("fit", *small("cba", data), *drawn, "--run_dir", tmp_path) == 0
    assert sweep["metric"]["name"].startswith("val/")
    assert sweep["metric"]["name"] in scores(tmp_path)


@pytest.mark.parametrize(
    "options",
    [
        "precision=bf16-mixed gradient_clip_val=1",
        "max_epochs=-1 max_steps=3",
        "max_epochs=-1 max_time=00:00:00:01",
    ],
)
def test_lightnings_own_options_work(trained, options):
    assert (
        0
        <= scores(trained("sa_bilstm", *(f"--trainer.{option}" for option in options.split())))["test/score"]
        <= 1
    )
