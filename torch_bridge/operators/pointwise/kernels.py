"""Turns the table's rows into kernels for all their overloads."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from clgen.ir.dtypes import DType
from torch_bridge.compat import private
from torch_bridge.compat.private import OpOverload
from torch_bridge.device.tensors import FLOAT8S
from torch_bridge.dispatch import Leaves, Planner, Scalar, aten, broadcast_shape, on_cpu, registry
from torch_bridge.dispatch.calls import Planned, cached
from torch_bridge.dispatch.meta import meta_tensor
from torch_bridge.dispatch.outputs import check_in_place_shape
from torch_bridge.dispatch.scalars import class_of, example_of
from torch_bridge.dispatch.signature import RunTime
from torch_bridge.operators.pointwise.row import Constant, Row
from torch_bridge.operators.pointwise.table import ROWS

_TENSORS = ("Tensor", "Optional[Tensor]")
_NUMBERS = ("number", "Optional[number]", "float", "Optional[float]")


class Overload:
    """One overload of a row's operator: functional, in place or with `out=`."""

    def __init__(self, row: Row, overload: OpOverload, functional: OpOverload) -> None:
        self.row, self.overload, self.functional = row, overload, functional
        self.parameters = [argument for argument in private.schema(overload).arguments if not argument.is_out]
        self.types = {argument.name: str(argument.type) for argument in self.parameters}
        self.names = list(self.types)
        self.out_names = registry.out_names(overload)
        self.is_in_place = private.schema(overload).is_mutable and not self.out_names

    def kernel(self) -> Planned:
        """Keyword-only inputs may also be given by position."""

        # A function, because it is hashed at every call and a bound method is slower at that.
        def planner(plan: Planner, *arguments: Any, **keywords: Any) -> Any:
            return self.plan(plan, dict(zip(self.names, arguments, strict=False)) | keywords)

        planner.__name__ = str(self.overload)
        run_time = [name for name in self.names[self.is_in_place :] if self.types[name] in _TENSORS + _NUMBERS]
        classes: RunTime = dict.fromkeys((*run_time, *map(self.names.index, run_time)), class_of)
        return cached(planner, classes, takes_float8=True)  # the CPU's operator refuses what it must

    def plan(self, plan: Planner, given: dict[str, Any]) -> Any:
        outs = {name: given[name] for name in self.out_names}
        arguments = {argument.name: given.get(argument.name, argument.default_value) for argument in self.parameters}
        for name, values in self.row.constants.items():
            if self.types[name] in _NUMBERS and example_of(arguments[name]) in values:
                arguments[name] = example_of(arguments[name])
        tensors = [value for value in arguments.values() if isinstance(value, Tensor)]
        shape = broadcast_shape(*(tensor.shape for tensor in tensors))
        if self.is_in_place:
            check_in_place_shape(tensors[0].shape, shape)
        if self.overload is not self.functional:
            self._on_cpu(self.overload, arguments, outs)
        results = self._on_cpu(self.functional, arguments, {})
        dtypes = [result.dtype for result in (results if isinstance(results, tuple) else [results])]
        common = self.row.common_dtype(arguments, dtypes[0])
        self._check_wrapping(plan, arguments, common)

        strides = self.row.layout(shape, self._iterated(arguments))
        if self.is_in_place:
            outputs = tensors[:1]
        elif outs:
            outputs = [plan.resize(out, shape, strides) for out in outs.values()]
        else:
            outputs = [plan.empty(shape, dtype, strides) for dtype in dtypes]
        if isinstance(value := arguments.get("value"), Tensor) and value.is_complex() and not dtypes[0].is_complex:
            raise RuntimeError(f"a complex value cannot be converted to type {dtypes[0]} without overflow")
        if self.is_in_place and isinstance(value, Tensor):
            arguments["value"] = plan.copy(plan.empty_like(value), value)  # a fill's value may be part of its target
        leaves = Leaves()
        terms = {name: Constant(value) if self._is_fixed(name, value) else value for name, value in arguments.items()}
        expressions = self.row.express(terms, common, leaves.read)
        if outputs[0].dtype != dtypes[0] and self.row.promotion == "result":
            expressions = (expressions[0].cast(common), *expressions[1:])  # rounded as the functional form's result is
        plan.broadcast(outputs, expressions, leaves)
        return outputs[0] if len(outputs) == 1 else tuple(outputs)

    def _is_fixed(self, name: str, value: Any) -> bool:
        return self.types[name] in _NUMBERS and isinstance(value, int | float | complex)

    def _iterated(self, arguments: Mapping[str, Any]) -> list[Tensor]:
        """What ATen would iterate over: it makes 0-dim tensors of the numbers that are operands."""
        return [
            value if isinstance(value, Tensor) else meta_tensor((), (), torch.bool)
            for name, value in arguments.items()
            if isinstance(value, Tensor) or (isinstance(value, Scalar) and name in ("self", "other"))
        ]

    def _on_cpu(self, overload: OpOverload, arguments: Mapping[str, Any], outs: Mapping[str, Tensor]) -> Any:
        # Only the packet takes a number in place of a tensor.
        is_wrapped = any(
            self.types[name] in _TENSORS and isinstance(value, Scalar) and value.dtype is None
            for name, value in arguments.items()
        )
        keywords = {item.name: arguments[item.name] for item in self.parameters if item.kwarg_only}
        positional = [value for name, value in arguments.items() if name not in keywords]
        function = overload.overloadpacket if is_wrapped else overload
        if self.row.name == "masked_fill" and arguments["self"].dtype in FLOAT8S:
            function = _masked_fill_of_float8
        if outs:
            return on_cpu(
                _with_empty_outs, function, [*outs], [out.dtype for out in outs.values()], *positional, **keywords
            )
        return on_cpu(function, *positional, **keywords)

    def _check_wrapping(self, plan: Planner, arguments: Mapping[str, Any], common: DType) -> None:
        """An integer beyond the dtype's range may wrap to zero, which its class does not tell. The CPU is asked."""
        numbers = {name: value for name, value in arguments.items() if isinstance(value, Scalar)}

        def ask(*values: Any) -> None:
            now = {name: replace(old, example=new) for (name, old), new in zip(numbers.items(), values, strict=True)}
            self._on_cpu(self.functional, {**arguments, **now}, {})

        integers = (number.example for number in numbers.values() if type(number.example) is int)
        if common.is_integer and any(common.convert(value) != value for value in integers):
            plan.check(ask, *numbers.values())


def _with_empty_outs(
    function: Any, names: list[str], dtypes: list[torch.dtype], *arguments: Any, **keywords: Any
) -> Any:
    outs = {name: torch.empty(0, dtype=dtype, device="cpu") for name, dtype in zip(names, dtypes, strict=True)}
    return function(*arguments, **keywords, **outs)


def _masked_fill_of_float8(x: Tensor, mask: Tensor, value: Any) -> Tensor:
    """The CPU lacks it, though it only moves elements. These two make its checks."""
    x.float().masked_fill(mask, value)
    return x.new_empty(2).fill_(value)


KERNELS: dict[OpOverload, Planned] = {}

for _row in ROWS.values():
    for _functional in registry.overloads_of(_row.name):
        if not private.schema(_functional).is_mutable and torch.Tag.generated not in _functional.tags:
            for _overload in (_functional, *registry.variants(_functional)):
                KERNELS[_overload] = Overload(_row, _overload, _functional).kernel()
                registry.declare(_overload, KERNELS[_overload])

# The only overloads whose functional form has another name.
for _overload in (aten.conj_physical.out, aten.conj_physical_.default):
    registry.declare(_overload, Overload(ROWS["_conj_physical"], _overload, aten._conj_physical.default).kernel())
