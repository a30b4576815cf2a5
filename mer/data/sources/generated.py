"""Seeded music whose tempo, mode, loudness and brightness drive its ratings. It proves plumbing only."""

import wave
from pathlib import Path

import numpy as np

from mer.data import cache
from mer.files import atomic, write_text

_VERSION = 1
_RATE = 16000
_PIECES, _CLIPS_A_PIECE, _SECONDS = 60, 3, 4.0


def write_music() -> Path:
    """Write the clips into the cache, where they are not yet there, and return their label table."""
    folder = cache.root() / "mer-generated" / f"music-{_VERSION}"
    rows = ["file,valence,arousal,group"]
    for number in range(_PIECES * _CLIPS_A_PIECE):
        random = np.random.default_rng(number)
        pace, loudness, brightness = random.random(3)
        major = random.random() < 0.5
        path = folder / f"{number:03}.wav"
        valence = 0.55 * major + 0.25 * brightness + 0.2 * pace + random.normal(0, 0.04)
        arousal = 0.4 * pace + 0.4 * loudness + 0.2 * brightness + random.normal(0, 0.04)
        rows.append(
            f"{path.name},{1.5 + 7 * valence:.2f},{1.5 + 7 * arousal:.2f},piece{number // _CLIPS_A_PIECE}"
        )
        if not path.exists() or path.stat().st_size < 2 * _RATE * _SECONDS:
            tonic = 55 + number // _CLIPS_A_PIECE % 12
            _write_wav(path, _play(random, tonic, major, 60 + 120 * pace, -32 + 20 * loudness, brightness))
    write_text(folder / "ratings.csv", "\n".join(rows) + "\n")
    return folder / "ratings.csv"


def _play(
    random: np.random.Generator, tonic: int, major: bool, tempo: float, level_db: float, brightness: float
) -> np.ndarray:
    """A broken chord in eighth notes, over its held triad."""
    time = np.arange(round(_SECONDS * _RATE)) / _RATE
    triad = tonic + np.array([0, 4 if major else 3, 7])
    note, elapsed = np.divmod(time, 30 / tempo)
    melody = random.choice(np.r_[triad + 12, triad + 24], int(note[-1]) + 1)[note.astype(int)]

    def tone(pitch: np.ndarray, seconds: np.ndarray) -> np.ndarray:
        phase = 2 * np.pi * 440 * 2 ** ((pitch - 69) / 12) * seconds
        return np.sum([np.sin(k * phase) * (0.15 + 0.7 * brightness) ** (k - 1) for k in range(1, 5)], axis=0)

    audio = tone(melody, elapsed) * np.exp(-9 * elapsed) + 0.2 * tone(triad[:, None], time).sum(0)
    return audio / audio.std() * 10 ** (level_db / 20)


def _write_wav(path: Path, audio: np.ndarray) -> None:
    with atomic(path) as partial, wave.open(str(partial), "wb") as file:
        file.setparams((1, 2, _RATE, 0, "NONE", ""))
        file.writeframes((audio.clip(-1, 1) * 32767).astype("<i2").tobytes())
