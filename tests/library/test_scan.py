import os
import shutil
from pathlib import Path

import pandas as pd
import pytest

from mer import MerError
from mer.library.journal import locked
from mer.library.scan import scan
from mer.library.table import read_table
from tests.audio.samples import lock
from tests.library.meter import Meter, notes
from tests.support import mer, write_wav

TABLE = Path("out/moods.csv")
NAMES = ["1.wav", "2.wav", "3.wav"]


@pytest.fixture
def model(in_tmp, monkeypatch):
    for name, peak in (("a/1.wav", 0.1), ("a/2.wav", 0.2), ("b/3.wav", 0.3)):
        write_wav(Path("music", name), notes(peak))
    return Meter().install(monkeypatch)


@pytest.fixture
def scanned(model):
    assert update() == 0 and model.news() == NAMES
    return model


def update(*options, paths=("music",), table=TABLE):
    return mer("predict", *paths, "--output", table, "--update", *options)


def assert_as_fresh(capsys, *options):
    capsys.readouterr()
    mer("predict", "music", "--format=csv", *options)
    assert TABLE.read_text() == capsys.readouterr().out


def test_only_new_and_changed_audio_is_rated(scanned, capsys):
    write_wav(Path("music/a/1.wav"), notes(0.5))
    write_wav(Path("music/a/0.wav"), notes(0.6))
    os.utime("music/a/2.wav", (5, 5))
    os.remove("music/b/3.wav")
    assert update() == 0 and scanned.news() == ["0.wav", "1.wav"]
    assert capsys.readouterr().err.endswith("2 rated, 1 unchanged, 1 dropped.\n")
    assert update() == 0 and scanned.news() == []
    assert_as_fresh(capsys)
    assert sorted(os.listdir("out")) == [".moods.csv.scan", "moods.csv"]


def test_the_last_line_counts_the_files_that_failed(scanned, capsys):
    Path("music/a/4.wav").write_text("no audio")
    assert update() == 1
    assert capsys.readouterr().err.endswith("0 rated, 3 unchanged, 0 dropped, 1 failed.\n")


def test_a_table_made_without_the_option_is_updated_too_and_overwrite_rates_anew(model):
    assert mer("predict", "music", "--output", TABLE) == 0 and model.news() == NAMES
    assert update() == 0 and model.news() == []
    assert mer("predict", "music", "--output", TABLE, "--overwrite") == 0 and model.news() == NAMES


@pytest.mark.parametrize("options", [["--moods", "--intervals"], ["--curve"], []])
def test_rows_of_other_options_or_another_model_are_redone_in_every_folder(scanned, capsys, options):
    scanned.identity = "first" if "--curve" in options else "second"
    assert update(*options, paths=["music/a"]) == 0 and scanned.news() == NAMES
    assert_as_fresh(capsys, *options)
    assert update() == 0
    assert_as_fresh(capsys)


def test_mood_words_and_intervals_come_and_go_without_a_new_rating(scanned, capsys):
    for options in (["--moods"], [], ["--intervals"], ["--moods", "--intervals"]):
        assert update(*options) == 0 and scanned.news() == []
        assert_as_fresh(capsys, *options)
        scanned.news()


@pytest.mark.parametrize("journal", [None, "", "{]\n\0\0", '{"format": 1}\n{"path": 3}'])
def test_without_its_journal_a_table_is_rated_again(scanned, capsys, journal):
    path = Path("out/.moods.csv.scan")
    path.unlink() if journal is None else path.write_text(journal)
    assert update() == 0 and scanned.news() == NAMES
    assert_as_fresh(capsys)


@pytest.mark.parametrize("how", ["missing", "empty", "locked", "link", "mount"])
def test_a_drive_that_is_out_of_reach_loses_no_rows(model, monkeypatch, capsys, how):
    paths = ["music/a", "music/b"] if how in ("missing", "empty") else ["music"]
    folder = "music/b"
    if how == "link":
        os.rename("music/b", folder := "drive")
        os.symlink("../drive", "music/b")
    with monkeypatch.context() as patch:
        if how == "mount":
            patch.setattr(os.path, "ismount", lambda path: path.endswith("music/b"))
        assert update(paths=paths) == 0 and model.news() == NAMES
    before = TABLE.read_text()
    os.rename(folder, "away")
    if how in ("empty", "locked", "mount"):
        os.mkdir(folder)
    with monkeypatch.context() as patch:
        lock(patch, *[folder] * (how == "locked"))
        assert update(paths=paths) == 1 and "music/b" in (said := capsys.readouterr().err)
        assert TABLE.read_text() == before and "0 dropped, 1 kept" in said
        model.identity = "second"
        assert update("--moods", paths=paths) == 1 and model.news() == NAMES[:2]
        assert pd.read_csv(TABLE).iloc[2].dropna().tolist() == ["music/b/3.wav", 0.3, -0.3, "calm", 1]
    os.rename("away", folder)
    assert update("--moods", paths=paths) == 0 and model.news() == NAMES[2:]
    assert_as_fresh(capsys, "--moods")


def test_a_file_that_no_longer_plays_loses_its_row_and_a_table_may_become_empty(scanned, capsys):
    Path("music/a/1.wav").write_text("words")
    assert update() == 1
    assert_as_fresh(capsys)
    assert update("--exclude=*.wav") == 0 and pd.read_csv(TABLE).empty
    assert update("--exclude=a") == 0 and list(pd.read_csv(TABLE)["file"]) == ["music/b/3.wav"]


