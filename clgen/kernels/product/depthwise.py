"""Products whose tiles would be almost empty, because each channel of a depthwise convolution is a batch of its own.

A work-item multiplies straight from global memory, for all taps of the filter and a short run of positions.
"""

import itertools
from collections.abc import Sequence
from dataclasses import replace

from clgen.ir.device_info import DeviceInfo
from clgen.ir.layout import Axis, ceil_div, count, dividing_width
from clgen.ir.plan import Plan
from clgen.kernels import vectors
from clgen.kernels.axes import as_seen_by
from clgen.kernels.builder import KernelBuilder
from clgen.kernels.product import results
from clgen.kernels.product.contraction import Contraction, inside
from clgen.kernels.sizing import group_size_up_to, group_sizes
from clgen.kernels.space import Grid, Settings

MOST_TAPS = 64  # each is unrolled, and in the weight gradient has a register of its own
_LITERAL_STRIDE = 4  # up to this, strides are written into the source, which shows where neighbours read alike


def grid(device: DeviceInfo, for_weights: bool) -> Grid:
    knobs: dict[str, tuple[int | str, ...]] = {
        "algorithm": ("depthwise",),
        "group_size": group_sizes(device),
        "items_per_thread": (1, 2, 4, 8),
    }
    return Grid(knobs | {"groups_per_unit": (1, 2, 4, 8, 16, 32)} if for_weights else knobs)


def default(device: DeviceInfo, for_weights: bool) -> Settings:
    group_size = group_size_up_to(device, 32 if device.is_cpu else 128)
    settings: dict[str, int | str] = {"algorithm": "depthwise", "group_size": group_size, "items_per_thread": 4}
    return settings | {"groups_per_unit": 16} if for_weights else settings


class _Reads:
    """The loads of one factor for a run of positions and all taps. An element that several need is loaded once."""

    def __init__(
        self, kernel: KernelBuilder, product: Contraction, factor: str, axes: Sequence[Axis], others: Sequence[Axis]
    ) -> None:
        """`axes` are the run's axis and then the taps'; `others` are all that the run's start moves along."""
        self._kernel, self._product, self._factor, self._axes = kernel, product, factor, axes
        self._width = product.vector_width(factor, axes[0], [*axes[1:], *others], axes[0].size)
        self._loaded: dict[tuple[str, ...], str] = {}
        self._statements: list[str] = []

    def value(self, indices: Sequence[int]) -> str:
        lane = indices[0] % self._width
        places = tuple(self._place(view, (indices[0] - lane, *indices[1:])) for view in self._views)
        if places not in self._loaded:
            self._loaded[places] = f"{self._factor}_value{len(self._loaded)}"
            self._statements.append(self._load(self._loaded[places], *places))
        dtype = self._product.operands[self._factor].dtype
        return self._product.accumulator.cast(f"{self._loaded[places]}[{lane}]", dtype)

    def statements(self) -> str:
        return "\n".join(self._statements)

    @property
    def _views(self) -> list[str]:
        return self._product.with_windows(self._factor)

    def _place(self, view: str, indices: Sequence[int]) -> str:
        literal, terms = 0, [f"{view}_at"]
        for number, (axis, index) in enumerate(zip(self._axes, indices, strict=True)):
            if abs(axis.stride(view)) <= _LITERAL_STRIDE:
                literal += index * axis.stride(view)
            elif index:
                terms.append(f"{index} * {self._kernel.size(f'{view}_tap_stride{number}', axis.stride(view))}")
        return " + ".join([*terms, str(literal)])

    def _load(self, name: str, offset: str, *coordinates: str) -> str:
        dtype = self._product.operands[self._factor].dtype
        windows = zip(self._product.windows_of(self._factor), coordinates, strict=True)
        condition = " && ".join(inside(self._kernel, *pair) for pair in windows)
        load = vectors.load(dtype, f"{self._factor} + ({offset})", vectors.lanes(name, self._width))
        declaration = f"{dtype.c_type} {name}[{self._width}] = {{{', '.join([dtype.zero] * self._width)}}};"
        return f"{declaration}\nif ({condition}) {{\n{load}\n}}" if condition else f"{declaration}\n{load}"


