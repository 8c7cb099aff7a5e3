"""A graph's nodes as calls on a table of values."""

import functools
import operator
from collections.abc import Callable, Mapping
from typing import Any

import torch
from torch.fx import GraphModule, Node
from torch.fx.node import map_arg

from torch_bridge.compat import library, private, tracing
from torch_bridge.compat.private import OpOverload
from torch_bridge.compiler import checkpoints, layouts
from torch_bridge.device import state
from torch_bridge.dispatch import aten

_ARITHMETIC_MODULES = ("_operator", "math", "builtins", "torch")

_STAND_INS: dict[Any, Callable[..., Any]] = {
    tracing.run_and_save_rng_state: checkpoints.run_and_save_state,
    tracing.run_with_rng_state: checkpoints.run_with_state,
    # A layout may differ from the traced one, so that a view needs a copy. In a functional graph none can tell.
    aten.view.default: aten.reshape.default,
    aten._unsafe_view.default: aten.reshape.default,
}


def _copied(like: torch.Tensor, source: torch.Tensor, non_blocking: bool = False) -> torch.Tensor:
    """torch's own keeps the gaps of a slice, for which it copies the whole storage."""
    return torch.empty_like(like).copy_(source, non_blocking)


class Operation:
    """One node. Values are named by their nodes' positions in the graph."""

    def __init__(self, node: Node, module: GraphModule, positions: Mapping[Node, int]) -> None:
        self.result, self.name = positions[node], node.name
        self.operands = [positions[source] for source in node.all_input_nodes]
        self.reads_strides = layouts.reads_strides(node)
        self._node, self._positions = node, positions
        self._order = None if layouts.is_view(node) else layouts.order_to_keep(node)
        if node.op == "get_attr":
            self._function: Any = functools.partial(operator.attrgetter(str(node.target)), module)
        elif node.target is aten.copy.default and layouts.is_free(node):
            self._function = _copied
        else:
            self._function = _STAND_INS.get(node.target, node.target)

    @property
    def is_attribute(self) -> bool:
        return self._node.op == "get_attr"

    @property
    def is_item(self) -> bool:
        return self._node.target is operator.getitem

    @property
    def draws_on_host(self) -> bool:
        if torch.Tag.nondeterministic_seeded not in getattr(self._node.target, "tags", ()):
            return False
        results = private.tree_leaves(self._node.meta.get("val"))
        return not any(isinstance(each, torch.Tensor) and each.device.type == state.DEVICE_TYPE for each in results)

    @property
    def is_mutating(self) -> bool:
        return isinstance(self._node.target, OpOverload) and private.schema(self._node.target).is_mutable

    @property
    def carriers(self) -> list[int]:
        """The operands in which attention's forward pass hands its draw to the backward pass, on the host."""
        if not isinstance(self._node.target, OpOverload):
            return []
        pairs = zip(private.schema(self._node.target).arguments, self._node.args, strict=False)
        return [self._positions[at] for item, at in pairs if item.name.startswith("philox_") and isinstance(at, Node)]

    @property
    def may_be_collected(self) -> bool:
        """Whether all that it can do to the world is to launch our kernels."""
        target = self._node.target
        if isinstance(target, OpOverload):
            is_known = target.namespace in ("aten", "prims") or library.has_kernel(target)
            return is_known and torch.Tag.inplace_view not in target.tags
        is_arithmetic = getattr(target, "__module__", None) in _ARITHMETIC_MODULES
        return is_arithmetic and not isinstance(target, private.OperatorBase)

    def __call__(self, values: Any) -> Any:
        arguments, keywords = map_arg((self._node.args, self._node.kwargs), lambda node: values[self._positions[node]])
        result = self._function(*arguments, **keywords)  # type: ignore[misc, arg-type]
        return result if self._order is None else layouts.in_order(result, self._order)
