"""What every tiled product shares: how tiles cover the output, how the depth is split, and the launch around them."""

import functools
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from clgen.ir.device_info import DeviceInfo
from clgen.ir.layout import Axis, ceil_div, dividing_width
from clgen.ir.plan import Plan
from clgen.ir.symbolic import opaque
from clgen.kernels.builder import KernelBuilder
from clgen.kernels.product import results
from clgen.kernels.product.contraction import Contraction, as_seen_by, inside
from clgen.kernels.product.segments import Segmented
from clgen.kernels.space import Settings

# One work-item's loop over the depth stays below this many tiles, which also bounds the rounding error's growth.
_MOST_STEPS = 4096
_PARTIALS_OVERHEAD = 64  # as `Tile.overhead`, for the way of partial sums to memory and back
_MORE_SPLITS = 8  # how many counts are tried beyond the one that fills the device
_WORTH_SPLITTING = 0.94  # each further split must bring the estimate down to this share
_BRIEF_COST, _BRIEF_STEPS = 2**21, 40  # either takes a GPU about 20 µs, as do two launches


class Work(NamedTuple):
    """All that the choice of a tile and of its splits depends on."""

    batch: int
    rows: int
    columns: int
    depth: int
    most_splits: int

    @classmethod
    def of(cls, product: Contraction, device: DeviceInfo) -> "Work":
        return cls(*product.for_tiles().sizes, results.most_splits(product, device))


