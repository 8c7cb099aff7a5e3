"""How attention on fragments shares out its work, its registers and its local memory, and which ways a device allows.

A group owns some rows: queries, or for the keys' gradient keys. It walks along the others, its columns, in blocks that
pass through local memory. It compares its rows with a block, which gives scores, and mixes the block's positions into
each row's sums, with weights that come from those scores.
"""

import functools
import itertools
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

from clgen.ir.device_info import DeviceInfo
from clgen.ir.layout import ceil_div, round_up
from clgen.kernels import matrix_units
from clgen.kernels.attention.problem import Attention
from clgen.kernels.attention.views import COUNTS
from clgen.kernels.matrix_units import CHUNK_BYTES, N, Unit
from clgen.kernels.product import matrix
from clgen.kernels.product.matrix_loader import LINE_BYTES, SLAB
from clgen.kernels.product.on_units import FLOAT_ARITHMETICS
from clgen.kernels.space import Grid, Settings

_KNOBS = ("warps", "fragments_down", "tile_columns")
_WIDEST_HEAD = 1024
_MOST_SLICES = 16
_FEW_QUERIES = 16


class Role(NamedTuple):
    compared: dict[str, str]  # by the rows' operand, that of the columns
    mixed: tuple[str, ...]


ROLES = {
    "forward": Role({"query": "key"}, ("value",)),
    "queries": Role({"query": "key", "gradient": "value"}, ("key",)),
    "keys": Role({"key": "query", "value": "gradient"}, ("query", "gradient")),
}


class Tile(NamedTuple):
    """A block of an operand in a stage of local memory."""

    operand: str
    features: int
    is_sliced: bool = False  # whether those are only the group's slice of them
    is_transposed: bool = False  # whether it has a line for each feature, and not for each position
    start: int = 0
    pitch: int = 0

    @property
    def name(self) -> str:
        return self.operand + "_slice" * self.is_sliced + "_transposed" * self.is_transposed

    @property
    def size(self) -> str:
        return COUNTS[self.operand][1]


class Form(NamedTuple):
    """All of a problem that a tiling depends on."""

    arithmetic: str
    head_fragments: int
    value_fragments: int
    masked: bool
    dropout: bool

    @classmethod
    def of(cls, problem: Attention) -> "Form":
        fragments = (int(ceil_div(operand.shape[3], N)) for operand in (problem.query, problem.value))
        masked = bool(problem.mask or problem.expressions)
        return cls(FLOAT_ARITHMETICS[problem.query.dtype], next(fragments), next(fragments), masked, problem.dropout)


