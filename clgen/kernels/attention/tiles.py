"""How a tile of scores is shared among work-items, and which tiles a device can hold."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

from clgen.ir.device_info import DeviceInfo
from clgen.ir.layout import ceil_div
from clgen.kernels.attention.problem import Attention
from clgen.kernels.matrix_units import NVIDIA_LOCAL_BYTES
from clgen.kernels.space import Grid, Settings

PADDING = 4  # one vector at the end of a row of local memory puts neighbouring rows in different banks

_KNOBS = ("tile_rows", "tile_columns", "tile_depth", "item_rows", "item_columns", "vector_width")
_FAVOURITES = (
    (64, 64, 16, 4, 8, 4),
    (64, 64, 16, 4, 4, 4),
    (64, 32, 16, 4, 4, 4),
    (32, 32, 16, 4, 4, 4),
    (32, 32, 8, 4, 4, 4),
    (16, 16, 8, 4, 4, 4),
    (4, 4, 4, 4, 4, 4),
)


@dataclass(frozen=True)
class Tiling:
    """A group keeps its rows, and walks along the columns: queries and keys, or in the backward pass the reverse."""

    problem: Attention
    tile_rows: int
    tile_columns: int
    tile_depth: int
    item_rows: int
    item_columns: int
    vector_width: int  # along the rows
    result_vectors: int = 0  # that a work-item keeps for each result; a knob only where registers are few

    @classmethod
    def of(cls, problem: Attention, settings: Settings) -> "Tiling":
        return cls(problem, *(int(settings.get(knob, 0)) for knob in (*_KNOBS, "result_vectors")))

    @property
    def group_rows(self) -> int:
        return self.tile_rows // self.item_rows

    @property
    def group_columns(self) -> int:
        return self.tile_columns // self.item_columns

    @property
    def group_size(self) -> int:
        return self.group_rows * self.group_columns

    @property
    def runs(self) -> int:
        """The vectors in a column of a work-item's share."""
        return self.item_rows // self.vector_width

    @property
    def patch(self) -> tuple[int, int]:
        """The rows and columns of work-items that run in step, and so skip the parts beyond an edge together."""
        rows = min(self.group_rows, 8)
        return rows, min(self.group_columns, 32 // rows)

    @property
    def run_step(self) -> int:
        return self.patch[0] * self.vector_width

    @property
    def pitch(self) -> int:
        return self.tile_rows + self.vector_width

    @property
    def is_backward(self) -> bool:
        return self.problem.direction == "backward"

    @property
    def features(self) -> int:
        """How many features the results have."""
        return max(self.problem.value.shape[3], self.problem.key.shape[3] * self.is_backward)

    @property
    def slice_size(self) -> int:
        """How many features of the results a group computes. Beyond what registers hold, groups repeat the scores."""
        unit = math.lcm(4 * self.group_columns, self.group_rows * self.vector_width if self.is_backward else 1)
        vectors = self.result_vectors or (32 if self.vector_width > 4 else 8 if self.is_backward else 16)
        most = max(vectors // self.runs * self.group_columns // unit, 1) * unit
        return ceil_div(self.features, ceil_div(self.features, most) * unit) * unit

    @property
    def slices(self) -> int:
        return ceil_div(self.features, self.slice_size)

    @property
    def stage_size(self) -> int:
        scoring = self.tile_depth * self.pitch + self.tile_columns * (self.tile_depth + PADDING)
        return max(scoring, self.tile_depth * self.slice_size)

    @property
    def local_bytes(self) -> int:
        weights, exchange = self.tile_columns * self.pitch, self.group_columns * self.tile_rows
        numbers = weights + self.stage_size + (0 if self.is_backward else exchange)
        return numbers * self.problem.query.dtype.compute.itemsize + weights * self.problem.dropout

    def fits(self, device: DeviceInfo) -> bool:
        if self.tile_depth > min(self.tile_rows, self.tile_columns) or not self.runs or not self.group_size:
            return False
        most_vectors = 8 if self.is_backward and self.vector_width == 4 else 16
        return (
            self.runs * self.item_columns <= most_vectors
            and self.group_size <= min(device.max_group_size, 256)
            and self.local_bytes
            <= (device.local_memory if device.is_cpu else min(device.local_memory, NVIDIA_LOCAL_BYTES))
        )


def grids(problem: Attention, device: DeviceInfo, **more: tuple[int | str, ...]) -> list[Grid]:
    """Tiles of whole warps for GPUs, tiles of wide vectors for CPUs, and small ones where those do not fit."""

    if _has_few_registers(device):
        more = {"result_vectors": (4, 8, 16)} | more

    def grid(fewest_items: int, *values: tuple[int, ...]) -> Grid:
        def allows(settings: Settings) -> bool:
            tiling = Tiling.of(problem, settings)
            return tiling.fits(device) and tiling.group_size >= fewest_items

        return Grid({"algorithm": ("tiled",), **dict(zip(_KNOBS, values, strict=True)), **more}, allows)

    if device.is_cpu:
        usual = grid(1, (32, 64), (32, 64), (16, 32), (16, 32), (4, 8), (8, 16))
    else:
        usual = grid(64, (32, 64, 128), (32, 64), (8, 16, 32), (4, 8), (4, 8), (4,))
    if any(usual):
        return [usual]
    return [grid(1, (4, 16), (4, 16), (4, 8), (4,), (4,), (4,))]


def default(problem: Attention, device: DeviceInfo, **more: int) -> Settings:
    """The first favourite that fits, or the second if it repeats the scores less often."""
    if _has_few_registers(device):
        more["result_vectors"] = 4  # with 8, Iris Xe and Arc spill at some head sizes
    (grid,) = grids(problem, device, **{knob: (value,) for knob, value in more.items()})
    favourites: list[Settings] = [
        {"algorithm": "tiled", **dict(zip(_KNOBS, row, strict=True)), **more} for row in _favourites(problem, device)
    ]
    allowed = [settings for settings in favourites if settings in grid] or [next(iter(grid))]
    return min(allowed[:2], key=lambda settings: Tiling.of(problem, settings).slices)


def _favourites(problem: Attention, device: DeviceInfo) -> Iterator[tuple[int, ...]]:
    if device.is_cpu:
        width = 16 if device.float_vector_width >= 16 else 8
        for rows, columns, depth in ((64, 64, 32), (64, 64, 16), (32, 64, 32), (32, 32, 32), (32, 32, 16)):
            yield rows, columns, depth, 2 * width, width // 2, width
    # With the first, the backward pass spills up to 190 registers on gfx900 and gfx1030.
    if _has_few_registers(device):
        yield from ((64, 64, 8, 4, 4, 4), *_FAVOURITES[4:])
    else:
        yield from _FAVOURITES[1:] if device.vendor == "amd" and problem.direction == "backward" else _FAVOURITES


def _has_few_registers(device: DeviceInfo) -> bool:
    """Intel gives a work-item 128 at most."""
    return device.vendor == "intel" and not device.is_cpu
