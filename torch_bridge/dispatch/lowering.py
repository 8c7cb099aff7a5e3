"""From what a planner has written to a command list."""

import functools
from collections.abc import Callable, Collection, Iterator, Sequence
from typing import Any, NamedTuple

from torch import Tensor

from clgen.ir.plan import Plan
from clgen.kernels.contract import Problem
from clgen.runtime.commands import Command, CommandList, Computed, HostScalar, Variable, View, Whole
from torch_bridge.device.tensors import span_bytes
from torch_bridge.dispatch.outputs import OVERLAP
from torch_bridge.dispatch.planner import Planner, Step
from torch_bridge.dispatch.scalars import Scalar
from torch_bridge.dispatch.shapes import is_dense


class Outline(NamedTuple):
    """A plan with no tensors in it, and as yet no kernels."""

    argument_count: int
    buffers: tuple[View | int, ...]
    steps: Sequence[Step]
    results: Any
    returned: tuple[int, ...]  # the new slots among them
    overlaps: tuple[tuple[int, int, int, int, bool], ...]
    allows_aliasing: Callable[[Sequence[int]], bool] | None
    draws: Sequence[Variable | None]
    checks: Sequence[Computed]
    bumps: Sequence[int]


def outline(plan: Planner, result: Any, all_tensors: bool) -> Outline:
    """With `all_tensors`, temporaries are tensors too."""
    returned: dict[int, Tensor] = {}
    results, first = _results(plan, result, returned), plan.argument_count
    buffers: list[View | int] = []
    for slot, whole in enumerate(plan.slots[first:], first):
        like = returned.get(slot, whole)
        is_tensor = all_tensors or slot in returned
        buffers.append(View(slot, like.dtype, tuple(like.shape), like.stride()) if is_tensor else span_bytes(whole))
    rest = tuple(_overlaps(plan)), plan.allows_aliasing, plan.draws, plan.checks, plan.bumps
    return Outline(first, tuple(buffers), plan.steps, results, tuple(returned), *rest)


def lower(plan: Outline, operator: str, command_for: Callable[[Problem], Command]) -> CommandList:
    first, buffers, commands = plan.argument_count, list(plan.buffers), []
    for step in plan.steps:
        commands.append(command := command_for(step.problem))
        scratch = range(first + len(buffers), first + len(buffers) + len(command.plan.scratch_bytes))
        buffers += command.plan.scratch_bytes
        command.operator, command.places = operator, (*step.places, *[(slot, 0) for slot in scratch])
        command.scalars = tuple(zip(step.scalars, step.problem.scalars, strict=False)) if step.scalars else ()
    commands = commands or [Command(Plan())]
    set_lifetimes(commands, range(first, first + len(buffers)), {*range(first), *plan.returned})
    allows = functools.partial(_refuse_overlap, plan.overlaps) if plan.overlaps else plan.allows_aliasing
    return CommandList(first, buffers, commands, plan.results, plan.draws, plan.checks, plan.bumps, allows)


def set_lifetimes(commands: Sequence[Command], new_slots: range, kept: Collection[int]) -> None:
    """A new slot gets its memory just before its first use. Any that is not `kept` lets go of it after its last."""
    if len(commands) == 1:
        commands[0].allocates = list(new_slots)
        return
    first, last = dict.fromkeys(new_slots, len(commands) - 1), dict.fromkeys(range(new_slots.start), 0)
    for at, command in enumerate(commands):
        for slot, _ in command.places:
            last[slot] = at
            if first.get(slot, 0) > at:
                first[slot] = at
    for slot, at in first.items():
        commands[at].allocates.append(slot)
    for slot, at in last.items():
        if slot not in kept and at < len(commands) - 1:
            commands[at].frees.append(slot)


def _results(plan: Planner, result: Any, returned: dict[int, Tensor]) -> Any:
    """Notes in `returned` the layouts of the new tensors among them."""
    if type(result) in (list, tuple):
        return type(result)([_results(plan, part, returned) for part in result])
    if isinstance(result, HostScalar):
        return HostScalar(result.source.source) if isinstance(result.source, Scalar) else result
    if not isinstance(result, Tensor):
        return result
    slot, offset = plan.place(result)
    whole = plan.slots[slot]
    if slot < plan.argument_count:
        is_whole = result is whole
    else:
        fills = result is whole or (not offset and span_bytes(result) == span_bytes(whole))
        is_whole = fills and returned.setdefault(slot, result) is result
    if not is_whole:
        raise TypeError("a planner must return whole tensors; copy a part into a tensor of its own")
    return Whole(slot)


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


def _refuse_overlap(overlaps: Sequence[tuple[int, int, int, int, bool]], addresses: Sequence[int]) -> bool:
    for written, other, lowest, highest, may_coincide in overlaps:
        distance = addresses[other] - addresses[written]
        if lowest < distance < highest and (distance or not may_coincide):
            raise RuntimeError(OVERLAP)
    return True
