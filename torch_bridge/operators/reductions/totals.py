"""Sums, products and means, and the sums behind dot, trace and count_nonzero."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from clgen.ir.expressions import Expression, apply, where
from torch_bridge.compat.private import OpOverload
from torch_bridge.device.tensors import dtype_of
from torch_bridge.dispatch import Leaves, Planner, aten, composite, deliver, on_cpu, planned
from torch_bridge.operators.reductions.planning import Dims, dimensions_of, reduce, reduce_tensor


def _total(
    operator: str,
    overloads: tuple[OpOverload, ...],
    out_overloads: tuple[OpOverload, ...],
    prologue: Callable[[Expression], Expression] = lambda value: value,
) -> None:
    """Declares an operator whose elements are converted to the result's dtype before they are reduced."""

    @planned(*overloads)
    def total(
        plan: Planner, x: Tensor, dim: Dims = None, keepdim: bool = False, *, dtype: torch.dtype | None = None
    ) -> Tensor:
        result = on_cpu(overloads[0], x, dtype=dtype).dtype
        dimensions = dimensions_of(dim, x.dim())
        return reduce_tensor(
            plan, operator, x, result, dimensions, keepdim, lambda value: prologue(value).cast(dtype_of(result))
        )

    @composite(*out_overloads)
    def total_out(x: Tensor, *arguments: Any, dtype: torch.dtype | None = None, out: Tensor) -> Tensor:
        # `out` stands in for a missing dtype, but does not make the mean of integers legal.
        if dtype is None and (operator != "mean" or x.is_floating_point() or x.is_complex()):
            dtype = out.dtype
        return deliver(total(x, *arguments, dtype=dtype), out)


_total("sum", (aten.sum.default, aten.sum.dim_IntList), (aten.sum.IntList_out,))
_total("sum", (aten.nansum.default,), (aten.nansum.out,), lambda value: where(apply("isnan", value), 0, value))
_total("product", (aten.prod.default, aten.prod.dim_int), (aten.prod.int_out,))
_total("mean", (aten.mean.default, aten.mean.dim), (aten.mean.out, aten.mean.dtype_out))


@planned(aten.count_nonzero.dim_IntList)
def count_nonzero(plan: Planner, x: Tensor, dim: Dims) -> Tensor:
    dimensions = dimensions_of(dim, x.dim())
    return reduce_tensor(plan, "sum", x, torch.int64, dimensions, prologue=lambda value: value.differs(0))


@planned(aten.trace.default)
def trace(plan: Planner, x: Tensor) -> Tensor:
    dtype = on_cpu(aten.trace.default, x).dtype
    return reduce_tensor(plan, "sum", x.as_strided((min(x.shape),), (sum(x.stride()),)), dtype)


def _dot(plan: Planner, x: Tensor, y: Tensor, conjugates: bool) -> Tensor:
    dtype = on_cpu(aten.dot.default, x, y).dtype
    if x.shape != y.shape:
        raise RuntimeError(
            f"inconsistent tensor size, expected tensor {list(x.shape)} and src {list(y.shape)} to have the same "
            f"number of elements, but got {x.numel()} and {y.numel()} elements respectively"
        )
    leaves = Leaves()
    first, second = leaves.read(x), leaves.read(y)
    return reduce(plan, leaves, [("sum", (apply("conjugate", first) if conjugates else first) * second)], [dtype])[0]


@planned(aten.dot.default)
def dot(plan: Planner, x: Tensor, y: Tensor) -> Tensor:
    return _dot(plan, x, y, conjugates=False)


@planned(aten.vdot.default)
def vdot(plan: Planner, x: Tensor, y: Tensor) -> Tensor:
    return _dot(plan, x, y, conjugates=x.is_complex())
