"""The product on fragments, which serves every vendor's matrix instruction: its knobs, its defaults and its launch."""

from dataclasses import dataclass, fields
from typing import Any, NamedTuple

from clgen.ir.device_info import DeviceInfo
from clgen.ir.plan import Plan
from clgen.kernels import matrix_units
from clgen.kernels.builder import KernelBuilder
from clgen.kernels.matrix_units import CHUNK_BYTES, N, Unit
from clgen.kernels.product import launching, matrix, on_units, tiles
from clgen.kernels.product.contraction import Contraction
from clgen.kernels.product.matrix_loader import SLAB, MatrixLoader
from clgen.kernels.space import Grid, Settings

_LONGEST_INT8_DEPTH = 2**17 - 1  # for which a sum fits the units' 32 bits
# The share of its gain on the portable product that a unit keeps if a factor cannot be read in vectors.
_GATHERED_GAIN = 0.5


class _Favourite(NamedTuple):
    sizes: tuple[int, int, int, int, int]  # the knobs from `warps_down` to `step_bytes`
    groups_per_unit: int
    share: float  # of the unit's rate
    has_room: bool = True  # in its registers, for gathering a factor


_SMALL = _Favourite((2, 2, 32, 32, 64), 4, 0.5)
_MEDIUM = _Favourite((2, 2, 64, 32, 64), 3, 0.75)
_EIGHT_WARPS = _Favourite((2, 4, 64, 32, 64), 2, 0.9)
_FAVOURITES = {
    "nvidia": (
        _Favourite((2, 2, 64, 64, 64), 2, 1.0, has_room=False),
        _EIGHT_WARPS,
        _MEDIUM._replace(share=1.0),
        _SMALL,
    ),
    # With steps of 64 bytes, RDNA 3 spills the largest tile when it transposes two factors of bytes.
    "amd_wmma": (
        _Favourite((2, 4, 64, 32, 32), 2, 0.9, has_room=False),
        _Favourite((4, 2, 32, 32, 64), 3, 0.7),
        _SMALL,
    ),
    "amd_mfma": (_Favourite((2, 2, 64, 64, 64), 2, 1.0), _MEDIUM, _SMALL),
    "amd_dots": (_Favourite((2, 4, 64, 32, 64), 2, 1.0), _Favourite((2, 4, 32, 16, 64), 4, 0.7)),
    "intel": (
        _Favourite((4, 4, 32, 32, 64), 1, 1.0, has_room=False),
        _Favourite((8, 4, 16, 32, 64), 1, 0.9, has_room=False),
        _Favourite((8, 4, 16, 16, 64), 1, 0.6),
        _Favourite((4, 4, 16, 16, 64), 1, 0.5),
    ),
}


@dataclass(frozen=True)
class Tiling:
    unit: Unit
    arithmetic: str
    warps_down: int
    warps_across: int
    warp_rows: int
    warp_columns: int
    step_bytes: int  # of each factor's depth, in one stage
    stages: int
    groups_per_unit: int

    @classmethod
    def of(cls, unit: Unit, settings: Settings) -> "Tiling":
        return cls(unit, str(settings["arithmetic"]), *(int(settings[knob.name]) for knob in fields(cls)[2:]))

    def settings(self) -> Settings:
        return {"algorithm": "fragments", **{knob.name: getattr(self, knob.name) for knob in fields(self)[1:]}}

    @property
    def is_split(self) -> bool:
        return self.arithmetic == "split"

    @property
    def fragments_down(self) -> int:
        return self.warp_rows // self.unit.rows

    @property
    def fragments_across(self) -> int:
        return self.warp_columns // N

    @property
    def tile(self) -> tiles.Tile:
        return tiles.Tile(
            self.warps_down * self.warp_rows,
            self.warps_across * self.warp_columns,
            self.step_bytes // on_units.ITEM_BYTES[self.arithmetic],
            self.unit.lanes * self.warps_down * self.warps_across,
            self.groups_per_unit,
            self.unit.rates[self.arithmetic],
        )

    @property
    def stage_bytes(self) -> int:
        return (self.tile.rows + self.tile.columns) * self.step_bytes

    @property
    def finished_rows(self) -> int:
        return self.warps_down * self.unit.rows

    @property
    def row_pitch(self) -> int:
        return self.tile.columns + on_units.ROW_PADDING

    @property
    def local_bytes(self) -> int:
        return max(self.stages * self.stage_bytes, self.finished_rows * self.row_pitch * 4)

    def fits(self, device: DeviceInfo, table_bytes: int = 0) -> bool:
        tile = self.tile
        shorter_side = min(tile.rows, tile.columns)
        return (
            self.warp_rows * self.warp_columns <= self.unit.most_sums * self.unit.lanes
            and 64 <= tile.group_size <= min(device.max_group_size, 256)
            and shorter_side >= SLAB
            and shorter_side * self.step_bytes >= tile.group_size * CHUNK_BYTES  # each work-item has some to load
            and self.local_bytes + table_bytes <= matrix_units.local_bytes(self.unit, device)
        )


