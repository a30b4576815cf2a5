"""Recordings of any length, in constant memory."""

from collections.abc import Callable, Iterable, Iterator

import numpy as np

from mer.audio import as_one, join, silent_steps
from mer.steps import STEP_SECONDS, count_steps

CHUNK_STEPS = 200
"""Longer chunks of audio are no quicker, and a network needs megabytes for each second of one."""


def stream_curve(
    run: Callable[[list[np.ndarray]], np.ndarray],
    blocks: Iterable[np.ndarray],
    sample_rate: int,
    reach: int | None,
) -> np.ndarray:
    """(steps, targets), NaN where silent.

    A model that hears at most `reach` steps to each side runs on overlapping chunks, which gives what one
    pass would. Any other gets the whole recording.
    """
    chunks = (
        [(join(blocks, sample_rate), slice(None))]
        if reach is None
        else overlapping(blocks, CHUNK_STEPS, (reach + 1, reach + 1), round(sample_rate * STEP_SECONDS))
    )
    return np.concatenate(
        [
            np.where(silent_steps(audio, sample_rate)[:, None], np.nan, run([audio]))[new]
            for audio, new in chunks
        ]
    )


def overlapping(
    blocks: Iterable[np.ndarray], steps: int, margins: tuple[int, int], hop: int = 1
) -> Iterator[tuple[np.ndarray, slice]]:
    """Chunks of so many `steps` between two `margins`, and which of their steps are new. A step has `hop` rows."""
    parts: list[np.ndarray] = []
    held = before = 0
    for block in blocks:
        parts.append(block)
        held += len(block)
        while held >= (size := (before + steps + margins[1]) * hop):
            rows, done = as_one(parts), before + steps
            yield rows[:size], slice(before, done)
            before = min(margins[0], done)
            parts = [rows[(done - before) * hop :]]
            held = len(parts[0])
    yield as_one(parts), slice(before, None)


def whole_steps(
    blocks: Iterable[np.ndarray], sample_rate: int, fewest: int, most: int
) -> Iterator[np.ndarray]:
    """The audio as (steps, samples of a step), as soon as `fewest` steps are there. Zeros fill the last."""
    hop, parts, held, given = round(sample_rate * STEP_SECONDS), [], 0, 0
    for block in blocks:
        parts.append(block)
        if (held := held + len(block)) >= fewest * hop:
            audio, steps = np.concatenate(parts), held // (fewest * hop) * fewest
            yield from np.split(audio[: steps * hop].reshape(steps, hop), range(most, steps, most))
            parts, held, given = [audio[steps * hop :]], held - steps * hop, given + steps
    if held and (steps := count_steps(given * hop + held, sample_rate) - given):
        yield np.concatenate([*parts, np.zeros(hop, np.float32)])[: steps * hop].reshape(steps, hop)
