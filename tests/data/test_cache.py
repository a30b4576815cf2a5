import shutil
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch

from mer import audio
from mer.data import cache, features
from mer.data.augmentation import AudioCopy
from mer.data.recordings import open_recordings
from mer.messages import MerError
from mer.nn.cepstra import Cepstra
from mer.nn.images import TileColumns
from tests.support import RATE, mer, music, write_wav

CPU = torch.device("cpu")


@pytest.fixture(autouse=True)
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("MER_CACHE", str(tmp_path / "cache"))


def cached(path, feature=None, rate=RATE):
    return np.array(
        features.load(feature or Cepstra(rate), AudioCopy(open_recordings([path], rate)[0], True), CPU)
    )


def test_audio_is_decoded_and_features_are_computed_once(tmp_path, monkeypatch):
    first = cached(write_wav(tmp_path / "a.wav", music(1)))
    monkeypatch.setattr(audio, "decode", None)
    monkeypatch.setattr(Cepstra, "extract", None)
    np.testing.assert_array_equal(cached(shutil.copy(tmp_path / "a.wav", tmp_path / "b.wav")), first)


def test_changed_file_with_the_same_size_and_time_is_not_stale(tmp_path):
    path = write_wav(tmp_path / "a.wav", music(1))
    first, times = cached(path), shutil.copy2(path, tmp_path / "old")
    shutil.copystat(times, write_wav(path, music(1, level=0.02)))
    assert cached(path)[..., 11].mean() < first[..., 11].mean()


def test_key_follows_settings_and_weights():
    def columns(seed, variants=0):
        torch.manual_seed(seed)
        return TileColumns("mel", RATE, 64, True, "test_resnet", False, variants).key

    assert columns(0) == columns(0)
    keys = [
        columns(0),
        columns(1),
        columns(0, 1),
        Cepstra(RATE).key,
        Cepstra(RATE, order=12).key,
        Cepstra(8000).key,
    ]
    assert len(set(keys)) == len(keys)


@pytest.mark.parametrize(
    "damage",
    [
        lambda b: b"",
        lambda b: b[: len(b) // 2],
        lambda b: b[:-9] + bytes([b[-9] ^ 64]) + b[-8:],
        lambda b: b[::-1],
    ],
)
def test_damaged_entries_are_rebuilt(tmp_path, damage):
    path = write_wav(tmp_path / "a.wav", music(1))
    first = cached(path)
    entries = list(cache.root().rglob("*.*"))
    assert len(entries) == 3
    for entry in entries:
        entry.write_bytes(damage(entry.read_bytes()))
    np.testing.assert_array_equal(cached(path), first)


def test_writers_may_race(tmp_path):
    path = write_wav(tmp_path / "a.wav", music(1))
    with ThreadPoolExecutor(6) as pool:
        results = list(pool.map(cached, [path] * 6))
    assert all(np.array_equal(result, results[0]) for result in results)
    assert not list(cache.root().rglob(".partial*"))


def test_clear_leaves_what_is_not_the_caches(tmp_path, capsys):
    cached(write_wav(tmp_path / "a.wav", music(1)))
    mine = write_wav(cache.root() / "audio" / "mine.wav", music(1))
    assert mer("cache") == 0
    assert "2 files" in capsys.readouterr().out
    assert mer("cache", "clear") == 0
    assert [path for path in cache.root().rglob("*") if path.is_file()] == [mine]


@pytest.mark.parametrize(("gap", "entries"), [(0, 1), (2, 2)])
def test_clips_and_curves_share_features_unless_silence_is_cut(tmp_path, gap, entries):
    sound = (
        np.r_[music(1), np.zeros(gap * RATE), music(1)] + np.r_[[0.1], np.zeros((2 + gap) * RATE - 2), 0.1]
    )
    (recording,), feature = open_recordings([write_wav(tmp_path / "a.wav", sound)], RATE), Cepstra(RATE)
    clip, curve = (features.load(feature, AudioCopy(recording, cut), CPU) for cut in (True, False))
    assert len(list((cache.root() / "mer-features").rglob("*.npy"))) == entries
    assert (len(clip) < len(curve)) == bool(gap)


@pytest.mark.parametrize("device", ["cpu", "cuda"])
def test_features_are_filled_while_files_are_decoded(tmp_path, monkeypatch, device):
    if device == "cuda" and not torch.cuda.is_available():
        pytest.skip("needs a GPU")
    paths = [write_wav(tmp_path / f"{n}.wav", music(0.5 + n / 10, n)) for n in range(7)]
    feature, device = Cepstra(RATE), torch.device(device)
    monkeypatch.setattr(features, "_SECONDS_AT_ONCE", {device.type: 1.2})
    with features.filling([feature], False, device) as on_decoded:
        found = open_recordings(paths, RATE, on_decoded)
    monkeypatch.setattr(Cepstra, "extract", None)
    for path, recording in zip(paths, found, strict=True):
        expected = feature(torch.from_numpy(audio.decode(path, RATE)).to(device)[None])[0].cpu()
        np.testing.assert_allclose(
            features.load(feature, AudioCopy(recording, False), device)[:, 0], expected
        )


def test_a_fault_on_either_side_of_the_filling_is_raised(tmp_path, monkeypatch):
    with pytest.raises(KeyboardInterrupt), features.filling([Cepstra(RATE)], False, CPU):
        raise KeyboardInterrupt
    monkeypatch.setattr(Cepstra, "forward", lambda _, clips: clips[..., None] / 0)
    with (
        pytest.raises(MerError, match="not finite"),
        features.filling([Cepstra(RATE)], False, CPU) as on_decoded,
    ):
        open_recordings([write_wav(tmp_path / "a.wav", music(1))], RATE, on_decoded)
