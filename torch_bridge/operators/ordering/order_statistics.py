"""kthvalue, median and mode: one element of each row, picked by its place in the sorted order."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from clgen.kernels.rows import with_length
from clgen.kernels.sort import SelectionProblem, selection
from torch_bridge.compat.private import OpOverload
from torch_bridge.device import state
from torch_bridge.dispatch import (
    Planner,
    at_least_1d,
    aten,
    composite,
    deliver,
    on_cpu,
    operand,
    planned,
    wrap_dim,
)
from torch_bridge.dispatch.outputs import check_apart
from torch_bridge.operators.ordering.sorting import Selection, run_starts, sort_in_any_order, topk

_SHORTEST_SELECTED, _LONGEST_FOR_ONE_GROUP = 256, 2**16


def _reduced_dim(name: str, overload: OpOverload, x: Tensor, dim: int) -> int:
    """`dim` counted from the front, after torch's checks."""
    dim = wrap_dim(dim, x.dim())
    if not at_least_1d(x).size(dim):
        raise IndexError(f"{name}(): Expected reduction dim {dim} to have non-zero size.")
    on_cpu(overload, x, *([1] if name == "kthvalue" else []), dim)
    return dim


def _pick(ordered: Selection, place: Tensor | int, dim: int, x: Tensor, keepdim: bool) -> Selection:
    """One element of each sorted row of `x`."""
    if isinstance(place, int):
        parts = [part.narrow(dim, place, 1).clone(memory_format=torch.contiguous_format) for part in ordered]
    else:
        parts = [part.gather(dim, place) for part in ordered]
    return _shaped(parts, dim, x, keepdim)


def _shaped(parts: Sequence[Tensor], dim: int, x: Tensor, keepdim: bool) -> Selection:
    values, indices = (part if keepdim and x.dim() else part.squeeze(dim) for part in parts)
    return values, indices


def _is_selected(rows: Tensor, dim: int) -> bool:
    """Selection gives each row one work-group. A few long rows are better sorted by the whole device."""
    length, device = rows.size(dim), state.device().info
    fills_device = length <= _LONGEST_FOR_ONE_GROUP or 16 * rows.numel() >= length * device.compute_units
    return _SHORTEST_SELECTED <= length <= selection.LONGEST_ROW and fills_device and not rows.is_complex()


@planned()
def _select(plan: Planner, rows: Tensor, place: Tensor | int, dim: int) -> Selection:
    shape = with_length(tuple(rows.shape), dim, 1)
    if not isinstance(place, Tensor):
        plan.fill(ranks := plan.empty((), torch.int64), place)
        place = ranks.expand(shape)
    inputs, outputs = [rows, place], (plan.empty(shape, rows.dtype), plan.empty(shape, torch.int64))
    problem = SelectionProblem(operand(rows), operand(place), operand(outputs[0]), operand(outputs[1]), dim)
    plan.run(problem, inputs, outputs)
    return outputs


@composite(aten.kthvalue.default)
def kthvalue(x: Tensor, k: int, dim: int = -1, keepdim: bool = False) -> Selection:
    dim, rows = _reduced_dim("kthvalue", aten.kthvalue.default, x, dim), at_least_1d(x)
    if not 1 <= k <= rows.size(dim):
        raise RuntimeError(f"kthvalue(): selected number k out of range for dimension {dim}")
    if _is_selected(rows, dim):
        return _shaped(_select(rows, k - 1, dim), dim, x, keepdim)
    return _pick(topk(rows, k, dim, False), k - 1, dim, x, keepdim)


@composite(aten.kthvalue.values)
def kthvalue_out(x: Tensor, *arguments: Any, values: Tensor, indices: Tensor) -> Selection:
    check_apart(values, x)
    found = kthvalue(x, *arguments)
    return deliver(found[0], values), deliver(found[1], indices)


def _declare_median(whole: OpOverload, along: OpOverload, ignores_nan: bool) -> None:
    @composite(along)
    def median(x: Tensor, dim: int, keepdim: bool = False) -> Selection:
        dim, rows = _reduced_dim("median", along, x, dim), at_least_1d(x)
        length = rows.size(dim)
        place: Tensor | int = (length - 1) // 2
        if x.is_floating_point():
            numbers = (rows == rows).sum(dim, keepdim=True)  # also the place of the first NaN
            if ignores_nan:
                place = torch.where(numbers > 0, (numbers - 1) // 2, place)
            else:
                place = torch.where(numbers < length, numbers, place)
        if _is_selected(rows, dim):
            return _shaped(_select(rows, place, dim), dim, x, keepdim)
        return _pick(sort_in_any_order(rows, dim), place, dim, x, keepdim)

    @composite(whole)
    def median_of_all(x: Tensor) -> Tensor:
        return median(x.reshape(-1), 0)[0] if x.numel() else torch.tensor(math.nan).to(x.dtype).to(x.device)


_declare_median(aten.median.default, aten.median.dim, ignores_nan=False)
_declare_median(aten.nanmedian.default, aten.nanmedian.dim, ignores_nan=True)


@composite(aten.mode.default)
def mode(x: Tensor, dim: int = -1, keepdim: bool = False) -> Selection:
    """The smallest of the most frequent values, and where it last occurs."""
    dim = _reduced_dim("mode", aten.mode.default, x, dim)
    ordered = sort_in_any_order(at_least_1d(x), dim)
    starts = run_starts(ordered[0].movedim(dim, 0)).movedim(0, -1)
    places = torch.arange(starts.size(-1), device=x.device)
    repeats = places - (places * starts).cummax(-1).values
    return _pick(ordered, repeats.argmax(-1).unsqueeze(dim), dim, x, keepdim)


@composite(aten.mode.values)
def mode_out(x: Tensor, dim: int = -1, keepdim: bool = False, *, values: Tensor, indices: Tensor) -> Selection:
    for name, out, dtype in (("values", values, x.dtype), ("indices", indices, torch.int64)):
        if out.dtype != dtype:
            raise RuntimeError(f"expected scalar type {dtype} but got {out.dtype} for {name} output")
    found = mode(x, dim, keepdim)
    return deliver(found[0], values), deliver(found[1], indices)
