"""Cutting batches of clips, songs or windows from the banks."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np
import torch

from mer import ranks
from mer.data.features import Bank
from mer.data.manifest import Clip
from mer.nn.base import Batch, Steps
from mer.spec import Spec

_BUCKET_BATCHES = 4
_GRAPH_STEPS = 64


@dataclass(frozen=True)
class Examples:
    """The items of one part of a split: item `i` starts at step `first[i]` of the banks' row `rows[i]`.

    Attributes:
        clips: The clip of each row of the banks.
        groups: The group of each row, as a number.
        windowed: Whether items are windows rather than whole clips or songs.
    """

    spec: Spec
    features: dict[str, Bank]
    labels: Bank
    clips: list[Clip]
    groups: np.ndarray
    rows: np.ndarray
    first: np.ndarray
    device: torch.device
    windowed: bool = False

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def lengths(self) -> np.ndarray:
        """What padding costs follow."""
        if self.windowed or not self.features:
            return np.zeros(len(self), int)
        return max((bank.lengths for bank in self.features.values()), key=np.sum)[self.rows]

    def windows(self, stride: int) -> "Examples":
        """Each song's windows. None crosses a song, since the banks mask what lies beyond its end."""
        starts = [
            window_starts(self.labels.row(row)[:, 0].cpu().numpy(), self.spec, stride) for row in self.rows
        ]
        rows = np.repeat(self.rows, [len(first) for first in starts])
        return replace(self, rows=rows, first=np.concatenate(starts), windowed=True)

    def batches(self, chunks: list[np.ndarray], views: np.ndarray | None = None) -> Iterator[Batch]:
        """A batch for each chunk of item numbers. `views` picks each item's augmented variant."""
        spec, index = self.spec, np.concatenate(chunks)
        view = np.zeros_like(index) if views is None else views[index]
        # One copy to the device for the whole pass, since each copy makes the host wait.
        table = np.stack([index, self.rows[index], self.first[index], self.groups[self.rows[index]], view])
        low, high = torch.tensor(spec.scales or [(0.0, 1.0)], dtype=torch.float32, device=self.device).T
        width = high - low
        columns = torch.from_numpy(table).to(self.device).split([len(chunk) for chunk in chunks], 1)
        for chunk, (items, rows, first, groups, variant) in zip(chunks, columns, strict=True):
            heard = spec.context + spec.horizon * spec.horizon_audio
            inputs = {
                name: bank.take(rows, first, heard if self.windowed else self._longest(bank, chunk), variant)
                for name, bank in self.features.items()
            }
            steps = spec.context + spec.horizon if self.windowed else self._longest(self.labels, chunk)
            labels, mask = self.labels.take(rows, first, steps, fill=math.nan)
            target = (labels - low) / width
            if spec.job == "forecast" and self.windowed:
                inputs["past"] = Steps(target[:, : spec.context], mask[:, : spec.context])
                target = target[:, spec.context :]
            elif not spec.over_time:
                target = target[:, 0, 0].long() if spec.job == "class" else target[:, 0]
            yield Batch(inputs, target, items, groups)

    def _longest(self, bank: Bank, chunk: np.ndarray) -> int:
        steps = int(bank.lengths[self.rows[chunk]].max())
        if self.device.type == "cuda":
            # Few distinct shapes, since each needs a CUDA graph of its own.
            return min(math.ceil(steps / _GRAPH_STEPS) * _GRAPH_STEPS, bank.longest)
        return steps


def window_starts(curve: np.ndarray, spec: Spec, stride: int) -> np.ndarray:
    """Where the windows of a (steps, targets) curve start.

    A forecast needs all of its context rated, and something of its horizon. Recognition needs one label.
    """
    known = np.isfinite(curve)
    if spec.job == "forecast":
        starts = np.arange(max(0, len(curve) - spec.context))
        ends = starts + spec.context
        usable = _count(known.all(1), starts, ends) == spec.context
        return starts[usable & (_count(known.any(1), ends, ends + spec.horizon) > 0)][::stride]
    last = max(0, len(curve) - spec.context)
    starts = np.unique(np.r_[np.arange(0, last, stride), last])
    return starts[_count(known.any(1), starts, starts + spec.context) > 0]


def _count(flags: np.ndarray, starts: np.ndarray, ends: np.ndarray) -> np.ndarray:
    total = np.r_[0, np.cumsum(flags)]
    return total[np.minimum(ends, len(flags))] - total[starts]


class OrderedLoader:
    """Each item once, shortest first. If `shared`, each rank gets a share, and some repeat a batch."""

    def __init__(self, examples: Examples, batch_size: int, shared: bool = False) -> None:
        order = np.argsort(examples.lengths, kind="stable")
        # Windows are tiny, and scoring keeps no gradients.
        self.examples, self.chunks = examples, _cut(order, batch_size * (8 if examples.windowed else 1))
        if shared:
            # Ranks must take equally many steps. Results are merged by item, so a repeat counts once.
            each = math.ceil(len(self.chunks) / ranks.count())
            self.chunks = [self.chunks[(ranks.rank() * each + i) % len(self.chunks)] for i in range(each)]

    def __len__(self) -> int:
        return len(self.chunks)

    def __iter__(self) -> Iterator[Batch]:
        return self.examples.batches(self.chunks)


class ShuffledLoader:
    """This rank's training batches. They depend on the seed and the epoch alone, so a run can resume."""

    def __init__(
        self, examples: Examples, batch_size: int, seed: int, epoch: Callable[[], int], bucket: bool
    ) -> None:
        self.examples, self.batch_size, self.seed, self.epoch, self.bucket = (
            examples,
            batch_size,
            seed,
            epoch,
            bucket,
        )
        self.items = math.ceil(len(examples) / ranks.count())

    def __len__(self) -> int:
        return math.ceil(self.items / self.batch_size)

    def __iter__(self) -> Iterator[Batch]:
        random = np.random.default_rng([self.seed, self.epoch()])
        order = np.resize(random.permutation(len(self.examples)), self.items * ranks.count())
        order = order[ranks.rank() :: ranks.count()]
        if self.bucket:
            lengths = self.examples.lengths
            pools = _cut(order, self.batch_size * _BUCKET_BATCHES)
            order = np.concatenate([pool[np.argsort(lengths[pool], kind="stable")] for pool in pools])
        chunks = _cut(order, self.batch_size)
        chunks = [chunks[i] for i in random.permutation(len(chunks))]
        yield from self.examples.batches(chunks, random.integers(1 << 30, size=len(self.examples)))


def _cut(items: np.ndarray, size: int) -> list[np.ndarray]:
    return [items[start : start + size] for start in range(0, len(items), size)]
