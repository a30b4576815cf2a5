"""Work on many files in other processes. Threads would queue for the interpreter's lock on every packet."""

import os
import signal
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from typing import TypeVar

T = TypeVar("T")
R = TypeVar("R")

_AHEAD = 3
_BYTES_WORTH_PROCESSES = 8 << 20


def worth_processes(files: Sequence[str | os.PathLike[str]]) -> bool:
    """Whether there is enough to decode to pay for starting them."""
    size = sum(os.path.getsize(file) for file in files if os.path.isfile(file))
    return len(files) > 1 and size >= _BYTES_WORTH_PROCESSES


def in_order(work: Callable[[T], R], items: Sequence[T]) -> Iterator[R]:
    """Each item's result, from a process a core. Few are held ahead, so memory does not grow."""
    # Unlike the standard library's pool, loky never runs the caller's script again.
    from joblib.externals.loky import ProcessPoolExecutor, cpu_count

    workers = min(cpu_count(), len(items))
    one_thread = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
    # Ctrl-C ends a worker at once and without a traceback.
    pool = ProcessPoolExecutor(
        workers, initializer=signal.signal, initargs=(signal.SIGINT, signal.SIG_DFL), env=one_thread
    )
    running: deque[Future[R]] = deque()
    try:
        for item in items:
            running.append(pool.submit(work, item))
            if len(running) > _AHEAD * workers:
                yield running.popleft().result()
        while running:
            yield running.popleft().result()
    finally:
        pool.shutdown()
