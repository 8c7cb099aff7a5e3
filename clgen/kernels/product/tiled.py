"""The portable tiled product: its knobs, its defaults and its launch."""

import math
from dataclasses import dataclass
from typing import Any

from clgen.ir.device_info import DeviceInfo
from clgen.ir.dtypes import DType
from clgen.ir.layout import ALIGNMENT
from clgen.ir.plan import Plan
from clgen.kernels.builder import KernelBuilder
from clgen.kernels.product import launching, tiles
from clgen.kernels.product.contraction import Contraction
from clgen.kernels.product.loader import Access, Loader
from clgen.kernels.sizing import WARP, register_floats
from clgen.kernels.space import Grid, Settings, powers_of_two

SMALL_ON_CPU = 2**22  # multiply-adds, up to which one shared build is worth more than speed


@dataclass(frozen=True)
class Tiling:
    group_rows: int  # work-items down a tile
    group_columns: int  # and across it
    item_rows: int  # results that each of them keeps in registers
    item_columns: int
    tile_depth: int
    vector_width: int  # of the accumulators and of reads from local memory
    stages: int  # 2 loads the next tile while this one is multiplied
    patch_columns: int  # 32 neighbouring work-items cover a patch this wide; a squarer one reads less local memory
    groups_per_unit: int

    @classmethod
    def of(cls, settings: Settings) -> "Tiling":
        return cls(*(int(settings[knob]) for knob in cls.__annotations__))

    def settings(self) -> Settings:
        return {"algorithm": "tiled", **vars(self)}

    @property
    def group_size(self) -> int:
        return self.group_rows * self.group_columns

    @property
    def rows(self) -> int:
        return self.group_rows * self.item_rows

    @property
    def columns(self) -> int:
        return self.group_columns * self.item_columns

    def fits(self, dtype: DType, device: DeviceInfo, table_bytes: int = 0) -> bool:
        local_elements = (
            self.stages * self.tile_depth * (max(self.rows, self.vector_width) + self.columns + 2 * self.vector_width)
        )
        sums = self.item_rows * self.item_columns
        staged = (self.rows + self.columns) * self.tile_depth // self.group_size
        if device.is_cpu:  # the limits keep the unrolled code, and so the build time, small
            in_registers = sums <= 32 * self.vector_width and sums * self.tile_depth <= 1024 * self.vector_width
            in_registers &= staged <= 256
        else:
            in_registers = (sums + staged) * dtype.itemsize <= 640 and self.group_size * sums * dtype.itemsize <= 2**17
            in_registers &= self.group_size >= min(WARP, device.max_group_size // 2) and staged <= 48
        return (
            in_registers
            and self.group_size <= min(device.max_group_size, 512)
            and self.vector_width <= self.item_columns
            and self.patch_columns <= self.group_columns
            and (self.patch_columns == self.group_columns or self.patch_columns * self.group_rows >= WARP)
            and (self.patch_columns >= 4 or self.patch_columns == self.group_columns)
            and local_elements * dtype.itemsize + table_bytes <= device.local_memory
        )

    @property
    def tile(self) -> tiles.Tile:
        return tiles.Tile(self.rows, self.columns, self.tile_depth, self.group_size, self.groups_per_unit)


def _widest_vector(dtype: DType, device: DeviceInfo) -> int:
    if dtype.kind == "complex":
        return 1
    return (4 * register_floats(device) if device.is_cpu else ALIGNMENT) // dtype.itemsize


def grid(dtype: DType, device: DeviceInfo, table_bytes: int) -> Grid:
    """The settings for a product that accumulates in `dtype`."""
    widest = _widest_vector(dtype, device)
    lanes = powers_of_two(1, 16 if device.is_cpu else 64)
    knobs: dict[str, tuple[int | str, ...]] = {
        "algorithm": ("tiled",),
        "group_rows": lanes,
        "group_columns": lanes,
        "item_rows": (1, 2, 4, 8, 16),
        "item_columns": powers_of_two(1, 64 if device.is_cpu else 16),
        "tile_depth": (4, 8, 16, 32),
        "vector_width": powers_of_two(1, widest),
        "stages": (1, 2),
        "patch_columns": powers_of_two(1, min(lanes[-1], WARP)),
        "groups_per_unit": (0, 1, 2, 3, 4, 6, 8, 16),
    }
    return Grid(knobs, lambda settings: Tiling.of(settings).fits(dtype, device, table_bytes))


# Work-items and results for each, as (rows, columns), with the share of the peak rate that such a tile reaches.
_GPU_TILES = (
    ((16, 16), (8, 8), 1.0),
    ((8, 16), (8, 8), 0.93),
    ((16, 8), (8, 8), 0.93),
    ((16, 16), (4, 4), 0.65),
    ((8, 16), (4, 4), 0.55),
    ((16, 8), (4, 4), 0.55),
    ((8, 8), (4, 4), 0.45),
    ((4, 32), (1, 1), 0.06),
    ((4, 8), (2, 2), 0.05),
    ((2, 4), (2, 2), 0.01),
    ((1, 1), (2, 2), 0.001),
)
_HALVED_TILES = (((16, 16), (8, 4), 0.85), ((8, 16), (8, 4), 0.75))


def _gpu_tiles(product: Contraction, device: DeviceInfo) -> tuple[tuple[tuple[int, int], tuple[int, int], float], ...]:
    """Intel gives a work-item 128 registers at most. 64 sums spill there, and so do 32 beside conversions."""
    if device.vendor != "intel":
        return _GPU_TILES
    return _HALVED_TILES * (product.dtype is product.accumulator) + _GPU_TILES[3:]


def candidates(product: Contraction, device: DeviceInfo) -> list[tiles.Candidate]:
    """Proven settings that fit the device."""
    product, dtype = product.for_tiles(), product.accumulator
    batch, rows, columns, depth = product.sizes
    widest = _widest_vector(dtype, device)
    rates: dict[Tiling, float] = {}
    if device.is_cpu:
        small = Tiling(4, 1, 4, widest, 8, widest, 1, 1, 0)
        rates[small] = 0.2
        if batch * rows * columns * depth > SMALL_ON_CPU:
            rates[Tiling(8, 4, 8, 2 * widest, 16, widest, 1, 4, 1)] = 1.0
            rates[Tiling(8, 2, 8, 2 * widest, 16, widest, 1, 2, 1)] = 0.8
        rates[Tiling(1, 1, 4, widest, 4, widest, 1, 1, 0)] = 0.001
    else:
        for group, items, rate in _gpu_tiles(product, device):
            width, patch = min(widest, items[1]), 8 if group[0] >= 4 and group[1] >= 8 else group[1]
            resident = max(512 // math.prod(group), 1) if items[0] == 8 else 4
            rates[Tiling(*group, *items, 8 if items[0] != 4 else 16, width, 2, patch, resident)] = rate
            if math.prod(group) * math.prod(items) == 128 * 128:  # deeper steps save barriers, where they fit
                rates[Tiling(*group, *items, 16, width, 2, patch, resident)] = 1.08 * rate
    fitting = ((tiling, rate) for tiling, rate in rates.items() if tiling.fits(dtype, device, product.table_bytes))
    return [tiles.Candidate(tiling.settings(), tiling.tile, rate) for tiling, rate in fitting]


def layout(product: Contraction) -> str:
    """The directions and kinds of the two factors' loads, which decide more about the best tile than the dtype."""
    product = product.for_tiles()

    def describe(factor: str) -> str:
        access = Access.of(product, factor, 4)
        kind = "window" if product.windows_of(factor) else "vector" if access.width == 4 else "scalar"
        return f"{'depth' if access.along_depth else 'outer'}-{kind}"

    return f"{describe(product.row_factor)} {describe(product.column_factor)}"


def plan(product: Contraction, settings: Settings, device: DeviceInfo) -> Plan:
    tiling = Tiling.of(settings)
    width_limit = max(4, _widest_vector(product.accumulator, device))
    is_one_patch = tiling.patch_columns == tiling.group_columns

    def context_of(kernel: KernelBuilder, product: Contraction) -> dict[str, Any]:
        extents = {product.row_factor: tiling.rows, product.column_factor: tiling.columns}
        return {
            "tiling": tiling,
            "loaders": [
                Loader.of(kernel, product, factor, extent, tiling.tile_depth, tiling.group_size, width_limit)
                for factor, extent in extents.items()
            ],
            # A CPU broadcasts a scalar from memory for free, but pays to take one out of a vector.
            "row_width": 1 if device.is_cpu else min(tiling.vector_width, tiling.item_rows),
            "patch_rows": tiling.group_rows if is_one_patch else WARP // tiling.patch_columns,
            # Registers cannot be indexed, so a GPU needs every loop unrolled. On a CPU that only slows the build.
            "unroll": "" if device.is_cpu else "#pragma unroll",
        }

    return launching.plan("tiled_product", product, tiling.tile, tiling.vector_width, device, context_of)