@pytest.mark.parametrize("options", [["--update"], []])
def test_a_scan_that_is_cut_short_goes_on(model, monkeypatch, capsys, options):
    def two_songs(files, jobs):
        yield from Meter.predict_each(model, files[:2])
        raise KeyboardInterrupt

    command = ["predict", "music", "--output", TABLE, *options]
    with monkeypatch.context() as patch:
        patch.setattr(model, "predict_each", two_songs)
        assert mer(*command) == 130 and "the same command goes on" in capsys.readouterr().err
    with open("out/.moods.csv.scan", "a") as journal:
        journal.write('\n{"path": "/cut')
    assert mer(*command) == 0 and model.news() == NAMES
    assert_as_fresh(capsys)


def test_a_file_that_changes_while_it_is_rated_is_rated_again(model):
    scan("music/b", TABLE, model)
    rate = model.predict_each

    def meanwhile(files, jobs):
        results = list(rate(files))
        write_wav(Path("music/a/1.wav"), notes(0.9, seconds=2))
        return results

    model.predict_each = meanwhile
    assert scan("music", TABLE, model).rated == 2
    model.predict_each = rate
    assert scan("music", TABLE, model).rated == 1 and read_table(TABLE).valence[0] == 0.9


def test_paths_hold_from_any_folder_and_after_a_move(scanned, in_tmp, monkeypatch):
    def files():
        return [str(path.relative_to(root)) for path in read_table(root / TABLE).files]

    root, expected = in_tmp, ["music/a/1.wav", "music/a/2.wav", "music/b/3.wav"]
    monkeypatch.chdir("music/b")
    assert update(paths=["."], table=root / TABLE) == 0
    assert list(pd.read_csv(root / TABLE)["file"]) == [*(str(root / name) for name in expected[:2]), "3.wav"]
    monkeypatch.chdir("/")
    assert files() == expected
    monkeypatch.chdir(root / "music")
    assert update(paths=["."], table=root / TABLE) == 0
    monkeypatch.chdir(root)
    (root := in_tmp / "moved").mkdir()
    for name in ("music", "out"):
        shutil.move(name, root)
    assert files() == expected
    assert update(paths=["moved/music"], table=root / TABLE) == 0
    assert files() == expected and scanned.news() == []


def test_a_spreadsheets_table_keeps_its_users_column_even_for_a_renamed_song(scanned):
    table = pd.read_csv(TABLE).assign(Stars=["=1+1", "", "göd; very"])
    table.to_csv(TABLE, sep=";", decimal=",", index=False, encoding="cp1252", lineterminator="\r\n")
    os.rename("music/b/3.wav", "music/b/4.wav")
    assert update() == 0 and scanned.news() == []
    table.loc[2, "file"] = "music/b/4.wav"
    pd.testing.assert_frame_equal(pd.read_csv(TABLE, keep_default_na=False), table)


def test_any_name_survives_the_table(model, monkeypatch):
    names = [
        " a",
        "'Til",
        "-b",
        "=c",
        "#d",
        'e,"f"',
        "g\nh",
        "i\u200e",
        "e\u0301",
        "j\\k",
        os.fsdecode(b"\xe9"),
    ]
    for name in names:
        shutil.copy("music/a/1.wav", Path("music/b", f"{name}.wav"))
    monkeypatch.chdir("music/b")
    scan(".", "t.csv", model)
    assert sorted(read_table("t.csv").files) == sorted(Path.cwd().glob("*.wav"))
    again = scan(".", "t.csv", model)
    assert (again.rated, again.dropped, again.unchanged) == (0, 0, len(names) + 1)


def test_a_table_of_peoples_ratings_and_one_in_use_are_left_alone(scanned, capsys):
    Path("mine.csv").write_text(text := "file,valence,arousal\nmusic/a/1.wav,7,2\n")
    assert update(table="mine.csv") == 1 and Path("mine.csv").read_text() == text
    with locked(TABLE), pytest.raises(MerError, match="Another scan"):
        scan("music", TABLE, scanned)


def test_a_table_of_curves_is_read_as_its_songs(model):
    write_wav(Path("music/b/3.wav"), notes(0, seconds=2))
    scan("music", TABLE, model, curve=True, moods=True)
    TABLE.write_text(TABLE.read_text() + "Total,9,9,9,,9,9\n")
    table = read_table(TABLE)
    assert table.seconds.tolist() == [1, 1, 2]
    assert table.moods["happy"] == pytest.approx([0.9, 0.8, float("nan")], nan_ok=True)


@pytest.mark.parametrize(
    ("glob", "left"),
    [
        ("a", "3"),
        ("a/", "3"),
        ("a/*", "3"),
        ("*/a/*", "3"),
        ("**/b/**", "12"),
        ("music/a", "3"),
        ("./music/a/1.wav", "23"),
        ("{here}/music/b", "12"),
        ("[12].wav", "3"),
        ("*usi*", "123"),
    ],
)
def test_exclude(model, in_tmp, glob, left):
    assert mer("predict", "music", "--exclude", glob.format(here=in_tmp)) == 0
    assert model.news() == [f"{name}.wav" for name in left]


def test_an_excluded_folder_is_not_listed_and_brackets_stand_for_themselves(model, monkeypatch):
    os.rename("music/a", "music/Album [Live]")
    lock(monkeypatch, "music/Album [Live]")
    assert mer("predict", "music", "--exclude", "Album [Live]/*") == 0 and model.news() == ["3.wav"]
