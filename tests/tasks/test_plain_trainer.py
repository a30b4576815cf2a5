"""The tasks under a stock `Trainer`, with no command line."""

import re
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
import yaml
from lightning.pytorch import Callback, Trainer, seed_everything
from lightning.pytorch.callbacks import ModelCheckpoint, StochasticWeightAveraging
from torch.utils.data import DataLoader
from torchmetrics import MetricCollection

import mer as package
from mer import tasks
from mer.callbacks import SaveModel
from mer.data.module import EmotionData
from mer.inference.weights import read_tensors
from mer.messages import MerError
from mer.nn.rebuild import rebuild
from mer.nn.sa_bilstm import SABiLSTM
from tests.processes import forked
from tests.support import SMALL, predictions, scores

pytestmark = [pytest.mark.filterwarnings("ignore:::lightning"), pytest.mark.usefixtures("unrendered")]


class OutsideNetwork(SABiLSTM):
    pass


def trainer(**options):
    quiet = {"logger": False, "enable_checkpointing": False, "enable_progress_bar": False}
    return Trainer(**quiet | {"accelerator": "cpu", "enable_model_summary": False} | options)


def by_hand(run):
    """The task and the data of a run's config."""
    config = yaml.safe_load((run / "config.yaml").read_text())
    arguments, network = config["model"]["init_args"], config["model"]["init_args"].pop("network")
    seed_everything(0, verbose=False)
    network = rebuild(network["class_path"], network["init_args"], trust_code=False)
    return task_class(run)(network=network, **arguments), EmotionData(**config["data"])


def task_class(run):
    return getattr(
        tasks, yaml.safe_load((run / "config.yaml").read_text())["model"]["class_path"].split(".")[-1]
    )


@pytest.mark.parametrize("recipe", SMALL)
def test_it_gives_the_commands_model_and_scores(trained, recipe, tmp_path):
    # At this rate the best epoch is not the last.
    run = trained(recipe, "--trainer.max_epochs=5", "--model.lr=0.05")
    (task, data), plain = by_hand(run), trainer(max_epochs=5, callbacks=[SaveModel(tmp_path)])
    plain.fit(task, datamodule=data)
    (found,) = plain.test(task, datamodule=data, verbose=False)
    del found["test/loss"]
    assert (
        found == pytest.approx({key: scores(run)[key] for key in found}, rel=1e-5, abs=1e-5)
        and "test/score" in found
    )
    ours, theirs = (read_tensors(folder / "weights-1.safetensors") for folder in (tmp_path, run / "model"))
    torch.testing.assert_close(ours, theirs, atol=0, rtol=0)
    assert isinstance(task.metrics, MetricCollection) and isinstance(plain.test_dataloaders, DataLoader)


def test_it_ends_with_the_weights_of_the_lowest_validation_loss(trained):
    class Spoil(Callback):
        def on_train_epoch_start(self, trainer, task):
            if trainer.current_epoch == 2:
                task.network.head.bias.data += 5

    (task, data), plain = by_hand(trained("cba")), trainer(max_epochs=3, callbacks=[Spoil()])
    plain.fit(task, datamodule=data)
    (found,) = plain.test(task, datamodule=data, verbose=False)
    assert found["test/score"] == pytest.approx(scores(trained("cba"))["test/score"], abs=1e-6)


def test_a_network_without_epochs_is_fitted_and_refitted(data, monkeypatch):
    from mer.nn.probe import Probe

    def fitted(refit):
        task = tasks.ClipTask(network=Probe([], backbone_share=0), refit=refit)
        module, plain = EmotionData(root=str(data / "clips.csv")), trainer()
        plain.fit(task, datamodule=module)
        assert plain.global_step == 0 and len(task.provenance.trained) == len(task.network.head.anchors)
        return set(labels), module.split

    def prepare(network, train, stock=Probe.prepare):
        labels[:] = [round(network.spec.decode(row.numpy())[0], 3) for batch in train for row in batch.target]
        stock(network, train)

    labels = []
    monkeypatch.setattr(Probe, "prepare", prepare)
    (once, split), (twice, _) = fitted(False), fitted(True)
    train, val = ({round(clip.ratings[0], 3) for clip in part} for part in (split.train, split.val))
    assert (once, twice) == (train, train | val)


@pytest.mark.parametrize("recipe", SMALL)
def test_a_checkpoint_alone_predicts_the_test_items(trained, recipe, tmp_path):
    run = trained(recipe)
    task = task_class(run).load_from_checkpoint(shutil.copy(run / "checkpoints" / "best.ckpt", tmp_path))
    config = yaml.safe_load((run / "config.yaml").read_text())["data"]
    data = EmotionData(**{name: config[name] for name in ("root", "test_share", "val_share")})
    found = torch.cat([batch.flatten(0, -2) for batch in trainer().predict(task, datamodule=data)]).numpy()
    expected = predictions(run)
    if recipe == "sa_bilstm":
        assert [task.spec.classes[number] for number in found.argmax(1)] == expected["label_pred"].tolist()
    elif recipe == "enmi":
        # The table leaves out the steps of a window that pass its song's end.
        assert np.abs(found[:, 1, None] - expected["arousal_pred"].to_numpy()).min(0).max() < 1e-5
    else:
        np.testing.assert_allclose(found[np.isfinite(found[:, 1]), 1], expected["arousal_pred"], atol=1e-4)


