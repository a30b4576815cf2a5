"""What a feature's cached values depend on, beside its settings: its tensors and the device's arithmetic."""

import hashlib
import sys
from collections.abc import Callable, Sequence
from functools import wraps
from itertools import chain
from operator import attrgetter
from typing import Any
from weakref import WeakKeyDictionary

import torch
from torch import Tensor, nn

from mer.nn.precision import autocast_off

Extract = Callable[[Any, Sequence[Tensor], Sequence[int]], list[Tensor]]


def without_autocast(extract: Extract) -> Extract:
    """Keep the precision that a run trains in out of the cache, which all runs share."""

    @wraps(extract)
    def guarded(self: Any, clips: Sequence[Tensor], seeds: Sequence[int]) -> list[Tensor]:
        with autocast_off(clips[0].device if len(clips) else torch.device("cpu")):
            return extract(self, clips, seeds)

    return guarded


def arithmetic(device: torch.device) -> str:
    """The device's type, and how it rounds float32 products: `cuda ieee tf32 tf32`, for example."""
    backends: Any = torch.backends
    kernels = {
        "cpu": (backends.mkldnn.matmul, backends.mkldnn.conv, backends.mkldnn.rnn),
        "cuda": (backends.cuda.matmul, backends.cudnn.conv, backends.cudnn.rnn),
    }
    words = [kernel.fp32_precision.replace("none", "ieee") for kernel in kernels.get(device.type, ())]
    if (
        device.type == "cuda"
        and torch.cuda.is_available()
        and torch.cuda.get_device_capability(device)[0] < 8
    ):
        words = ["ieee"] * len(words)  # These GPUs have no TF32, whatever the flags say.
    return " ".join([device.type, *words])


def contents(module: nn.Module) -> str:
    """A hash of a module's layers, their libraries' versions, and all its tensors, saved or not.

    It is computed again only after a layer or tensor was replaced or written to. A write through `.data`,
    which torch does not count, goes unnoticed.
    """
    if module not in _snapshots or _snapshots[module].outdated:
        _snapshots[module] = _Snapshot(module)
    return _snapshots[module].digest


class _Snapshot:
    """A module's hash, with what tells in microseconds whether it still holds."""

    def __init__(self, module: nn.Module) -> None:
        layers = list(module.modules())
        slots = (slot for layer in layers for slot in (layer._modules, layer._parameters, layer._buffers))
        self.slots: list[dict[str, Any]] = [slot for slot in slots if slot]
        named = [*module.named_parameters(), *module.named_buffers()]
        # Holding the members keeps their ids from being used again.
        self.members = layers[1:], [tensor for _, tensor in named]
        self.counted = [tensor for _, tensor in named if not tensor.is_inference()]
        self.stamp = self._stamp()

        digest = hashlib.sha256()
        for kind in map(type, layers):
            library = kind.__module__.partition(".")[0]
            release = None if library == "mer" else getattr(sys.modules.get(library), "__version__", None)
            digest.update(f"{kind.__module__} {kind.__qualname__} {release}".encode())
        for name, tensor in named:
            digest.update(f"{name} {tensor.dtype} {tuple(tensor.shape)}".encode())
            digest.update(tensor.detach().cpu().contiguous().reshape(-1).view(torch.uint8).numpy().data)
        self.digest = digest.hexdigest()

    @property
    def outdated(self) -> bool:
        return self._stamp() != self.stamp

    def _stamp(self) -> list[int]:
        return [
            *map(id, chain.from_iterable(map(dict.values, self.slots))),
            *map(Tensor.data_ptr, self.members[1]),
            *map(attrgetter("_version"), self.counted),
        ]


def forget(module: nn.Module) -> None:
    """Have `contents` hash the module again."""
    _snapshots.pop(module, None)


_snapshots: WeakKeyDictionary[nn.Module, _Snapshot] = WeakKeyDictionary()
