"""Tensors that a graph spells out, such as `torch.tensor([0, 4], device=device)`."""

from typing import Any

import torch
from torch import Tensor
from torch.fx import GraphModule, Node
from torch.fx.node import map_arg

from torch_bridge.compat import tracing
from torch_bridge.compiler import layouts
from torch_bridge.device import state
from torch_bridge.dispatch import aten

_MOST_KNOWN = 64  # elements


def upload_once(module: GraphModule) -> None:
    """A literal that is made on the host and then moved to the device becomes one that is already there."""
    for node in list(module.graph.nodes):
        if node.target is not aten._to_copy.default or not _is_literal(node):
            continue
        if _device_type(node) == state.DEVICE_TYPE != _device_type(node.all_input_nodes[0]):
            with tracing.unset_fake_temporarily():
                module.register_buffer(name := f"uploaded_{node.name}", _evaluate(node, module))
            with module.graph.inserting_before(node):
                node.args, node.kwargs = (module.graph.get_attr(name),), {}
            node.target = aten.lift_fresh_copy.default


def values_of(attribute: Node, tensor: Any) -> tuple[Any, ...] | None:
    """The elements of a small literal on the device. Other attributes may change between calls."""
    if not attribute.users or any(user.target is not aten.lift_fresh_copy.default for user in attribute.users):
        return None
    if type(tensor) is not Tensor or tensor.device.type != state.DEVICE_TYPE:
        return None
    if not 0 < tensor.numel() <= _MOST_KNOWN or not tensor.is_contiguous() or tensor.storage_offset():
        return None
    with tracing.unset_fake_temporarily():
        return tuple(tensor.cpu().flatten().tolist())


def _is_literal(node: Node) -> bool:
    """Whether it is one, or a view or a conversion of one."""
    if len(node.all_input_nodes) != 1:
        return False
    source = node.all_input_nodes[0]
    if node.target is aten.lift_fresh_copy.default:
        return source.op == "get_attr"
    return (layouts.is_view(node) or node.target is aten._to_copy.default) and _is_literal(source)


def _evaluate(node: Node, module: torch.nn.Module) -> Any:
    target: Any = node.target
    if node.op == "get_attr":
        return getattr(module, target)
    arguments, keywords = map_arg((node.args, node.kwargs), lambda source: _evaluate(source, module))
    return target(*arguments, **keywords)  # type: ignore[misc, arg-type]


def _device_type(node: Node) -> str:
    return str(node.meta["val"].device.type)
