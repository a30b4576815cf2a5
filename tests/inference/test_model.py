import json
import shutil
import subprocess
import sys

import numpy as np
import pytest
import torch

import mer as package
from mer.messages import MerError
from mer.nn.backbone import Backbone
from tests.support import RATE, music, predictions, write_wav


@pytest.mark.parametrize("recipe", ["cba", "enmi_audio", "sa_bilstm"])
def test_prediction_gives_the_runs_own_numbers(trained, data, recipe):
    model = package.load(trained(recipe), device="cpu")
    for name, rows in predictions(trained(recipe)).groupby("id"):
        found = model.predict(data / name).to_frame()
        if recipe == "sa_bilstm":
            assert found["label"].tolist() == rows["label_pred"].tolist()
            assert found[["low", "NA", "high"]].sum(axis=1)[0] == pytest.approx(1)
        else:
            np.testing.assert_allclose(
                found[["valence", "arousal"]], rows[["valence_pred", "arousal_pred"]], atol=1e-4
            )


def test_a_program_that_keeps_its_allocator_gets_the_same_curve_from_small_batches(trained, monkeypatch):
    run, audio, curves, largest = trained("enmi_audio"), music(110), [], []
    for returns in (False, True):
        monkeypatch.setattr("mer.inference.engine.returns_freed_memory", lambda answer=returns: answer)
        model, sizes = package.load(run, device="cpu"), []
        (backbone,) = (module for module in model._torch.modules() if isinstance(module, Backbone))
        backbone.register_forward_pre_hook(lambda _, given, sizes=sizes: sizes.append(len(given[0])))
        curves.append(model.predict(audio, RATE).curve)
        largest.append(max(sizes))
    assert largest[1] < largest[0]
    np.testing.assert_allclose(*curves, atol=1e-5)


@pytest.mark.parametrize("trust_code", [False, True])
def test_a_cross_validation_is_the_mean_of_its_folds(trained, trust_code):
    run = trained("cba", "--folds=3", command="crossval")
    each = [package.load(folder).predict(music(2), RATE).arousal for folder in (run / "folds").iterdir()]
    assert len(set(each)) == 3
    model = package.load(run, trust_code=trust_code)
    assert model.predict(music(2), RATE).arousal == pytest.approx(np.mean(each))
    assert all(member.network.features is model._torch.features for member in model._torch.members)


def test_files_folders_and_arrays_of_any_form_agree(trained, tmp_path):
    model, samples = (
        package.load(trained("enmi_audio")),
        music(3) + np.random.default_rng(0).normal(0, 0.01, 3 * RATE),
    )
    path = write_wav(tmp_path / "a.wav", samples)
    expected = model.predict(str(path))
    assert expected.times.tolist() == [0.5, 1, 1.5, 2, 2.5, 3]
    arrays = [
        samples,
        np.stack([samples] * 2),
        np.stack([samples] * 2, 1),
        (samples * 32767).astype("i2"),
        samples.astype("f2"),
    ]
    for found in [
        *model.predict([path]),
        *model.predict(tmp_path),
        *(model.predict(array, RATE) for array in arrays),
    ]:
        np.testing.assert_allclose(found.curve, expected.curve, atol=0.005)
    for bad, cause in [
        ((samples,), "sample_rate"),
        ((samples * np.nan, RATE), "NaN"),
        ((samples[:0], RATE), "shortest"),
        ((samples, 22.05), "sample rate"),
        ((None,), "takes a path"),
        (((samples * 32767).astype(int), RATE), "depth"),
    ]:
        with pytest.raises(MerError, match=cause):
            model.predict(*bad)


@pytest.mark.parametrize("recipe", ["cba", "sa_bilstm", "enmi_audio"])
def test_silence_has_no_mood_and_a_tenth_of_a_second_has_one(trained, recipe):
    model = package.load(trained(recipe))
    silent = model.predict(np.zeros(2 * RATE), RATE)
    assert set(silent.values.values()) == {None}
    assert (silent.label, silent.quadrant) == (None, None)
    assert "silent" in silent.note
    assert silent.plot().axes
    assert np.isfinite(list(model.predict(music(0.1), RATE).values.values())).all()


def test_padding_with_silence_changes_no_rating(trained):
    model, clip, pause = package.load(trained("cba")), music(2, rate=22050), np.zeros(60000)
    assert model.predict(np.r_[pause, clip, pause], 22050).values == model.predict(clip, 22050).values


def test_a_callers_autocast_changes_no_rating(trained):
    model = package.load(trained("cba"), device="cpu")
    with torch.autocast("cpu", torch.bfloat16):
        values = model.predict(music(2), RATE).values
    assert values == model.predict(music(2), RATE).values


def test_a_forecast_model_is_refused(trained):
    with pytest.raises(MerError, match="past labels"):
        package.load(trained("enmi"))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"format_version": 99}, "format version 99"),
        ({"network": {"class_path": "planted.Network", "init_args": {}}}, "not part of mer"),
        ({"network": {"class_path": "mer.nn.cba.Descriptors", "init_args": {}}}, "not a network"),
        ({"targets": ["one"]}, "damaged"),
        ({"job": None}, "damaged"),
    ],
)
def test_a_model_folder_runs_no_code_and_is_checked(trained, tmp_path, monkeypatch, change, message):
    folder = shutil.copytree(trained("cba") / "model", tmp_path / "model")
    (folder / "planted.py").write_text("raise SystemExit('imported')")
    monkeypatch.syspath_prepend(folder)
    (folder / "model.json").write_text(json.dumps(json.loads((folder / "model.json").read_text()) | change))
    with pytest.raises(MerError, match=message):
        package.load(folder)


def test_loading_imports_no_lightning(trained):
    code = "import mer, sys; mer.load(sys.argv[1]); assert 'lightning' not in sys.modules"
    assert subprocess.run([sys.executable, "-c", code, trained("sa_bilstm")]).returncode == 0
