"""Generated clips whose tempo, mode, brightness and loudness vary independently, and are each a rating."""

import numpy as np

from mer.data.sources.generated import _play

PROPERTIES = ("tempo", "mode", "brightness", "loudness")


def play(seed, tempo=0.5, mode=1, brightness=0.5, loudness=0.5):
    """4 s of a broken chord. Each property runs from 0 to 1."""
    random = np.random.default_rng(seed)
    return _play(random, 55 + seed % 12, bool(mode), 60 + 120 * tempo, -32 + 20 * loudness, brightness)


def draw(seed):
    values = dict(zip(PROPERTIES, np.random.default_rng([1, seed]).random(4), strict=True))
    return values | {"mode": seed // 12 % 2}
