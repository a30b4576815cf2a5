"""A recording that is divided among processes gets exactly the prediction of one pass."""

import numpy as np
import pytest

import mer
from mer.inference import spans
from mer.paths import PACKAGED
from mer.workers import in_order
from tests.support import encode, music, write_wav

SECONDS, RATE = 262.3, 22050
ONCE = [(0, 2), (2, None)]


@pytest.fixture(scope="module")
def model():
    return mer.load()


@pytest.fixture
def reads(monkeypatch):
    """Divides short files too, within this process, and lists each read's first block and the one after its last."""
    calls, hear = [], spans._hear
    monkeypatch.setattr(spans, "_SHORTEST_RECORDING", 4)
    monkeypatch.setattr(spans, "_SHORTEST_SPAN", 1)
    monkeypatch.setattr(spans, "count_processes", lambda jobs: jobs or 2)
    monkeypatch.setattr(spans, "in_order", lambda work, items, *_: (work(item) for item in items))
    monkeypatch.setattr(
        spans, "_hear", lambda *given, **more: calls.append(given[2:]) or hear(*given, **more)
    )
    return calls


@pytest.fixture(scope="module")
def sound():
    return np.resize(music(61.7, rate=RATE), round(SECONDS * RATE))


@pytest.fixture(scope="module")
def mp3(tmp_path_factory, sound):
    return encode(tmp_path_factory.mktemp("long") / "a.mp3", sound, RATE, "libmp3lame")


def same_as_one_pass(model, path):
    (divided,), (whole,) = model.predict_each([path]), model.predict_each([path], jobs=1)
    np.testing.assert_array_equal(divided.curve, whole.curve)
    assert np.isfinite(whole.curve).any()
    assert (divided.seconds, divided.note, divided.moods) == (whole.seconds, whole.note, whole.moods)
    return divided


@pytest.mark.parametrize(("name", "codec"), [("a.flac", "flac"), ("a.m4a", "alac")])
def test_lossless_files_are_read_once_in_spans(model, reads, sound, tmp_path, name, codec):
    same_as_one_pass(model, encode(tmp_path / name, sound, RATE, codec))
    assert reads == ONCE


def test_an_embedding_is_made_from_spans_too(model, reads, mp3):
    divided = model.embed(mp3, curve=True)
    assert reads == ONCE
    np.testing.assert_array_equal(divided, next(model.embed_each([mp3], jobs=1, curve=True)))
    assert reads == ONCE


def test_a_span_in_the_middle_joins_both_its_neighbours(model, reads, mp3, monkeypatch):
    monkeypatch.setattr(spans, "_LONGEST_SPAN", 2)
    same_as_one_pass(model, mp3)
    assert reads == [(0, 1), (1, 2), (2, 3), (3, None)]


def test_spans_may_join_in_silence(model, reads, sound, tmp_path):
    quiet = np.where(abs(np.arange(len(sound)) / RATE - 100) < 30, 0, sound)
    same_as_one_pass(model, encode(tmp_path / "a.wav", quiet, RATE, "pcm_s16le"))
    assert reads == ONCE


def test_an_mp3_is_divided_among_real_processes(model, reads, mp3, monkeypatch):
    monkeypatch.setattr(spans, "in_order", in_order)
    assert spans.first_blocks(mp3, None) == [0, 2]
    same_as_one_pass(model, mp3)
    assert reads == []


def test_a_recording_that_outlasts_the_other_files_is_divided(model, reads, mp3, tmp_path, monkeypatch):
    monkeypatch.setattr("mer.workers._BYTES_WORTH_PROCESSES", mp3.stat().st_size)
    song = write_wav(tmp_path / "song.wav", music(2))
    files = [song, mp3, tmp_path / "gone.mp3"]
    *found, error = model.predict_each(files)
    assert reads == ONCE and "no such file" in str(error)
    for divided, whole in zip(found, model.predict_each(files[:2], jobs=1), strict=True):
        np.testing.assert_array_equal(divided.curve, whole.curve)
    assert spans.outlasting([mp3, song, mp3], None) is None


@pytest.mark.parametrize(("second", "expected"), [(80, [(0, 2), (1, None)]), (200, ONCE)])
def test_one_pass_goes_on_from_the_block_that_lost_packets(model, reads, mp3, tmp_path, second, expected):
    content = bytearray(mp3.read_bytes())
    place = int(len(content) * second / SECONDS)
    content[place : place + 5000] = bytes(5000)
    (path := tmp_path / "a.mp3").write_bytes(content)
    assert same_as_one_pass(model, path).seconds < SECONDS - 0.2
    assert reads == expected


def test_a_seek_that_misses_is_found_out(model, reads, mp3, monkeypatch):
    seek = spans.AudioFile
    monkeypatch.setattr(
        spans, "AudioFile", lambda *a, start=None, **k: seek(*a, start=start and start + 1, **k)
    )
    same_as_one_pass(model, mp3)
    assert reads == [*ONCE, (2, None), (0, None)]


def test_spans_that_are_no_longer_wanted_stop(reads, mp3, monkeypatch):
    late = []

    def with_one_under_way(work, items, *_):
        try:
            yield work(items[0])
        finally:
            late.append(work(items[1]))

    monkeypatch.setattr(spans, "in_order", with_one_under_way)
    heard = spans.hear_spans(PACKAGED, mp3, [0, 2], None)
    next(heard)
    heard.close()
    assert late == [None]


def test_a_cut_file_keeps_its_note(model, reads, mp3, tmp_path):
    (path := tmp_path / "a.mp3").write_bytes(mp3.read_bytes()[: mp3.stat().st_size // 5 * 4])
    assert "header states" in same_as_one_pass(model, path).note
    assert reads == ONCE


@pytest.mark.parametrize(
    ("name", "codec", "gains", "divided"),
    [
        ("a.wav", "pcm_s16le", [1, 0.8], True),
        ("inverted.wav", "pcm_s16le", [1, -0.8], False),
        ("a.m4a", "aac", [1], False),
        ("rounded time stamps.mka", "libmp3lame", [1], False),
    ],
)
def test_only_what_seeks_exactly_is_divided(reads, sound, tmp_path, monkeypatch, name, codec, gains, divided):
    monkeypatch.setattr(spans, "_BLOCK_SECONDS", 0.5)
    path = encode(tmp_path / name, np.outer(gains, sound[: 4 * RATE]), RATE, codec)
    assert bool(spans.first_blocks(path, None)) == divided


def test_a_song_is_not_divided(mp3):
    assert spans.first_blocks(mp3, None) == []
