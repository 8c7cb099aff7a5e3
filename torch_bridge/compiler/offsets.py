"""Integers that change from call to call but are no size, such as a cache's length, go to the device first.

A segment has a plan for each value of the integers that it takes, which here would be a new one for each token.
"""

from typing import Any

import torch
from torch import Tensor
from torch.fx import Graph, Node

from torch_bridge.compat import private
from torch_bridge.device import state
from torch_bridge.dispatch import aten

# For each operator that takes a number: the one that takes a tensor in its place.
_WITH_A_TENSOR: dict[Any, Any] = {
    overload: getattr(aten, name).Tensor
    for name in ("add", "sub", "mul", "eq", "ne", "lt", "le", "gt", "ge")
    for overload in (getattr(aten, name).Tensor, getattr(aten, name).Scalar)
}


def move_to_device(graph: Graph) -> set[Node]:
    """Returns the nodes that compute and store them. These now come first, and are to run eagerly."""
    numbers = _numbers_apart_from_sizes(graph)
    users = [node for node in graph.nodes if node.op == "call_function" and node not in numbers]
    users = [node for node in users if not numbers.keys().isdisjoint(node.all_input_nodes)]
    if not users or not all(map(_takes_an_offset, users)):
        return set()
    first = next(node for node in graph.nodes if node.op != "placeholder" and node not in numbers)
    eager = {node for node in numbers if node.op != "placeholder"}
    for node in numbers:
        if node in eager:
            first.prepend(node)
    stored: dict[Any, Node] = {}
    for user in users:
        result, is_range = user.meta["val"], user.target is aten.arange.start
        number = user.args[0 if is_range else 1]
        if number not in stored:
            with graph.inserting_before(first):
                options = {"dtype": torch.int64, "device": result.device}
                stored[number] = graph.call_function(aten.scalar_tensor.default, (number,), options)
        if is_range:
            with graph.inserting_before(user):
                steps = graph.call_function(aten.arange.default, (int(result.size(0)),), user.kwargs)
            user.target, user.args, user.kwargs = aten.add.Tensor, (steps, stored[number]), {}
        else:
            user.target, user.args = _WITH_A_TENSOR[user.target], (user.args[0], stored[number])
    return eager | set(stored.values())


def _numbers_apart_from_sizes(graph: Graph) -> dict[Node, None]:
    """In order: the integer arguments on which no tensor's layout depends, and what is computed from those alone."""
    tensors = [each for node in graph.nodes for each in private.tree_leaves(node.meta.get("val"))]
    layouts = [(*each.shape, *each.stride()) for each in tensors if _is_strided(each)]
    sizes = {symbol for layout in layouts for size in layout for symbol in _symbols(size)}
    numbers: dict[Node, None] = {}
    for node in graph.nodes:
        value = node.meta.get("val")
        is_of_numbers = all(source in numbers for source in node.all_input_nodes)
        if isinstance(value, torch.SymInt) and is_of_numbers and sizes.isdisjoint(_symbols(value)):
            numbers[node] = None
    return numbers


def _takes_an_offset(node: Node) -> bool:
    """Whether it computes in int64 on the device, so that a tensor of that dtype changes nothing."""
    if node.target is aten.arange.start:
        positions = node.meta["val"]
        is_possible = isinstance(node.args[0], Node) and not _symbols(positions.size(0))
    elif node.target in _WITH_A_TENSOR and len(node.args) == 2 and not node.kwargs and isinstance(node.args[0], Node):
        positions, is_possible = node.args[0].meta.get("val"), True
    else:
        return False
    is_on_device = isinstance(positions, Tensor) and positions.device.type == state.DEVICE_TYPE
    return is_possible and is_on_device and positions.dtype is torch.int64


def _is_strided(value: Any) -> bool:
    return isinstance(value, Tensor) and value.layout == torch.strided


def _symbols(size: Any) -> set[Any]:
    return set(size.node.expr.free_symbols) if isinstance(size, torch.SymInt) else set()
