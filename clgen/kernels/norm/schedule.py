"""How a recipe's rows are shared among work-items, and the settings that decide it.

A team of work-items shares a row, and a group holds one team or several. The team's size is a kernel argument, so
rows of many lengths share a build. A "resident" row is held in its team's registers. A "streamed" row is read in
chunks, by several groups when there are too few rows to fill the device.
"""

from dataclasses import dataclass, replace

from clgen.ir.device_info import DeviceInfo
from clgen.ir.layout import ALIGNMENT, Axis, ceil_div, count, dividing_width, next_power_of_two, previous_power_of_two
from clgen.ir.symbolic import largest, smallest
from clgen.kernels import sub_groups
from clgen.kernels.norm.recipe import Recipe
from clgen.kernels.sizing import SMALL
from clgen.kernels.space import Grid, Settings, Space, powers_of_two

_REGISTERS = 64  # values that a work-item holds at once
_MOST_CHUNKS = 1024  # for one work-item: this bounds the rounding error of its sums, and the length of its loops
_ROWS_ABREAST = 32  # interleaved rows that a group reads side by side


@dataclass(frozen=True)
class Schedule:
    group_size: int
    items: int  # vectors in a work-item's chunk
    width: int
    team: int
    interleaved: bool  # whether a vector's lanes, and neighbouring work-items, belong to different rows
    generic: bool
    across: list[Axis]  # in vectors
    along: list[Axis]
    lanes: Axis  # the one that vectors lie along, in elements
    parts: int = 1  # groups that share a row

    @property
    def rows_per_item(self) -> int:
        return self.width if self.interleaved else 1

    @property
    def row_groups(self) -> int:
        return ceil_div(count(self.across), self.group_size // self.team)

    @property
    def chunks(self) -> int:
        """The steps in which one team would read a whole row."""
        return max(ceil_div(count(self.along), self.team * self.items), 1)

    @property
    def share(self) -> int:
        """The vectors in one part of a row."""
        return ceil_div(self.chunks, self.parts) * self.team * self.items


def schedule(recipe: Recipe, settings: Settings, device: DeviceInfo) -> Schedule:
    group_size, items = int(settings["group_size"]), int(settings["items_per_thread"])
    generic = settings["algorithm"] == "generic"
    interleaved = recipe.is_interleaved and not generic
    across, along = list(recipe.across), list(recipe.along)
    vectorized = across if interleaved else along
    lanes = vectorized[-1]
    width = dividing_width(int(settings["vector_width"]), lanes.size)
    vectorized[-1] = lanes.in_steps_of(width)
    team = next_power_of_two(ceil_div(count(along), items))
    if settings["algorithm"] == "resident":
        return Schedule(group_size, items, width, team, interleaved, generic, across, along, lanes)
    abreast = min(next_power_of_two(count(across)), _ROWS_ABREAST) if interleaved else 1
    team = min(team, max(group_size // abreast, 1))
    whole = Schedule(group_size, items, width, team, interleaved, generic, across, along, lanes)
    filling = device.compute_units * int(settings.get("groups_per_unit", 0)) // max(whole.row_groups, 1)
    parts = largest(smallest(filling, whole.chunks), ceil_div(whole.chunks, _MOST_CHUNKS))
    parts = ceil_div(whole.chunks, ceil_div(whole.chunks, parts))  # none is empty
    return replace(whole, parts=parts)


def space(recipe: Recipe, device: DeviceInfo) -> Space:
    def allows(settings: Settings) -> bool:
        planned = schedule(recipe, settings, device)
        exchanged = recipe.state_size * planned.rows_per_item * planned.group_size * recipe.dtype.itemsize
        return (
            planned.team <= planned.group_size
            and planned.items * int(settings["vector_width"]) <= _REGISTERS
            # A CPU runtime keeps the registers of a whole group on one thread's stack.
            and (not device.is_cpu or planned.group_size * planned.items * planned.width <= 2**13)
            and exchanged <= device.local_memory
        )

    largest = min(device.max_group_size, 1024)
    group_sizes = tuple(dict.fromkeys((1, *powers_of_two(32, largest))))
    knobs = {"group_size": group_sizes, "items_per_thread": (1, 2, 4, 8, 16), "vector_width": (1, 2, 4, 8)}
    can_reside = recipe.statistic is not None and recipe.row_length > 0
    grids = (
        Grid({"algorithm": ("resident",) if can_reside else (), **knobs}, allows),
        Grid({"algorithm": ("streamed",), **knobs, "groups_per_unit": (1, 2, 4, 6, 8, 16)}, allows),
        Grid({"algorithm": ("generic",), **knobs, "items_per_thread": (2,), "vector_width": (1,)}, allows),
    )
    return Space(*sub_groups.with_variants(grids, device, "resident", "streamed"))


def default(recipe: Recipe, device: DeviceInfo) -> Settings:
    allowed = space(recipe, device)
    return next(settings for settings in _preferences(recipe, device) if settings in allowed)


def borrowed(recipe: Recipe, settings: Settings, device: DeviceInfo) -> Settings | None:
    """A winner on other rows must neither leave a GPU's units idle, nor take two launches where the default has one."""
    if device.is_cpu:
        return settings
    planned = schedule(recipe, settings, device)
    if planned.parts > 1 and schedule(recipe, default(recipe, device), device).parts == 1:
        return None
    while (
        settings["algorithm"] == "resident"
        and not planned.interleaved
        and planned.group_size > max(planned.team, 64)
        and planned.row_groups < device.compute_units
    ):
        settings = {**settings, "group_size": planned.group_size // 2}
        planned = schedule(recipe, settings, device)
    return settings


def _preferences(recipe: Recipe, device: DeviceInfo) -> list[Settings]:
    # On a CPU a group of one needs no barriers, and reads memory in order.
    group_sizes = (1,) if device.is_cpu else powers_of_two(1, 256)[::-1]
    if recipe.main.size < SMALL:
        small: Settings = {"algorithm": "generic", "items_per_thread": 2, "vector_width": 1}
        return [{**small, "group_size": size} for size in group_sizes]
    widest = 8 if device.is_cpu else ALIGNMENT // recipe.main.dtype.itemsize
    width = dividing_width(widest, recipe.innermost.size)
    streams = max(sum(map(recipe.varies, recipe.gathered)), 2)
    values = previous_power_of_two(_REGISTERS * 4 // recipe.dtype.itemsize // streams)
    most = min(max(values // width, 1), 4 if device.is_cpu else 16)

    def settings(algorithm: str, group_size: int, items: int) -> Settings:
        return {"algorithm": algorithm, "group_size": group_size, "items_per_thread": items, "vector_width": width}

    streamed: list[Settings] = [{**settings("streamed", size, most), "groups_per_unit": 6} for size in group_sizes]
    if device.is_cpu:
        return streamed
    usual = min(most, 4 if recipe.row_length <= 4 * width else 8)
    # The largest groups are slow, but streaming so few rows takes two launches.
    resident = [
        candidate
        for size in (128, 256, 512, *[1024] * (recipe.row_count <= device.compute_units))
        for candidate in (settings("resident", size, usual), settings("resident", size, most))
        # Interleaved rows must be read several abreast, or most of each memory transaction is wasted.
        if not recipe.is_interleaved or schedule(recipe, candidate, device).team * 8 <= size
    ]
    return resident + streamed