def test_a_users_own_checkpoint_loads_and_gets_its_head(trained, tmp_path):
    run, saver = trained("sa_bilstm"), ModelCheckpoint(tmp_path, monitor="val/loss", save_weights_only=True)
    task, data = by_hand(run)
    trainer(max_epochs=2, enable_checkpointing=True, callbacks=[saver]).fit(task, datamodule=data)
    loaded = tasks.ClassTask.load_from_checkpoint(saver.best_model_path, weights_only=True)
    assert loaded.hparams.label_smoothing == 0.1 and loaded.lr == 0.003 and not loaded.classifier.fitted
    (found,) = trainer().test(loaded, datamodule=data, verbose=False)
    torch.testing.assert_close(loaded.state_dict(), task.state_dict())
    assert found["test/score"] == pytest.approx(scores(run)["test/score"])
    with pytest.raises(MerError, match="trained for the job class"):
        tasks.ClipTask.load_from_checkpoint(saver.best_model_path)


def test_a_checkpoint_imports_outside_code_only_if_trusted(data, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "outside", sys.modules[__name__])
    monkeypatch.setattr(OutsideNetwork, "__module__", "outside")
    plain = trainer(max_epochs=1)
    plain.fit(
        tasks.ClipTask(network=OutsideNetwork(hidden=4)), datamodule=EmotionData(root=str(data / "clips.csv"))
    )
    plain.save_checkpoint(tmp_path / "a.ckpt")
    with pytest.raises(MerError, match="not part of mer"):
        tasks.ClipTask.load_from_checkpoint(tmp_path / "a.ckpt")
    assert isinstance(
        tasks.ClipTask.load_from_checkpoint(tmp_path / "a.ckpt", trust_code=True).network, OutsideNetwork
    )


def test_a_subclasss_scheduler_and_a_callback_set_the_rate(data):
    class Halving(tasks.ClipTask):
        def configure_optimizers(self):
            optimizer = torch.optim.SGD(self.network.head.parameters(), 0.4)
            return [optimizer], [torch.optim.lr_scheduler.ExponentialLR(optimizer, 0.5)]

    class Meddle(Callback):
        def on_train_epoch_start(self, trainer, task):
            if trainer.current_epoch == 2:
                trainer.optimizers[0].param_groups[0]["lr"] = 0.007

        def on_before_optimizer_step(self, trainer, task, optimizer):
            rates.append(optimizer.param_groups[0]["lr"])

    rates, module = [], EmotionData(root=str(data / "clips.csv"))
    trainer(max_epochs=3, callbacks=[Meddle()]).fit(Halving(network=SABiLSTM(hidden=4)), datamodule=module)
    assert rates == pytest.approx([0.4, 0.2, 0.007])


def test_weight_averaging_gives_the_mean_and_spares_the_frozen_backbone(trained, data, tmp_path):
    class Watch(Callback):
        def on_train_epoch_start(self, trainer, task):
            heads.append(task.network.head.weight.detach().clone())

    heads, (task, module) = [], by_hand(trained("cba"))
    frozen = {key: value.clone() for key, value in task.network.features.state_dict().items()}
    for key, value in task.network.features.state_dict().items():
        if key.endswith("running_mean"):
            frozen[key] = value.add_(0.1).clone()
    callbacks = [Watch(), StochasticWeightAveraging(0.01, swa_epoch_start=2), SaveModel(tmp_path)]
    trainer(max_epochs=4, callbacks=callbacks).fit(task, datamodule=module)
    torch.testing.assert_close(task.network.head.weight.detach(), torch.stack(heads[1:4]).mean(0))
    torch.testing.assert_close(task.network.features.state_dict(), frozen)
    assert package.load(tmp_path).predict(data / "audio" / "00.wav").arousal


def test_the_manuals_examples_run_as_they_stand(in_tmp):
    docs = Path(__file__).parents[2] / "docs"
    text = (docs / "extending.md").read_text()
    blocks = re.findall(r"```(python|yaml)\n(.*?)```", text, re.DOTALL)
    for _, block in blocks:
        if name := re.match(r"# (\w+\.\w+)\n", block):
            Path(name[1]).write_text(block)
    script = "\n".join(block for kind, block in blocks if kind == "python" and not block.startswith("# "))
    script += re.findall(r"```python\n(.*?)```", (docs / "training.md").read_text(), re.DOTALL)[0]
    script += "\nassert ratings.shape == (len(names), 2)\nfrom mer.cli.main import main"
    for line in re.findall(r"PYTHONPATH=\. mer (.*)", text):
        script += f"\nassert main({line.split()!r}) == 0"
    assert script.count("main([") == 2 and "Trainer(" in script
    from tests.support import music, write_wav

    write_wav(Path("song.mp3"), music(3))
    done = forked(script)
    assert done.returncode == 0, done.stderr
    assert "song.mp3" in done.stdout
