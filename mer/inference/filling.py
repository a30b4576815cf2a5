"""Graphs without their weights, and the filling in of a model's."""

from collections.abc import Iterable
from itertools import chain

import onnx
from torch import Tensor, nn

from mer.inference.runtime import OUTPUT

_FIRST_MEMBER = "engine.members.0."
_ROW_FOR_EACH_MEMBER = ("engine.scales", "engine.shares")


def tensors_of(module: nn.Module) -> dict[str, Tensor]:
    return dict(
        chain(module.named_parameters(remove_duplicate=False), module.named_buffers(remove_duplicate=False))
    )


def empty(model: onnx.ModelProto, tensors: dict[str, Tensor]) -> None:
    for weight in model.graph.initializer:
        if weight.name in tensors:
            weight.CopyFrom(onnx.TensorProto(name=weight.name))
    # Another model may have another number of targets.
    del model.graph.value_info[:]
    model.graph.output[0].type.tensor_type.ClearField("shape")


def fill(model: onnx.ModelProto, tensors: dict[str, Tensor]) -> None:
    for weight in model.graph.initializer:
        if not weight.data_type:
            weight.CopyFrom(_initializer(weight.name, tensors[weight.name]))


def add_members(model: onnx.ModelProto, tensors: dict[str, Tensor], count: int) -> None:
    """Make the empty graph of one member that of `count`, which share its features.

    An engine's output is the sum of its members' shares, so all that depends on a member's weights is repeated.
    """
    graph = model.graph
    own = [
        weight
        for weight in graph.initializer
        if weight.name in _ROW_FOR_EACH_MEMBER
        or (weight.name.startswith(_FIRST_MEMBER) and ".features." not in weight.name)
    ]
    dependent, nodes, repeated = {weight.name for weight in own}, [], []
    for node in graph.node:
        if dependent.isdisjoint(node.input):
            nodes.append(node)
        else:
            dependent.update(filter(None, node.output))
            repeated.append(node)

    def renamed(names: Iterable[str], number: int) -> list[str]:
        return [f"{number}/{name}" if name in dependent else name for name in names]

    for number in range(count):
        for weight in own:
            if weight.name in _ROW_FOR_EACH_MEMBER:
                tensor = tensors[weight.name][number, None]
            else:
                tensor = tensors[weight.name.replace(_FIRST_MEMBER, f"engine.members.{number}.")]
            graph.initializer.append(_initializer(f"{number}/{weight.name}", tensor))
        for node in repeated:
            nodes.append(
                onnx.NodeProto(
                    op_type=node.op_type,
                    attribute=node.attribute,
                    input=renamed(node.input, number),
                    output=renamed(node.output, number),
                )
            )
    for weight in own:
        graph.initializer.remove(weight)
    total = onnx.helper.make_node("Sum", [f"{number}/{OUTPUT}" for number in range(count)], [OUTPUT])
    graph.ClearField("node")
    graph.node.extend([*nodes, total])


def _initializer(name: str, tensor: Tensor) -> onnx.TensorProto:
    return onnx.numpy_helper.from_array(tensor.numpy(force=True), name)
