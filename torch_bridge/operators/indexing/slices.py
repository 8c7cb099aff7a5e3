"""Operators whose index is a list of slices along one dimension: index_select, index_add and their kin."""

from typing import Any

import torch
from torch import Tensor

from torch_bridge.dispatch import Planner, at_least_1d, aten, example_of, planned, wrap_dim
from torch_bridge.operators.checks import check_fits
from torch_bridge.operators.indexing import steps
from torch_bridge.operators.indexing.steps import Update, table_along, updating


def _slices(name: str, x: Tensor, dim: int, index: Tensor) -> tuple[Tensor, Tensor, list[int]]:
    """`x` as a table, the index as it broadcasts, and the shape of the slices together."""
    if index.dim() > 1:
        raise IndexError(f"{name}(): Index is supposed to be a vector, but got shape {list(index.shape)}")
    steps.check_index_dtype(name, index)
    dim, x = wrap_dim(dim, x.dim()), at_least_1d(x)
    shape = [index.numel() if at == dim else size for at, size in enumerate(x.shape)]
    return table_along(x, dim, shape), index.view(index.numel(), *[1] * (x.dim() - 1 - dim)), shape


@planned(aten.index_select.default, takes_float8=True)
def index_select(plan: Planner, x: Tensor, dim: int, index: Tensor) -> Tensor:
    table, index, shape = _slices("index_select", x, dim, index)
    if not x.dim() and index.numel() != 1:
        raise RuntimeError(f"index_select(): Index to scalar can have only 1 value, got {index.numel()} value(s)")
    result = plan.empty(shape if x.dim() else (), x.dtype)
    steps.gather(plan, "index_select", table, [index], at_least_1d(result))
    return result


def _update(
    plan: Planner, update: Update, name: str, x: Tensor, dim: int, index: Tensor, source: Tensor, **options: Any
) -> Tensor:
    result = update.target(plan, x, index, source)
    table, index, shape = _slices(name, result, dim, index)
    steps.check_source_dtype(name, x, source)
    source, dim = at_least_1d(source), wrap_dim(dim, x.dim())
    if source.dim() != len(shape) or source.size(dim) != index.numel():
        raise (IndexError if name == "index_copy_" else RuntimeError)(
            f"{name}(): Number of indices ({index.numel()}) should be equal to source.size({dim}), "
            f"and source should have {len(shape)} dimensions, but its shape is {list(source.shape)}"
        )
    if list(source.shape) != shape:
        raise RuntimeError(
            "source tensor shape must match self tensor shape, excluding the specified dimension. "
            f"Got self.shape = {list(x.shape)} source.shape = {list(source.shape)}"
        )
    steps.scatter(plan, name, table, [index], shape, source, deterministic=update.deterministic, **options)
    return result


@updating(aten.index_add.default, scalars=("alpha",))
def index_add(
    plan: Planner, update: Update, x: Tensor, dim: int, index: Tensor, source: Tensor, *, alpha: Any = None
) -> Tensor:
    if isinstance(example_of(alpha), complex):
        check_fits(alpha, x.dtype)
    return _update(plan, update, "index_add_", x, dim, index, source, reduction="sum", scale=alpha)


@updating(aten.index_copy.default, takes_float8=True)
def index_copy(plan: Planner, update: Update, x: Tensor, dim: int, index: Tensor, source: Tensor) -> Tensor:
    if index.dtype != torch.int64:
        raise RuntimeError(f"index_copy_(): Expected a long tensor for index, but got {index.dtype}")
    return _update(plan, update, "index_copy_", x, dim, index, source)


@updating(aten.index_reduce.default)
def index_reduce(
    plan: Planner,
    update: Update,
    x: Tensor,
    dim: int,
    index: Tensor,
    source: Tensor,
    reduce: str,
    *,
    include_self: bool = True,
) -> Tensor:
    if reduce not in ("prod", "mean", "amax", "amin"):
        raise RuntimeError(f"index_reduce(): Expected reduce to be one of prod, mean, amax or amin but got {reduce}.")
    return _update(plan, update, "index_reduce_", x, dim, index, source, reduction=reduce, include_self=include_self)


@updating(aten.index_fill.int_Scalar, aten.index_fill.int_Tensor, scalars=("value",), takes_float8=True)
def index_fill(plan: Planner, update: Update, x: Tensor, dim: int, index: Tensor, value: Any) -> Tensor:
    is_tensor = isinstance(value, Tensor)
    if is_tensor and value.dim():
        raise RuntimeError(
            f"index_fill_ only supports a 0-dimensional value tensor, but got tensor with {value.dim()} dimension(s)."
        )
    if index.dtype != torch.int64:
        raise IndexError("index_fill_(): Expected dtype int64 for index.")
    if not x.is_complex() and (value.is_complex() if is_tensor else isinstance(value.example, complex)):
        raise RuntimeError("index_fill_(): Converting complex Scalar to non-complex type is not supported")
    if index.dim() > 1:
        raise RuntimeError("Index has to be a vector/scalar")
    if not is_tensor:
        check_fits(value, x.dtype)
    else:
        # The value may be an element of `x`, so it is read before anything is written.
        value = plan.copy(plan.empty((), x.dtype), value)
    result = update.target(plan, x, index, keeps_strides=True)
    table, index, shape = _slices("index_fill_", result, dim, index)
    steps.scatter(plan, "index_fill_", table, [index], shape, value, wraps=True)
    return result
