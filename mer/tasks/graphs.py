"""Forward and backward as one CUDA graph: at the papers' sizes a step otherwise waits on kernel launches."""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor

from mer.nn.base import Batch, Steps

_MOST_SHAPES = 24


class _Recording(NamedTuple):
    graph: torch.cuda.CUDAGraph
    batch: Batch
    loss: Tensor
    gradients: list[Tensor | None]


class GraphedStep:
    """Gives a batch's loss and leaves its gradients on the parameters.

    A shape runs eagerly the first time, which is its warm-up, and is recorded the second, so no batch is
    seen twice and a short last batch has a graph of its own. The optimiser stays outside, so schedules and
    clipping work as ever.
    """

    def __init__(self, loss: Callable[[Batch], Tensor], parameters: list[Tensor]) -> None:
        self.loss, self.parameters = loss, parameters
        self.recordings: dict[tuple[torch.Size, ...], _Recording | None] = {}
        self.stream, self.pool = torch.cuda.Stream(), torch.cuda.graph_pool_handle()

    def __call__(self, batch: Batch) -> Tensor:
        shape = tuple(tensor.shape for tensor in _tensors(batch))
        if shape not in self.recordings:
            if len(self.recordings) < _MOST_SHAPES:
                self.recordings[shape] = None
            self.stream.wait_stream(torch.cuda.current_stream())
            with torch.cuda.stream(self.stream):
                loss = self._step(batch)
            torch.cuda.synchronize()
            return loss
        recording = self.recordings[shape] = self.recordings[shape] or self._record(batch)
        for static, tensor in zip(_tensors(recording.batch), _tensors(batch), strict=True):
            static.copy_(tensor)
        recording.graph.replay()
        for parameter, gradient in zip(self.parameters, recording.gradients, strict=True):
            if parameter.grad is not gradient:
                parameter.grad = gradient
        return recording.loss.clone()

    def _record(self, batch: Batch) -> _Recording:
        inputs = {
            name: Steps(steps.values.clone(), steps.mask.clone()) for name, steps in batch.inputs.items()
        }
        static, graph = batch._replace(inputs=inputs, target=batch.target.clone()), torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph, pool=self.pool, stream=self.stream):
            loss = self._step(static)
        return _Recording(graph, static, loss, [parameter.grad for parameter in self.parameters])

    def _step(self, batch: Batch) -> Tensor:
        for parameter in self.parameters:
            parameter.grad = None
        dtype, enabled = torch.get_autocast_dtype("cuda"), torch.is_autocast_enabled("cuda")
        # Cached casts of the weights would be replayed stale.
        with torch.autocast("cuda", dtype, enabled, cache_enabled=False):
            loss = self.loss(batch)
        with torch.autocast("cuda", enabled=False):
            loss.backward()
        return loss.detach()


def _tensors(batch: Batch) -> list[Tensor]:
    return [batch.target, *(tensor for steps in batch.inputs.values() for tensor in steps)]
