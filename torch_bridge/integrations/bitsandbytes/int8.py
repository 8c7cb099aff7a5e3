"""LLM.int8(): both factors in 8 bits, each row scaled by its largest magnitude.

The columns in which an activation reaches a threshold are outliers, and are multiplied in floating point instead.
"""

import functools
import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from clgen.ir import dtypes
from clgen.ir.expressions import Expression, apply, where
from torch_bridge.device.tensors import dtype_of
from torch_bridge.dispatch import Leaves, Planner, planned
from torch_bridge.integrations.bitsandbytes.arguments import vector, with_out
from torch_bridge.operators import precision
from torch_bridge.operators.indexing.slices import index_select
from torch_bridge.operators.quantized_products import Epilogue, check_float, linear, widened
from torch_bridge.operators.reductions.planning import reduce_tensor

_LARGEST = 127


def _as_matrix(plan: Planner, x: Tensor) -> Tensor:
    if not x.dim():
        raise ValueError("A must have at least one dimension")
    return plan.reshape(x, (math.prod(x.shape[:-1]), x.size(-1)))


def _check_factors(x: Tensor, weight: Tensor) -> None:
    if x.dtype is not torch.int8 or weight.dtype is not torch.int8 or weight.dim() != 2:
        raise ValueError(
            f"A must be int8 and B a matrix of int8, not {x.dtype} and {weight.dtype} {list(weight.shape)}"
        )


def _scaling(
    plan: Planner, rows: int, columns: int, row_stats: Tensor, column_stats: Tensor, bias: Tensor | None
) -> Epilogue:
    row_stats = vector(plan, "row_stats", row_stats, rows, torch.float32)[:, None]
    column_stats = vector(plan, "col_stats", column_stats, columns, torch.float32)
    bias = None if bias is None else vector(plan, "bias", bias, columns)

    def scaled(total: Expression, read: Callable[[Tensor], Expression]) -> Expression:
        value = total * (read(row_stats) * read(column_stats)) * _LARGEST**-2
        return value if bias is None else value + read(bias)

    return scaled


@planned()
def product(plan: Planner, x: Tensor, weight: Tensor) -> Tensor:
    _check_factors(x, weight)
    return linear(plan, x, weight, dtype=torch.int32)


product_into = with_out(product)


@planned()
def scaled_product(
    plan: Planner,
    x: Tensor,
    weight: Tensor,
    row_stats: Tensor,
    column_stats: Tensor,
    bias: Tensor | None = None,
    dtype: torch.dtype | None = None,
) -> Tensor:
    _check_factors(x, weight)
    scaling = _scaling(plan, math.prod(x.shape[:-1]), weight.size(0), row_stats, column_stats, bias)
    return linear(plan, x, weight, scaling, dtype or torch.float16)


@planned(setting=precision.of_products)
def mixed_product(
    plan: Planner,
    x: Tensor,
    codes: Tensor,
    weight: Tensor,
    row_stats: Tensor,
    column_stats: Tensor,
    outliers: Tensor | None = None,
    bias: Tensor | None = None,
) -> tuple[Tensor, Tensor]:
    """Also gives the outliers' columns of `x`."""
    check_float("A", x)
    if x.shape != codes.shape:
        raise ValueError(f"A and CA must have one shape, not {list(x.shape)} and {list(codes.shape)}")
    out = scaled_product.planner(plan, codes, weight, row_stats, column_stats, bias, x.dtype)
    if outliers is None or not outliers.numel():
        return out, plan.empty((0,), x.dtype)
    large, others = index_select.planner(plan, x, -1, outliers), _as_matrix(plan, out)
    scales = vector(plan, "SCB", column_stats, weight.size(0))[:, None]
    columns = widened(index_select.planner(plan, weight, 1, outliers), x.dtype, scales, 1 / _LARGEST)
    return linear(plan, large, columns, lambda total, read: total + read(others)), large


