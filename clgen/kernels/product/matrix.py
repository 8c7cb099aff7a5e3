"""The product on Hopper's `wgmma`: its knobs, its defaults and its launch.

A warpgroup of 128 work-items, which stored settings call a team, multiplies 64 rows by `team_columns` columns at once,
straight from local memory. The instructions are in the template in product/units that `DeviceInfo.matrix_unit` names.
"""

from dataclasses import dataclass
from typing import Any

from clgen import rendering
from clgen.ir.device_info import DeviceInfo
from clgen.ir.plan import Plan
from clgen.kernels.builder import KernelBuilder
from clgen.kernels.product import launching, on_units, tiles
from clgen.kernels.product.contraction import Contraction
from clgen.kernels.product.matrix_loader import LINE_BYTES, SLAB, MatrixLoader
from clgen.kernels.space import Grid, Settings

TEAM_SIZE = 128
_PEAKS = {"split": 2, "tf32": 4, "bf16": 10, "f16": 10}
LOCAL_BYTES = 226 * 1024


def _on_warpgroups(product: Contraction, device: DeviceInfo) -> str | None:
    name = on_units.arithmetic(product, device)
    return name if device.matrix_unit in ("hopper", "emulated") and name in _PEAKS else None


@dataclass(frozen=True)
class Teams:
    arithmetic: str
    teams_down: int
    teams_across: int
    team_columns: int
    stages: int  # tiles of each factor that local memory holds
    groups_per_unit: int

    @classmethod
    def of(cls, settings: Settings) -> "Teams":
        return cls(str(settings["arithmetic"]), *(int(settings[knob]) for knob in list(cls.__annotations__)[1:]))

    def settings(self) -> Settings:
        return {"algorithm": "matrix", **vars(self)}

    @property
    def is_split(self) -> bool:
        return self.arithmetic == "split"

    @property
    def parts(self) -> int:
        return 2 if self.is_split else 1

    @property
    def tile(self) -> tiles.Tile:
        return tiles.Tile(
            SLAB * self.teams_down,
            self.team_columns * self.teams_across,
            LINE_BYTES // on_units.ITEM_BYTES[self.arithmetic],
            TEAM_SIZE * self.teams_down * self.teams_across,
            self.groups_per_unit,
            _PEAKS[self.arithmetic],
        )

    @property
    def in_flight(self) -> int:
        """Steps that the units may still be working on when the next begins. Split sums are read after each."""
        return 0 if self.is_split or self.stages == 2 else 1

    @property
    def stage_bytes(self) -> int:
        return self.parts * (self.tile.rows + self.tile.columns) * LINE_BYTES

    @property
    def row_pitch(self) -> int:
        return self.tile.columns + on_units.ROW_PADDING

    @property
    def local_bytes(self) -> int:
        return max(self.stages * self.stage_bytes, self.tile.rows * self.row_pitch * 4)

    def fits(self) -> bool:
        return (
            self.teams_down * self.teams_across <= 2
            and self.tile.columns <= 256
            and self.parts * self.team_columns <= 256  # half of a work-item's registers
            and self.local_bytes <= LOCAL_BYTES
        )


def grids(product: Contraction, device: DeviceInfo) -> list[Grid]:
    if not (name := _on_warpgroups(product, device)):
        return []
    knobs: dict[str, tuple[int | str, ...]] = {
        "algorithm": ("matrix",),
        "arithmetic": (name,),
        "teams_down": (1, 2),
        "teams_across": (1, 2),
        "team_columns": (64, 128, 192, 256),
        "stages": (2, 3, 4),
        "groups_per_unit": (0, 1, 2, 3, 4),
    }
    return [Grid(knobs, lambda settings: Teams.of(settings).fits())]


def candidates(product: Contraction, device: DeviceInfo) -> list[tiles.Candidate]:
    """The rates are from an H200."""
    if not (name := _on_warpgroups(product, device)):
        return []
    if name == "split":
        rates = {(2, 1, 128, 2, 1): 2.1, (1, 1, 128, 2, 2): 1.4, (2, 1, 64, 2, 2): 1.45, (1, 1, 64, 2, 3): 1.2}
    elif name.endswith("16") and on_units.is_streamed(product):
        rates = {
            (2, 1, 256, 4, 1): 16.0,
            (2, 1, 192, 4, 1): 14.0,
            (2, 1, 128, 3, 2): 11.0,
            (1, 1, 128, 4, 2): 8.5,
            (1, 1, 64, 4, 3): 7.0,
        }
    else:
        rates = {(2, 1, 128, 3, 1): 4.0, (1, 1, 128, 3, 2): 2.5, (1, 1, 64, 3, 3): 2.0}
    options = ((Teams(name, *knobs), rate) for knobs, rate in rates.items())
    return [tiles.Candidate(teams.settings(), teams.tile, rate) for teams, rate in options]


def plan(product: Contraction, settings: Settings, device: DeviceInfo) -> Plan:
    teams = Teams.of(settings)
    tile = teams.tile

    def context_of(kernel: KernelBuilder, product: Contraction) -> dict[str, Any]:
        loaders = MatrixLoader.both(kernel, product, tile, copies=teams.arithmetic.endswith("16"), transposes=True)
        fixed = {"unroll": "#pragma unroll", "preamble": rendering.render("fragments/place.mako")}
        return {"teams": teams, "loaders": loaders, "unit_name": device.matrix_unit, **fixed}

    return launching.plan("matrix_product", product, tile, on_units.longest_run(product), device, context_of)