@dataclass(frozen=True)
class Tiling:
    """Of one kernel."""

    unit: Unit
    role: str
    form: Form
    on_warpgroups: bool
    warps: int
    fragments_down: int
    columns: int
    keeps_rows: bool = True  # in registers; otherwise each block reads them again
    slices: int = 1  # of the results' features. Each has groups of its own, which repeat the scores
    stages: int = 1

    @property
    def arithmetic(self) -> str:
        return self.form.arithmetic

    @property
    def rows_are_keys(self) -> bool:
        return self.role == "keys"

    @property
    def rows(self) -> int:
        return self.warps * self.fragments_down * self.unit.rows

    @property
    def group_size(self) -> int:
        return self.warps * self.unit.lanes

    @cached_property
    def tiles(self) -> list[Tile]:
        role, start, placed = ROLES[self.role], 0, []
        for tile in dict.fromkeys([*map(self._whole, role.compared.values()), *map(self._to_mix, role.mixed)]):
            lines, length = (tile.features, self.columns) if tile.is_transposed else (self.columns, tile.features)
            # An odd number of chunks puts neighbouring lines in different banks.
            pitch = ceil_div(length, SLAB) * LINE_BYTES if self.on_warpgroups else 2 * length + CHUNK_BYTES
            placed.append(tile._replace(start=start, pitch=pitch))
            start += lines * pitch
        return placed

    @property
    def compared(self) -> dict[str, Tile]:
        return {rows: self._placed(self._whole(columns)) for rows, columns in ROLES[self.role].compared.items()}

    @property
    def mixed(self) -> dict[str, Tile]:
        return {operand: self._placed(self._to_mix(operand)) for operand in ROLES[self.role].mixed}

    @property
    def statistics_start(self) -> int:
        last = self.tiles[-1]
        return last.start + last.pitch * (last.features if last.is_transposed else self.columns)

    @property
    def dropout_start(self) -> int:
        return self.statistics_start + self.rows_are_keys * self.columns * CHUNK_BYTES

    @property
    def stage_bytes(self) -> int:
        alignment = 8 * LINE_BYTES if self.on_warpgroups else CHUNK_BYTES
        return round_up(self.dropout_start + self.form.dropout * self.rows * self.columns // 4, alignment)

    @property
    def local_bytes(self) -> int:
        return self.stages * self.stage_bytes

    @property
    def registers(self) -> int:
        """How many of a lane's hold fragments and statistics. Compilers other than NVIDIA's also read ahead a block's
        mask and its columns' statistics.
        """
        unit, across = self.unit, self.columns // N
        rows = sum(tile.features // N if self.keeps_rows else 1 for tile in self.compared.values())
        weights = len(self.mixed) * across if self.on_warpgroups else 1
        sums = sum(tile.features // N for tile in self.mixed.values()) + len(self.compared) * across
        sums += (self.form.masked + self.rows_are_keys) * across * (not unit.copies_async)
        held = self.fragments_down * ((rows + weights) * unit.a.words + sums * unit.sums.count + 8)
        return held + 2 * unit.b.words

    @property
    def cost(self) -> float:
        """The time for a score, in products on fragments. The factors are from an H200."""
        role = ROLES[self.role]
        products = len(role.compared) * self.slices * (1 if self.keeps_rows else 2.5) + len(role.mixed)
        return products * (0.65 if self.on_warpgroups else 1) * (1 if self.stages == 2 else 1.2)

    @staticmethod
    def wgmma_spans(tile: Tile) -> list[tuple[int, int]]:
        """The first feature and the count of each instruction: one for the whole slabs, and one for the rest."""
        whole = tile.features // SLAB * SLAB
        return [span for span in ((0, whole), (whole, tile.features - whole)) if span[1]]

    def _whole(self, operand: str) -> Tile:
        return Tile(
            operand, N * (self.form.head_fragments if COUNTS[operand][1] == "head_size" else self.form.value_fragments)
        )

    def _to_mix(self, operand: str) -> Tile:
        features = N * ceil_div(self._whole(operand).features // N, self.slices)
        return Tile(operand, features, self.slices > 1, not self.unit.loads_transposed)

    def _placed(self, wanted: Tile) -> Tile:
        return next(tile for tile in self.tiles if tile.name == wanted.name)


def tilings(problem: Attention, settings: Settings, device: DeviceInfo) -> list[Tiling]:
    """One for each of the problem's kernels, or none if any does not fit."""
    roles = ("forward",) if problem.direction == "forward" else ("queries", "keys")
    knobs = (settings["algorithm"] == "warpgroups", *(int(settings[knob]) for knob in _KNOBS))
    fitted = [_fitted(device, role, Form.of(problem), knobs) for role in roles]
    return [tiling for tiling in fitted if tiling] if all(fitted) else []


@functools.lru_cache(maxsize=4096)
def _fitted(device: DeviceInfo, role: str, form: Form, knobs: tuple[bool, int, int, int]) -> Tiling | None:
    """The cheapest way to fit the registers and the local memory."""
    unit = matrix_units.UNITS[device.matrix_unit]
    plain = Tiling(unit, role, form, *knobs)
    if plain.group_size > min(device.max_group_size, 256) or plain.group_size < 32:
        return None
    local_bytes = matrix.LOCAL_BYTES - 1024 if plain.on_warpgroups else matrix_units.local_bytes(unit, device)
    ways = itertools.product(
        (True,) if plain.on_warpgroups else (True, False),
        range(1, _MOST_SLICES + 1),
        (2,) if plain.on_warpgroups else (2, 1) if unit.copies_async else (1,),
    )
    options = (replace(plain, keeps_rows=keeps, slices=slices, stages=stages) for keeps, slices, stages in ways)
    fitting = (
        each
        for each in sorted(options, key=lambda each: each.cost)
        if each.registers <= unit.most_held and each.local_bytes <= local_bytes
    )
    return next(fitting, None)


def is_packed(problem: Attention) -> bool:
    """Whether a group's rows run through the heads that share their keys, which it then reads once for all."""
    return problem.direction == "forward" and problem.query.shape[2] <= _FEW_QUERIES and not problem.dropout


def grids(problem: Attention, device: DeviceInfo) -> list[Grid]:
    unit = matrix_units.unit_of(device)
    if not (unit and unit.chains and FLOAT_ARITHMETICS.get(problem.query.dtype) in unit.rates):
        return []
    if problem.query.shape[3] > _WIDEST_HEAD or problem.value.shape[3] > _WIDEST_HEAD:
        return []

    def grid(algorithm: str, *values: tuple[int, ...]) -> Grid:
        knobs: dict[str, tuple[int | str, ...]] = {"algorithm": (algorithm,), **dict(zip(_KNOBS, values, strict=True))}
        return Grid(knobs, lambda settings: bool(tilings(problem, settings, device)))

    found = [grid("fragments", (1, 2, 4, 8, 16), (1, 2), (16, 32, 64, 128))]
    return found + [grid("warpgroups", (4, 8), (1, 2), (32, 64, 128))] * (device.matrix_unit == "hopper")


def default(problem: Attention, device: DeviceInfo) -> Settings | None:
    """Of the favourites that fit, the first of the cheapest."""
    if not (allowed := grids(problem, device)):
        return None
    unit = matrix_units.UNITS[device.matrix_unit]
    if is_packed(problem):
        warps = 1 if unit.copies_async else max(128 // unit.lanes, 4) // 2
        favourites = [("fragments", warps, 1, columns) for columns in (32, 16)]
    else:
        favourites = [("warpgroups", 4, 1, 64), ("warpgroups", 4, 1, 32)]
        favourites += [("fragments", 4, 2, 64)] * (unit.loads_transposed and problem.direction == "forward")
        favourites += [("fragments", 4 * max(32 // unit.lanes, 1), 1, columns) for columns in (64, 32, 16)]
    candidates: list[Settings] = [dict(zip(("algorithm", *_KNOBS), row, strict=True)) for row in favourites]
    return min(
        (each for each in candidates if any(each in grid for grid in allowed)),
        key=lambda settings: sum(tiling.cost for tiling in tilings(problem, settings, device)),
        default=None,
    )
