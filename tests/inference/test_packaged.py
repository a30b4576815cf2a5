"""The packaged model: its graphs, its steadiness, live audio, and what it does not rate."""

import numpy as np
import pytest

import mer as package
from mer.audio import decode
from mer.inference import packaged
from mer.inference.card import Card
from mer.inference.engine import TorchEngine
from mer.messages import MerError
from mer.paths import FIRST_PACKAGED, PACKAGED
from tests.support import RATE, music

TIME = np.arange(8 * RATE) / RATE
NOISE = np.random.default_rng(0).normal(size=len(TIME))
NO_MUSIC = {
    "white noise": 0.1 * NOISE,
    "hiss": 0.001 * NOISE,
    "rumble": np.convolve(NOISE, np.hanning(80), "same") / 50,
    "rushing": np.convolve(NOISE, np.ones(30), "same") / 50,
    "hum": sum(0.05 / n * np.sin(2 * np.pi * 50 * n * TIME) for n in (1, 2, 3, 5)),
    "tone": 0.3 * np.sin(2 * np.pi * 440 * TIME),
    "tone in silence": np.pad(0.3 * np.sin(2 * np.pi * 1000 * TIME), 20000),
    "dial tone": 0.1 * (np.sin(2 * np.pi * 350 * TIME) + np.sin(2 * np.pi * 440 * TIME)),
    "offset": np.full(len(TIME), 0.2),
}


@pytest.fixture(scope="module")
def model():
    return package.load()


@pytest.fixture(scope="module")
def song():
    return np.concatenate([music(10, seed, level=0.04 * (1 + seed)) for seed in range(3)])


def test_the_package_is_small():
    assert sum(path.stat().st_size for path in PACKAGED.rglob("*.*")) < 15e6


def test_the_graphs_are_the_torch_model_whatever_their_blocks(model, song, monkeypatch):
    long = np.tile(song, 10)[:-3000]
    expected = TorchEngine(PACKAGED, Card.read(PACKAGED), False).run(long)
    monkeypatch.setattr(packaged, "BLOCK_STEPS", 37)
    monkeypatch.setattr(packaged, "_CHUNK_STEPS", 100)
    np.testing.assert_allclose(model.predict(long, RATE).curve, expected, atol=2e-3)


def test_a_song_is_the_mean_of_its_curve_and_lies_in_its_interval(model, song):
    found = model.predict(song, RATE)
    assert list(found.values.values()) == pytest.approx(found.curve.mean(0), abs=1e-6)
    assert all(low < found.values[name] < high for name, (low, high) in found.intervals.items())
    assert list(found.intervals) == ["valence", "arousal"]
    assert {"happy", "sad", "angry", "tender"} < set(found.moods)
    assert found.mood_curve.shape == (60, len(model.moods))
    assert all(0 < value < 1 for value in found.moods.values())


@pytest.mark.parametrize("gain", [0.1, 2])
def test_the_level_changes_nothing(model, song, gain):
    np.testing.assert_allclose(
        model.predict(song * gain, RATE).curve, model.predict(song, RATE).curve, atol=0.01
    )


def test_a_crescendo_raises_the_arousal(model):
    even = music(30)
    swell = (
        model.predict(even * np.geomspace(0.1, 1, len(even)), RATE).curve - model.predict(even, RATE).curve
    )
    assert swell[-10:, 1].mean() - swell[:10, 1].mean() > 0.05


@pytest.mark.parametrize("name", NO_MUSIC)
def test_what_is_no_music_gets_no_rating(model, name):
    found = model.predict(NO_MUSIC[name], RATE)
    assert {*found.values.values(), *found.moods.values(), *found.intervals.values()} == {None}
    assert np.isnan(found.curve).all()
    assert "no music" in found.note


@pytest.mark.parametrize("name", ["white noise", "hiss", "hum"])
def test_stretches_without_music_do_not_count(model, song, name):
    framed = model.predict(np.r_[NO_MUSIC[name], song, NO_MUSIC[name]], RATE)
    assert np.isnan(framed.curve[np.r_[:14, -12:0]]).all()
    assert framed.values == pytest.approx(model.predict(song, RATE).values, abs=0.03)


def test_real_songs_are_music_and_stay_put(model, real_data):
    for path in sorted((real_data / "deam" / "MEMD_audio").iterdir())[::10]:
        song = decode(path, RATE)
        plain = model.predict(song, RATE)
        assert np.isfinite(plain.curve).mean() > 0.9
        for changed in (np.round(song * 3276.8) / 32768, np.r_[NO_MUSIC["hiss"], song, NO_MUSIC["hiss"]]):
            assert model.predict(changed, RATE).values == pytest.approx(plain.values, abs=0.03)


def curve_of(steps):
    return np.array([[step.seconds, *step.values.values(), *step.moods.values()] for step in steps], float)


def test_a_stream_gives_the_same_steps_whatever_its_blocks(model):
    song, random = np.tile(music(6.3, rate=44100)[:, None], 2), np.random.default_rng(0)
    whole = curve_of(model.stream([song], 44100))
    assert whole[:, 0].tolist() == [0.5 * step for step in range(1, 14)]
    assert np.isfinite(whole[2:]).all()
    blocks = np.split(song, np.sort([1, 1, 2, *random.integers(len(song), size=40)]))
    for form in (blocks, [block[:, 0] for block in blocks], [song[:900].T, song[900:902].T, song[902:].T]):
        np.testing.assert_allclose(curve_of(model.stream(form, 44100)), whole, atol=1e-3)


def test_a_stream_hears_no_future_and_waits_for_none(model, song):
    given = []

    def blocks():
        for block in np.split(song[: 5 * RATE], 50):
            given.append(len(block))
            yield block

    steps = []
    for step in model.stream(blocks(), RATE):
        assert sum(given) / RATE == step.seconds
        steps.append(step)
    np.testing.assert_allclose(curve_of(steps), curve_of(model.stream([song], RATE))[:10], atol=1e-3)


def test_a_long_stream_forgets_only_what_it_does_not_use(model, song):
    long = np.tile(song, 5)
    engine = packaged.PackagedEngine(PACKAGED)
    parts = engine._chunks(engine.features([long]), "causal")
    expected = np.concatenate([curve[:, 1:] for _, curve in parts])
    np.testing.assert_allclose(list(engine.causal_steps(np.split(long, 15)))[2:], expected[2:], atol=1e-3)


def test_other_models_refuse_a_stream(trained):
    with pytest.raises(MerError, match="Only the packaged model"):
        package.load(trained("cba")).stream([], RATE)


def test_the_first_packaged_model_predicts_as_it_did(song):
    found = package.load(FIRST_PACKAGED, device="cpu").predict(song[: 8 * RATE], RATE)
    assert list(found.values.values()) == pytest.approx(
        [-0.12380000203847885, -0.45260000228881836], abs=2e-3
    )
