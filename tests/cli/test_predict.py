import io
import json
import os
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from safetensors.numpy import load_file

import mer as package
from mer.audio import decode
from mer.inference import streaming
from mer.paths import FIRST_PACKAGED
from tests.audio.samples import lock
from tests.support import RATE, encode, mer, music, scores, write_wav


@pytest.fixture
def songs(in_tmp):
    for number, name in enumerate(("b/2.wav", "a/1.WAV", "=SUM(A1).wav")):
        write_wav(in_tmp / "songs" / name, music(4 - number, number))
    return "songs"


def read(capsys):
    captured = capsys.readouterr()
    return pd.read_csv(io.StringIO(captured.out)), captured.err


def cut_in_half(path):
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    return path


def test_formats_agree_and_the_table_names_its_scale(songs, capsys):
    assert mer("predict", songs, "--format", "csv") == 0
    table, _ = read(capsys)
    assert list(table) == ["file", "valence", "arousal", "quadrant", "seconds"]
    assert list(table["file"]) == ["songs/=SUM(A1).wav", "songs/a/1.WAV", "songs/b/2.wav"]
    assert mer("predict", songs, "--format", "json", "--curve") == 0
    records = json.loads(capsys.readouterr().out)
    assert [record["valence"] for record in records] == list(table["valence"])
    assert records[0]["curve"]["time"] == [0.5, 1, 1.5, 2]
    assert np.mean(records[0]["curve"]["arousal"]) == pytest.approx(records[0]["arousal"], abs=1e-5)
    assert mer("predict", songs) == 0
    header, first, *_ = capsys.readouterr().out.splitlines()
    assert "valence (-1 to 1)" in header and first.endswith(records[0]["quadrant"])


def test_a_formula_as_a_name_stays_text(songs, capsys, monkeypatch):
    monkeypatch.chdir(songs)
    assert mer("predict", "=SUM(A1).wav", "--format", "csv") == 0
    assert read(capsys)[0]["file"][0] == "'=SUM(A1).wav"


def test_bad_files_are_named_and_the_others_done(songs, in_tmp, capsys):
    (in_tmp / songs / "a" / "bad.mp3").write_text("words")
    write_wav(in_tmp / songs / "quiet.wav", np.zeros(RATE))
    assert mer("predict", songs, "gone.mp3", "songs/b/2.wav", "--format", "csv") == 1
    table, errors = read(capsys)
    assert table["valence"].notna().tolist() == [True, True, True, False]
    assert all(
        words in errors for words in ("bad.mp3: not audio", "gone.mp3: no such file", "quiet.wav: silent")
    )


def test_output_and_plots_replace_nothing_unless_asked(songs, in_tmp):
    (in_tmp / "out.csv").write_text("mine")
    assert mer("predict", songs, "--output", "out.csv") == 1
    assert (in_tmp / "out.csv").read_text() == "mine"
    (in_tmp / "1.png").write_text("mine")
    assert mer("predict", "songs/a", "--output", "out.csv", "--overwrite", "--curve", "--plot", ".") == 0
    assert list(pd.read_csv("out.csv")) == ["file", "time", "valence", "arousal", "quadrant"]
    assert (in_tmp / "1.png").read_text() == "mine"
    assert (in_tmp / "1-2.png").read_bytes().startswith(b"\x89PNG")


def test_a_class_model_gives_probabilities_and_no_curve(songs, trained, capsys):
    run = trained("sa_bilstm")
    capsys.readouterr()
    assert mer("predict", songs, "--model", run, "--format", "csv", "--plot", "plots") == 0
    assert list(read(capsys)[0]) == ["file", "label", "NA", "high", "low", "quadrant", "seconds"]
    assert mer("predict", songs, "--model", run, "--curve") == 1


def test_the_packaged_model_needs_no_torch(songs):
    code = "import sys; from mer.cli.main import main; assert main(sys.argv[1:]) == 0 and 'torch' not in sys.modules"
    assert subprocess.run([sys.executable, "-c", code, "predict", songs]).returncode == 0


def test_the_packaged_model_says_that_it_uses_no_other_device(songs, capsys):
    assert mer("predict", songs) == 0
    expected = capsys.readouterr().out
    assert mer("predict", songs, "--device=cuda") == 0
    found = capsys.readouterr()
    assert found.out == expected and "the device cuda is not used" in found.err


