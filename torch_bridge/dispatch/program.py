"""A finished plan as a function. Running it is the hot path of every operator."""

from collections.abc import Callable, Iterator
from typing import Any

from torch import Tensor

from clgen.runtime import Executable
from clgen.runtime.postponed import Postponed
from clgen.selection.cost import cost
from torch_bridge.device import state
from torch_bridge.device.tensors import factory, span_bytes
from torch_bridge.dispatch import launching
from torch_bridge.dispatch.outputs import OVERLAP
from torch_bridge.dispatch.planner import Planner
from torch_bridge.dispatch.shapes import is_dense
from torch_bridge.dispatch.writing import Writer, as_tuple

_COST_PER_WEIGHT = 4 << 20  # for each compute unit; on a fast GPU, a full batch is then a few milliseconds


class Program:
    """`run` takes a call's tensors, their addresses and its numbers."""

    def __init__(self, plan: Planner, result: Any, diversion: launching.Diversion | None = None) -> None:
        returned: dict[int, Tensor] = {}
        self._constants: list[Any] = []
        self._result = self._expression(plan, result, returned)
        self._checks, self._overlaps = tuple(plan.checks), tuple(_overlaps(plan))
        new_slots = range(plan.argument_count, len(plan.slots))
        self._allocations = [(slot, *_allocation(plan, slot, returned, diversion)) for slot in new_slots]
        prepare = diversion.prepare if diversion else launching.prepare
        self._steps = [(prepare(step.problem), step) for step in plan.steps]
        self._long_ways = 0
        writer, slots = Writer(), range(plan.argument_count)
        for kind, source in (("tensor", "tensors"), ("address", "addresses")):
            writer.lines.append(f"{as_tuple(f'{kind}{slot}' for slot in slots)} = {source}")
        self.write(writer, defers=False)
        self.run = writer.function("tensors", "addresses", "numbers")

    def count_long_way(self) -> bool:
        """Notes a call that had no shortcut, and tells whether to write one.

        That is at the 2nd, 4th, 8th such call, so that calls for which shortcuts never fit do not keep paying for them.
        """
        if any(isinstance(_unwrapped(launch), Postponed) for launch, _ in self._steps):
            return False
        self._long_ways += 1
        return self._long_ways > 1 and self._long_ways.bit_count() == 1

    def write(self, writer: Writer, defers: bool) -> None:
        """Adds the body of a function that has `numbers`, and `tensor0`, `address0` and so on for the arguments."""
        name, add = writer.name, writer.lines.append
        for check in self._checks:
            add(f"{name(check)}(numbers)")
        for written, other, lowest, highest, may_coincide in self._overlaps:
            test = f"{name(lowest)} < address{other} - address{written} < {name(highest)}"
            test += f" and address{other} != address{written}" * may_coincide
            add(f"if {test}: raise RuntimeError({name(OVERLAP)})")
        for slot, allocate, is_tensor in self._allocations:
            add(f"tensor{slot} = {name(allocate)}()")
            add(f"address{slot} = tensor{slot}.{'data_ptr()' if is_tensor else 'address'}")
        for launch, step in self._steps:
            places = (f"address{slot}" + (f" + {name(offset)}" if offset else "") for slot, offset in step.places)
            arguments = f"{as_tuple(places)}, {as_tuple(f'{name(read)}(numbers)' for read in step.scalars)}"
            if defers and isinstance(executable := _unwrapped(launch), Executable):
                weight = 1 + int(cost(step.problem)) // (state.device().info.compute_units * _COST_PER_WEIGHT)
                add(f"{name(executable.defer)}({arguments}, {name(weight)})")
            else:
                add(f"{name(launch)}({arguments})")
        add(f"return {self._result.format(*map(name, self._constants))}")

    def _expression(self, plan: Planner, result: Any, returned: dict[int, Tensor]) -> str:
        """The operator's result, with a field for each constant. Notes in `returned` the layouts of its tensors."""
        if isinstance(result, list | tuple):
            parts = [self._expression(plan, part, returned) for part in result]
            return f"[{', '.join(parts)}]" if isinstance(result, list) else as_tuple(parts)
        if not isinstance(result, Tensor):
            self._constants.append(result)
            return "{}"
        slot, offset = plan.place(result)
        whole = plan.slots[slot]
        if slot < plan.argument_count:
            is_whole = result is whole
        else:
            is_whole = (
                not offset and span_bytes(result) == span_bytes(whole) and returned.setdefault(slot, result) is result
            )
        if not is_whole:
            raise TypeError("a planner must return whole tensors; copy a part into a tensor of its own")
        return f"tensor{slot}"


def _unwrapped(launch: launching.Launch) -> launching.Launch:
    return (launch.executable or launch) if isinstance(launch, Postponed) else launch


def _allocation(
    plan: Planner, slot: int, returned: dict[int, Tensor], diversion: launching.Diversion | None
) -> tuple[Callable[[], Any], bool]:
    """What gives the slot its memory, and whether that comes as a tensor."""
    if slot in returned or diversion:
        result = returned.get(slot, plan.slots[slot])
        return (diversion.factory if diversion else factory)(tuple(result.shape), result.stride(), result.dtype), True
    return state.device().memory.allocator(span_bytes(plan.slots[slot])), False


def _overlaps(plan: Planner) -> Iterator[tuple[int, int, int, int, bool]]:
    """Pairs of arguments, with the distances at which they overlap. Like torch, judges only tensors without gaps."""
    pairs = {pair for pair in plan.hazards if max(pair) < plan.argument_count}
    for pair in pairs | plan.kept_apart:
        first, second = (plan.slots[slot] for slot in pair)
        if first.numel() and second.numel() and is_dense(first) and is_dense(second):
            alike = span_bytes(first) == span_bytes(second) and _steps(first) == _steps(second)
            yield *pair, -span_bytes(second), span_bytes(first), alike and pair not in plan.kept_apart


def _steps(tensor: Tensor) -> list[int]:
    return [stride for size, stride in zip(tensor.shape, tensor.stride(), strict=True) if size > 1]
