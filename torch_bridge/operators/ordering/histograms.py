"""Counting elements by bin. Elements that lie outside every bin go to a spare one after the last."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from clgen.ir import dtypes
from clgen.ir.expressions import apply, where
from torch_bridge.device import state
from torch_bridge.device.tensors import dtype_of
from torch_bridge.dispatch import Leaves, Planner, Scalar, aten, composite, on_cpu, planned
from torch_bridge.operators.ordering.searching import search


def _totals(places: Tensor, size: int, weights: Tensor | None, dtype: torch.dtype) -> Tensor:
    """Counts are kept in integers, since a float32 stops growing at 2**24."""
    if weights is None:
        counting = torch.int32 if len(places) < 2**31 else torch.int64
        weights = places.new_ones((), dtype=counting).expand(len(places))
    return weights.new_zeros(size + 1).index_add_(0, places, weights)[:size].to(dtype, copy=True)


def _extremes(x: Tensor) -> Any:
    return torch.stack(x.aminmax(dim=0)).tolist()


@composite(aten.bincount.default)
def bincount(x: Tensor, weights: Tensor | None = None, minlength: int = 0) -> Tensor:
    on_cpu(aten.bincount.default, x, None, min(minlength, 0))
    if not len(x):
        return x.new_zeros(minlength, dtype=torch.int64)
    lowest, highest = _extremes(x)
    if lowest < 0:
        raise RuntimeError("bincount only supports 1-d non-negative integral inputs.")
    if weights is None:
        return _totals(x.long(), max(highest + 1, minlength), None, torch.int64)
    if weights.shape != x.shape:
        raise RuntimeError("weights should be 1-d and have the same length as input")
    # torch gives float64 for any other weights. Without it, float32 still holds more than 16-bit ones do.
    is_narrow = weights.dtype in (torch.float16, torch.bfloat16) and not state.device().info.has_float64
    dtype = torch.float32 if is_narrow or weights.dtype == torch.float32 else torch.float64
    return _totals(x.long(), max(highest + 1, minlength), weights.to(dtype), dtype)


@planned(scalars=("lowest", "highest", "bins"))
def _equal_bins(plan: Planner, x: Tensor, lowest: Scalar, highest: Scalar, bins: Scalar) -> Tensor:
    places, leaves = plan.empty(x.shape, torch.int64), Leaves()
    dtype = dtype_of(x.dtype).compute if x.is_floating_point() else dtypes.int64
    value, low, high = (leaves.read(each, dtype) for each in (x, lowest, highest))
    count = leaves.read(bins, dtypes.int64)
    scaled, width = (value - low) * count.cast(dtype), high - low
    place = (scaled / width).cast(dtypes.int64) if x.is_floating_point() else scaled // width
    place = apply("maximum", apply("minimum", place, count - 1), 0)
    plan.broadcast([places], [where((value >= low) & (value <= high), place, count)], leaves)
    return places


@composite(aten.histc.default)
def histc(x: Tensor, bins: int = 100, lowest: Any = 0, highest: Any = 0) -> Tensor:
    """As on CUDA, integers are counted too."""
    is_integer = dtype_of(x.dtype).is_integer
    on_cpu(aten.histc.default, torch.empty(1, device="meta") if is_integer else x, min(bins, 1), lowest, highest)
    flat = x.reshape(-1)
    if lowest == highest and len(flat):
        lowest, highest = _extremes(flat)
    if not (math.isfinite(lowest) and math.isfinite(highest)):
        raise RuntimeError(f"torch.histc: range of [{lowest}, {highest}] is not finite")
    if is_integer:
        lowest, highest = int(lowest), int(highest)
    if lowest == highest:
        # A large float would swallow a margin of 1, and leave the bins no width.
        margin = 1 if is_integer else max(1, math.ldexp(dtype_of(x.dtype).compute.epsilon, math.frexp(lowest)[1]))
        lowest, highest = lowest - margin, highest + margin
    return _totals(_equal_bins(flat, lowest, highest, bins), bins, None, x.dtype)


def _points(x: Tensor, dimensions: int, weight: Tensor | None) -> Tensor:
    """`x` with one point in each row."""
    if x.dim() < 2:
        raise RuntimeError(f"torch.histogramdd: input tensor should have at least 2 dimensions, but got {x.dim()}")
    if x.size(-1) != dimensions:
        raise RuntimeError(
            "histogramdd: The size of bins must be equal to the innermost dimension of the input: "
            f"got {dimensions} and {x.size(-1)}"
        )
    if x.dtype not in (torch.float32, torch.float64):
        raise NotImplementedError(f"histogramdd is not implemented for {x.dtype}")
    if weight is not None and (weight.dtype, weight.shape or (1,)) != (x.dtype, x.shape[:-1]):
        raise RuntimeError(
            f"torch.histogramdd: the weight tensor must be {x.dtype} of shape {list(x.shape[:-1])}, "
            f"but is {weight.dtype} of shape {list(weight.shape)}"
        )
    return x.reshape(math.prod(x.shape[:-1]), dimensions)


@composite(aten._histogramdd_bin_edges.default)
def bin_edges(
    x: Tensor,
    bins: Sequence[int],
    *,
    range: Sequence[float] | None = None,
    weight: Tensor | None = None,
    density: bool = False,
) -> list[Tensor]:
    points = _points(x, len(bins), weight)
    if range is None:
        limits = list(zip(*_extremes(points), strict=True)) if points.numel() else [(0.0, 1.0)] * len(bins)
    elif len(range) == 2 * len(bins):
        limits = list(zip(range[::2], range[1::2], strict=True))
    else:
        raise RuntimeError(
            f"torch.histogramdd: for a {len(bins)}-dimensional histogram range should have {2 * len(bins)} elements, "
            f"but got {len(range)}"
        )
    edges = []
    for dim, (count, (low, high)) in enumerate(zip(bins, limits, strict=True)):
        if not (math.isfinite(low) and math.isfinite(high)):
            raise RuntimeError(f"torch.histogramdd: dimension {dim}'s range [{low}, {high}] is not finite")
        if low > high:
            raise RuntimeError(f"torch.histogramdd: min should not exceed max, but got min {low} max {high}")
        if count < 1:
            raise RuntimeError(f"torch.histogram(): bins must be > 0, but got {count} for dimension {dim}")
        margin = 0.5 * (low == high)
        edges.append(torch.linspace(low - margin, high + margin, count + 1, dtype=x.dtype, device=x.device))
    return edges


@composite(aten._histogramdd_from_bin_tensors.default)
def from_edges(x: Tensor, edges: Sequence[Tensor], *, weight: Tensor | None = None, density: bool = False) -> Tensor:
    points = _points(x, len(edges), weight)
    for dim, edge in enumerate(edges):
        if edge.dtype != x.dtype or edge.dim() != 1 or len(edge) < 2:
            raise RuntimeError(
                f"torch.histogramdd: the bins of dimension {dim} must be a 1-D {x.dtype} tensor of at least 2 edges, "
                f"but are {edge.dtype} of shape {list(edge.shape)}"
            )
    shape = [len(edge) - 1 for edge in edges]
    places = x.new_zeros(len(points), dtype=torch.int64)
    is_inside = torch.ones_like(places, dtype=torch.bool)
    for column, edge, count in zip(points.unbind(1), edges, shape, strict=True):
        places = places * count + search(edge[1:-1], column, True)
        is_inside &= (column >= edge[0]) & (column <= edge[-1])
    size, weights = math.prod(shape), None if weight is None else weight.reshape(-1)
    totals = _totals(torch.where(is_inside, places, size), size, weights, x.dtype).view(shape)
    if density:
        totals /= totals.sum()
        for dim, edge in enumerate(edges):
            totals.movedim(dim, -1).div_(edge.diff())
    return totals


@composite(aten._histogramdd_from_bin_cts.default)
def from_counts(x: Tensor, bins: Sequence[int], *, range: Sequence[float] | None = None, **options: Any) -> Tensor:
    return from_edges(x, bin_edges(x, bins, range=range), **options)


@composite(aten.histogram.bin_ct, aten.histogram.bins_tensor)
def histogram(
    x: Tensor,
    bins: Tensor | int = 100,
    *,
    range: Sequence[float] | None = None,
    weight: Tensor | None = None,
    density: bool = False,
) -> tuple[Tensor, Tensor]:
    points, weight = x.reshape(-1, 1), None if weight is None else weight.reshape(-1)
    if isinstance(bins, Tensor):
        edges = bins.clone(memory_format=torch.contiguous_format)
    else:
        edges = bin_edges(points, [bins], range=range)[0]
    return from_edges(points, [edges], weight=weight, density=density), edges
