"""The launches of attention on fragments."""

import math
from collections.abc import Mapping
from typing import Any

from clgen import rendering
from clgen.ir.device_info import DeviceInfo
from clgen.ir.layout import ceil_div, dense_strides
from clgen.ir.plan import Launch, Plan
from clgen.ir.symbolic import largest, smallest
from clgen.kernels import vectors
from clgen.kernels.attention.fragment_tiling import Tiling, is_packed, tilings
from clgen.kernels.attention.problem import Attention
from clgen.kernels.attention.spans import merge_spans, room_for_spans
from clgen.kernels.attention.views import Views
from clgen.kernels.sizing import group_size_up_to
from clgen.kernels.space import Settings

_SHORTEST_SPLIT = 256  # keys; fewer do not pay for the launch that joins the splits
_WARPS_TO_FILL = 6  # for each compute unit
_FEWEST_QUERIES_TO_SKIP = 128  # with fewer, a look at the mask costs as much as it can save
_WORD = 4


def forward(problem: Attention, settings: Settings, device: DeviceInfo) -> Plan:
    (tiling,) = tilings(problem, settings, device)
    (batch, heads, queries, keys), key_heads = problem.scores_shape, problem.key.shape[1]
    blocks = split_blocks = ceil_div(keys, tiling.columns)
    if is_packed(problem):
        order = {"batch": batch, "key_head": key_heads, "tile": ceil_div(queries * (heads // key_heads), tiling.rows)}
        wanted = _WARPS_TO_FILL * device.compute_units // (math.prod(order.values()) * tiling.warps * tiling.slices)
        split_blocks = ceil_div(blocks, largest(smallest(wanted, keys // _SHORTEST_SPLIT), 1))
    else:
        order = _over_queries(problem, tiling)
    splits = ceil_div(blocks, split_blocks)
    scratch = room_for_spans(problem, splits) | _room_for_kinds(problem, tiling)
    sizes = {"splits": splits, "split_blocks": split_blocks}
    launches = _launches(problem, tiling, device, scratch, order | {"split": splits}, sizes, is_split=splits > 1)
    if splits > 1:
        launches.append(merge_spans(problem, device, scratch, splits))
    return _plan(problem, launches, scratch)


def backward(problem: Attention, settings: Settings, device: DeviceInfo) -> Plan:
    of_queries, of_keys = tilings(problem, settings, device)
    batch, key_heads, keys, _ = problem.key.shape
    scratch = {"statistics": 4 * problem.statistic.size} | _room_for_kinds(problem, of_queries, of_keys)
    over_keys = {"batch": batch, "key_head": key_heads, "tile": ceil_div(keys, of_keys.rows)}
    launches = _launches(problem, of_queries, device, scratch, _over_queries(problem, of_queries), {})
    launches += _launches(problem, of_keys, device, scratch, over_keys, {}, sharing=problem.query.shape[1] // key_heads)
    return _plan(problem, launches, scratch)


def _plan(problem: Attention, launches: list[Launch], scratch: Mapping[str, int]) -> Plan:
    """As in every fused attention for 16 bits, the weights are rounded to those before they are multiplied."""
    return Plan(tuple(launches), tuple(_WORD * n for n in scratch.values()), rounding=problem.query.dtype.epsilon)


def _over_queries(problem: Attention, tiling: Tiling) -> dict[str, int]:
    """The tiles of a head run together, while its keys are in the cache."""
    batch, heads, queries, _ = problem.scores_shape
    return {"batch": batch, "head": heads, "tile": ceil_div(queries, tiling.rows)}


def _block_of(tiling: Tiling) -> tuple[int, int]:
    """Its queries and keys."""
    return (tiling.columns, tiling.rows) if tiling.rows_are_keys else (tiling.rows, tiling.columns)


def _mask_blocks(problem: Attention, tiling: Tiling) -> list[int]:
    """How many different ones the mask has along each of its dimensions."""
    dimensions = zip(problem.scores_shape, problem.mask_varies, (1, 1, *_block_of(tiling)), strict=True)
    return [ceil_div(size, side) if varies else 1 for size, varies, side in dimensions]


def _room_for_kinds(problem: Attention, *kernels: Tiling) -> dict[str, int]:
    if not problem.mask_varies or problem.query.shape[2] < _FEWEST_QUERIES_TO_SKIP:
        return {}
    return {"kinds": largest(*(math.prod(_mask_blocks(problem, tiling)) for tiling in kernels))}


def _launches(
    problem: Attention,
    tiling: Tiling,
    device: DeviceInfo,
    scratch: Mapping[str, int],
    order: dict[str, int],
    sizes: Mapping[str, int],
    **context: Any,
) -> list[Launch]:
    """The tiling's kernel, after the one that sorts the mask's blocks for it."""
    views, launches = Views(f"fragment_{tiling.role}", problem, device, scratch), []
    for size in sizes.items():
        views.kernel.size(*size)
    views.declare_strides()
    if "kinds" in scratch:
        counts = _mask_blocks(problem, tiling)
        for dimension, (count, stride) in enumerate(zip(counts, dense_strides(counts), strict=True)):
            views.kernel.size(f"kinds_stride{dimension}", stride * smallest(count - 1, 1))
        launches.append(_sorting(problem, tiling, device, scratch))
    dtype = problem.query.dtype
    context |= {"tiling": tiling, "unit": tiling.unit, "is_vector": views.has_chunks, "has_kinds": "kinds" in scratch}
    preamble = tiling.unit.functions(tiling.arithmetic, dtype)
    preamble += rendering.render("attention/fragment_tiles.mako", compute=dtype.compute, vectors=vectors, **context)
    return [*launches, views.launch(order | {"slice": tiling.slices}, tiling.group_size, preamble=preamble, **context)]


def _sorting(problem: Attention, tiling: Tiling, device: DeviceInfo, scratch: Mapping[str, int]) -> Launch:
    views, (queries, keys) = Views("mask_blocks", problem, device, scratch), _block_of(tiling)
    views.kernel.size("block_queries", queries if problem.mask_varies[2] else 1)
    order = dict(zip(("batch", "head", "query_block", "key_block"), _mask_blocks(problem, tiling), strict=True))
    return views.launch(order, group_size_up_to(device, 128), block_keys=keys)
