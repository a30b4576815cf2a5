import tempfile

import numpy as np

from mer import audio
from mer.inference import handover
from tests.support import RATE, music, write_wav


def test_sound_is_handed_over_and_faults_are_left_to_the_caller(tmp_path, monkeypatch):
    monkeypatch.setattr(handover, "in_order", lambda work, items, *_: (work(item) for item in items))
    monkeypatch.setattr(tempfile, "tempdir", str(scratch := tmp_path / "scratch"))
    scratch.mkdir()
    song = write_wav(tmp_path / "song.wav", np.r_[np.zeros(RATE), music(1)])
    files = [song, write_wav(tmp_path / "silent.wav", np.zeros(RATE)), tmp_path / "missing.wav"]
    whole = audio.decode(song, RATE)
    for trimmed, expected in ((False, whole), (True, audio.without_silence(whole, RATE))):
        decoded, *others = handover.decode_ahead(files, RATE, trimmed)
        np.testing.assert_array_equal(decoded.sound, expected)
        assert decoded.samples == 2 * RATE and others == [None, None]
    stopped_early = handover.decode_ahead([song, song], RATE, True)
    next(stopped_early)
    stopped_early.close()
    assert not list(scratch.iterdir())
