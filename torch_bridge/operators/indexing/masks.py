"""Operators that visit the true elements of a mask in order. Masks are compacted by blocks."""

import math
from typing import Any

import torch
from torch import Tensor

from clgen.ir import dtypes
from clgen.ir.expressions import where
from clgen.kernels.scan import CompactionProblem, MaskCountProblem
from torch_bridge.dispatch import Leaves, Planner, aten, broadcast_shape, composite, operand, planned
from torch_bridge.dispatch.outputs import check_in_place_shape
from torch_bridge.operators.cumulative import scan
from torch_bridge.operators.indexing import steps


@planned(takes_float8=True)
def _running_count(plan: Planner, x: Tensor) -> Tensor:
    """The number of nonzero elements up to each, in row-major order."""
    totals = plan.empty((x.numel(),), torch.int32 if x.numel() < 2**31 else torch.int64)
    return scan(plan, "sum", plan.reshape(x, totals.shape), 0, [totals], lambda value: value.differs(0))


def _last(totals: Tensor) -> int:
    return int(totals[-1]) if totals.numel() else 0


@planned(takes_float8=True)
def _count_blocks(plan: Planner, x: Tensor) -> tuple[Tensor, Tensor]:
    """Where `x` is not zero, as a new flat mask unless it is one, and the running totals of that mask's blocks."""
    if x.dtype == torch.bool and x.is_contiguous():
        mask, made = x.view(-1), plan.empty((0,), torch.bool)
    else:
        mask = made = plan.empty((x.numel(),), torch.bool)
        plan.map(lambda value: value.differs(0), made.view(x.shape), x)
    problem = MaskCountProblem.of(operand(mask))
    totals = plan.empty(problem.counts.shape, torch.int64)
    plan.run(problem, [mask], [totals])
    return made, scan(plan, "sum", totals, 0, [plan.empty_like(totals)]) if totals.numel() > 1 else totals


def _mask_and_totals(x: Tensor) -> tuple[Tensor, Tensor]:
    made, totals = _count_blocks(x)
    return made if made.numel() else x, totals


def _compact(plan: Planner, mask: Tensor, totals: Tensor, places: Tensor) -> Tensor:
    if mask.numel():
        flat = mask.view(-1)
        plan.run(CompactionProblem(operand(flat), operand(totals), operand(places)), [flat, totals], [places])
    return places


@planned(takes_float8=True)
def _coordinates(
    plan: Planner, mask: Tensor, totals: Tensor, shape: list[int], size: int, fill_value: int | None
) -> Tensor:
    result = plan.empty((size, len(shape)), torch.int64, (1, max(size, 1)) if fill_value is None else None)
    if len(shape) == 1 and fill_value is None:
        _compact(plan, mask, totals, result[:, 0])
        return result
    places = plan.empty((size,), torch.int64)
    if fill_value is not None:
        plan.fill(places, -1)
    _compact(plan, mask, totals, places)
    for dim, length in enumerate(shape):
        numbers = max(math.prod(shape[dim + 1 :]), 1), max(length, 1), fill_value or 0
        leaves = Leaves()
        place, step, period, filler = (leaves.read(value, dtypes.int64) for value in (places, *numbers))
        plan.broadcast([result[:, dim]], [where(place >= 0, place // step % period, filler)], leaves)
    return result


@composite(aten.nonzero.default)
def nonzero(x: Tensor) -> Any:
    mask, totals = _mask_and_totals(x)
    return _coordinates(mask, totals, x.shape, _last(totals), None)


@composite(aten.nonzero_static.default)
def nonzero_static(x: Tensor, *, size: int, fill_value: int = -1) -> Any:
    if size < 0:
        raise RuntimeError("nonzero_static: 'size' must be an non-negative integer")
    return _coordinates(*_mask_and_totals(x), x.shape, size, fill_value)


@composite(aten.masked_select.default)
def masked_select(x: Tensor, mask: Tensor) -> Any:
    if mask.dtype != torch.bool:
        raise RuntimeError("masked_select: expected BoolTensor for mask")
    shape = broadcast_shape(mask.shape, x.shape)
    mask, totals = _mask_and_totals(mask.expand(shape))
    return _select(x.expand(shape), mask, totals, _last(totals))


@planned(takes_float8=True)
def _select(plan: Planner, x: Tensor, mask: Tensor, totals: Tensor, size: int) -> Tensor:
    places, result = _compact(plan, mask, totals, plan.empty((size,), torch.int64)), plan.empty((size,), x.dtype)
    steps.gather(plan, "masked_select", plan.reshape(x, (x.numel(), 1)), [places], result)
    return result


@composite(aten.masked_scatter_.default)
def masked_scatter_(x: Tensor, mask: Tensor, source: Tensor) -> Any:
    if source.dtype != x.dtype:
        raise RuntimeError(
            f"masked_scatter: expected self and source to have same dtypes but got {x.dtype} and {source.dtype}"
        )
    if mask.dtype != torch.bool:
        raise RuntimeError(f"masked_scatter_ only supports boolean masks, but got mask with dtype {mask.dtype}")
    check_in_place_shape(x.shape, broadcast_shape(x.shape, mask.shape))
    totals = _running_count(mask.expand(x.shape))
    if source.numel() < x.numel() and source.numel() < _last(totals):
        raise RuntimeError("Number of elements of source < number of ones in mask")
    return _spread(x, mask, source, totals) if source.numel() else x


@planned(takes_float8=True)
def _spread(plan: Planner, x: Tensor, mask: Tensor, source: Tensor, totals: Tensor) -> Tensor:
    places = plan.map(lambda total: where(total > 0, total - 1, 0), plan.empty_like(totals), totals)
    taken = plan.empty(totals.shape, x.dtype)
    steps.gather(plan, "masked_scatter", plan.reshape(source, (source.numel(), 1)), [places], taken)
    return plan.map(where, x, mask, taken.view(x.shape), x)
