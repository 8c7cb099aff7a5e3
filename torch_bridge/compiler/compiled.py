"""A segment's steps for one set of shapes, ready to be replayed. Running it is the hot path of compiled code."""

import functools
import threading
from collections.abc import Callable, Sequence
from typing import Any

from torch import Tensor
from torch.utils._pytree import tree_leaves

from clgen.ir.plan import Plan
from clgen.runtime import Executable
from clgen.runtime.postponed import Postponed
from clgen.runtime.replay import Call, Replay, Variable
from clgen.runtime.stream import COMMANDS_PER_FLUSH
from torch_bridge.compiler import results, workspace
from torch_bridge.compiler.collection import Collected, Located
from torch_bridge.compiler.steps import Buffer, Step
from torch_bridge.device import state
from torch_bridge.device.generators import next_draw
from torch_bridge.dispatch import launching
from torch_bridge.dispatch.outputs import writes_lie_apart

_LARGEST_PIECE = 2**30


class Compiled:
    """Slots hold the inputs, then the pieces of the workspace, then the new tensors in the order of their first use.

    The steps go in short runs. Each allocates its outputs and lets go of the inputs that are no longer needed, so
    the device starts early, and the backward pass frees saved tensors as it goes.
    """

    def __init__(
        self, collected: Collected, steps: Sequence[Step], run_eagerly: Callable[[list[Any]], list[Any]]
    ) -> None:
        device = state.device()
        self._allocate, self._run_eagerly, self._draws = device.allocate, run_eagerly, collected.draws
        self._launches = [launching.prepare(step.problem) for step in steps]
        self._is_counted = not all(isinstance(launch, Executable | Postponed) for launch in self._launches)
        self.plans: list[Plan] = [launch.plan for launch in self._launches]  # type: ignore[attr-defined]
        self._tensor_positions, self._carriers = list(collected.inputs), collected.carriers
        owners = {located.buffer: (slot, located) for slot, located in enumerate(collected.inputs.values())}
        self._are_apart = _overlap_test(steps, list(collected.inputs.values()))

        outputs = [item for item in tree_leaves(collected.outputs) if isinstance(item, Located)]
        visible = collected.visible
        scratch = [[Buffer(nbytes) for nbytes in plan.scratch_bytes] for plan in self.plans]
        uses = [[access.buffer for access in step.accesses] + own for step, own in zip(steps, scratch, strict=True)]
        hidden = [[buffer for buffer in buffers if buffer not in visible] for buffers in uses]
        self._pieces, arranged = workspace.arrange(hidden, min(device.info.max_buffer, _LARGEST_PIECE))
        places = {buffer: (len(owners) + piece, offset) for buffer, (piece, offset) in arranged.items()}

        starts = range(0, max(len(steps), 1), COMMANDS_PER_FLUSH)
        used_by_run = [[buffer for used in uses[at : at + starts.step] for buffer in used] for at in starts]
        self._runs = self._plan_runs(used_by_run, outputs, owners)
        places |= {buffer: (slot, -located.offset) for buffer, (slot, located) in owners.items()}
        calls = []
        for step, plan, own in zip(steps, self.plans, scratch, strict=True):
            spots = [(access.buffer, access.offset) for access in step.accesses] + [(buffer, 0) for buffer in own]
            calls.append(Call(plan, [(places[at][0], places[at][1] + offset) for at, offset in spots], step.scalars))
        self._calls = [calls[at : at + starts.step] for at in starts]
        self._replay = Replay(device, self._calls, len(owners) + len(self._pieces))
        self._pickers = [results.picker(output, owners) for output in collected.outputs]
        self._lock = threading.Lock()

    @property
    def workspace_bytes(self) -> int:
        return sum(self._pieces)

    def _plan_runs(
        self, used_by_run: list[list[Buffer]], outputs: Sequence[Located], owners: dict[Buffer, tuple[int, Located]]
    ) -> list[tuple[list[Callable[[], Tensor]], list[int]]]:
        """For each run, what makes its new tensors and which slots it frees. Adds the new tensors to `owners`."""
        returned = {output.buffer: output for output in reversed(outputs)}
        last_run = {buffer: run for run, used in enumerate(used_by_run) for buffer in used}
        freed: list[list[int]] = [[] for _ in used_by_run]
        for buffer, (slot, _) in owners.items():
            if buffer not in returned:
                freed[last_run.get(buffer, 0)].append(slot)
        makers: list[list[Callable[[], Tensor]]] = [[] for _ in used_by_run]
        for run, used in [*enumerate(used_by_run), (-1, list(returned))]:
            for buffer in used:
                if buffer in returned and buffer not in owners:
                    owners[buffer] = len(owners) + len(self._pieces), results.owner(returned[buffer])
                    makers[run].append(results.maker(owners[buffer][1]))
        return list(zip(makers, freed, strict=True))

    def run(self, inputs: list[Any]) -> list[Any]:
        """Empties `inputs`."""
        positions = self._tensor_positions
        slots = inputs.copy() if len(positions) == len(inputs) else [inputs[position] for position in positions]
        addresses = list(map(Tensor.data_ptr, slots))
        if self._are_apart and not self._are_apart(tuple(addresses)):
            return self._run_eagerly(inputs)
        variables = [inputs[position].item() % 2**64 for position in self._carriers]
        inputs.clear()
        slots += map(self._allocate, self._pieces)
        addresses += [piece.address for piece in slots[len(addresses) :]]
        variables += [number for _ in range(self._draws) for number in next_draw()]
        replay = self._replay
        one_by_one = self._is_counted or replay.is_traced
        with self._lock:
            replay.bind(0, addresses)
            replay.assign(variables)
            for run, (makers, freed) in enumerate(self._runs):
                if makers:
                    made = [make() for make in makers]
                    replay.bind(len(slots), new := list(map(Tensor.data_ptr, made)))
                    slots += made
                    addresses += new
                if one_by_one:
                    self._launch_singly(run, addresses, variables)
                else:
                    replay.enqueue(run)
                for slot in freed:
                    slots[slot] = None
        slots.append(variables)
        return [pick(slots) for pick in self._pickers]

    def _launch_singly(self, run: int, addresses: Sequence[int], variables: Sequence[int]) -> None:
        for call, launch in zip(self._calls[run], self._launches[run * COMMANDS_PER_FLUSH :], strict=False):
            places = call.places[: len(call.places) - len(call.plan.scratch_bytes)]
            scalars = [variables[value.index] if isinstance(value, Variable) else value for value in call.scalars]
            launch([addresses[slot] + offset for slot, offset in places], scalars)


def _overlap_test(steps: Sequence[Step], inputs: Sequence[Located]) -> Callable[[tuple[int, ...]], bool] | None:
    """Tells from the inputs' addresses whether those that are written lie apart from all others, as fusion assumes."""
    written = {access.buffer for step in steps for access in step.writes}
    facts = [(-item.offset, item.buffer.nbytes - item.offset, item.buffer in written) for item in inputs]
    if not any(is_written for _, _, is_written in facts):
        return None

    @functools.lru_cache(maxsize=16)
    def are_apart(addresses: tuple[int, ...]) -> bool:
        pairs = zip(addresses, facts, strict=True)
        return writes_lie_apart((at + low, at + high, is_written) for at, (low, high, is_written) in pairs if at)

    return are_apart