@planned()
def dequantize_product(
    plan: Planner,
    totals: Tensor,
    row_stats: Tensor,
    column_stats: Tensor,
    dtype: torch.dtype | None = None,
    bias: Tensor | None = None,
) -> Tensor:
    if totals.dtype is not torch.int32:
        raise ValueError(f"A must be int32, got {totals.dtype}")
    matrix, out, leaves = _as_matrix(plan, totals), plan.empty(totals.shape, dtype or torch.float16), Leaves()
    read = functools.partial(leaves.read, dtype=dtypes.float32)
    scaling = _scaling(plan, matrix.size(0), matrix.size(1), row_stats, column_stats, bias)
    plan.broadcast([out.view(matrix.shape)], [scaling(read(matrix), read)], leaves)
    return out


@planned()
def dequantize_rows(plan: Planner, codes: Tensor, stats: Tensor) -> Tensor:
    matrix, out = _as_matrix(plan, codes), plan.empty(codes.shape, torch.float32)
    stats = vector(plan, "stats", stats, matrix.size(0))[:, None]
    real = dtypes.float32
    plan.map(lambda code, top: code.cast(real) * top.cast(real) * (1 / _LARGEST), out.view(matrix.shape), matrix, stats)
    return out


def _is_outlier(x: Tensor, threshold: float, value: Expression) -> Expression:
    return abs(value) >= dtype_of(x.dtype).convert(threshold)


def _quantize_along(
    plan: Planner, x: Tensor, dim: int, threshold: float, dropped: Tensor | None = None
) -> tuple[Tensor, Tensor]:
    """The codes, and the largest magnitudes along `dim` of the matrix. Outliers and `dropped` columns count as zero."""
    check_float("A", x)
    matrix, codes = _as_matrix(plan, x), plan.empty(x.shape, torch.int8)

    def kept(value: Expression) -> Expression:
        return where(_is_outlier(x, threshold, value), 0, value) if threshold else value

    def code(value: Expression, largest: Expression, is_dropped: Expression | None = None) -> Expression:
        is_zero = largest.equals(0) if is_dropped is None else largest.equals(0) | is_dropped
        return where(is_zero, 0, apply("round", kept(value) * (1 / largest * _LARGEST)))

    stats = reduce_tensor(plan, "max", matrix, torch.float32, (dim,), prologue=lambda value: abs(kept(value)))
    plan.map(code, codes.view(matrix.shape), matrix, stats.unsqueeze(dim), *([] if dropped is None else [dropped]))
    return codes, stats


@planned()
def _split_rows(plan: Planner, x: Tensor, threshold: float) -> tuple[Tensor, Tensor, Tensor]:
    check_float("A", x)
    is_outlier = functools.partial(_is_outlier, x, threshold)
    dropped = reduce_tensor(plan, "any", _as_matrix(plan, x), torch.bool, (0,), prologue=is_outlier)
    return *_quantize_along(plan, x, 1, threshold, dropped), dropped


def _with_outliers(x: Tensor, threshold: float = 0.0) -> Any:
    """Their number is a result's size, so the host must wait for it."""
    if threshold < 0:
        raise ValueError(f"threshold must not be negative, got {threshold}")
    if not threshold:
        return NotImplemented
    codes, stats, dropped = _split_rows(x, threshold)
    return codes, stats, dropped.nonzero().view(-1)


@planned(before=_with_outliers)
def quantize_rows(plan: Planner, x: Tensor, threshold: float = 0.0) -> tuple[Tensor, Tensor, None]:
    return *_quantize_along(plan, x, 1, 0), None


@planned()
def _quantize_columns(plan: Planner, x: Tensor, threshold: float) -> tuple[Tensor, Tensor]:
    return _quantize_along(plan, x, 0, threshold)


def quantize_both_ways(x: Tensor, threshold: float = 0.0) -> tuple[Tensor | None, ...]:
    by_row, row_stats, outliers = quantize_rows(x, threshold)
    by_column, column_stats = _quantize_columns(x, threshold)
    return by_row, by_column, row_stats, column_stats, outliers
