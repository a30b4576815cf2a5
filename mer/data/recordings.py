"""Audio files and passages of them, decoded once into the cache."""

import hashlib
import json
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from mer import audio
from mer.audio.fingerprint import fingerprint
from mer.audio.traces import trace
from mer.data import cache
from mer.data.cutting import cut
from mer.data.manifest import Passage
from mer.files import checksum
from mer.messages import log, progress
from mer.workers import CRASHED, in_order, worth_processes

R = TypeVar("R")

VERSION = 3
"""Raise it when decoding changes its samples. It is part of each cached feature's key too."""


@dataclass(frozen=True)
class Recording:
    """A file that decodes, or a passage of one.

    `digest` is a hash of the file's bytes and the passage's times, so a changed file is another recording.
    `has_silence` is False where `without_silence` would cut nothing.
    """

    path: Path
    digest: str
    sample_rate: int
    samples: int
    fingerprint: str
    note: str | None = None
    trace: str = ""
    has_silence: bool = True
    passage: Passage | None = None

    @property
    def seconds(self) -> float:
        return self.samples / self.sample_rate

    def load(self) -> np.ndarray:
        entry = _entry("samples", self.digest, self.sample_rate)
        samples = cache.read(entry)
        if samples is None:
            samples = self._decode()
            cache.write(entry, samples)
        return samples

    def _decode(self) -> np.ndarray:
        if not self.passage:
            return audio.decode(self.path, self.sample_rate)
        ((_, samples),) = cut(audio.stream(self.path, self.sample_rate), [self.passage], self.sample_rate)
        if isinstance(samples, audio.AudioError):
            raise samples
        return samples


Listener = Callable[[Recording], None]


def open_recordings(
    paths: Sequence[Path], sample_rate: int, on_decoded: Listener | None = None
) -> list[Recording | audio.AudioError]:
    """Each file's recording, or why it has none. What is not yet cached is decoded in parallel."""
    with ThreadPoolExecutor() as threads:
        digests = list(progress(threads.map(_digest, paths), "Checking audio", len(paths)))

    def opened(number: int, facts: bytes | audio.AudioError) -> Recording | audio.AudioError:
        if isinstance(facts, audio.AudioError):
            return facts
        return Recording(paths[number], digests[number], sample_rate, *json.loads(facts))

    cached = [cache.read_bytes(_entry("facts", digest, sample_rate)) for digest in digests]
    found = {number: opened(number, facts) for number, facts in enumerate(cached) if facts is not None}
    missing = [number for number in range(len(paths)) if number not in found]
    jobs = [(paths[number].absolute(), digests[number], sample_rate) for number in missing]
    for number, result in zip(missing, _run(_decode, jobs), strict=True):
        found[number] = recording = opened(number, result)
        if on_decoded and isinstance(recording, Recording):
            on_decoded(recording)
    recordings = [found[number] for number in range(len(paths))]
    for recording in recordings:
        if isinstance(recording, Recording) and recording.note:
            log.info(f"{recording.path}: {recording.note}.")
    return recordings


def open_passages(
    files: Sequence[tuple[Path, Sequence[Passage]]], sample_rate: int
) -> dict[tuple[Path, Passage], Recording | audio.AudioError]:
    """The recording of each passage of each file, or why it has none. A file is decoded once at most."""
    digests = {
        (path, passage): _passage_digest(whole, passage)
        for path, passages in progress(files, "Checking audio")
        for whole in [_digest(path)]
        for passage in passages
    }
    facts: dict[tuple[Path, Passage], Any] = {
        key: cache.read_bytes(_entry("facts", digest, sample_rate)) for key, digest in digests.items()
    }
    missing = {
        path: wanted
        for path, passages in files
        if (
            wanted := {
                passage: digests[path, passage] for passage in passages if facts[path, passage] is None
            }
        )
    }
    jobs = [(path.absolute(), wanted, sample_rate) for path, wanted in missing.items()]
    for (path, wanted), result in zip(missing.items(), _run(_decode_passages, jobs), strict=True):
        for passage in wanted:
            facts[path, passage] = result if isinstance(result, audio.AudioError) else result[passage]
    return {
        (path, passage): known
        if isinstance(known, audio.AudioError)
        else replace(
            Recording(path, digests[path, passage], sample_rate, *json.loads(known)), passage=passage
        )
        for (path, passage), known in facts.items()
    }


def _run(work: Callable[[Any], R], jobs: Sequence[tuple[Path, Any, int]]) -> Iterator[R | audio.AudioError]:
    parallel = worth_processes([path for path, *_ in jobs])
    results = in_order(work, jobs, lambda _: audio.AudioError(CRASHED)) if parallel else map(work, jobs)
    yield from progress(results, "Decoding audio", len(jobs))


def _passage_digest(whole: str, passage: Passage) -> str:
    return hashlib.sha256(json.dumps([whole, *map(float, passage)]).encode()).hexdigest()[:32]


def _digest(path: Path) -> str:
    """Empty for a file that cannot be read; the decoder then names the cause."""
    try:
        return checksum(path).hex()[:32] if path.is_file() else ""
    except PermissionError:
        return ""


def _entry(what: str, digest: str, sample_rate: int) -> Path:
    return cache.entry("mer-audio", VERSION, what, digest, sample_rate)


def _decode(job: tuple[Path, str, int]) -> bytes | audio.AudioError:
    path, digest, sample_rate = job
    file = audio.AudioFile(path)
    try:
        samples = audio.join(audio.stream_file(file, sample_rate), sample_rate)
    except audio.AudioError as error:
        return error
    return _store(samples, digest, sample_rate, file.note)


def _decode_passages(job: tuple[Path, dict[Passage, str], int]) -> dict[Passage, bytes | audio.AudioError]:
    path, digests, sample_rate = job
    facts: dict[Passage, bytes | audio.AudioError] = {}
    try:
        for passage, samples in cut(audio.stream(path, sample_rate), list(digests), sample_rate):
            if isinstance(samples, audio.AudioError):
                facts[passage] = samples
            else:
                facts[passage] = _store(samples, digests[passage], sample_rate, None)
    except audio.AudioError as error:
        return dict.fromkeys(digests, error) | facts
    return facts


def _store(samples: np.ndarray, digest: str, sample_rate: int, note: str | None) -> bytes | audio.AudioError:
    if audio.silent_steps(samples, sample_rate).all():
        return audio.AudioError("it is silent")
    marks = [len(samples), fingerprint(samples, sample_rate), note, trace(samples, sample_rate)]
    marks.append(_has_silence(samples, sample_rate))
    facts = json.dumps(marks).encode()
    cache.write(_entry("samples", digest, sample_rate), samples)
    cache.write_bytes(_entry("facts", digest, sample_rate), facts)
    return facts


def _has_silence(samples: np.ndarray, sample_rate: int) -> bool:
    """Erring towards True. A gap of a second holds a whole silent step."""
    at_ends = np.abs(samples[[0, -1]]).min() < audio.SILENCE
    short = len(samples) < audio.SHORTEST_SECONDS * sample_rate
    return bool(at_ends or short or audio.silent_steps(samples, sample_rate).any())
