import os
from itertools import pairwise

import numpy as np
import pytest
import soundfile

from mer import audio
from mer.audio import AudioError, decode
from tests.support import RATE, encode, music, write_wav


def level(samples):
    return 10 * np.log10(np.mean(samples**2))


@pytest.mark.parametrize(
    ("name", "codec", "rate", "channels"),
    [
        ("a.wav", "pcm_u8", 8000, 1),
        ("a.wav", "pcm_s24le", 96000, 2),
        ("a.wav", "pcm_f64le", 22050, 2),
        ("a.flac", "flac", 44100, 2),
        ("a.MP3", "libmp3lame", 44100, 2),
        ("a.m4a", "aac", 48000, 2),
        ("a.ogg", "libopus", 48000, 1),
        ("a.opus", "libopus", 48000, 2),
        ("a.aiff", "pcm_s16be", 32000, 2),
    ],
)
def test_any_format_gives_the_plain_file(tmp_path, name, codec, rate, channels):
    plain = music(2)
    found = decode(encode(tmp_path / name, np.tile(music(2, rate=rate), (channels, 1)), rate, codec), RATE)
    assert found.dtype == np.float32
    assert abs(len(found) - len(plain)) < 0.03 * RATE
    assert abs(level(found) - level(plain)) < 0.5
    assert np.corrcoef(found[:30000], plain[:30000])[0, 1] > 0.97


@pytest.mark.parametrize("channels", [2, 3, 8, 12])
def test_channels_are_averaged_as_libsndfile_reads_them(tmp_path, channels):
    soundfile.write(tmp_path / "a.wav", np.random.default_rng(0).uniform(-1, 1, (RATE, channels)), RATE)
    np.testing.assert_allclose(
        decode(tmp_path / "a.wav", RATE), soundfile.read(tmp_path / "a.wav")[0].mean(1), atol=1e-6
    )


def test_vorbis(tmp_path):
    soundfile.write(tmp_path / "a.ogg", music(2), RATE)
    assert np.corrcoef(decode(tmp_path / "a.ogg", RATE)[:30000], music(2)[:30000])[0, 1] > 0.97


@pytest.mark.parametrize(
    ("name", "picture", "codec"), [("film.mp4", "mpeg4", "aac"), ("cover.mp3", "png", "libmp3lame")]
)
def test_sound_track_beside_pictures(tmp_path, name, picture, codec):
    import av

    with av.open(str(tmp_path / name), "w") as container:
        video = container.add_stream(picture, rate=10, width=32, height=32)
        video.pix_fmt = "rgb24" if picture == "png" else "yuv420p"
        sound = container.add_stream(codec, rate=RATE, layout="mono")
        container.mux(
            [*video.encode(av.VideoFrame.from_ndarray(np.zeros((32, 32, 3), np.uint8))), *video.encode(None)]
        )
        frame = av.AudioFrame.from_ndarray(music(2)[None], "fltp", "mono")
        frame.sample_rate, frame.pts = RATE, 0
        container.mux([*sound.encode(frame), *sound.encode(None)])
    assert np.corrcoef(decode(tmp_path / name, RATE)[:30000], music(2)[:30000])[0, 1] > 0.95


def test_bad_files_name_their_cause(tmp_path):
    (tmp_path / "empty.mp3").touch()
    (tmp_path / "text.mp3").write_text("no music here\n" * 99)
    write_wav(tmp_path / "short.wav", music(0.05))
    (tmp_path / "list.mp3").write_text("ffconcat version 1.0\nfile short.wav\n")
    soundfile.write(tmp_path / "nan.wav", np.r_[music(1), np.nan], RATE, "FLOAT")
    os.mkfifo(tmp_path / "pipe.wav")
    causes = {"empty.mp3": "empty", "text.mp3": "not audio", "short.wav": "0.1 s", "list.mp3": "not audio"}
    causes[write_wav(tmp_path / "header.wav", np.zeros(0)).name] = "no samples"
    for name, cause in (
        causes | {"nan.wav": "NaN", "pipe.wav": "not a regular", "gone.wav": "no such"}
    ).items():
        with pytest.raises(AudioError, match=cause):
            decode(tmp_path / name, RATE)


def test_too_long_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(audio.waveform, "LONGEST_SECONDS", 60)
    with pytest.raises(AudioError, match="limit of 1 minutes"):
        decode(write_wav(tmp_path / "a.wav", np.full(61 * RATE, 0.1)), RATE)


def test_silence_at_the_ends_and_in_long_gaps_is_cut():
    tone, second = np.full(RATE, 0.5, np.float32), np.zeros(RATE, np.float32)
    kept = audio.without_silence(
        np.concatenate([second, tone, second[:100], tone, second, second, tone, second]), RATE
    )
    np.testing.assert_array_equal(kept, np.concatenate([tone, second[:100], tone, tone]))


@pytest.mark.parametrize("rate", [10, 11, 40])
def test_silence_is_cut_as_a_look_at_every_sample_would(rate):
    random = np.random.default_rng(rate)
    for _ in range(300):
        count = random.integers(1, 8 * rate)
        samples = (random.normal(size=count) * (random.random(count) < 2 / rate)).astype(np.float32)
        places = np.flatnonzero(np.abs(samples) >= audio.SILENCE)
        kept = [i for a, b in pairwise(places) for i in (range(a, b) if b - a <= rate else [a])]
        expected = samples[[*kept, places[-1]]] if len(places) else samples
        lacking = max(0, round(rate / 10) - len(expected)) if len(places) else 0
        np.testing.assert_array_equal(audio.without_silence(samples, rate), np.pad(expected, (0, lacking)))
        blocks = np.split(samples, np.unique(random.integers(1, count + 1, random.integers(20))))
        streamed = np.concatenate([[], *audio.sounding(blocks, rate)])
        np.testing.assert_array_equal(streamed, np.pad(expected, (0, lacking)) if len(places) else [])
