"""Finding, without a GPU, what would make the host wait for one. A CUDA graph can record none of that."""

from contextlib import contextmanager
from unittest.mock import patch

import torch
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves


@contextmanager
def refusing_host_traffic():
    """The meta device stands for the GPU. Copies raise the error that it raises itself for reading a mask."""
    start = torch.autocast.__init__
    # Autocast does not know that device.
    autocast = patch.object(
        torch.autocast, "__init__", lambda self, _, **options: start(self, "cpu", **options)
    )
    with autocast, _NoLiterals(), _NoCopies():
        yield


class _NoLiterals(TorchFunctionMode):
    def __torch_function__(self, function, types, args=(), kwargs=None):
        result = function(*args, **kwargs or {})
        if function in (torch.tensor, torch.Tensor.new_tensor) and result.is_meta:
            raise NotImplementedError(function)
        return result


class _NoCopies(TorchDispatchMode):
    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        if operator is torch.ops.aten._local_scalar_dense.default and args[0].is_meta:
            raise NotImplementedError(operator)
        result = operator(*args, **kwargs or {})
        if len({x.device for x in tree_leaves((args, result)) if isinstance(x, torch.Tensor)}) > 1:
            raise NotImplementedError(operator)
        return result
