"""A recording that is divided among processes gets exactly the prediction of one pass."""

import numpy as np
import pytest

import mer
from mer.inference import spans
from tests.support import encode, music

SECONDS = 212.3


@pytest.fixture(scope="module")
def model():
    return mer.load()


@pytest.fixture
def reads(monkeypatch):
    """Divides short files too, within this process, and lists each read's first block and the one after its last."""
    calls, hear = [], spans._hear
    monkeypatch.setattr(spans, "_SHORTEST_RECORDING", 4)
    monkeypatch.setattr(spans, "_SHORTEST_SPAN", 1)
    monkeypatch.setattr(spans, "count_processes", lambda jobs: jobs or 3)
    monkeypatch.setattr(spans, "in_order", lambda work, items, *_: (work(item) for item in items))
    monkeypatch.setattr(spans, "_hear", lambda *given: calls.append(given[2:]) or hear(*given))
    return calls


@pytest.fixture(scope="module")
def sound():
    return np.resize(music(61.7, rate=22050), round(SECONDS * 22050))


@pytest.fixture(scope="module")
def mp3(tmp_path_factory, sound):
    return encode(tmp_path_factory.mktemp("long") / "a.mp3", sound, 22050, "libmp3lame")


def same_as_one_pass(model, path):
    (divided,), (whole,) = model.predict_each([path]), model.predict_each([path], jobs=1)
    np.testing.assert_array_equal(divided.curve, whole.curve)
    assert np.isfinite(whole.curve).any()
    assert (divided.seconds, divided.note, divided.moods) == (whole.seconds, whole.note, whole.moods)
    return divided


@pytest.mark.parametrize(("name", "codec"), [("a.flac", "flac"), ("a.wav", "pcm_s16le"), ("a.m4a", "alac")])
def test_lossless_files_are_read_once_in_spans(model, reads, sound, tmp_path, name, codec):
    same_as_one_pass(model, encode(tmp_path / name, sound, 22050, codec))
    assert reads == [(0, 1), (1, 2), (2, None)]


def test_an_mp3_is_divided_among_real_processes(model, mp3, monkeypatch):
    monkeypatch.setattr(spans, "_SHORTEST_RECORDING", 4)
    monkeypatch.setattr(spans, "_SHORTEST_SPAN", 1)
    monkeypatch.setattr(spans, "count_processes", lambda jobs: jobs or 2)
    joined, follows = [], spans.Span.follows
    monkeypatch.setattr(spans.Span, "follows", lambda *pair: joined.append(follows(*pair)) or joined[-1])
    same_as_one_pass(model, mp3)
    assert joined == [True]


def test_one_pass_goes_on_from_a_span_that_lost_packets(model, reads, mp3, tmp_path):
    content = bytearray(mp3.read_bytes())
    middle = len(content) // 3
    content[middle : middle + 5000] = bytes(5000)
    (path := tmp_path / "a.mp3").write_bytes(content)
    assert same_as_one_pass(model, path).seconds < SECONDS - 0.2
    assert reads == [(0, 1), (1, 2), (2, None), (1, None)]


def test_a_cut_file_keeps_its_note(model, reads, mp3, tmp_path):
    (path := tmp_path / "a.mp3").write_bytes(mp3.read_bytes()[: mp3.stat().st_size // 5 * 4])
    assert "header states" in same_as_one_pass(model, path).note
    assert len(reads) > 1


def test_an_inverted_channel_is_turned_over_throughout(model, reads, sound, tmp_path):
    same_as_one_pass(model, encode(tmp_path / "a.wav", [sound, -0.8 * sound], 22050, "pcm_s16le"))
    assert reads == [(0, 1), (1, 2), (2, None), (1, None)]


def test_silence_cannot_show_that_spans_join(model, reads, sound, tmp_path):
    quiet = np.where(abs(np.arange(len(sound)) / 22050 - 100) < 30, 0, sound)
    same_as_one_pass(model, encode(tmp_path / "a.wav", quiet, 22050, "pcm_s16le"))
    assert reads[-1] == (1, None)


def test_short_files_and_aac_are_not_divided(mp3, sound, tmp_path, monkeypatch):
    monkeypatch.setattr(spans, "count_processes", lambda jobs: 2)
    assert spans.first_blocks(mp3, None) == []
    monkeypatch.setattr(spans, "_SHORTEST_RECORDING", 0)
    monkeypatch.setattr(spans, "_BLOCK_SECONDS", 0.1)
    for name, codec, divided in [("a.m4a", "aac", False), ("b.m4a", "alac", True)]:
        assert bool(spans.first_blocks(encode(tmp_path / name, sound[:44100], 22050, codec), None)) == divided
