import errno
import os
import shutil
from dataclasses import replace
from pathlib import Path

import av
import mutagen
import numpy as np
import pytest
from mutagen import id3
from mutagen.flac import Picture
from mutagen.mp4 import MP4Cover

from mer import MerError
from mer.audio import decode
from mer.library.containers import audio_digest
from mer.library.tags import fields_of, write_tags
from tests.library.meter import Meter, notes
from tests.support import RATE, encode, mer, write_wav

CODECS = {"mp3": "libmp3lame", "flac": "flac", "m4a": "aac", "opus": "libopus", "ogg": "flac"}
COVER = bytes(range(256)) * 300
V1 = b"TAG" + b"Old title".ljust(124, b"\0") + b"\x08"


def make(ending, peak=0.2, name="song"):
    return encode(Path(f"{name}.{ending}"), notes(peak), RATE, CODECS[ending])


@pytest.fixture(params=CODECS)
def song(request, in_tmp):
    """With a title and a cover."""
    file = mutagen.File(path := make(request.param))
    if request.param == "mp3":
        file.tags.add(id3.TIT2(3, "Tïtle"))
        file.tags.add(id3.APIC(3, "image/png", 3, "", COVER))
    elif request.param == "m4a":
        file.update({"©nam": "Tïtle", "covr": [MP4Cover(COVER)]})
    elif request.param == "flac":
        file["title"], picture = "Tïtle", Picture()
        picture.data, picture.mime = COVER, "image/png"
        file.add_picture(picture)
    else:
        file.update({"title": "Tïtle", "coverart": COVER.hex()})
    file.save()
    return path


def tags(path):
    """As FFmpeg reads them."""
    with av.open(str(path), metadata_errors="replace") as file:
        found = file.metadata | file.streams.audio[0].metadata
    return {key.upper().replace("TMOO", "MOOD"): value for key, value in found.items()}


def digest(path):
    with path.open("rb") as file:
        return audio_digest(file)


def test_tags_are_added_once_and_all_else_stays(song):
    song.chmod(0o640)
    samples, before, model = decode(song, RATE), dict(mutagen.File(song)), Meter()
    assert write_tags(model.song(song, 0.2))
    assert {"VALENCE": "0.200", "AROUSAL": "-0.200", "MOOD": "happy"}.items() <= tags(song).items()
    assert all(mutagen.File(song)[key] == value for key, value in before.items())
    assert song.suffix in (".opus", ".ogg") or COVER in song.read_bytes()
    np.testing.assert_array_equal(decode(song, RATE), samples)
    assert song.stat().st_mode & 0o777 == 0o640 and os.listdir() == [song.name]
    assert not write_tags(model.song(song, 0.2))
    assert write_tags(model.song(song, 0.9)) and tags(song)["MOOD"] == "sad"
    assert write_tags(model.song(song, 0)) and dict(mutagen.File(song)) == before


@pytest.mark.parametrize(
    ("happy", "sad", "words"), [(0.5, 0.8, ["sad", "happy"]), (0.1, 0.4, ["sad"]), (0.1, 0.2, ["calm"])]
)
def test_the_quadrant_stands_in_where_no_word_fits(happy, sad, words):
    song = replace(Meter().song("a.mp3", 0.2), moods={"happy": happy, "sad": sad})
    assert fields_of(song)["MOOD"] == words


def test_a_mood_that_the_user_wrote_stays(song):
    write_tags(Meter().song(song, 0.2))
    file = mutagen.File(song)
    key, value = {
        ".mp3": ("TMOO", id3.TMOO(3, "mine")),
        ".m4a": ("----:com.apple.iTunes:MOOD", b"mine"),
    }.get(song.suffix, ("mood", "mine"))
    assert key in file
    file[key] = value
    file.save()
    for peak in (0.9, 0.8):
        write_tags(Meter().song(song, peak))
    assert (tags(song)["MOOD"], tags(song)["VALENCE"]) == ("mine", "0.800")


def test_the_digest_follows_the_audio_alone(song):
    assert (
        digest(song) == digest(make(song.suffix[1:], name="bare")) != digest(make(song.suffix[1:], 0.3, "b"))
    )
    whole = song.read_bytes()
    for size in (0, 3, 5, 11, 30, 100):
        song.write_bytes(whole[:size])
        assert len(digest(song)) == 32


