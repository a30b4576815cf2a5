"""`mer predict`'s further columns, its standard input, and what it says without the extra `train`."""

import io
import json
import sys
from dataclasses import replace
from pathlib import Path

import pandas as pd
import pytest

import mer as package
from mer.library.rating import with_bar
from tests.audio.test_pipe import Trickle, wav
from tests.library.meter import Meter, notes
from tests.support import RATE, mer, write_wav


@pytest.fixture
def model(in_tmp, monkeypatch):
    write_wav(Path("a.wav"), notes(0.25))
    write_wav(Path("quiet.wav"), notes(0))
    return Meter().install(monkeypatch)


def printed(capsys, *arguments):
    assert mer("predict", *arguments) == 0
    return capsys.readouterr().out


def test_moods_and_intervals_in_every_format(model, capsys):
    options = [".", "--moods", "--intervals"]
    assert (text := printed(capsys, *options, "--format=csv")).splitlines() == [
        "file,valence,arousal,quadrant,seconds,valence_low,valence_high,arousal_low,arousal_high,mood_happy,mood_sad",
        "a.wav,0.25,-0.25,calm,1.0,0.15,0.45,-0.55,0.15,0.75,0.25",
        "quiet.wav,,,,1.0,,,,,,",
    ]
    frame = model.song("a.wav", 0.25).to_frame(moods=True, intervals=True)
    pd.testing.assert_frame_equal(frame, pd.read_csv(io.StringIO(text))[:1])
    header, row, _ = printed(capsys, *options).splitlines()
    assert header.split()[-3:] == ["arousal_high", "happy", "sad"]
    assert row.split() == "a.wav 0.25 -0.25 calm 0.15 0.45 -0.55 0.15 0.75 0.25".split()  # noqa: SIM905
    song, quiet = json.loads(printed(capsys, *options, "--curve", "--format=json"))
    assert (song["moods"]["happy"], song["intervals"]["valence"]) == (0.75, [0.15, 0.45])
    assert (song["curve"]["mood_sad"], quiet["intervals"]["valence"]) == ([0.25, 0.25], None)


def test_each_step_of_a_curve_has_its_quadrant_and_moods(model, capsys):
    lines = printed(capsys, ".", "--curve", "--moods", "--format=csv").splitlines()
    assert lines[0] == "file,time,valence,arousal,quadrant,mood_happy,mood_sad"
    assert lines[2:4] == ["a.wav,1.0,0.25,-0.25,calm,0.75,0.25", "quiet.wav,0.5,,,,,"]


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (". --moods", "no mood words"),
        (". --intervals", "no intervals"),
        (". --update", "--output FILE.csv"),
        (". --update --output a.json", "--output FILE.csv"),
        (". --jobs 0", "from 1 up"),
        (". --live", "reads standard input"),
        (". -", "other paths"),
        ("- --write_tags", "take files"),
        ("- --live --plot p", "whole song"),
    ],
)
def test_what_cannot_be_done_gets_one_line(model, capsys, arguments, words):
    model.moods, model.intervals = (), {}
    assert mer("predict", *arguments.split()) == 1
    out, errors = capsys.readouterr()
    assert not out and words in errors and errors.count("\n") == 1


def test_the_bar_counts_files_and_the_time_left(model, capsys, monkeypatch):
    from tqdm import tqdm

    monkeypatch.setattr("mer.library.rating.progress", lambda *arguments: tqdm(*arguments, mininterval=0))
    assert mer("predict", ".") == 0
    out, errors = capsys.readouterr()
    assert "1/2 [00:0" in errors and "<00:0" in errors and "Rating" not in out


@pytest.mark.parametrize("terminal", [True, False])
def test_a_terminal_shows_the_bar_before_the_first_file_is_done(capsys, monkeypatch, caplog, terminal):
    caplog.set_level("INFO", "mer")
    monkeypatch.setattr("sys.stderr.isatty", lambda: terminal)
    shown = with_bar((capsys.readouterr().err for _ in range(2)), "Rating", 2)
    assert ("0/2" in next(shown)) == terminal


@pytest.mark.parametrize("length", [None, 0, 0x7FFFF000, 0xFFFFFFFF])
def test_standard_input_is_rated_as_the_file(tmp_path, monkeypatch, capsys, length):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(wav(tmp_path, length))))
    (record,) = json.loads(printed(capsys, "-", "--format=json"))
    assert (record["file"], record["seconds"], record["note"]) == ("-", 3, None)
    assert record["arousal"] == pytest.approx(package.load().predict(tmp_path / "a.wav").arousal, abs=1e-6)
    assert mer("predict", "-") == 1 and capsys.readouterr().err == "mer: standard input: the file is empty.\n"


@pytest.mark.parametrize("name", ["live.csv", "live.json"])
def test_live_rows_are_written_while_the_audio_arrives(model, in_tmp, monkeypatch, name):
    def stream(blocks, sample_rate):
        samples = steps = 0
        for block in blocks:
            samples += len(block)
            if samples >= (steps + 1) * sample_rate / 2:
                steps += 1
                yield replace(model.song(None, 0.25, steps / 2), curve=None)
                assert len(Path(name).read_text().splitlines()) == steps + name.endswith("csv")
                assert pipe.tell() / 2 / RATE < steps / 2 + 0.3

    model.stream, pipe = stream, Trickle(wav(in_tmp, 0xFFFFFFFF))
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(pipe))
    assert mer("predict", "-", "--live", "--moods", "--output", name) == 0
    rows = pd.read_csv(name) if name.endswith("csv") else pd.read_json(name, lines=True)
    assert list(rows["time"]) == [0.5, 1, 1.5, 2, 2.5, 3]
    assert set(zip(rows["file"], rows["valence"], rows["quadrant"], strict=True)) == {("-", 0.25, "calm")}


def test_a_command_that_needs_torch_says_what_to_install(monkeypatch, capsys):
    def lacking(*_):
        raise ModuleNotFoundError(name=name)

    monkeypatch.setattr("mer.cli.cache.run", lacking)
    name = "lightning.pytorch"
    assert mer("cache") == 1 and capsys.readouterr().err.endswith('pip install ".[train]"\n')
    name = "another"
    with pytest.raises(ModuleNotFoundError):
        mer("cache")
