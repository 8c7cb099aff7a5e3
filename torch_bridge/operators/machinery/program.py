"""A finished plan as a function. Running it is the hot path of every operator."""

import functools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from operator import itemgetter
from typing import Any

from torch import Tensor

from clgen.runtime import Executable
from torch_bridge import state
from torch_bridge.operators.machinery import launching
from torch_bridge.operators.machinery.outputs import OVERLAP
from torch_bridge.operators.machinery.planner import Planner
from torch_bridge.operators.machinery.shapes import is_dense
from torch_bridge.tensors import factory, span_bytes

# Takes a call's tensors, their addresses and its numbers, and extends the first two lists.
Program = Callable[[list[Any], list[int], list[Any]], Any]
Selection = Callable[[list[Any]], Sequence[Any]]


def assemble(plan: Planner, result: Any, diversion: launching.Diversion | None = None) -> Program:
    returned: dict[int, Tensor] = {}
    pick = _picker(plan, result, returned)
    new_slots = range(plan.argument_count, len(plan.slots))
    allocations = tuple(_allocation(plan, slot, returned, diversion) for slot in new_slots)
    prepare = diversion.prepare if diversion else launching.prepare
    steps = tuple(
        (_directly(prepare(step.problem)), _locator(tuple(step.places)), _reader(step.scalars)) for step in plan.steps
    )
    return _Program(tuple(plan.checks), tuple(_overlaps(plan)), allocations, steps, pick).run


@dataclass(slots=True)
class _Program:
    """In a model's step, a program is out of the processor's cache when its turn comes, so each object that it
    touches costs more than the code does. Hence tuples, and parts that programs share."""

    checks: tuple[Callable[[Any], None], ...]
    overlaps: tuple[tuple[int, int, int, int, bool], ...]
    allocations: tuple[tuple[Callable[[], Any], bool], ...]
    steps: tuple[tuple[launching.Launch, Selection, Selection | None], ...]
    pick: Callable[[list[Any]], Any]

    def run(self, tensors: list[Any], addresses: list[int], numbers: list[Any]) -> Any:
        for check in self.checks:
            check(numbers)
        for written, other, lowest, highest, may_coincide in self.overlaps:
            distance = addresses[other] - addresses[written]
            if lowest < distance < highest and (distance or not may_coincide):
                raise RuntimeError(OVERLAP)
        for allocate, is_tensor in self.allocations:
            made = allocate()
            tensors.append(made)
            addresses.append(made.data_ptr() if is_tensor else made.address)
        for launch, locate, read in self.steps:
            launch(locate(addresses), read(numbers) if read else ())
        return self.pick(tensors)


def _directly(launch: launching.Launch) -> launching.Launch:
    """Python enters a method faster than it does a callable object."""
    return launch.__call__ if isinstance(launch, Executable) else launch


@functools.lru_cache(maxsize=1024)
def _locator(places: tuple[tuple[int, int], ...]) -> Selection:
    """What gives a step's addresses from those of the slots."""
    if len(places) > 1 and not any(offset for _, offset in places):
        return itemgetter(*(slot for slot, _ in places))
    return lambda addresses: [addresses[slot] + offset for slot, offset in places]


def _reader(scalars: Sequence[Callable[[Any], Any]]) -> Selection | None:
    """What gives a step's scalars from the call's numbers."""
    if len(scalars) == 1:
        (read,) = scalars
        return lambda numbers: (read(numbers),)
    return (lambda numbers: [read(numbers) for read in scalars]) if scalars else None


def _picker(plan: Planner, result: Any, returned: dict[int, Tensor]) -> Callable[[list[Any]], Any]:
    """What builds the operator's result from a call's slots. Notes in `returned` the layout that each must have."""
    if isinstance(result, list | tuple):
        parts, kind = [_picker(plan, part, returned) for part in result], list if isinstance(result, list) else tuple
        if kind is tuple and len(result) > 1 and all(isinstance(part, Tensor) for part in result):
            return itemgetter(*(plan.place(part)[0] for part in result))
        return lambda tensors: kind([part(tensors) for part in parts])
    if not isinstance(result, Tensor):
        return lambda tensors: result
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
    return itemgetter(slot)


def _allocation(
    plan: Planner, slot: int, returned: dict[int, Tensor], diversion: launching.Diversion | None
) -> tuple[Callable[[], Any], bool]:
    if slot in returned or diversion:
        result = returned.get(slot, plan.slots[slot])
        return (diversion.factory if diversion else factory)(tuple(result.shape), result.stride(), result.dtype), True
    allocate, size = state.device().allocate, span_bytes(plan.slots[slot])
    return lambda: allocate(size), False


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
