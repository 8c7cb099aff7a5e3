"""Distinct elements and slices: equal ones are brought together, and each run of them is reported once."""

import torch
from torch import Tensor

from torch_bridge.dispatch import aten, composite, on_cpu, wrap_dim
from torch_bridge.operators.ordering.sorting import run_starts

Groups = tuple[Tensor, Tensor, Tensor]  # the distinct values, the group of each element, and the groups' sizes


def _groups(ordered: Tensor, order: Tensor | None, with_inverse: bool, with_counts: bool) -> Groups:
    """The runs of equal slices along the first dimension. `order` says where each slice came from."""
    starts = run_starts(ordered)
    starts = starts.flatten(1).any(1) if starts.dim() > 1 else starts
    firsts = starts.nonzero().squeeze(1)
    inverse, counts = firsts.new_empty(0), firsts.new_empty(0)
    if with_inverse:
        inverse = _numbered(starts, order)
    if with_counts and len(firsts):
        counts = firsts.diff(append=firsts.new_full((1,), len(ordered)))
    return ordered.index_select(0, firsts), inverse, counts


def _numbered(starts: Tensor, order: Tensor | None) -> Tensor:
    """The number of each element's run, in the order before sorting."""
    numbers = starts.cumsum(0) - 1
    return numbers if order is None else torch.empty_like(numbers).scatter_(0, order, numbers)


def _lexicographic_order(table: Tensor) -> Tensor:
    """Values are replaced by their ranks. Two columns of ranks fit in one of int64, which halves the columns."""
    while table.size(1) > 1:
        ordered, order = table.sort(0)
        ranks = _numbered(run_starts(ordered), order)
        table = ranks[:, ::2] * len(table)
        table[:, : ranks.size(1) // 2] += ranks[:, 1::2]
    return table.squeeze(1).argsort()


def _elements(x: Tensor, sorts: bool, with_inverse: bool, with_counts: bool) -> Groups:
    ordered, order = x.reshape(-1).sort() if sorts else (x.reshape(-1), None)
    values, inverse, counts = _groups(ordered, order, with_inverse, with_counts)
    return values, inverse.view(x.shape) if with_inverse else inverse, counts


def _slices(x: Tensor, dim: int, sorts: bool) -> Groups:
    if not x.size(dim):
        if x.shape.count(0) > 1:
            raise RuntimeError("Number of zero sized dimensions is more than one, so unique cannot be applied ")
        return x.new_empty(x.shape), x.new_empty(0, dtype=torch.int64), x.new_empty(0, dtype=torch.int64)
    if not x.numel():
        raise RuntimeError("There are 0 sized dimensions, and they aren't selected, so unique cannot be applied")
    dim = wrap_dim(dim, x.dim())
    slices = x.movedim(dim, 0)
    order = _lexicographic_order(slices.reshape(len(slices), -1)) if sorts else None
    values, inverse, counts = _groups(slices if order is None else slices.index_select(0, order), order, True, True)
    return values.movedim(0, dim), inverse, counts


@composite(aten._unique2.default)
def unique(x: Tensor, is_sorted: bool = True, with_inverse: bool = False, with_counts: bool = False) -> Groups:
    on_cpu(aten._unique2.default, x)
    return _elements(x, True, with_inverse, with_counts)


@composite(aten._unique.default)
def unique_without_counts(x: Tensor, is_sorted: bool = True, with_inverse: bool = False) -> tuple[Tensor, Tensor]:
    return unique(x, is_sorted, with_inverse)[:2]


@composite(aten.unique_dim.default)
def unique_slices(
    x: Tensor, dim: int, is_sorted: bool = True, with_inverse: bool = False, with_counts: bool = False
) -> Groups:
    on_cpu(aten.unique_dim.default, x, dim)
    return _slices(x, dim, sorts=True)


@composite(aten.unique_dim_consecutive.default)
def consecutive_slices(x: Tensor, dim: int, with_inverse: bool = False, with_counts: bool = False) -> Groups:
    on_cpu(aten.unique_dim_consecutive.default, x, dim)
    return _slices(x, dim, sorts=False)


@composite(aten.unique_consecutive.default)
def consecutive(x: Tensor, with_inverse: bool = False, with_counts: bool = False, dim: int | None = None) -> Groups:
    if dim is not None and (dim, x.dim()) != (0, 1):
        return consecutive_slices(x, dim)
    on_cpu(aten.unique_consecutive.default, x)
    return _elements(x, False, with_inverse, with_counts)
