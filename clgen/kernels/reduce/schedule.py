"""How one pass over the data is shared out among work-items.

A *team* of work-items in one group computes one vector of outputs from one *split* of the reduced range.
In the inner form, vectors and neighbouring work-items run along the reduced axes; in the outer form, along the kept.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from clgen.ir.device_info import DeviceInfo
from clgen.ir.layout import Axis, Operand, ceil_div, count, dividing_width, next_power_of_two
from clgen.ir.symbolic import largest, smallest
from clgen.kernels import vectors
from clgen.kernels.sizing import BUSY_UNIT
from clgen.kernels.space import Settings

# A work-item adds up to this many batches into a subtotal, and up to this many subtotals into its total.
# That bounds both the rounding error and the loop count; longer ranges are split.
CHAIN = 32
# Another launch costs about as much as waiting for this many batches of loads, one after the other.
LAUNCH_IN_BATCHES = 8


@dataclass(frozen=True)
class Loops:
    """The merged axes of a pass, in the memory order of its largest operand, the view `lead`."""

    kept: Sequence[Axis]
    reduced: Sequence[Axis]
    lead: str
    lead_operand: Operand

    @property
    def is_inner(self) -> bool:
        if count(self.kept) == 1 or count(self.reduced) <= 1:
            return count(self.kept) == 1
        return self.reduced[-1].stride(self.lead) <= self.kept[-1].stride(self.lead)

    @property
    def along(self) -> Axis:
        """The axis that vectors lie along."""
        return (self.reduced if self.is_inner else self.kept)[-1]

    @property
    def others(self) -> list[Axis]:
        return [*self.kept, *self.reduced[:-1]] if self.is_inner else [*self.kept[:-1], *self.reduced]

    @property
    def allows_tail(self) -> bool:
        return self.is_inner and len(self.reduced) == 1

    def width(self, limit: int, coalesced: bool) -> int:
        """A vector never crosses the end of a row. Lanes that load one by one would spoil `coalesced` access."""
        if coalesced:
            limit = vectors.usable_width(self.lead_operand, self.lead, self.along, self.others, limit)
        return limit if self.allows_tail else dividing_width(limit, self.along.size)

    def in_steps_of(self, width: int) -> tuple[Sequence[Axis], Sequence[Axis]]:
        """The kept and the reduced axes, counted in vectors."""
        if width == 1:
            return self.kept, self.reduced
        steps = self.along.in_steps_of(width)
        return (self.kept, [*self.reduced[:-1], steps]) if self.is_inner else ([*self.kept[:-1], steps], self.reduced)


@dataclass(frozen=True)
class Schedule:
    width: int
    team_size: int
    splits: int
    steps_per_split: int


def schedule(loops: Loops, settings: Settings, device: DeviceInfo) -> Schedule:
    cooperates = settings["algorithm"] == "cooperative"
    group_size, items = int(settings["group_size"]), int(settings["items_per_thread"])
    width = loops.width(int(settings["vector_width"]), cooperates)
    outputs, steps = map(count, loops.in_steps_of(width))
    team_size = _team_size(loops.is_inner, outputs, steps, settings, device) if cooperates else 1
    batches = max(ceil_div(steps, team_size * items), 1)
    splits = ceil_div(batches, CHAIN**2)
    idle_factor = device.compute_units * int(settings["groups_per_unit"]) * group_size // (outputs * team_size)
    if idle_factor >= 4 and batches > LAUNCH_IN_BATCHES:
        splits = largest(splits, smallest(idle_factor, batches // 2))
    batches_per_split = ceil_div(batches, splits)
    return Schedule(width, team_size, ceil_div(batches, batches_per_split), batches_per_split * team_size * items)


def _team_size(is_inner: bool, outputs: int, steps: int, settings: Settings, device: DeviceInfo) -> int:
    """Large enough to coalesce and to fill the device, and no larger, since each doubling costs a barrier."""
    group_size, items = int(settings["group_size"]), int(settings["items_per_thread"])
    neighbours = min(int(settings["neighbours"]), group_size)
    if is_inner:
        size, limit = min(neighbours, next_power_of_two(max(steps // (2 * items), min(steps, 8)))), group_size
    else:
        size, limit = 1, group_size // min(neighbours, next_power_of_two(outputs))
    while size < limit and steps >= 2 * size * items:
        if outputs * size >= device.compute_units * BUSY_UNIT and steps <= size * items * CHAIN:
            break
        size *= 2
    return size
