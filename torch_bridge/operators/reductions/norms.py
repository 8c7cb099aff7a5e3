"""Vector norms."""

import math
from collections.abc import Callable

import torch
from torch import Tensor

from clgen.ir.expressions import Expression, apply
from torch_bridge.device.tensors import dtype_of
from torch_bridge.dispatch import Leaves, Planner, aten, on_cpu, planned
from torch_bridge.operators.reductions.planning import Dims, dimensions_of, reduce


def norm_parts(
    value: Expression, order: float, length: int, leaves: Leaves
) -> tuple[str, Expression, Callable[[Expression], Expression]]:
    """The operator, the prologue and the epilogue."""
    real = value.dtype.real
    if order == 0:
        return "sum", value.differs(0), lambda total: total
    if math.isinf(order):
        return "max" if order > 0 else "min", abs(value), lambda extreme: extreme
    if order == 1 or length == 1:  # a single element's power could overflow for nothing
        return "sum", abs(value), lambda total: total
    if order == 2:
        parts = [apply("real", value), apply("imaginary", value)] if value.dtype is not real else [value]
        first, *others = (part * part for part in parts)
        return "sum", sum(others, first), lambda total: apply("sqrt", total)
    power, root = leaves.read(order, real), leaves.read(1 / order, real)
    return "sum", apply("power", abs(value), power), lambda total: apply("power", total, root)


def _norm(plan: Planner, x: Tensor, order: float, dim: Dims, keepdim: bool, result: torch.dtype) -> Tensor:
    leaves, dimensions = Leaves(), dimensions_of(dim, x.dim())
    length = math.prod(x.shape[dimension] for dimension in dimensions)
    if not length and (order < 0 or order == math.inf):
        raise RuntimeError(
            f"linalg.vector_norm cannot compute the {order} norm on an empty dimension "
            "because the operation does not have an identity"
        )
    value = leaves.read(x, dtype_of(torch.promote_types(x.dtype, result)))
    operator, prologue, finish = norm_parts(value, order, length, leaves)
    return reduce(plan, leaves, [(operator, prologue)], [result], dimensions, keepdim, lambda total: [finish(total)])[0]


@planned(aten.linalg_vector_norm.default)
def vector_norm(
    plan: Planner,
    x: Tensor,
    order: float = 2,
    dim: Dims = None,
    keepdim: bool = False,
    *,
    dtype: torch.dtype | None = None,
) -> Tensor:
    return _norm(plan, x, order, dim, keepdim, on_cpu(aten.linalg_vector_norm.default, x, order, dtype=dtype).dtype)


@planned(aten.norm.ScalarOpt_dim, aten.norm.ScalarOpt_dim_dtype)
def norm(
    plan: Planner, x: Tensor, order: float | None, dim: Dims, keepdim: bool = False, *, dtype: torch.dtype | None = None
) -> Tensor:
    example = on_cpu(aten.norm, x, order, [], False, **({} if dtype is None else {"dtype": dtype}))
    return _norm(plan, x, 2 if order is None else order, dim, keepdim, example.dtype)