def test_chunks_change_nothing_for_a_network_of_known_reach(monkeypatch):
    song = np.concatenate([music(10, seed, level=0.04 * (1 + seed)) for seed in range(5)])
    model = package.load(FIRST_PACKAGED, device="cpu")
    whole = model.predict(song, RATE).curve
    monkeypatch.setattr(streaming, "CHUNK_STEPS", 40)
    np.testing.assert_allclose(model.predict(song, RATE).curve, whole, atol=5e-3)


def test_silence_inside_a_song_leaves_the_rest_right():
    model, song = package.load(), music(40)
    plain, broken = (
        model.predict(audio, RATE) for audio in (song, np.insert(song, 20 * RATE, np.zeros(30 * RATE)))
    )
    assert np.isnan(broken.curve[:, 0]).tolist() == [False] * 40 + [True] * 60 + [False] * 40
    assert broken.values == pytest.approx(plain.values, abs=0.05)


def test_real_songs_rate_alike_in_any_encoding(real_data, tmp_path):
    forms = [
        ("wav", "pcm_s16le", 22050, 1),
        ("wav", "pcm_s24le", 96000, 2),
        ("mp3", "libmp3lame", 44100, 2),
        ("opus", "libopus", 48000, 1),
    ]
    for song in sorted((real_data / "deam" / "MEMD_audio").iterdir())[::17]:
        files = [
            encode(
                tmp_path / f"{rate}.{end}",
                np.tile(decode(song, rate)[: 20 * rate], (channels, 1)),
                rate,
                codec,
            )
            for end, codec, rate, channels in forms
        ]
        assert (
            np.ptp([list(found.values.values()) for found in package.load().predict(files)], axis=0).max()
            <= 0.05
        )


def test_evaluation_knows_the_songs_whose_excerpts_the_packaged_model_heard(real_data, tmp_path):
    options = ["--data.source=deam", f"--data.root={real_data / 'deam'}", "--data.skip_missing=true"]
    assert mer("evaluate", *options, "--run_dir", tmp_path) == 0
    held_out = set((real_data / "splits" / "deam_music2emo" / "test.txt").read_text().split())
    fresh = held_out & {path.stem for path in (real_data / "deam" / "MEMD_audio").iterdir()}
    assert (scores(tmp_path)["clips/scored"], scores(tmp_path)["clips/seen"]) == (len(fresh), 50 - len(fresh))


@pytest.mark.parametrize(
    ("recipe", "table"), [("cba", "clips.csv"), ("enmi_audio", "curves.csv"), ("sa_bilstm", "classes.csv")]
)
def test_training_can_start_from_the_packaged_model(data, tmp_path, recipe, table):
    options = [f"--data.root={data / table}", "--model.start_from=packaged", "--trainer.max_epochs=1"]
    assert mer("fit", "--config", recipe, *options, "--run_dir", tmp_path) == 0
    model = package.load(tmp_path)
    assert model.card.class_path == package.load().card.class_path
    assert np.isfinite(list(model.predict(music(2), RATE).values.values())).all()


def test_a_failed_prediction_loses_nothing(songs, in_tmp):
    song = in_tmp / songs / "b" / "2.wav"
    before = song.read_bytes()
    (in_tmp / "out.csv").write_text("mine")
    (in_tmp / "bad.mp3").write_text("words")
    assert mer("predict", song, "--output", song, "--overwrite") == 1
    assert mer("predict", "bad.mp3", "--output", "out.csv", "--overwrite") == 1
    assert (song.read_bytes(), (in_tmp / "out.csv").read_text()) == (before, "mine")


def test_a_quadrant_needs_a_stated_scale(trained):
    assert package.load(trained("cba")).predict(music(1), RATE).quadrant is None
    assert package.load(trained("cba", "--data.scale=[1,9]")).predict(music(1), RATE).quadrant


@pytest.mark.parametrize("recipe", [None, "cba"])
def test_other_processes_give_the_same_rows_in_the_same_order(
    songs, in_tmp, trained, capsys, monkeypatch, recipe
):
    command = ["predict", songs, "--format=csv", *(["--model", trained(recipe)] if recipe else [])]
    (in_tmp / songs / "a" / "bad.mp3").write_text("words")
    cut_in_half(in_tmp / songs / "b" / "2.wav")
    capsys.readouterr()
    assert mer(*command) == 1
    alone = capsys.readouterr()
    assert "2.wav: only 2.0 s play" in alone.err
    monkeypatch.setattr("mer.workers._BYTES_WORTH_PROCESSES", 0)
    assert mer(*command) == 1
    assert capsys.readouterr() == alone


