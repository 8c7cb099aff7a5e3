"""Turns a function of one score and its position into an element expression.

The function runs on meta tensors. The pointwise table gives each operator's meaning, and indexing becomes a look-up.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from clgen.ir import dtypes
from clgen.ir.dtypes import DType
from clgen.ir.expressions import Expression, accumulated, constant, counter, lookup, scalar, substitute, walk, where
from torch_bridge.compat import flex_attention as compat
from torch_bridge.compat import private
from torch_bridge.compat.private import OpOverload
from torch_bridge.device.tensors import dtype_of
from torch_bridge.dispatch import Planner, Scalar, aten
from torch_bridge.operators.pointwise.kernels import KERNELS

_UNCHANGED = aten.alias, aten.clone, aten.detach, aten.expand, aten.lift_fresh, aten.lift_fresh_copy, aten.view
# With the position of the number, or the number itself.
_FILLED_BY = {aten.scalar_tensor: 0, aten.full: 1, aten.full_like: 1, aten.new_full: 2}
_FILLED_WITH = {
    **dict.fromkeys((aten.zeros, aten.zeros_like, aten.new_zeros), 0),
    **dict.fromkeys((aten.ones, aten.ones_like, aten.new_ones), 1),
}


class Untraceable(Exception):
    pass


class _Part(NamedTuple):
    """What is left of a table after some indices."""

    table: int
    start: Expression


class Tracer(compat.TorchDispatchMode):
    """One attention's functions share a tracer, and with it their tables and numbers."""

    def __init__(self, real: torch.dtype) -> None:
        super().__init__()
        self.tables: list[Tensor] = []
        self.numbers: list[Any] = []  # those after the scale
        self._values: dict[int, tuple[Tensor, Expression | _Part]] = {}  # the tensor keeps its id taken
        self._real = real
        self.score = self.token(accumulated(dtype_of(real)), real)
        self.one = self.token(constant(1, dtype_of(real)), real)
        self.position = [self.token(counter(at).cast(dtypes.int32), torch.int32) for at in range(4)]

    def token(self, value: Expression | _Part, dtype: torch.dtype, shape: Sequence[int] = ()) -> Tensor:
        if isinstance(value, _Part) and not shape:
            value = lookup(value.table, dtype_of(dtype), value.start)
        tensor = torch.empty(shape, dtype=dtype, device="meta")
        self._values[id(tensor)] = tensor, value
        return tensor

    def captured(self, value: Any) -> Any:
        """The token of a tensor from outside the function."""
        if not isinstance(value, Tensor) or id(value) in self._values:
            return value
        if value.is_cpu and not value.dim():
            return self.token(self._number(value.item(), dtype_of(value.dtype)), value.dtype)
        if value.is_cpu or value.is_meta or not value.numel() or value.numel() >= 2**31:
            raise Untraceable
        self.tables.append(value)
        return self.token(_Part(len(self.tables) - 1, constant(0, dtypes.int32)), value.dtype, value.shape)

    def trace(self, function: Callable[..., Any], arguments: Sequence[Any], dtype: DType) -> Expression:
        """Of the first result, if there are several. A derivative that is None is zero."""
        with torch.no_grad(), private.without_autocast(), compat.TransformGetItemToIndex(), self:
            result = function(*arguments)
        result = result[0] if isinstance(result, list | tuple) else result
        return constant(0, dtype) if result is None else self._expression(result).cast(dtype)

    def __torch_dispatch__(self, operator: Any, types: Any, arguments: Any = (), keywords: Any = None) -> Any:
        packet, keywords = operator.overloadpacket, keywords or {}
        arguments, keywords = private.tree_map_only(Tensor, self.captured, (arguments, keywords))
        if packet is aten.index:
            return self._index(*arguments)
        if operator not in KERNELS:
            with self:  # below autograd, torch leaves composite operators whole
                if (result := operator.decompose(*arguments, **keywords)) is not NotImplemented:
                    return result
        result = operator(*arguments, **(keywords | {"device": "meta"} if "device" in keywords else keywords))
        if not isinstance(result, Tensor) or result.dim():
            raise Untraceable
        dtype = dtype_of(result.dtype)
        if packet in _UNCHANGED or packet is aten._to_copy:
            value = self._expression(arguments[0])
        elif packet in _FILLED_BY:
            value = self._number(arguments[_FILLED_BY[packet]], dtype)
        elif packet in _FILLED_WITH:
            value = constant(_FILLED_WITH[packet], dtype)
        else:
            value = self._pointwise(operator, arguments, keywords)
        return self.token(value.cast(dtype), result.dtype)

    def _expression(self, tensor: Tensor) -> Expression:
        value = self._values[id(self.captured(tensor))][1]
        if isinstance(value, _Part):
            raise Untraceable
        return value

    def _number(self, value: Any, dtype: DType) -> Expression:
        self.numbers.append(value)
        return scalar(len(self.numbers), dtype)

    def _index(self, tensor: Tensor, indices: Sequence[Tensor | None]) -> Tensor:
        part = self._values[id(tensor)][1]
        if not isinstance(part, _Part) or len(indices) > tensor.dim():
            raise Untraceable
        start = part.start
        for dimension, index in enumerate(indices):
            if index is None or not dtype_of(index.dtype).is_integer:
                raise Untraceable
            at = self._expression(index).cast(dtypes.int32)
            size = self._number(tensor.size(dimension), dtypes.int32)
            step = self._number(math.prod(tensor.shape[dimension + 1 :]), dtypes.int32)
            start += where(at < 0, at + size, at) * step
        return self.token(_Part(part.table, start), tensor.dtype, tensor.shape[len(indices) :])

    def _pointwise(self, operator: OpOverload, arguments: Sequence[Any], keywords: dict[str, Any]) -> Expression:
        """Plans the operator, and reads its one step."""
        if operator not in KERNELS or private.schema(operator).is_mutable:
            raise Untraceable
        given = (
            dict(zip((each.name for each in private.schema(operator).arguments), arguments, strict=False)) | keywords
        )
        is_count = {each.name: str(each.type) in ("int", "bool") for each in private.schema(operator).arguments}
        for name, value in given.items():
            if isinstance(value, int | float) and not is_count[name]:
                given[name] = Scalar(value, value)
        plan = Planner(list({id(each): each for each in given.values() if isinstance(each, Tensor)}.values()))
        KERNELS[operator].planner(plan, **given)
        if len(plan.steps) != 1 or plan.checks:
            raise Untraceable
        step, problem = plan.steps[0], vars(plan.steps[0].problem)
        leaves = {
            leaf: self._expression(plan.slots[step.places[leaf.value][0]])
            if leaf.operator == "element"
            else self._number(step.scalars[leaf.value], leaf.dtype)
            for leaf in walk(problem["expressions"])
            if leaf.leaf_name
        }
        return substitute(problem["expressions"], leaves)[0]
