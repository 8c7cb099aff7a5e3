"""Sums, element-wise products and masks. Compressed tensors go by way of COO."""

from typing import Any

import torch
from torch import Tensor

from torch_bridge.compat.library import COO
from torch_bridge.compat.sparse import coo, indices_of, values_of
from torch_bridge.dispatch import aten, on_cpu
from torch_bridge.operators.sparse.layouts import (
    as_coo,
    deliver,
    has_blocks_or_batch,
    in_layout_of,
    in_place,
    is_dense,
    with_out,
)
from torch_bridge.operators.sparse.registration import run_on_cpu, sparse
from torch_bridge.operators.sparse.structure import flat_indices


def _check_sizes(name: str, first: Tensor, second: Tensor) -> None:
    if first.shape != second.shape:
        raise RuntimeError(
            f"{name}: expected tensors of one size, but got {list(first.shape)} and {list(second.shape)}"
        )


def _check_sum(first: Tensor, second: Tensor, alpha: Any) -> None:
    _check_sizes("add", first, second)
    if isinstance(alpha, float | complex):  # only its type can be wrong
        on_cpu(aten.add.Tensor, first, second, alpha=type(alpha)(2))


@sparse("add.Tensor")
def add(first: Tensor, second: Tensor, *, alpha: Any = 1) -> Tensor:
    if is_dense(first):
        return add_(first.to(torch.result_type(first, second), copy=True), second, alpha=alpha)
    if is_dense(second):
        if first.is_sparse:
            raise RuntimeError("add(sparse, dense) is not supported. Use add(dense, sparse) instead.")
        return add(second * alpha, first)
    if has_blocks_or_batch(first):
        return run_on_cpu(aten.add.Tensor, first, second, alpha=alpha)  # type: ignore[no-any-return]
    _check_sum(first, second, alpha)
    one, other = as_coo(first), as_coo(second)
    if one.sparse_dim() != other.sparse_dim():
        raise RuntimeError(
            f"add: expected the same density, but got {one.sparse_dim()} and {other.sparse_dim()} sparse dimensions"
        )
    values = torch.cat([values_of(one), values_of(other) if alpha == 1 else values_of(other) * alpha])
    total = coo(torch.cat([indices_of(one), indices_of(other)], 1), values, first.shape)
    # A running total, such as a momentum, would otherwise grow at every step.
    return in_layout_of(first, total.coalesce())


@sparse("add_.Tensor")
def add_(first: Tensor, second: Tensor, *, alpha: Any = 1) -> Tensor:
    if not is_dense(first):
        return deliver(add(first, second, alpha=alpha), first)
    _check_sum(first, second, alpha)
    if not torch.can_cast(second.dtype, first.dtype):
        raise RuntimeError(f"Can't convert result type {second.dtype} to output {first.dtype} in add operation")
    second = as_coo(second)
    values = (values_of(second) if alpha == 1 else values_of(second) * alpha).to(first.dtype)
    if not second.sparse_dim():
        return first.add_(values.sum(0, dtype=first.dtype))
    return first.index_put_(tuple(indices_of(second)), values, accumulate=True)


@sparse("add.out")
def add_out(first: Tensor, second: Tensor, *, alpha: Any = 1, out: Tensor) -> Tensor:
    return add_(first, second, alpha=alpha) if out is first else deliver(add(first, second, alpha=alpha), out)


def _values_at(tensor: Tensor, indices: Tensor) -> tuple[Tensor, Tensor | None]:
    """With, for a sparse tensor, whether it has an entry at each."""
    if is_dense(tensor):
        return tensor[tuple(indices)] if len(indices) else tensor.expand(indices.size(1), *tensor.shape), None
    tensor = as_coo(tensor).coalesce()
    own, wanted = (flat_indices(each, tensor.shape) for each in (indices_of(tensor), indices))
    values, places = values_of(tensor), torch.searchsorted(own, wanted)
    is_there = torch.cat([own, own.new_full((1,), -1)])[places] == wanted
    return torch.cat([values, values.new_zeros(1, *values.shape[1:])])[places.where(is_there, -1)], is_there


@sparse("mul.Tensor")
def multiply(first: Any, second: Any) -> Tensor:
    pattern, other = (second, first) if is_dense(first) else (first, second)
    if has_blocks_or_batch(pattern):
        return run_on_cpu(aten.mul.Tensor, first, second)  # type: ignore[no-any-return]
    entries = as_coo(pattern)
    indices, values = indices_of(entries), values_of(entries)
    if not isinstance(other, Tensor) or (is_dense(other) and not other.dim()):
        values = values * other
    elif is_dense(other):
        values = values * _values_at(other.expand(pattern.shape), indices)[0]
    else:
        _check_sizes("mul", pattern, other)
        factors, is_there = _values_at(other, indices)
        indices, values = indices[:, is_there], (values * factors)[is_there]
    return in_layout_of(pattern, coo(indices.clone(), values, pattern.shape, entries.is_coalesced()))


@sparse("div.Tensor", COO)
def divide(tensor: Tensor, divisor: Any) -> Tensor:
    if isinstance(divisor, Tensor) and (divisor.dim() or not is_dense(divisor)):
        raise RuntimeError("Sparse division requires a scalar or zero-dim dense tensor divisor")
    return coo(indices_of(tensor).clone(), values_of(tensor) / divisor, tensor.shape, tensor.is_coalesced())


@sparse("sparse_mask")
def sparse_mask(tensor: Tensor, mask: Tensor) -> Tensor:
    _check_sizes("sparse_mask", tensor, mask)
    if has_blocks_or_batch(mask):
        return run_on_cpu(aten.sparse_mask.default, tensor, mask)  # type: ignore[no-any-return]
    pattern = as_coo(mask)
    indices = indices_of(pattern).clone()
    return in_layout_of(mask, coo(indices, _values_at(tensor, indices)[0], mask.shape, pattern.is_coalesced()))


sparse("mul_.Tensor")(in_place(multiply))
sparse("mul.out")(with_out(multiply))
sparse("div_.Tensor", COO)(in_place(divide))
