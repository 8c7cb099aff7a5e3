"""A plan made ready to run: kernels built, constants bound. Calling it is the hot path of every operator."""

import threading
from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

import pyopencl as cl
from pyopencl import enqueue_nd_range_kernel

from clgen.errors import ProblemError
from clgen.plan import Launch, Plan
from clgen.runtime.binding import UNBOUND, can_fault, launches_with_work, pack_offset, prepare_step
from clgen.runtime.memory import OFFSET_BITS, OFFSET_MASK
from clgen.runtime.stream import driver_error

if TYPE_CHECKING:
    from clgen.runtime.device import Device


class Executable:
    """Call it with an address for each input, then for each output, and with the scalars."""

    def __init__(self, device: "Device", plan: Plan) -> None:
        self.plan = plan
        self._device = device
        self._launches = launches_with_work(plan)
        self._steps = [prepare_step(device, launch) for launch in self._launches]
        self._can_fault = can_fault(self._launches)
        self._scratch_bytes = plan.scratch_bytes
        self._memory, self._buffers = device.memory, device.memory.buffers
        # A kernel keeps its arguments, so only addresses that differ from the last call's are set.
        self._bound: Sequence[int] = ()
        self._generation = -1
        self._stream, self._held = device._stream, device._stream.backlog.held
        self._traces = device._profiler.traces
        self._lock = threading.Lock()  # a kernel's arguments are shared state until it is enqueued

    def __call__(self, addresses: Sequence[int], scalars: Sequence[Any] = ()) -> None:
        """Enqueues the launches and returns without waiting for them."""
        if self._traces:
            self.time(addresses, scalars)
        elif self._steps:
            if self._scratch_bytes:
                _scratch, addresses = self._with_scratch(addresses)
            if self._held:
                self._stream.backlog.hold(partial(self.submit, tuple(addresses), tuple(scalars)))
            else:
                self.submit(addresses, scalars)

    def submit(self, addresses: Sequence[int], scalars: Sequence[Any]) -> None:
        """For a caller that has seen to the backlog, and whose addresses include the scratch memory's."""
        stream = self._stream
        events = self._enqueue(stream.queue, addresses, scalars)
        stream.until_flush -= len(events)
        if stream.until_flush <= 0 and events:
            stream.checkpoint(events[-1])

    def time(self, addresses: Sequence[int], scalars: Sequence[Any] = ()) -> float:
        """Runs once and waits. Returns the device's microseconds from the first start to the last end."""
        if not self._steps:
            return 0.0
        _scratch, slots = self._with_scratch(addresses)
        profiler = self._device._profiler
        return profiler.measure(self.plan.label, self._launches, lambda queue: self._enqueue(queue, slots, scalars))

    def _with_scratch(self, addresses: Sequence[int]) -> tuple[list[Any], list[int]]:
        """The scratch memory, which the caller holds until the launches are enqueued, and all the addresses."""
        scratch = list(map(self._device.allocate, self._scratch_bytes))
        slots = list(addresses)
        for allocation in scratch:
            slots.append(allocation.address)
        return scratch, slots

    def _enqueue(self, queue: cl.CommandQueue, addresses: Sequence[int], scalars: Sequence[Any]) -> list[cl.Event]:
        buffers = self._buffers
        events: list[cl.Event] = []
        with self._lock:
            generation = self._memory.generation
            bound = self._bound if self._generation == generation else [UNBOUND] * len(addresses)
            self._generation = -1  # in case this call fails half-way
            try:
                for kernel, set_buffer, set_bytes, pointers, packers, global_size, local_size in self._steps:
                    for parameter, slot, itemsize in pointers:
                        address, before = addresses[slot], bound[slot]
                        if address == before:
                            continue
                        set_buffer(parameter, buffers[address >> OFFSET_BITS])
                        if (address ^ before) & OFFSET_MASK:
                            offset, rest = divmod(address & OFFSET_MASK, itemsize)
                            if rest:
                                raise ProblemError(
                                    f"The address {address:#x} is not aligned to {itemsize}-byte elements"
                                )
                            set_bytes(parameter + 1, pack_offset(offset))
                    for parameter, index, pack in packers:
                        set_bytes(parameter, pack(scalars[index]))
                    events.append(enqueue_nd_range_kernel(queue, kernel, global_size, local_size))
                self._bound, self._generation = tuple(addresses), generation
            except (LookupError, cl.Error) as error:
                raise self._explain(error, self._launches[len(events)], addresses, scalars) from error
            finally:
                if self._can_fault:
                    self._device._faults.armed = True
        return events

    def _explain(self, error: Exception, launch: Launch, addresses: Sequence[int], scalars: Sequence[Any]) -> Exception:
        name, device = launch.source.kernel_name, self._device
        if not isinstance(error, cl.Error):
            for address in addresses:
                if address >> OFFSET_BITS not in self._buffers:
                    return device.memory.bad_address(address)
            given = len(addresses) - len(self._scratch_bytes)
            return ProblemError(f"The kernel {name} needs more than {given} addresses and {len(scalars)} scalars")
        what = f"{device.info.name} could not launch {name} in {launch.groups} groups of {launch.group_size}"
        return driver_error(error, what)
