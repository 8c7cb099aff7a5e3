"""Operators with an index for each element: gather, scatter, take, put and max_unpool."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from torch_bridge.dispatch import (
    Planner,
    at_least_1d,
    aten,
    composite,
    format_strides,
    planned,
    suggested_format,
    wrap_dim,
)
from torch_bridge.operators.checks import check_fits
from torch_bridge.operators.indexing import steps
from torch_bridge.operators.indexing.steps import Update, table_along, updating

_OLD_REDUCTIONS = {None: "store", "add": "sum", "multiply": "prod"}
_REDUCTIONS = {
    "sum": "sum",
    "prod": "prod",
    "mean": "mean",
    "amax": "amax",
    "amin": "amin",
    "max": "amax",
    "min": "amin",
}


def _check_index(name: str, index: Tensor, other: Tensor, role: str, free: int | None = None) -> None:
    steps.check_index_dtype(name, index)
    if index.dim() != other.dim():
        raise RuntimeError(f"Index tensor must have the same number of dimensions as {role} tensor")
    for dim, (size, limit) in enumerate(zip(index.shape, other.shape, strict=True)):
        if dim != free and size > limit:
            apart = "" if free is None else f" apart from dimension {free}"
            raise RuntimeError(
                f"Size does not match at dimension {dim} expected index {list(index.shape)} "
                f"to be no larger than {role} {list(other.shape)}{apart}"
            )


@planned(aten.gather.default, takes_float8=True)
def gather(plan: Planner, x: Tensor, dim: int, index: Tensor, *, sparse_grad: bool = False) -> Tensor:
    dim, result = wrap_dim(dim, x.dim()), plan.empty(index.shape, x.dtype)
    if index.numel():
        x, index = at_least_1d(x), at_least_1d(index)
        _check_index("gather", index, x, "input", dim)
        steps.gather(plan, "gather", table_along(x, dim, index.shape), [index], at_least_1d(result))
    return result


def _scatter(
    plan: Planner, update: Update, name: str, x: Tensor, dim: int, index: Tensor, source: Any, **options: Any
) -> Tensor:
    dim, result = wrap_dim(dim, x.dim()), update.target(plan, x, index, source)
    if isinstance(source, Tensor):
        steps.check_source_dtype(name, x, source)
    if not index.numel():
        return result
    index = at_least_1d(index)
    _check_index(name, index, at_least_1d(x), "self", dim)
    if isinstance(source, Tensor):
        source = at_least_1d(source)
        _check_index(name, index, source, "src")
        source = source.as_strided(index.shape, source.stride())
    else:
        check_fits(source, x.dtype)
    table = table_along(at_least_1d(result), dim, index.shape)
    steps.scatter(plan, name, table, [index], index.shape, source, deterministic=update.deterministic, **options)
    return result


@updating(
    aten.scatter.src,
    aten.scatter.value,
    aten.scatter.reduce,
    aten.scatter.value_reduce,
    scalars=("source",),
    takes_float8=True,
)
def scatter(
    plan: Planner, update: Update, x: Tensor, dim: int, index: Tensor, source: Any, *, reduce: str | None = None
) -> Tensor:
    if reduce not in _OLD_REDUCTIONS:
        raise RuntimeError("reduce argument must be either add or multiply.")
    return _scatter(plan, update, "scatter", x, dim, index, source, reduction=_OLD_REDUCTIONS[reduce])


@updating(aten.scatter_add.default)
def scatter_add(plan: Planner, update: Update, x: Tensor, dim: int, index: Tensor, source: Tensor) -> Tensor:
    return _scatter(plan, update, "scatter_add", x, dim, index, source, reduction="sum")


@updating(aten.scatter_reduce.two)
def scatter_reduce(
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
    if reduce not in _REDUCTIONS:
        raise RuntimeError(f"reduce argument must be either sum, prod, mean, amax or amin, got {reduce}")
    options = {"reduction": _REDUCTIONS[reduce], "include_self": include_self}
    return _scatter(plan, update, "scatter_reduce", x, dim, index, source, **options)


def _flat_table(name: str, flat: Tensor, index: Tensor) -> Tensor:
    if index.dtype != torch.int64:
        raise RuntimeError(f"{name}(): Expected a long tensor for index, but got {index.dtype}")
    return flat.view(flat.numel(), *[1] * index.dim())


@planned(aten.take.default, takes_float8=True)
def take(plan: Planner, x: Tensor, index: Tensor) -> Tensor:
    result = plan.empty(index.shape, x.dtype)
    steps.gather(plan, "take", _flat_table("take", plan.reshape(x, (x.numel(),)), index), [index], result, wraps=True)
    return result


@updating(aten.put.default, takes_float8=True)
def put(plan: Planner, update: Update, x: Tensor, index: Tensor, source: Tensor, accumulate: bool = False) -> Tensor:
    steps.check_source_dtype("put_", x, source)
    if source.numel() != index.numel():
        raise IndexError(
            "put_(): Expected source and index to have the same number of elements, "
            f"but got source.numel() = {source.numel()}, index.numel() = {index.numel()}"
        )
    result = update.target(plan, x, index, source, keeps_strides=True)
    flat = plan.reshape(result, (x.numel(),))
    options = {"reduction": "sum" if accumulate else "store", "wraps": True, "deterministic": update.deterministic}
    source = plan.reshape(source, index.shape)
    steps.scatter(plan, "put_", _flat_table("put_", flat, index), [index], index.shape, source, **options)
    if plan.place(flat) != plan.place(result):
        plan.copy(result, flat.view(x.shape))
    return result


@composite(aten.max_unpool2d.default)
def max_unpool2d(x: Tensor, indices: Tensor, output_size: Sequence[int]) -> Tensor:
    return _max_unpool(2, x, indices, output_size, torch.are_deterministic_algorithms_enabled())


@composite(aten.max_unpool3d.default)
def max_unpool3d(
    x: Tensor, indices: Tensor, output_size: Sequence[int], stride: Sequence[int], padding: Sequence[int]
) -> Tensor:
    if len(stride) != 3 or len(padding) != 3 or min(stride) < 1:
        raise RuntimeError(f"max_unpool3d takes three positive strides and three paddings, not {stride}, {padding}")
    return _max_unpool(3, x, indices, output_size, torch.are_deterministic_algorithms_enabled())


@planned()
def _max_unpool(
    plan: Planner, rank: int, x: Tensor, indices: Tensor, output_size: Sequence[int], deterministic: bool
) -> Tensor:
    name = f"max_unpool{rank}d"
    if indices.dtype != torch.int64:
        raise RuntimeError(f"{name}: elements in indices should be type int64 but got: {indices.dtype}")
    if indices.shape != x.shape:
        raise RuntimeError(f"{name}: Expected shape of indices to be {list(x.shape)}, but got {list(indices.shape)}")
    if x.dim() not in (rank + 1, rank + 2) or 0 in x.shape[1:]:
        raise RuntimeError(
            f"{name}: expected {rank + 1} or {rank + 2} dimensions, of which only the first may be empty, "
            f"but got {list(x.shape)}"
        )
    if len(output_size) != rank or min(output_size) < 0:
        raise RuntimeError(f"{name}: output_size must be {rank} sizes, but got {list(output_size)}")
    shape = (*x.shape[:-rank], *output_size)
    result = plan.empty(shape, x.dtype, format_strides(shape, suggested_format(x) if rank == 2 else None))
    strides = plan.fill(result, 0).stride()
    table = result.as_strided((math.prod(output_size), *shape[:-rank], *[1] * rank), (strides[-1], *strides))
    steps.scatter(plan, name, table, [indices], x.shape, x, deterministic=deterministic)
    return result
