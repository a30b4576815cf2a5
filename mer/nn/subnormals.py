"""Weights that have decayed to almost nothing. Intel's processors multiply subnormal numbers very slowly."""

from itertools import chain
from typing import Any, TypeVar

import torch
from torch import nn

M = TypeVar("M", bound=nn.Module)

# No product of two larger weights is subnormal, as ONNX Runtime makes one when it folds a batch norm.
_NEGLIGIBLE = torch.finfo(torch.float32).tiny ** 0.5


def without_subnormals(module: M) -> M:
    """Set negligible weights to zero, now and whenever a state is loaded. DenseNet121 has some 80,000.

    `torch.set_flush_denormal` would reach only the calling thread, and change all its other arithmetic.
    """
    _zero_negligible(module)
    module.register_load_state_dict_post_hook(_zero_negligible)
    return module


@torch.no_grad()
def _zero_negligible(module: nn.Module, *_: Any) -> None:
    for tensor in filter(torch.is_floating_point, chain(module.parameters(), module.buffers())):
        tensor.masked_fill_(tensor.abs() < _NEGLIGIBLE, 0)
