"""From a segment's steps, for one set of shapes, to a command list."""

import functools
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

from clgen.ir.layout import ceil_div
from clgen.ir.plan import Plan
from clgen.runtime.commands import Command, CommandList, View, Whole
from torch_bridge.compat import private
from torch_bridge.compiler import workspace
from torch_bridge.compiler.collection import Collected, Located
from torch_bridge.compiler.steps import Buffer, Step
from torch_bridge.device import state, tensors
from torch_bridge.dispatch import cache
from torch_bridge.dispatch.lowering import set_lifetimes
from torch_bridge.dispatch.outputs import writes_lie_apart

_LARGEST_PIECE = 2**30
_LAUNCH_BOUND_BYTES = 2**26  # a graph with fewer in all its temporaries waits for the driver, not for the device


def lower(collected: Collected, steps: Sequence[Step], may_share: bool = True) -> CommandList:
    """Slots hold the inputs, then the pieces of the workspace, then the new tensors.

    Each input is let go of after its last use, so the backward pass frees saved tensors as it goes.
    """
    inputs, visible = list(collected.inputs.values()), collected.visible
    shares = may_share and _is_launch_bound(steps, visible)

    def homes(step: Step) -> list[Buffer | None]:
        """None is the workspace."""
        return [*(each.buffer if each.buffer in visible else None for each in step.accesses), None] if shares else []

    commands = [cache.command_for(step.problem, homes(step)) for step in steps]
    scratch = [[Buffer(nbytes) for nbytes in command.plan.scratch_bytes] for command in commands]
    uses = [[access.buffer for access in step.accesses] + own for step, own in zip(steps, scratch, strict=True)]
    hidden = [[buffer for buffer in buffers if buffer not in visible] for buffers in uses]
    pieces, arranged = workspace.arrange(hidden, min(state.device().info.max_buffer, _LARGEST_PIECE))
    if shares and len(pieces) > 1:
        return lower(collected, steps, may_share=False)
    places = {buffer: (len(inputs) + piece, offset) for buffer, (piece, offset) in arranged.items()}
    places |= {located.buffer: (slot, -located.offset) for slot, located in enumerate(inputs)}

    buffers: list[View | int] = list(pieces)
    wholes = {id(located.like): slot for slot, located in enumerate(inputs)}
    outputs = [item for item in private.tree_leaves(collected.outputs) if isinstance(item, Located)]
    for output in outputs:
        if output.buffer not in places:
            slot, like = len(inputs) + len(buffers), output.like
            places[output.buffer] = slot, 0
            if output.offset or tensors.span_bytes(like) != output.buffer.nbytes or like.is_conj() or like.is_neg():
                buffers.append(View(slot, like.dtype, (ceil_div(output.buffer.nbytes, like.itemsize),), (1,)))
            else:
                buffers.append(View(slot, like.dtype, tuple(like.shape), like.stride()))
                wholes[id(like)] = slot

    for command, step, own in zip(commands, steps, scratch, strict=True):
        spots = [(access.buffer, access.offset) for access in step.accesses] + [(buffer, 0) for buffer in own]
        command.places = [(places[buffer][0], places[buffer][1] + offset) for buffer, offset in spots]
        command.scalars = tuple(zip(step.scalars, step.problem.scalars, strict=False))
        command.operator = " + ".join(dict.fromkeys(step.origins))
    commands = commands or [Command(Plan())]
    set_lifetimes(
        commands, range(len(inputs), len(inputs) + len(buffers)), {places[each.buffer][0] for each in outputs}
    )
    results = _result(collected.outputs, places, wholes)
    return CommandList(
        len(inputs), buffers, commands, results, [None] * collected.draws, allows_aliasing=_overlap_test(steps, inputs)
    )


def _is_launch_bound(steps: Sequence[Step], visible: Collection[Buffer]) -> bool:
    """Only then is a kernel worth building again for each way in which its operands share buffers."""
    temporaries = {access.buffer for step in steps for access in step.accesses if access.buffer not in visible}
    return not state.device().info.is_cpu and sum(buffer.nbytes for buffer in temporaries) < _LAUNCH_BOUND_BYTES


def _result(output: Any, places: Mapping[Buffer, tuple[int, int]], wholes: Mapping[int, int]) -> Any:
    if isinstance(output, list):
        return [_result(item, places, wholes) for item in output]
    if not isinstance(output, Located):
        return output
    like, (slot, start) = output.like, places[output.buffer]
    if wholes.get(id(like)) == slot:
        return Whole(slot)
    marks = like.is_conj(), like.is_neg()
    return View(slot, like.dtype, tuple(like.shape), like.stride(), start + output.offset, *marks)


def _overlap_test(steps: Sequence[Step], inputs: Sequence[Located]) -> Callable[[Sequence[int]], bool] | None:
    """Tells from the inputs' addresses whether those that are written lie apart from all others, as fusion assumes."""
    written = {access.buffer for step in steps for access in step.writes}
    facts = [(-item.offset, item.buffer.nbytes - item.offset, item.buffer in written) for item in inputs]
    if not any(is_written for _, _, is_written in facts):
        return None

    @functools.lru_cache(maxsize=16)
    def are_apart(addresses: Sequence[int]) -> bool:
        pairs = zip(addresses, facts, strict=True)
        return writes_lie_apart((at + low, at + high, is_written) for at, (low, high, is_written) in pairs if at)

    return are_apart