def _products(
    kernel: KernelBuilder, product: Contraction, run: Axis, taps: Sequence[Axis], others: Sequence[Axis]
) -> tuple[str, list[tuple[int, int, str, str]]]:
    """The statements that load, and each product as (lane, tap, left value, right value)."""
    left, right = (_Reads(kernel, product, factor, [run, *taps], others) for factor in ("left", "right"))
    terms = [
        (lane, tap, left.value((lane, *indices)), right.value((lane, *indices)))
        for tap, indices in enumerate(itertools.product(*(range(axis.size) for axis in taps)))
        for lane in range(run.size)
    ]
    return f"{left.statements()}\n{right.statements()}", terms


def _in_runs(axes: Sequence[Axis], limit: int) -> tuple[list[Axis], Axis]:
    width = dividing_width(limit, axes[-1].size)
    return [*axes[:-1], axes[-1].in_steps_of(width)], replace(axes[-1], size=width)


def _factor_views(product: Contraction) -> list[str]:
    return [*product.with_windows("left"), *product.with_windows("right")]


def plan(product: Contraction, settings: Settings, device: DeviceInfo) -> Plan:
    """The forward pass or the data gradient: the taps are the depth."""
    views, group_size = _factor_views(product), int(settings["group_size"])
    axes = as_seen_by([*views, *product.results], product.result_axes, "output")
    if not count(axes):
        return Plan()
    steps, run = _in_runs(axes, int(settings["items_per_thread"]))
    kernel = product.builder("depthwise", device, product.operands)
    kernel.size("run_count", count(steps))
    loads, terms = _products(kernel, product, run, as_seen_by(views, product.depth), steps)
    launch = kernel.launch(
        "product/depthwise.mako",
        ceil_div(count(steps), group_size),
        group_size,
        dtype=product.accumulator,
        walk=kernel.walk("run", steps),
        views=views,
        loads=loads,
        terms=terms,
        results=results.Results.along(kernel, product, False, run, steps, run.size),
        multiply_add=results.multiply_add,
    )
    return Plan((launch,))


def plan_for_weights(product: Contraction, settings: Settings, device: DeviceInfo) -> Plan:
    """The weight gradient: the taps are the columns, and the long depth is split over work-items and groups."""
    product = results.with_partials(product)
    if not results.partial_count(product):
        return Plan()
    views, group_size = _factor_views(product), int(settings["group_size"])
    channels, taps = as_seen_by(views, [*product.batch, *product.rows]), as_seen_by(views, product.columns)
    steps, run = _in_runs(as_seen_by(views, product.depth), int(settings["items_per_thread"]))
    channel_lanes = min(group_size, 32) if 0 < channels[-1].stride("left") < run.stride("left") else 1
    position_lanes = group_size // channel_lanes
    blocks = ceil_div(count(channels), channel_lanes)
    filling = min(
        int(settings["groups_per_unit"]) * device.compute_units // blocks, count(steps) // (4 * position_lanes)
    )
    splits = min(max(filling, ceil_div(count(steps), 4096 * position_lanes), 1), results.most_splits(product, device))
    kernel = product.builder("depthwise_weights", device, ["left", "right"], splits * results.partial_count(product))
    kernel.output(results.PARTIALS, len(product.operands), product.accumulator)
    kernel.size("channel_count", count(channels))
    kernel.size("run_count", count(steps))
    kernel.size("split_runs", ceil_div(count(steps), splits))
    loads, terms = _products(kernel, product, run, taps, [*channels, *steps])
    launch = kernel.launch(
        "product/depthwise_weights.mako",
        splits * blocks,
        group_size,
        dtype=product.accumulator,
        tiles=kernel.walk("group", [Axis(splits, {}), Axis(blocks, {})]),
        channels=kernel.walk("channel", channels),
        walk=kernel.walk("run", steps),
        channel_lanes=channel_lanes,
        position_lanes=position_lanes,
        tap_count=count(taps),
        views=views,
        loads=loads,
        terms=terms,
        multiply_add=results.multiply_add,
    )
    return results.finished(launch, product, splits, device)
