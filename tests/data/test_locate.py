import pytest

from mer.data.locate import locate_audio
from mer.messages import MerError


def locate(root, files, *names):
    for file in files:
        (root / file).parent.mkdir(parents=True, exist_ok=True)
        (root / file).touch()
    return list(locate_audio(root, dict.fromkeys(names, "t.csv, row 2")).values())


@pytest.mark.parametrize(
    ("name", "file"),
    [
        ("audio\\a.wav", "audio/a.wav"),
        ("./audio//a.mp3", "audio/a.opus"),
        ("Audio/A", "audio/a.FLAC"),
        ("caf\u00e9/\u00e9.wav", "cafe\u0301/e\u0301.wav"),
        ("Op. 9 No. 2", "Op. 9 No. 2.mp3"),
        ("7", "007.wav"),
        ("../a", "../a.wav"),
    ],
)
def test_a_name_finds_its_file(tmp_path, name, file):
    assert locate(tmp_path / "root", [file, "7.txt"], name) == [file]


def test_an_absolute_path_under_the_root_becomes_relative(tmp_path):
    assert locate(tmp_path, ["x/a.wav"], str(tmp_path / "x/a.mp3")) == ["x/a.wav"]


def test_a_missing_file_keeps_its_name(tmp_path):
    assert locate(tmp_path, ["a.wav"], "nowhere\\b.wav", "b\0") == ["nowhere/b.wav", "b\0"]


def test_one_listed_file_never_stands_in_for_another(tmp_path):
    names = ["a.wav", "a.mp3", "007", "7"]
    assert locate(tmp_path, ["a.wav", "007.wav"], *names) == ["a.wav", "a.mp3", "007.wav", "7"]


def test_two_files_of_one_stem_need_the_whole_name(tmp_path):
    assert locate(tmp_path, ["a.wav", "a.mp3"], "a.wav") == ["a.wav"]
    with pytest.raises(MerError, match="t.csv, row 2: a may be a.mp3, a.wav"):
        locate(tmp_path, [], "a")
