"""Many plans with their arguments bound, so that running them again costs little more than the enqueues."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import pyopencl as cl
from pyopencl import enqueue_nd_range_kernel

from clgen.ir.plan import Plan
from clgen.runtime.binding import UNBOUND, Step, can_fault, launches_with_work, pack_offset
from clgen.runtime.device import Device
from clgen.runtime.memory import OFFSET_BITS, OFFSET_MASK


@dataclass(frozen=True)
class Variable:
    """A scalar that is given with each run."""

    index: int


@dataclass(frozen=True)
class Call:
    """A plan with a place, which is a slot and a number of bytes, for each operand and then each scratch buffer."""

    plan: Plan
    places: Sequence[tuple[int, int]]
    scalars: Sequence[Any]


class Replay:
    """Gives every launch a kernel object of its own, whose arguments change only when a slot's address does.

    Calls come in runs, so that a caller can allocate and free between them. One thread may use it at a time.
    """

    def __init__(self, device: Device, runs: Sequence[Sequence[Call]], slot_count: int) -> None:
        self._device, self._memory, self._stream = device, device.memory, device._stream
        self._pointers: list[list[tuple[Any, Any, int, int, int]]] = [[] for _ in range(slot_count)]
        self._variables: list[tuple[Callable[[int, bytes], None], int, int, Callable[[Any], bytes]]] = []
        self._runs = [[step for call in run for step in self._prepare(call)] for run in runs]
        self._can_fault = any(can_fault(call.plan.launches) for run in runs for call in run)
        self._bound = [UNBOUND] * slot_count
        self._generation = self._memory.generation

    @property
    def is_traced(self) -> bool:
        """Whether somebody listens to the device. A replay would go unheard, so the plans should run one by one."""
        return bool(self._device._profiler.traces)

    def bind(self, first: int, addresses: list[int]) -> None:
        """Points the slots from `first` on at these addresses."""
        if self._generation != self._memory.generation:
            self._generation = self._memory.generation
            self._bound = [UNBOUND] * len(self._bound)
        bound, buffers = self._bound, self._memory.buffers
        if bound[first : first + len(addresses)] == addresses:
            return
        for slot, address in enumerate(addresses, first):
            before = bound[slot]
            if address == before or not self._pointers[slot]:
                bound[slot] = address
                continue
            if (buffer := buffers.get(address >> OFFSET_BITS)) is None:
                raise self._memory.bad_address(address)
            start, bound[slot] = address & OFFSET_MASK, UNBOUND
            moves = start != before & OFFSET_MASK
            for set_buffer, set_bytes, parameter, offset, itemsize in self._pointers[slot]:
                set_buffer(parameter, buffer)
                if moves:
                    set_bytes(parameter + 1, pack_offset((start + offset) // itemsize))
            bound[slot] = address

    def assign(self, values: Sequence[Any]) -> None:
        """Gives the variables their values."""
        for set_bytes, parameter, index, pack in self._variables:
            set_bytes(parameter, pack(values[index]))

    def enqueue(self, run: int) -> None:
        stream, steps = self._stream, self._runs[run]
        stream.settle()
        queue = stream.queue
        try:
            for step in steps:
                event = enqueue_nd_range_kernel(queue, step.kernel, step.global_size, step.local_size)
        except cl.Error as error:
            raise step.explain(error) from error
        finally:
            if self._can_fault:
                self._device._faults.armed = True
        if steps:
            stream.count(event, len(steps))

    def _prepare(self, call: Call) -> list[Step]:
        steps = [Step(self._device, launch) for launch in launches_with_work(call.plan)]
        for step in steps:
            for parameter, operand, itemsize in step.pointers:
                slot, offset = call.places[operand]
                self._pointers[slot].append((step.set_buffer, step.set_bytes, parameter, offset, itemsize))
            for parameter, index, pack in step.packers:
                if isinstance(value := call.scalars[index], Variable):
                    self._variables.append((step.set_bytes, parameter, value.index, pack))
                else:
                    step.set_bytes(parameter, pack(value))
        return steps