def test_a_cut_file_is_rated_with_a_note(tmp_path, capsys):
    path = cut_in_half(write_wav(tmp_path / "a.wav", music(6)))
    assert mer("predict", path, "--format", "json") == 0
    (record,) = json.loads(capsys.readouterr().out)
    assert record["note"] == "only 3.0 s play, of the 6.0 s that its header states"
    assert record["valence"] == pytest.approx(package.load().predict(music(3), RATE).valence, abs=0.01)


def test_an_array_with_an_inverted_channel_is_rated_as_the_upright_one():
    model, song = package.load(), music(3)
    assert model.predict(np.stack([song, -song], 1), RATE).values == model.predict(song, RATE).values


def test_a_folder_that_cannot_be_read_is_named_and_the_others_done(songs, monkeypatch, capsys):
    lock(monkeypatch, "songs/a")
    assert mer("predict", songs, "--format", "csv") == 1
    table, errors = read(capsys)
    assert list(table["file"]) == ["songs/=SUM(A1).wav", "songs/b/2.wav"]
    assert errors == "mer: songs/a: this folder cannot be read (Permission denied).\n"
    assert mer("predict", "songs/a") == 1
    assert capsys.readouterr().err == errors
    with pytest.raises(package.MerError, match="songs/a: this folder"):
        package.load().predict(songs)


def test_output_goes_through_a_link(songs, in_tmp):
    (in_tmp / "out.csv").symlink_to("elsewhere/real.csv")
    for path, options, rows in ((songs, [], 3), ("songs/a", ["--overwrite"], 1)):
        assert mer("predict", path, "--output", "out.csv", *options) == 0
        assert (in_tmp / "out.csv").is_symlink() and len(pd.read_csv("elsewhere/real.csv")) == rows
    song = in_tmp / songs / "b" / "2.wav"
    (in_tmp / "trap.csv").symlink_to(song)
    assert mer("predict", "songs/a", "--output", "trap.csv", "--overwrite") == 1
    assert song.read_bytes().startswith(b"RIFF")


def test_output_goes_into_a_pipe(songs, in_tmp):
    os.mkfifo("out.csv")
    with open(os.open("out.csv", os.O_RDONLY | os.O_NONBLOCK)) as pipe:
        assert mer("predict", songs, "--output", "out.csv", "--overwrite") == 0
        assert len(pipe.readlines()) == 4 and (in_tmp / "out.csv").is_fifo()


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        (["predict", "α.wav"], rb"\u03b1.wav"),
        (["predict", "α.wav", "--format", "csv"], "α.wav".encode()),
        (["cache"], rb"\u03b1"),
    ],
)
def test_a_windows_1252_console_takes_any_text(in_tmp, monkeypatch, arguments, expected):
    write_wav(in_tmp / "α.wav", music(1))
    monkeypatch.setenv("MER_CACHE", str(in_tmp / "α"))
    monkeypatch.setattr(
        sys, "stdout", console := io.TextIOWrapper(io.BytesIO(), "cp1252", write_through=True)
    )
    assert mer(*arguments) == 0
    assert expected in console.buffer.getvalue()


def test_a_run_of_the_first_packaged_model_goes_on_from_that_model(data, tmp_path):
    """Its config says `packaged`, which now names another network."""
    config = {"start_from": "packaged", "network": {"class_path": "mer.nn.compact.Compact"}}
    config["network"]["init_args"] = {"pretrained": False}
    (tmp_path / "old.yaml").write_text(
        json.dumps({"model": {"class_path": "mer.tasks.ClipTask", "init_args": config}})
    )
    options = [
        "--config",
        tmp_path / "old.yaml",
        f"--data.root={data / 'clips.csv'}",
        "--trainer.max_epochs=1",
    ]
    assert mer("fit", *options, "--run_dir", tmp_path / "run") == 0
    ours, first = (
        load_file(folder / "frozen.safetensors") for folder in (tmp_path / "run/model", FIRST_PACKAGED)
    )
    assert all(np.array_equal(ours[name], first[name]) for name in first)
