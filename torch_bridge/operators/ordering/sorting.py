"""Sorting, whole or up to the first k. Ties always keep their first order."""

from typing import Any

import torch
from torch import Tensor

from clgen.kernels.rows import with_length
from clgen.kernels.sort import SortProblem
from torch_bridge.device.state import DEVICE_TYPE
from torch_bridge.dispatch import (
    Planner,
    at_least_1d,
    aten,
    composite,
    operand,
    planned,
    wrap_dim,
)

Selection = tuple[Tensor, Tensor]  # values and their indices


def sort_into(plan: Planner, x: Tensor, dim: int, values: Tensor, descending: bool = False) -> Selection:
    """Fills `values`, which may be shorter than `x` along `dim`, with the start of the sorted order."""
    indices = plan.empty_like(values, torch.int64)
    source, *targets = map(at_least_1d, (x, values, indices))
    problem = SortProblem(operand(source), operand(targets[0]), operand(targets[1]), dim, descending)
    plan.run(problem, [source], targets)
    return values, indices


def first_of(plan: Planner, x: Tensor, count: int, dim: int, descending: bool) -> Selection:
    shape = with_length(tuple(x.shape), dim, count) if x.dim() else ()
    return sort_into(plan, x, dim, plan.empty(shape, x.dtype), descending)


def run_starts(ordered: Tensor) -> Tensor:
    """Which elements differ from the one before them along the first dimension."""
    starts = torch.ones_like(ordered, dtype=torch.bool)
    starts[1:] = ordered[1:] != ordered[:-1]
    return starts


def _refuse_complex(name: str, x: Tensor) -> None:
    if x.is_complex():
        raise RuntimeError(f"{name} does not support complex dtypes on {DEVICE_TYPE}")


@planned(aten.sort.stable)
def sort(plan: Planner, x: Tensor, *, stable: bool | None, dim: int = -1, descending: bool = False) -> Selection:
    _refuse_complex("Sort", x)
    return sort_into(plan, x, wrap_dim(dim, x.dim()), plan.empty_like(x), descending)


@composite(aten.sort.default)
def sort_in_any_order(x: Tensor, dim: int = -1, descending: bool = False) -> Any:
    return sort(x, stable=False, dim=dim, descending=descending)


@planned(aten.topk.default)
def topk(plan: Planner, x: Tensor, k: int, dim: int = -1, largest: bool = True, is_sorted: bool = True) -> Selection:
    dim = wrap_dim(dim, x.dim())
    if not 0 <= k <= at_least_1d(x).size(dim):
        raise RuntimeError("selected index k out of range")
    _refuse_complex("topk", x)
    return first_of(plan, x, k, dim, largest)
