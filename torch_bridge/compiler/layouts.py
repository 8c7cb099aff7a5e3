"""Memory layouts over a graph: where they may differ from the traced ones, and where they must not."""

import operator
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.fx import Graph, Node

from clgen.ir.layout import dense_strides
from torch_bridge.compat import private
from torch_bridge.device import state
from torch_bridge.dispatch import aten
from torch_bridge.dispatch.shapes import is_dense
from torch_bridge.operators.convolution import has_wide_windows, prefers_channels_last

_IMAGES_AND_WEIGHTS = {aten.convolution.default: (0, 1), aten.convolution_backward.default: (0, 1, 2)}
_UNDECLARED_VIEWS = aten.unsafe_split.Tensor, aten.unsafe_split_with_sizes.default
_KEEPS_TRACED_ORDER = "clgen_keeps_traced_order"


def choose(graph: Graph) -> None:
    """Hands channels-last tensors to the convolutions that like them. Other operators keep the layout they get."""
    if any(map(reads_strides, graph.nodes)):
        for node in graph.nodes:
            node.meta[_KEEPS_TRACED_ORDER] = True
        return
    _mark_visible_results(graph)
    converted: dict[Node, Node] = {}
    convolutions = list(filter(_could_be_channels_last, graph.nodes))
    if not any(map(_gains_by_it, convolutions)):  # norms and depthwise convolutions lose by it
        return
    for node in convolutions:
        for position in _IMAGES_AND_WEIGHTS[node.target]:
            source = node.args[position]
            if source not in converted:
                with graph.inserting_before(node):
                    copy = graph.call_function(aten.clone.default, (source,), {"memory_format": torch.channels_last})
                copy.meta = {**node.meta, "val": source.meta["val"], _KEEPS_TRACED_ORDER: False}
                converted[source] = copy
            node.update_arg(position, converted[source])


def _could_be_channels_last(node: Node) -> bool:
    if node.target not in _IMAGES_AND_WEIGHTS:
        return False
    image = node.args[0].meta["val"]  # type: ignore[union-attr]
    return image.device.type == state.DEVICE_TYPE and prefers_channels_last(image)


def _gains_by_it(node: Node) -> bool:
    arguments: Any = node.args
    return node.target is aten.convolution.default and has_wide_windows(arguments[1].meta["val"], arguments[-1])


def reads_strides(node: Node) -> bool:
    """Whether the node's meaning depends on how its argument lies in memory."""
    return isinstance(node.target, private.OpOverload) and "as_strided" in node.target.name()


def order_to_keep(node: Node) -> list[int] | None:
    """The traced order of the dimensions in memory, outermost first, if the node's result must have it."""
    traced = node.meta.get("val")
    if not node.meta.get(_KEEPS_TRACED_ORDER) or not isinstance(traced, Tensor) or traced.layout != torch.strided:
        return None
    shape, strides = [_hint(size) for size in traced.shape], [_hint(stride) for stride in traced.stride()]
    if not is_dense(torch.empty_strided(shape, strides, device="meta")):
        return None
    return sorted(range(len(shape)), key=lambda dimension: (-strides[dimension], -shape[dimension]))


def is_free(node: Node) -> bool:
    """Whether nothing can tell how the node's result lies in memory."""
    return not node.meta.get(_KEEPS_TRACED_ORDER)


def in_order(tensor: Tensor, order: Sequence[int]) -> Tensor:
    """The tensor itself if it lies in that order without gaps, or else a copy that does."""
    if not order or tensor.permute(*order).is_contiguous():
        return tensor
    strides = dense_strides(tensor.shape, order)
    return torch.empty_strided(tensor.shape, strides, dtype=tensor.dtype, device=tensor.device).copy_(tensor)


def is_view(node: Node) -> bool:
    """Whether its result lies in its first argument's memory. So does each piece of a split."""
    if node.target is operator.getitem:
        return is_view(node.all_input_nodes[0])
    return isinstance(node.target, private.OpOverload) and (node.target.is_view or node.target in _UNDECLARED_VIEWS)


def _mark_visible_results(graph: Graph) -> None:
    """Callers were traced with these strides, and so were operators from other libraries. Saved tensors are free."""
    for user in graph.nodes:
        if user.op == "output" or getattr(user.target, "namespace", "aten") not in ("aten", "prims"):
            for node in user.all_input_nodes:
                while is_view(node):
                    node = node.all_input_nodes[0]
                node.meta[_KEEPS_TRACED_ORDER] = node.op != "placeholder"


def _hint(size: Any) -> int:
    """A symbolic size's value in the traced call, or a typical one if it depends on data. Adds no guard."""
    if isinstance(size, int):
        return size
    expression = size.node.expr
    return int(
        size.node.hint if size.node.hint is not None else expression.subs(dict.fromkeys(expression.free_symbols, 8))
    )
