"""A plan made ready to run: kernels built, constants bound. Calling it is the hot path of every operator."""

from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

import pyopencl as cl

from clgen.ir.plan import Plan
from clgen.runtime.batch import Batch, enqueue_all
from clgen.runtime.binding import Step, can_fault, launches_with_work
from clgen.runtime.shelves import Allocation
from clgen.runtime.stream import LARGEST_BATCH

if TYPE_CHECKING:
    from clgen.runtime.device import Device


class Executable:
    """Call it with an address for each input, then for each output, and with the scalars."""

    def __init__(self, device: "Device", plan: Plan) -> None:
        self.plan = plan
        self._device = device
        self._launches = launches_with_work(plan)
        self._steps = self._new_steps()
        self._latest: tuple[int, ...] = ()  # the addresses that those steps were last deferred with
        self._recurrence = device.memory.recurrence
        self._can_fault = can_fault(self._launches)
        self._scratch_allocators = tuple(map(device.memory.allocator, plan.scratch_bytes))
        self._stream, self._held = device._stream, device._stream.backlog.held
        self._traces = device._profiler.traces

    def __call__(self, addresses: Sequence[int], scalars: Sequence[Any] = ()) -> None:
        """Enqueues the launches and returns without waiting for them."""
        self.defer(tuple(addresses), scalars, LARGEST_BATCH)

    def defer(self, addresses: tuple[int, ...], scalars: Sequence[Any], weight: int = 1) -> None:
        """Leaves the launches to the stream's next batch. So a bad address, or a driver's error, may be raised late."""
        if self._traces:
            self.time(addresses, scalars)
            return
        if self._scratch_allocators:
            _scratch, addresses = self._with_scratch(addresses)
        if self._held:
            self._stream.backlog.hold(partial(self.submit, addresses, tuple(scalars)))
            return
        stream = self._stream
        steps = self._steps if addresses == self._latest else self._steps_for(addresses)
        self._add_to(stream.batch, steps, addresses, scalars)
        stream.batch_weight += weight
        if stream.batch_weight >= stream.batch_size:
            stream.submit()

    def submit(self, addresses: Sequence[int], scalars: Sequence[Any]) -> None:
        """For a caller that has seen to the backlog, and whose addresses include the scratch memory's."""
        self._add_to(self._stream.batch, self._steps, tuple(addresses), scalars)
        self._stream.submit()

    def time(self, addresses: Sequence[int], scalars: Sequence[Any] = ()) -> float:
        """Runs once and waits. Returns the device's microseconds from the first start to the last end."""
        if not self._steps:
            return 0.0
        _scratch, slots = self._with_scratch(addresses)

        def enqueue(queue: cl.CommandQueue) -> list[cl.Event]:
            batch, events = Batch(), list[cl.Event]()
            self._add_to(batch, self._steps, slots, scalars)
            with self._stream.backlog.lock:
                enqueue_all(queue, batch, events, is_timed=True)
            return events

        return self._device._profiler.measure(self.plan.label, self._launches, enqueue)

    def _steps_for(self, addresses: tuple[int, ...]) -> tuple[Step, ...]:
        recurrence, call = self._recurrence, (self, addresses)
        if (steps := recurrence.steps.get(call)) is not None:
            return steps
        if recurrence.has_recurred(call):
            return recurrence.keep(call, self._new_steps())
        self._latest = addresses
        return self._steps

    def _new_steps(self) -> tuple[Step, ...]:
        return tuple(Step(self._device, launch) for launch in self._launches)

    def _add_to(self, batch: Batch, steps: Sequence[Step], addresses: tuple[int, ...], scalars: Sequence[Any]) -> None:
        for step in steps:
            batch.append((step, addresses, step.pack(scalars) if step.packers else ()))
        if self._can_fault:
            self._device._faults.armed = True

    def _with_scratch(self, addresses: Sequence[int]) -> tuple[list[Allocation], tuple[int, ...]]:
        """The scratch memory, which the caller holds until the launches are in line, and all the addresses."""
        scratch, slots = [], list(addresses)
        for allocate in self._scratch_allocators:
            scratch.append(allocation := allocate())
            slots.append(allocation.address)
        return scratch, tuple(slots)
