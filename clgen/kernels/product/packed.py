"""The product for CPUs: one work-item a tile, with both factors packed into cache-sized blocks of whole vectors."""

import math
from dataclasses import dataclass
from typing import Any

from clgen import rendering
from clgen.ir.device_info import DeviceInfo
from clgen.ir.dtypes import DType
from clgen.ir.layout import ceil_div
from clgen.ir.plan import Plan
from clgen.ir.symbolic import opaque
from clgen.kernels.builder import KernelBuilder
from clgen.kernels.product import launching, results, tiled, tiles
from clgen.kernels.product.contraction import Contraction
from clgen.kernels.product.packer import Packer
from clgen.kernels.sizing import register_floats
from clgen.kernels.space import Grid, Settings, powers_of_two

_LEAST_LOCAL_MEMORY = 2**16  # less makes blocks too small to pay for their packing
_PACKING_COST = 12  # of one element, in multiply-adds
_RATE = 5.0  # as a multiple of the tiled product's


@dataclass(frozen=True)
class Blocking:
    vector_width: int
    register_rows: int  # the sums that stay in registers
    register_vectors: int
    block_rows: int  # the largest tile; smaller ones share its build
    block_columns: int
    block_depth: int
    groups_per_unit: int

    @classmethod
    def of(cls, settings: Settings) -> "Blocking":
        return cls(*(int(settings[knob]) for knob in cls.__annotations__))

    @property
    def panel_columns(self) -> int:
        return self.register_vectors * self.vector_width

    def fits(self, dtype: DType, device: DeviceInfo) -> bool:
        elements = self.block_rows * self.block_columns + (self.block_rows + self.panel_columns) * self.block_depth
        return (
            8 <= self.register_rows * self.register_vectors <= 24
            and self.block_columns % self.panel_columns == 0
            and elements * dtype.itemsize <= device.local_memory
        )

    def tile(self, rows: int, columns: int) -> tiles.Tile:
        return tiles.Tile(rows, columns, self.block_depth, 1, self.groups_per_unit, overhead=8)

    def cheapest_tile(self, product: Contraction, device: DeviceInfo) -> tiles.Tile:
        return self.tile(*_cheapest_sides(self, tiles.Work.of(product, device), device))


def _rate(rows: int, columns: int) -> float:
    return _RATE / (1 + _PACKING_COST * (1 / rows + 1 / columns))


@opaque
def _cheapest_sides(blocking: Blocking, work: tiles.Work, device: DeviceInfo) -> tuple[int, int]:
    """Large tiles pack less, and small ones share the work more evenly."""

    def extents(size: int, step: int, largest: int) -> list[int]:
        counts = {ceil_div(size, extent) for extent in range(step, largest + 1, step)}
        return sorted({ceil_div(size, count * step) * step for count in counts}) if size else [step]

    choices = [
        (rows, columns)
        for rows in extents(work.rows, blocking.register_rows, blocking.block_rows)
        for columns in extents(work.columns, blocking.panel_columns, blocking.block_columns)
    ]
    return min(choices, key=lambda sides: blocking.tile(*sides).cost(work, device, _rate(*sides)))


def cost(blocking: Blocking, work: tiles.Work, device: DeviceInfo) -> float:
    sides = _cheapest_sides(blocking, work, device)
    return blocking.tile(*sides).cost(work, device, _rate(*sides))


def _serves(product: Contraction, device: DeviceInfo) -> bool:
    return (
        device.favours_serial_work
        and device.local_memory >= _LEAST_LOCAL_MEMORY
        and product.accumulator.kind == "float"
        and not product.prologues
    )


def grids(product: Contraction, device: DeviceInfo) -> list[Grid]:
    if not _serves(product, device):
        return []
    dtype = product.accumulator
    widest = 4 * register_floats(device) // dtype.itemsize
    knobs: dict[str, tuple[int | str, ...]] = {
        "algorithm": ("packed",),
        "vector_width": powers_of_two(max(widest // 2, 2), widest),
        "register_rows": (4, 6, 8, 12),
        "register_vectors": (2, 3, 4),
        "block_rows": (48, 96, 144, 192, 288, 384),  # multiples of every register block and every vector
        "block_columns": (64, 128, 192, 256, 384, 512),
        "block_depth": (32, 64, 96, 128, 256),
        "groups_per_unit": (0, 1, 2, 4),
    }
    return [Grid(knobs, lambda settings: Blocking.of(settings).fits(dtype, device))]


def candidates(product: Contraction, device: DeviceInfo) -> list[tiles.Candidate]:
    """The largest proven blocks that fit."""
    if not _serves(product, device) or math.prod(product.sizes) <= tiled.SMALL_ON_CPU:
        return []
    dtype, vector_bytes = product.accumulator, 4 * register_floats(device)
    # Processors with 64-byte vectors have 32 registers, and the others may have only 16.
    registers = (vector_bytes // dtype.itemsize, 6, 4 if vector_bytes == 64 else 2)
    blocks = ((192, 256, 64), (96, 192, 64), (96, 128, 64), (48, 64, 32))
    blocking = next(each for block in blocks if (each := Blocking(*registers, *block, 1)).fits(dtype, device))
    tile = blocking.cheapest_tile(product, device)
    return [tiles.Candidate({"algorithm": "packed", **vars(blocking)}, tile, _rate(tile.rows, tile.columns))]


def plan(product: Contraction, settings: Settings, device: DeviceInfo) -> Plan:
    blocking = Blocking.of(settings)
    tile = blocking.cheapest_tile(product, device)

    def context_of(kernel: KernelBuilder, product: Contraction) -> dict[str, Any]:
        kernel.size("tile_rows", tile.rows)
        kernel.size("tile_columns", tile.columns)
        factors = (product.row_factor, product.column_factor)
        return {
            "blocking": blocking,
            "packers": [Packer.of(kernel, product, factor, blocking.vector_width) for factor in factors],
            "preamble": rendering.render(
                "product/packed_panel.mako",
                blocking=blocking,
                dtype=product.accumulator,
                multiply_add=results.multiply_add,
            ),
        }

    return launching.plan("packed_product", product, tile, blocking.vector_width, device, context_of)
