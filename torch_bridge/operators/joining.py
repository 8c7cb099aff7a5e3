"""Operators that put whole tensors together, or move their parts about."""

import functools
import itertools
from collections.abc import Sequence

import torch
from torch import Tensor

from clgen.expressions import counter, element
from clgen.kernels.foreach import ListMapProblem
from torch_bridge.operators.checks import check_fits
from torch_bridge.operators.indexing.steps import gather
from torch_bridge.operators.machinery import (
    Planner,
    Scalar,
    aten,
    format_strides,
    on_cpu,
    operand,
    planned,
    suggested_format,
    wrap_dim,
)
from torch_bridge.operators.machinery.merging import lie_alike
from torch_bridge.tensors import dtype_of

_MANY = 5  # from this many pieces on, launches cost more than vector loads save


def _joined(plan: Planner, pieces: Sequence[Tensor], dim: int, dtype: torch.dtype, like: Sequence[Tensor]) -> Tensor:
    shape = list(pieces[0].shape)
    shape[dim] = sum(piece.shape[dim] for piece in pieces)
    formats = set(map(suggested_format, like))
    result = plan.empty(shape, dtype, format_strides(shape, formats.pop() if len(formats) == 1 else None))
    targets = result.split([piece.shape[dim] for piece in pieces], dim)
    pairs = [(target, piece) for target, piece in zip(targets, pieces, strict=True) if piece.numel()]
    if len(pairs) >= _MANY and all(
        piece.dtype == dtype and lie_alike(operand(target), operand(piece)) for target, piece in pairs
    ):
        targets, pieces = zip(*pairs, strict=True)
        stored, sizes = dtype_of(dtype), tuple(piece.numel() for piece in pieces)
        plan.run(ListMapProblem((element(0, stored),), sizes, (stored,), ("each",), (stored,)), pieces, targets)
    else:
        for target, piece in pairs:
            plan.copy(target, piece)
    return result


@planned(aten.cat.default, casts=True)
def cat(plan: Planner, tensors: Sequence[Tensor], dim: int = 0) -> Tensor:
    for position, tensor in enumerate(tensors):
        if not tensor.dim():
            raise RuntimeError(f"zero-dimensional tensor (at position {position}) cannot be concatenated")
    dtype = functools.reduce(torch.promote_types, (tensor.dtype for tensor in tensors))
    # A tensor of shape (0,) goes with any shape.
    pieces = {position: tensor for position, tensor in enumerate(tensors) if tensor.shape != (0,)}
    if not pieces:
        return plan.empty((0,), dtype)
    first = next(iter(pieces.values()))
    dim = wrap_dim(dim, first.dim())
    for position, piece in pieces.items():
        if piece.dim() != first.dim():
            raise RuntimeError(f"Tensors must have same number of dimensions: got {first.dim()} and {piece.dim()}")
        for other, (wanted, size) in enumerate(zip(first.shape, piece.shape, strict=True)):
            if other != dim and size != wanted:
                raise RuntimeError(
                    f"Sizes of tensors must match except in dimension {dim}. Expected size {wanted} but got size "
                    f"{size} for tensor number {position} in the list."
                )
    return _joined(plan, list(pieces.values()), dim, dtype, tensors)


@planned(aten.stack.default, casts=True)
def stack(plan: Planner, tensors: Sequence[Tensor], dim: int = 0) -> Tensor:
    first = tensors[0]
    dim = wrap_dim(dim, first.dim() + 1)
    for position, tensor in enumerate(tensors):
        if tensor.shape != first.shape:
            raise RuntimeError(
                f"stack expects each tensor to be equal size, but got {list(first.shape)} at entry 0 and "
                f"{list(tensor.shape)} at entry {position}"
            )
    dtype = functools.reduce(torch.promote_types, (tensor.dtype for tensor in tensors))
    # ATen joins the tensors as they are and views the result, unless the new dimension is the last.
    pieces = tensors if dim < first.dim() else [tensor.unsqueeze(dim) for tensor in tensors]
    return _joined(plan, pieces, dim, dtype, pieces).view(*first.shape[:dim], len(tensors), *first.shape[dim:])


@planned(aten.flip.default)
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


@planned(aten.roll.default)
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


@planned(aten.repeat.default)
def repeat(plan: Planner, x: Tensor, repeats: Sequence[int]) -> Tensor:
    if len(repeats) < x.dim():
        raise RuntimeError("Number of dimensions of repeat dims can not be smaller than number of dimensions of tensor")
    sizes = list(zip(repeats, [1] * (len(repeats) - x.dim()) + list(x.shape), strict=True))
    result = plan.empty([count * size for count, size in sizes], x.dtype)
    if result.numel():
        tiles = result.view([extent for pair in sizes for extent in pair])
        plan.copy(tiles, x.view([extent for _, size in sizes for extent in (1, size)]))
    return result


@planned(aten.constant_pad_nd.default, scalars=("value",))
def constant_pad(plan: Planner, x: Tensor, pad: Sequence[int], value: Scalar | int = 0) -> Tensor:
    on_cpu(lambda tensor: aten.constant_pad_nd.default(tensor, [0] * len(pad)), x)
    margins = [(x.dim() - 1 - at, pad[2 * at], pad[2 * at + 1]) for at in range(len(pad) // 2)]
    for dim, before, after in margins:
        if before < 0:
            x = x.narrow(dim, -before, x.shape[dim] + before)
        if after < 0:
            x = x.narrow(dim, 0, x.shape[dim] + after)
    if all(width <= 0 for width in pad):
        return plan.copy(plan.empty_like(x), x)
    check_fits(plan, value, x.dtype)
    shape, inside = list(x.shape), [slice(None)] * x.dim()
    for dim, before, after in margins:
        inside[dim] = slice(max(before, 0), max(before, 0) + shape[dim])
        shape[dim] += max(before, 0) + max(after, 0)
    result = plan.fill(plan.empty(shape, x.dtype, format_strides(shape, suggested_format(x))), value)
    plan.copy(result[tuple(inside)], x)
    return result
