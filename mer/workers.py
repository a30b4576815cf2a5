"""Work on many files in other processes. Threads would queue for the interpreter's lock on every packet."""

import multiprocessing
import os
import signal
import sys
import threading
import time
from collections import deque
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Future, ThreadPoolExecutor, wait
from itertools import accumulate, islice
from typing import Any, TypeVar

T = TypeVar("T")
R = TypeVar("R")

CRASHED = "the process that read it died, by a crash of its decoder or for want of memory"

_AHEAD, _MOST_HELD = 3, 64
"""Items for each process: those under way, and those that may wait for a slow one before them."""
_THREAD_SETTINGS = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS")
_BYTES_WORTH_PROCESSES = 8 << 20


def limit_threads(threads: int) -> None:
    """For a command's own process. NumPy and torch read these settings once, as they are imported."""
    if "numpy" not in sys.modules:
        os.environ.update(dict.fromkeys(_THREAD_SETTINGS, str(threads)))


def worth_processes(files: Sequence[str | os.PathLike[str]], jobs: int | None = None) -> bool:
    """Whether there is enough to decode to pay for starting them, and this process may."""
    sizes = accumulate(os.path.getsize(file) for file in files if os.path.isfile(file))
    return len(files) > 1 and any(size >= _BYTES_WORTH_PROCESSES for size in sizes) and _may_start(jobs)


def count_processes(jobs: int | None) -> int:
    """How many may work at once."""
    from joblib.externals.loky import cpu_count

    return min(cpu_count(), jobs or cpu_count()) if _may_start(jobs) else 1


def _may_start(jobs: int | None) -> bool:
    # A DataLoader's or a pool's worker is a daemon, which may start no children.
    return jobs != 1 and not multiprocessing.current_process().daemon


def in_order(
    work: Callable[[T], R], items: Sequence[T], lost: Callable[[T], R], jobs: int | None = None
) -> Generator[R, None, None]:
    """Each item's result, from a process a core. Few are held ahead, so memory does not grow.

    Args:
        lost: Gives the result of an item that kills its process, or exhausts its memory, even when alone.
        jobs: The most processes to use.
    """
    workers = min(count_processes(jobs), len(items))
    pool, waiting, ahead = _Pool(workers), iter(items), _AHEAD * workers + 1
    running: deque[tuple[T, Future[R]]] = deque()

    def start(under_way: int) -> list[Future[R]]:
        new = [(item, pool.submit(work, item)) for item in islice(waiting, max(0, ahead - under_way))]
        running.extend(new)
        return [future for _, future in new]

    try:
        while start(len(running)) or running:
            # The other processes go on while one works on a long item.
            unfinished = {future for _, future in running}
            while not running[0][1].done() and len(running) < _MOST_HELD * workers:
                unfinished = wait(unfinished, return_when=FIRST_COMPLETED).not_done
                if not running[0][1].done():
                    unfinished.update(start(len(unfinished)))
            if not _failed(running[0][1]):
                yield running.popleft()[1].result()
                continue
            # One death ends all work in the pool, so each unfinished item is tried alone to find the cause.
            pool.close()
            while running:
                item, future = running.popleft()
                if _failed(future) and _failed(future := pool.submit(work, item)):
                    pool.close()
                    yield lost(item)
                else:
                    yield future.result()
    finally:
        pool.close()


class _Pool:
    """Processes that start when they are needed, and anew after `close`."""

    def __init__(self, workers: int) -> None:
        self._workers = workers
        self._executor: Any = None

    def submit(self, work: Callable[[T], R], item: T) -> Future[R]:
        # Unlike the standard library's pool, loky never runs the caller's script again.
        from joblib.externals.loky import ProcessPoolExecutor

        if self._executor is None:
            # Ctrl-C ends a worker at once, and neither that nor a crash prints a traceback.
            settings = dict.fromkeys(_THREAD_SETTINGS, "1") | {"PYTHONFAULTHANDLER": ""}
            self._executor = ProcessPoolExecutor(
                self._workers,
                initializer=_start_worker,
                initargs=(os.getpid(),),
                env=settings,
            )
            # The first piece of work starts all the workers.
            with ThreadPoolExecutor(1, initializer=_hold_back_ctrl_c) as thread:
                return thread.submit(self._executor.submit, work, item).result()
        try:
            return self._executor.submit(work, item)
        except BrokenExecutor as error:
            refused: Future[R] = Future()
            refused.set_exception(error)
            return refused

    def close(self) -> None:
        if self._executor is not None:
            self._executor.shutdown()
            self._executor = None


def _hold_back_ctrl_c() -> None:
    """For this thread and the workers that it starts. Ctrl-C would break into their imports, with a traceback."""
    if os.name == "posix":
        from multiprocessing import resource_tracker

        # Its own start would lift the block.
        resource_tracker.ensure_running()
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])


def _start_worker(parent: int) -> None:
    def end_with_parent() -> None:
        """A killed parent cannot stop its workers, which would wait for work for ever."""
        while os.getppid() == parent:
            time.sleep(0.5)
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_DFL)
    if os.name == "posix":
        signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGINT])
        # Windows keeps a dead parent's id, and its launcher stands between the two.
        threading.Thread(target=end_with_parent, daemon=True).start()


def _failed(future: Future[R]) -> bool:
    return isinstance(future.exception(), BrokenExecutor | MemoryError)
