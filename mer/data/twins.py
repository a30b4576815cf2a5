"""Which recordings are copies of each other. The search is cached, since every run on the same clips repeats it."""

import json
from collections.abc import Sequence
from contextlib import suppress

from mer.audio.fingerprint import find_twins
from mer.audio.traces import find_shifted_twins
from mer.data import cache
from mer.data.recordings import Recording

_VERSION = 1
"""Raise it when either search changes what it finds."""


def twin_pairs(recordings: Sequence[Recording], shifted: bool) -> list[tuple[int, int]]:
    """The places of each pair that is the same audio; with `shifted`, also if padded or a little trimmed."""
    fingerprints = [recording.fingerprint for recording in recordings]
    traces = [recording.trace for recording in recordings if shifted]
    entry = cache.entry("mer-audio", "twins", _VERSION, fingerprints, traces)
    if (stored := cache.read_bytes(entry)) is not None:
        return [(one, other) for one, other in json.loads(stored)]
    pairs = find_twins(fingerprints) + find_shifted_twins(traces)
    with suppress(OSError):  # A shared cache may be read-only.
        cache.write_bytes(entry, json.dumps(pairs).encode())
    return pairs