def _unit_and_arithmetic(product: Contraction, device: DeviceInfo) -> tuple[Unit, str] | None:
    unit, name = matrix_units.unit_of(device), on_units.arithmetic(product, device)
    if not unit or not name or name not in unit.rates or (name == "i8" and product.sizes[3] > _LONGEST_INT8_DEPTH):
        return None
    return unit, name


def grids(product: Contraction, device: DeviceInfo) -> list[Grid]:
    if not (found := _unit_and_arithmetic(product, device)):
        return []
    unit, name = found
    knobs: dict[str, tuple[int | str, ...]] = {
        "algorithm": ("fragments",),
        "arithmetic": (name,),
        "warps_down": (1, 2, 4, 8),
        "warps_across": (1, 2, 4, 8),
        "warp_rows": (16, 32, 64),
        "warp_columns": (16, 32, 64),
        "step_bytes": (32, 64, 128),
        "stages": (2, 3, 4, 5) if unit.copies_async else (2,),
        "groups_per_unit": (0, 1, 2, 3, 4),
    }
    return [Grid(knobs, lambda settings: Tiling.of(unit, settings).fits(device, product.table_bytes))]


def candidates(product: Contraction, device: DeviceInfo) -> list[tiles.Candidate]:
    """Each favourite that fits, with as many stages as do."""
    if not (found := _unit_and_arithmetic(product, device)) or matrix.grids(product, device):
        return []
    unit, name = found
    is_streamed = on_units.is_streamed(product)
    rate, chosen = unit.rates[name], []
    if not is_streamed and on_units.ITEM_BYTES[name] < 4:
        rate = 1 + (rate - 1) * _GATHERED_GAIN
    for favourite in _FAVOURITES[unit.template]:
        for stages in (3, 2) if unit.copies_async else (2,):
            tiling = Tiling(unit, name, *favourite.sizes, stages, favourite.groups_per_unit)
            if tiling.fits(device, product.table_bytes) and (favourite.has_room or is_streamed):
                chosen.append(tiles.Candidate(tiling.settings(), tiling.tile, rate * favourite.share))
                break
    return chosen


def plan(product: Contraction, settings: Settings, device: DeviceInfo) -> Plan:
    unit = matrix_units.UNITS[device.matrix_unit]
    tiling = Tiling.of(unit, settings)
    tile = tiling.tile

    def context_of(kernel: KernelBuilder, product: Contraction) -> dict[str, Any]:
        abilities = {"copies": unit.copies_async, "transposes": unit.loads_transposed}
        return {
            "tiling": tiling,
            "loaders": MatrixLoader.both(kernel, product, tile, **abilities),
            "unroll": "#pragma unroll",
            "preamble": unit.functions(tiling.arithmetic, product.dtype) + "\nKERNEL_ATTRIBUTES",
        }

    return launching.plan("fragment_product", product, tile, on_units.longest_run(product), device, context_of)
