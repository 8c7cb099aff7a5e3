"""Operators that copy one tensor's elements to other places."""

import itertools
from collections.abc import Sequence

import torch
from torch import Tensor

from clgen.ir.expressions import counter
from torch_bridge.dispatch import (
    Planner,
    aten,
    composite,
    deliver,
    format_strides,
    on_cpu,
    planned,
    suggested_format,
)
from torch_bridge.operators.indexing.steps import gather


@planned(aten.channel_shuffle.default)
def channel_shuffle(plan: Planner, x: Tensor, groups: int) -> Tensor:
    if x.dim() <= 2:
        raise RuntimeError(f"channel_shuffle expects input with > 2 dims, but got input with sizes {list(x.shape)}")
    if groups <= 0:
        raise RuntimeError(f"Number of groups to divide channels in must be positive. Value of groups:{groups}")
    if x.size(1) % groups:
        raise RuntimeError(
            f"Number of channels must be divisible by groups. Got {x.size(1)} channels and {groups} groups."
        )
    result, members = plan.empty(x.shape, x.dtype, format_strides(x.shape, suggested_format(x))), x.size(1) // groups
    plan.copy(result.unflatten(1, (members, groups)), x.unflatten(1, (groups, members)).transpose(1, 2))
    return result


@composite(aten.narrow_copy.out)
def narrow_copy(x: Tensor, dim: int, start: int, length: int, *, out: Tensor) -> Tensor:
    return deliver(x.narrow(dim, start, length).contiguous(), out)


@planned(aten.flip.default, takes_float8=True)
def flip(plan: Planner, x: Tensor, dims: Sequence[int]) -> Tensor:
    on_cpu(lambda tensor: aten.flip.default(tensor, dims), x)
    result = plan.empty_like(x)
    flipped = [dim % x.dim() for dim in dims if x.dim() and x.shape[dim] > 1]
    if not flipped or not x.numel():
        return plan.copy(result, x)
    indices = []
    for dim in flipped:
        backwards = plan.empty((x.shape[dim],), torch.int64)
        plan.map(lambda last: last - counter(0), backwards, x.shape[dim] - 1, counters=[(1,)])
        indices.append(backwards.view([-1 if other == dim else 1 for other in range(x.dim())]).expand(x.shape))
    # The table has a dimension for each index, and then the result's, along which only the others move.
    strides = [x.stride(dim) for dim in flipped] + [0 if dim in flipped else x.stride(dim) for dim in range(x.dim())]
    table = x.as_strided([*(x.shape[dim] for dim in flipped), *x.shape], strides)
    gather(plan, "flip", table, indices, result)
    return result


@planned(aten.roll.default, takes_float8=True)
def roll(plan: Planner, x: Tensor, shifts: Sequence[int], dims: Sequence[int] = ()) -> Tensor:
    on_cpu(lambda tensor: aten.roll.default(tensor, shifts, dims), x)
    if not dims:
        return roll.planner(plan, plan.reshape(x, (x.numel(),)), shifts, (0,)).view(x.shape)
    result = plan.empty_like(x, memory_format=suggested_format(x))
    totals = [0] * x.dim()
    for shift, dim in zip(shifts, dims, strict=True):
        totals[dim] += shift
    # Along each rolled dimension the end moves to the front and the front to the end: (target, source) slices.
    moves = []
    for total, size in zip(totals, x.shape, strict=True):
        shift = total % max(size, 1)
        wrapped = [(slice(0, shift), slice(size - shift, size))] if shift else []
        moves.append([(slice(shift, size), slice(0, size - shift)), *wrapped])
    for block in itertools.product(*moves):
        targets, sources = zip(*block, strict=True)
        plan.copy(result[targets], x[sources])
    return result


@planned(aten.repeat.default, takes_float8=True)
def repeat(plan: Planner, x: Tensor, repeats: Sequence[int]) -> Tensor:
    if len(repeats) < x.dim():
        raise RuntimeError("Number of dimensions of repeat dims can not be smaller than number of dimensions of tensor")
    sizes = list(zip(repeats, [1] * (len(repeats) - x.dim()) + list(x.shape), strict=True))
    result = plan.empty([count * size for count, size in sizes], x.dtype)
    if result.numel():
        tiles = result.view([extent for pair in sizes for extent in pair])
        plan.copy(tiles, x.view([extent for _, size in sizes for extent in (1, size)]))
    return result