@dataclass(frozen=True)
class Tile:
    """What one work-group computes, in steps of `depth`."""

    rows: int
    columns: int
    depth: int
    group_size: int
    groups_per_unit: int  # the depth is split until each compute unit has this many groups; 0 never splits
    peak: float = 1  # what its instructions can reach, in multiples of the portable kernel's peak rate
    overhead: int = 32  # the depth, at the portable kernel's peak rate, that its first loads and its stores cost

    def count(self, work: Work) -> int:
        return work.batch * ceil_div(work.rows, self.rows) * ceil_div(work.columns, self.columns)

    @functools.lru_cache(maxsize=256)  # noqa: B019 - the choice of a tile asks, and then its plan
    def splits(self, work: Work, device: DeviceInfo) -> tuple[int, int]:
        """Into how many parts the depth is cut, and the length of each.

        A few more parts than fill the device can even out the last wave: 144 tiles keep 132 units as long as 264 do.
        """
        steps = max(ceil_div(work.depth, self.depth), 1)
        tiles, most = self.count(work), work.most_splits

        def cut(wanted: int) -> tuple[int, int]:
            steps_each = ceil_div(steps, min(max(min(wanted, steps // 4), ceil_div(steps, _MOST_STEPS)), most))
            return ceil_div(steps, steps_each), steps_each * self.depth

        filling = self.groups_per_unit * device.compute_units // tiles
        best = cut(filling)
        if self.groups_per_unit and not device.is_cpu:
            least = self._time(tiles, *best, device, self.peak)
            even = tiles / device.compute_units * work.depth / self.peak  # with no idle unit and no overhead
            for wanted in range(filling + 1, min(filling + _MORE_SPLITS, steps // 4) + 1):
                if even + self.overhead + _PARTIALS_OVERHEAD >= _WORTH_SPLITTING * least:
                    break
                other = cut(wanted)
                if (time := self._time(tiles, *other, device, self.peak)) < _WORTH_SPLITTING * least:
                    best, least = other, time
        return best

    def cost(self, work: Work, device: DeviceInfo, rate: float) -> float:
        """The busiest compute unit's time, padding included, in multiply-adds at the portable kernel's peak rate.

        `rate` is this tile's share of that peak.
        """
        if not (tiles := self.count(work)):
            return 0.0
        return self.rows * self.columns * self._time(tiles, *self.splits(work, device), device, rate)

    def _time(self, tiles: int, splits: int, length: int, device: DeviceInfo, rate: float) -> float:
        # A unit needs several warps to hide latency.
        fewest = 1 if device.is_cpu else 256 // self.group_size
        waves = max(ceil_div(tiles * splits, device.compute_units), fewest)
        return waves * (length / rate + self.overhead + (0 if splits == 1 else _PARTIALS_OVERHEAD))


class Candidate(NamedTuple):
    """Proven settings, and the share of the portable kernel's peak rate that their tile reaches."""

    settings: Settings
    tile: Tile
    rate: float


def cheapest(candidates: Sequence[Candidate], product: Contraction, device: DeviceInfo) -> Settings:
    rated = tuple((each.tile, each.rate) for each in candidates)
    best = candidates[_cheapest(rated, Work.of(product, device), device)]
    return unsplit_if_brief(best.settings, best.tile, product, device)


def unsplit_if_brief(settings: Settings, tile: Tile, product: Contraction, device: DeviceInfo) -> Settings:
    """On a GPU, the launch that adds up the parts takes longer than a split can save on a small product."""
    if device.is_cpu or not settings.get("groups_per_unit") or not _is_brief(tile, Work.of(product, device), device):
        return settings
    return {**settings, "groups_per_unit": 0}


@opaque
def _is_brief(tile: Tile, work: Work, device: DeviceInfo) -> bool:
    whole = replace(tile, groups_per_unit=0)
    return work.depth <= _BRIEF_STEPS * tile.depth and whole.cost(work, device, tile.peak) <= _BRIEF_COST


@opaque
def _cheapest(rated: Sequence[tuple[Tile, float]], work: Work, device: DeviceInfo) -> int:
    """The fastest come first, and those that would lose even with no padding and no idle unit are passed over."""
    best, ideal = (math.inf, 0), math.prod(work[:4]) / device.compute_units
    for at, (tile, rate) in sorted(enumerate(rated), key=lambda each: -each[1][1]):
        if ideal / rate <= best[0]:
            best = min(best, (tile.cost(work, device, rate), at))
    return best[1]


_splits = opaque(Tile.splits)


def plan(
    name: str,
    product: Contraction,
    tile: Tile,
    longest_run: int,
    device: DeviceInfo,
    context_of: Callable[[KernelBuilder, Contraction], Mapping[str, Any]],
) -> Plan:
    """Launches the template `name`, which stores runs of up to `longest_run` results, once for each tile and split."""
    product = results.with_partials(product.for_tiles())
    batch, rows, columns, depth = product.sizes
    if not batch * rows * columns:
        return Plan()
    splits, split_depth = _splits(tile, Work.of(product, device), device)
    written = [results.PARTIALS] if splits > 1 else product.results
    views = ["left", "right", *(product.results if splits == 1 else ())]
    kernel = product.builder(name, device, views, batch * rows * columns * splits)
    for size in {"row_count": rows, "column_count": columns, "depth": depth, "split_depth": split_depth}.items():
        kernel.size(*size)

    # The side with fewer tiles varies fastest, so that groups which run together share the larger factor's tiles.
    tiles = [
        Axis(ceil_div(rows, tile.rows), {"row": tile.rows}),
        Axis(ceil_div(columns, tile.columns), {"column": tile.columns}),
    ]
    if segmented := product if isinstance(product, Segmented) else None:
        tiles[0] = segmented.row_tiles(kernel, tile.rows, tiles[0])
    batch_axes = as_seen_by([*product.views_of("left"), *product.views_of("right"), *written], product.batch)
    split_axis = Axis(splits, {"split": 1, results.PARTIALS: batch * rows * columns})
    group_axes = [*batch_axes, split_axis, *sorted(tiles, key=lambda axis: -axis.size)]

    row_axes, column_axes = as_seen_by(written, product.rows), as_seen_by(written, product.columns)
    # Where the output has gaps, runs would gain nothing, and cost a build for each width.
    run = 1 if column_axes[-1].stride(written[-1]) > 1 else dividing_width(longest_run, column_axes[-1].size)
    launch = kernel.launch(
        f"product/{name}.mako",
        math.prod(axis.size for axis in group_axes),
        tile.group_size,
        dtype=product.accumulator,
        tiles=kernel.walk("group", group_axes, generic=True),
        rows=kernel.walk("row", row_axes),
        columns=kernel.walk("column", column_axes),
        results=results.Results.along(
            kernel, product, splits > 1, column_axes[-1], [*group_axes, *row_axes, *column_axes[:-1]], run
        ),
        inside=inside,
        segmented=segmented,
        prologues=product.prologues,
        **context_of(kernel, product),
    )
    return results.finished(launch, product, splits, device) if splits > 1 else Plan((launch,))
