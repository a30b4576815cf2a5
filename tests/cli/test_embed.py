import os
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

import mer as package
from tests.support import RATE, encode, mer, music, write_wav


@pytest.fixture
def songs(in_tmp):
    for name, samples in {
        "=a": music(4),
        "b": music(4) / 3,
        "c": music(3, 7),
        "silent": np.zeros(RATE),
    }.items():
        write_wav(in_tmp / "songs" / f"{name}.wav", samples)
    return "songs"


def test_a_song_lies_nearest_to_its_quieter_copy_and_silence_is_empty(songs):
    assert mer("embed", songs, "--output", "e.npz") == 0
    stored = np.load("e.npz")
    assert stored["file"].tolist() == [f"songs/{name}.wav" for name in ("=a", "b", "c", "silent")]
    first, copy, other, silent = stored["embedding"]
    assert np.linalg.norm(first - copy) < 0.1 * np.linalg.norm(first - other)
    assert np.isnan(silent).all()
    np.testing.assert_array_equal(package.load().embed("songs/c.wav"), other)
    assert mer("embed", songs, "--output", "e.npz") == 1
    assert mer("embed", songs, "--output", "e.txt") == 1


def test_descriptors_have_names_and_follow_the_sound(songs, monkeypatch):
    monkeypatch.chdir(songs)
    assert mer("embed", "=a.wav", "b.wav", "gone.wav", "--descriptors", "--curve", "--output", "d.csv") == 1
    table = pd.read_csv("d.csv")
    assert list(table) == ["file", "time", *package.load().descriptors]
    assert table.groupby("file")["time"].agg(list).to_dict() == dict.fromkeys(
        ["'=a.wav", "b.wav"], [0.5 * step for step in range(1, 9)]
    )
    loud, quiet = table.groupby("file").mean().to_dict("records")
    assert loud["level"] - quiet["level"] == pytest.approx(20 * np.log10(3), abs=0.05)
    assert loud["centroid"] == pytest.approx(quiet["centroid"], abs=0.05)


@pytest.mark.parametrize("recipe", ["cba", "enmi_audio", "sa_bilstm"])
def test_any_model_embeds_a_file_and_each_step(trained, songs, recipe):
    model = package.load(trained(recipe))
    vectors, steps = (
        np.array(model.embed(songs)),
        model.embed(np.r_[music(2), np.zeros(RATE)], RATE, curve=True),
    )
    assert np.isnan(vectors).all(1).tolist() == [False, False, False, True]
    assert not np.allclose(vectors[0], vectors[2])
    assert steps.shape == (6, vectors.shape[1])
    assert np.isnan(steps[[0, 3, 5], 0]).tolist() == [False, False, True]


def test_descriptors_of_many_files_are_the_packaged_models_whatever_the_model(trained, songs, monkeypatch):
    expected = package.load().embed(songs, descriptors=True)
    monkeypatch.setattr("mer.workers._BYTES_WORTH_PROCESSES", 1)
    np.testing.assert_array_equal(package.load(trained("cba")).embed(songs, descriptors=True), expected)


@pytest.mark.parametrize(("recipe", "in_workers"), [(None, False), (None, True), ("sa_bilstm", False)])
def test_a_cut_off_file_gets_the_note_of_predict(trained, in_tmp, monkeypatch, capsys, recipe, in_workers):
    options = ["--model", trained(recipe)] if recipe else []
    whole = encode(in_tmp / "whole.mp3", music(6), RATE, "libmp3lame").read_bytes()
    (in_tmp / "cut.mp3").write_bytes(whole[: len(whole) // 2])
    note = package.load().predict("cut.mp3").note
    if in_workers:
        monkeypatch.setattr("mer.workers._BYTES_WORTH_PROCESSES", 1)
    capsys.readouterr()
    assert mer("embed", "whole.mp3", "cut.mp3", "--output=e.npz", *options) == 0
    assert "header states" in note and capsys.readouterr().err == f"cut.mp3: {note}.\n"


def test_jobs_limits_the_threads_of_torch(trained, songs):
    code = "import sys; from mer.cli.main import main; main(); print(sys.modules['torch'].get_num_threads())"
    arguments = ["embed", songs, "--model", trained("sa_bilstm"), "--output=e.npz", "--jobs=1"]
    environment = os.environ | {"OMP_NUM_THREADS": "2"}
    assert subprocess.check_output([sys.executable, "-c", code, *arguments], env=environment).split() == [
        b"1"
    ]
    assert len(np.load("e.npz")["embedding"]) == 4


def test_a_clips_embedding_is_what_its_head_takes(trained):
    import torch

    model, clip = package.load(trained("sa_bilstm"), device="cpu"), music(2, rate=22050)
    network = model._torch.members[0].network
    with torch.no_grad():
        from mer.audio import join, stream_array, without_silence
        from mer.nn.layers import full_mask

        rate = model.spec.sample_rate
        samples = torch.tensor(without_silence(join(stream_array(clip, 22050, rate), rate), rate))[None]
        expected = network({name: full_mask(f(samples)) for name, f in network.features.items()}).embedding[0]
    np.testing.assert_allclose(model.embed(clip, 22050), expected, atol=1e-5)
