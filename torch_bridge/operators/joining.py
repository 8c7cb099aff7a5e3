"""Operators that put whole tensors together: cat and stack."""

import functools
from collections.abc import Sequence

import torch
from torch import Tensor

from clgen.ir.expressions import element
from clgen.kernels.foreach import ListMapProblem
from torch_bridge.device.tensors import dtype_of
from torch_bridge.dispatch import Planner, aten, format_strides, operand, planned, suggested_format, wrap_dim
from torch_bridge.dispatch.merging import lie_alike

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


@planned(aten.cat.default, casts=True, takes_float8=True)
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


@planned(aten.stack.default, casts=True, takes_float8=True)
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
