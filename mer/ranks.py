"""What the processes of a distributed run do together. With one process, each is a plain call."""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import torch.distributed as dist

from mer.messages import MerError

T = TypeVar("T")
R = TypeVar("R")


def rank() -> int:
    return dist.get_rank() if dist.is_available() and dist.is_initialized() else 0


def count() -> int:
    return dist.get_world_size() if dist.is_available() and dist.is_initialized() else 1


def gather(value: T) -> list[T]:
    """Every rank's value, on every rank."""
    values: list[Any] = [value] * count()
    if count() > 1:
        dist.all_gather_object(values, value)
    return values


def on_first(work: Callable[[], R]) -> R:
    """Rank 0 does the work; all ranks get its result, or its error."""
    if count() == 1:
        return work()
    outcome: Any = None
    if rank() == 0:
        try:
            outcome = work()
        except (MerError, OSError) as error:
            outcome = error
    outcome = gather(outcome)[0]
    if isinstance(outcome, Exception):
        raise outcome
    return outcome


def share(work: Callable[[Sequence[T]], R], items: Sequence[T]) -> R:
    """For cached work: each rank does a share, then all of it, which mends what other nodes' disks hold."""
    if count() > 1:
        work(items[rank() :: count()])
        gather(None)
    return work(items)
