"""Many plans with their arguments bound, so that running them again costs little more than the enqueues."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import pyopencl as cl
from pyopencl import enqueue_nd_range_kernel

from clgen.plan import Plan
from clgen.runtime.binding import UNBOUND, can_fault, launches_with_work, pack_offset, prepare_step
from clgen.runtime.device import Device
from clgen.runtime.memory import OFFSET_BITS, OFFSET_MASK
from clgen.runtime.stream import driver_error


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
        self._runs = [[kernel for call in run for kernel in self._prepare(call)] for run in runs]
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
        stream, kernels = self._stream, self._runs[run]
        stream.backlog.settle()
        queue = stream.queue
        try:
            for kernel, global_size, local_size in kernels:
                event = enqueue_nd_range_kernel(queue, kernel, global_size, local_size)
        except cl.Error as error:
            raise driver_error(error, f"{self._device.info.name} could not launch {kernel.function_name}") from error
        finally:
            if self._can_fault:
                self._device._faults.armed = True
        stream.until_flush -= len(kernels)
        if kernels and stream.until_flush <= 0:
            stream.checkpoint(event)

    def _prepare(self, call: Call) -> list[tuple[cl.Kernel, tuple[int, ...], tuple[int, ...]]]:
        kernels = []
        for launch in launches_with_work(call.plan):
            kernel, set_buffer, set_bytes, pointers, packers, *sizes = prepare_step(self._device, launch)
            for parameter, operand, itemsize in pointers:
                slot, offset = call.places[operand]
                self._pointers[slot].append((set_buffer, set_bytes, parameter, offset, itemsize))
            for parameter, index, pack in packers:
                if isinstance(value := call.scalars[index], Variable):
                    self._variables.append((set_bytes, parameter, value.index, pack))
                else:
                    set_bytes(parameter, pack(value))
            kernels.append((kernel, sizes[0], sizes[1]))
        return kernels
