import numpy as np

from mer.data import twins
from mer.data.recordings import open_recordings
from tests.support import RATE, music, write_wav


def test_the_search_is_repeated_only_for_other_clips_or_another_order(tmp_path, monkeypatch):
    sounds = [music(4, 71), music(4, 72), np.r_[np.zeros(RATE), music(4, 71)]]
    recordings = open_recordings([write_wav(tmp_path / f"{n}.wav", x) for n, x in enumerate(sounds)], RATE)
    searches, search = [], twins.find_shifted_twins
    monkeypatch.setattr(twins, "find_shifted_twins", lambda traces: searches.append(1) or search(traces))
    assert twins.twin_pairs(recordings, True) == twins.twin_pairs(recordings, True) == [(0, 2)]
    assert len(searches) == 1
    assert twins.twin_pairs([recordings[n] for n in (1, 0, 2)], True) == [(1, 2)]
    assert twins.twin_pairs(recordings[:2], True) == twins.twin_pairs(recordings, False) == []