def test_a_full_disk_leaves_the_file_whole(song, monkeypatch):
    def fill(source, copy):
        copy.write(source.read(100))
        raise OSError(errno.ENOSPC, "No space left on device")

    before = song.read_bytes()
    monkeypatch.setattr(shutil, "copyfileobj", fill)
    with pytest.raises(MerError, match=f"{song}: .*No space left"):
        write_tags(Meter().song(song, 0.2))
    assert song.read_bytes() == before and os.listdir() == [song.name]


def frame(name, text, version):
    size = (len(text) + 1).to_bytes(3 if version == 2 else 4, "big")
    return name + size + b"\0\0" * (version > 2) + b"\0" + text


@pytest.mark.parametrize("version", [None, 2, 3, 4])
def test_an_mp3_keeps_its_id3_version_its_odd_frames_and_its_id3v1_tag(in_tmp, version):
    id3.delete(path := make("mp3"))
    rest = path.read_bytes() + V1
    named = {b"TT2": b"A/B"} if version == 2 else {b"TIT2": b"A/B", b"TDRC": b"Spring", b"XYZW": b"?"}
    frames = b"".join(frame(name, text, version or 3) for name, text in named.items())
    path.write_bytes(
        (b"ID3" + bytes([version, 0, 0, 0, 0, 0, len(frames)]) + frames if version else b"") + rest
    )
    model = Meter()
    model.moods = ()
    write_tags(model.song(path, 0.2))
    assert (tags(path)["TITLE"], tags(path)["MOOD"]) == ("A/B" if version else "Old title", "calm")
    assert path.read_bytes().endswith(rest) and path.read_bytes()[3] == max(3, version or 4)
    assert version in (None, 2) or frames in path.read_bytes()


def test_files_that_cannot_be_tagged_are_named_and_the_others_done(in_tmp, monkeypatch, capsys):
    Meter().install(monkeypatch)
    make("flac", name="locked").chmod(0o444)
    write_wav(Path("wave.mp3"), notes(0.2))
    before = {path: path.read_bytes() for path in Path().iterdir()}
    Path("store").mkdir()
    Path("z.mp3").symlink_to(make("mp3", name="store/z"))
    Path("store/.partial-1.mer-tags").write_text("left by a kill")
    assert mer("predict", *before, "z.mp3", "--write_tags") == 1
    out, errors = capsys.readouterr()
    assert len(out.splitlines()) == 4 and "locked.flac: no tags" in errors and "wave.mp3: no tags" in errors
    assert all(path.read_bytes() == content for path, content in before.items())
    assert Path("z.mp3").is_symlink() and "VALENCE" in tags("z.mp3") and os.listdir("store") == ["z.mp3"]


@pytest.mark.parametrize("options", [[], ["--output=moods.csv", "--update"]])
def test_a_format_without_tags_gets_one_note_and_is_no_failure(in_tmp, monkeypatch, capsys, options):
    Meter().install(monkeypatch)
    song, waves = make("flac"), [write_wav(Path(f"{peak}.wav"), notes(peak)) for peak in (0.2, 0.3)]
    before = [path.read_bytes() for path in waves]
    for notes_due in (1, 0 if options else 1):
        assert mer("predict", ".", "--write_tags", *options) == 0
        assert capsys.readouterr().err.count("0.2.wav, 0.3.wav: no tags are written") == notes_due
    assert "VALENCE" in tags(song) and [path.read_bytes() for path in waves] == before


@pytest.mark.parametrize("with_table", [True, False])
def test_writing_tags_does_not_make_an_update_rate_again(song, monkeypatch, with_table):
    model, before = Meter().install(monkeypatch), song.read_bytes()
    update = ["predict", ".", "--output=moods.csv", "--update"]
    assert mer(*update) == 0 and song.read_bytes() == before
    assert mer(*(update if with_table else update[:2]), "--write_tags") == 0 and "MOOD" in tags(song)
    assert mer(*update) == 0 and len(model.news()) == 2 - with_table
