"""`mer explain`."""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import mer as package
from tests.docs.pages import blocks, read
from tests.support import RATE, mer, music, write_wav

STORED = Path(__file__).parents[1] / "stored" / "v2"


@pytest.fixture
def song(in_tmp):
    return write_wav(Path("song.wav"), np.concatenate([music(4, seed) for seed in range(2)]))


def test_it_needs_neither_torch_nor_scipy_and_replaces_no_picture(song):
    Path("song.png").write_text("mine")
    code = "import sys; sys.modules.update(torch=None, scipy=None); from mer.cli.main import main; sys.exit(main())"
    environment = {"PYTHONPATH": str(Path(package.__file__).parents[1])}
    done = subprocess.run(
        [sys.executable, "-c", code, "explain", song, "--plot", "."],
        capture_output=True,
        text=True,
        check=True,
        env=os.environ | environment,
    )
    assert str(package.load().explain(song)) + "\n" == done.stdout
    starts = [line.split()[0] for line in done.stdout.splitlines() if line]
    assert starts == [
        "song.wav",
        *(w for name in ("valence", "arousal") for w in (name, "up", "down", "learnt", "passages")),
    ]
    assert Path("song.png").read_text() == "mine"
    assert Path("song-2.png").read_bytes().startswith(b"\x89PNG")


def test_json_holds_what_predict_writes_and_what_the_frames_do(song, capsys):
    assert mer("predict", song, "--format=json") == 0
    (predicted,) = json.loads(capsys.readouterr().out)
    assert mer("explain", song, "--format=json") == 0
    (record,) = json.loads(capsys.readouterr().out)
    assert predicted.items() <= record.items()
    explanation, reasons = package.load().explain(song), record["reasons"]["arousal"]
    concepts, passages = (
        explanation.to_frame(passages=p).query("target == 'arousal'") for p in (False, True)
    )
    assert dict(concepts[["concept", "contribution"]].values) == pytest.approx(
        reasons["contributions"], abs=1e-6
    )
    assert passages["effect"].tolist() == pytest.approx(
        [own["effect"] for own in reasons["passages"]], abs=1e-6
    )


@pytest.mark.parametrize(("run", "shown"), [("sa_bilstm", 1), ("cba_tags", 2)])
def test_the_likeliest_class_or_the_strongest_tags_are_shown(song, capsys, run, shown):
    assert mer("explain", song, "--model", STORED / run, "--plot", "pictures") == 0
    values = package.load(STORED / run).predict(song).values
    named = [line.split(",")[0] for line in capsys.readouterr().out.splitlines() if "probability" in line]
    assert named == sorted(values, key=values.get, reverse=True)[:shown]
    assert Path("pictures/song.png").is_file()


def test_a_very_short_clip_has_no_passages(in_tmp, capsys):
    assert mer("explain", write_wav(Path("brief.wav"), music(0.7)), "--model", STORED / "cba") == 0
    text = capsys.readouterr().out
    assert "too little music to compare its parts" in text and "too short to tell its tempo" in text
    assert not package.load().explain("brief.wav").words


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["silence.wav"], "silence.wav: silent, so it has no rating"),
        (["silence.wav", "--model", STORED / "cba"], "silent, so it has no rating"),
        (["silence.wav", "--model", STORED / "enmi_audio"], "silent, so it has no rating"),
        (["noise.wav"], "no music is heard in it"),
        (["click.wav"], "the shortest length"),
        (["text.mp3"], "text.mp3: "),
        (["absent.wav"], "absent.wav"),
        (["."], "is a folder"),
        (["song.wav", "song.wav"], "takes one audio file"),
        (["song.wav", "--plot", "text.mp3"], "--plot takes a folder"),
    ],
)
def test_what_cannot_be_explained_gets_one_line(song, capsys, arguments, message):
    write_wav(Path("silence.wav"), np.zeros(3 * RATE))
    write_wav(Path("noise.wav"), np.random.default_rng(0).normal(0, 0.1, 4 * RATE))
    write_wav(Path("click.wav"), music(0.02))
    Path("text.mp3").write_text("no audio")
    assert mer("explain", *arguments) == 1
    out, error = capsys.readouterr()
    assert not out and error.count("\n") == 1 and message in error


def test_the_manuals_example_runs(song, capsys):
    exec("".join(blocks(read("explaining.md"), "python")), {})
    assert "for average training music" in capsys.readouterr().out
    assert Path("why.png").stat().st_size
