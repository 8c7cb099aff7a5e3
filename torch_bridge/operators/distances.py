"""Distances between all pairs of rows. Each pass is one reduction, so the differences are never stored."""

import math

import torch
from torch import Tensor

from clgen.ir.expressions import Expression, apply, counter, where
from torch_bridge.device.tensors import dtype_of
from torch_bridge.dispatch import Leaves, Planner, aten, broadcast_shape, planned
from torch_bridge.operators.indexing.steps import gather, scatter
from torch_bridge.operators.pointwise.arithmetic import sign
from torch_bridge.operators.reductions.planning import reduce


def _check(name: str, first: Tensor, second: Tensor, order: float) -> None:
    if min(first.dim(), second.dim()) < 2 or first.size(-1) != second.size(-1):
        raise RuntimeError(
            f"{name} needs matrices with equally many columns, but got {list(first.shape)} and {list(second.shape)}"
        )
    if not first.dtype.is_floating_point or first.dtype != second.dtype:
        raise RuntimeError(f"{name} only supports one floating-point dtype, but got {first.dtype} and {second.dtype}")
    if not order >= 0:
        raise RuntimeError(f"{name} only supports non-negative p values")


def _differences(leaves: Leaves, first: Tensor, second: Tensor) -> Expression:
    """Over (..., row of the first, row of the second, column)."""
    return leaves.read(first.unsqueeze(-2)) - leaves.read(second.unsqueeze(-3))


@planned(aten._cdist_forward.default)
def cdist(plan: Planner, first: Tensor, second: Tensor, order: float, compute_mode: int | None = None) -> Tensor:
    _check("cdist", first, second, order)
    batch, leaves = broadcast_shape(first.shape[:-2], second.shape[:-2]), Leaves()
    if not first.size(-1):
        return plan.fill(plan.empty((*batch, first.size(-2), second.size(-2)), first.dtype), 0)
    term = abs(_differences(leaves, first, second))
    is_general = order not in (0, 1, 2, math.inf)
    if is_general:
        term, inverse = apply("power", term, leaves.read(order, term.dtype)), leaves.read(1 / order, term.dtype)
    elif order in (0, 2):
        term = term * term if order else where(term > 0, 1, term)

    def root(total: Expression) -> list[Expression]:
        return [apply("power", total, inverse) if is_general else apply("sqrt", total) if order == 2 else total]

    reduction = "max" if order == math.inf else "sum"
    return reduce(plan, leaves, [(reduction, term)], [first.dtype], (len(batch) + 2,), epilogue=root)[0]


@planned(aten._cdist_backward.default)
def cdist_backward(
    plan: Planner, gradient: Tensor, first: Tensor, second: Tensor, order: float, distances: Tensor
) -> Tensor:
    _check("cdist", first, second, order)
    batch, leaves = broadcast_shape(first.shape[:-2], second.shape[:-2]), Leaves()
    if order == 0:
        return plan.fill(plan.empty((*batch, *first.shape[-2:]), first.dtype), 0)
    difference, shape = _differences(leaves, first, second), (*batch, first.size(-2), second.size(-2), 1)
    scale, distance = (leaves.read(plan.reshape(each, shape)) for each in (gradient, distances))
    slope = sign(difference)
    if order == math.inf:
        slope = where(abs(difference).cast(dtype_of(first.dtype)).equals(distance), slope, 0)
    elif order == 2:
        slope = where(distance.equals(0), 0, difference / distance)
    elif order != 1:
        slope = slope * apply("power", abs(difference) / distance, leaves.read(order - 1, slope.dtype))
        slope = where(distance.equals(0) | difference.equals(0), 0, slope)
    return reduce(plan, leaves, [("sum", scale * slope)], [first.dtype], (len(batch) + 1,))[0]


def _pair_numbers(plan: Planner, count: int, mirrored: bool) -> Tensor:
    """Numbers the upper triangle of a square. The rest is -1, or with `mirrored` its mirror image around zeros."""
    leaves, row, column = Leaves(), counter(0), counter(1)
    low, high = apply("minimum", row, column), apply("maximum", row, column)
    number = low * leaves.read(count, row.dtype) - ((low * (low + 3)) >> 1) + high - 1
    number = where(row.equals(column), 0, number) if mirrored else where(row < column, number, -1)
    numbers = plan.empty((count, count), torch.int32 if count**2 < 2**31 else torch.int64)
    plan.broadcast([numbers], [number], leaves, [(1, 0), (0, 1)])
    return numbers


@planned(aten._pdist_forward.default)
def pdist(plan: Planner, rows: Tensor, order: float = 2.0) -> Tensor:
    if rows.dim() != 2:
        raise RuntimeError(f"pdist only supports 2D tensors, got: {rows.dim()}D")
    _check("pdist", rows, rows, order)
    result = plan.empty((math.comb(len(rows), 2),), rows.dtype)
    if result.numel():
        square, numbers = cdist.planner(plan, rows, rows, order), _pair_numbers(plan, len(rows), mirrored=False)
        scatter(plan, "pdist", result[:, None, None], [numbers], square.shape, square, skipped=-1)
    return result


@planned(aten._pdist_backward.default)
def pdist_backward(plan: Planner, gradient: Tensor, rows: Tensor, order: float, distances: Tensor) -> Tensor:
    """What lands on the diagonal does not count, since a row does not differ from itself."""
    if len(rows) < 2:
        return plan.fill(plan.empty(rows.shape, rows.dtype), 0)
    numbers = _pair_numbers(plan, len(rows), mirrored=True)
    squares = [plan.empty(numbers.shape, rows.dtype) for _ in range(2)]
    for pairs, square in zip((gradient, distances), squares, strict=True):
        gather(plan, "pdist_backward", pairs[:, None, None], [numbers], square)
    return cdist_backward.planner(plan, squares[0], rows, rows, order, squares[1])
