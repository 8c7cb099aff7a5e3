"""The model by which tiles are chosen: how they cover the output, how the depth is split, and what that costs."""

import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from clgen.ir.device_info import DeviceInfo
from clgen.ir.layout import ceil_div
from clgen.ir.symbolic import opaque
from clgen.kernels.product import results
from clgen.kernels.product.contraction import Contraction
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
