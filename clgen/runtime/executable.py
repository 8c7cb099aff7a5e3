"""A plan made ready to run: kernels built, constants bound. Calling it is the hot path of every operator."""

from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

import pyopencl as cl

from clgen.plan import Plan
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
        self._steps = tuple(Step(device, launch) for launch in self._launches)
        self._can_fault = can_fault(self._launches)
        self._scratch_bytes = plan.scratch_bytes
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
        if self._scratch_bytes:
            _scratch, addresses = self._with_scratch(addresses)
        if self._held:
            self._stream.backlog.hold(partial(self.submit, addresses, tuple(scalars)))
            return
        stream = self._stream
        self._add_to(stream.batch, addresses, scalars)
        stream.batch_weight += weight
        if stream.batch_weight >= stream.batch_size:
            stream.submit()

    def submit(self, addresses: Sequence[int], scalars: Sequence[Any]) -> None:
        """For a caller that has seen to the backlog, and whose addresses include the scratch memory's."""
        self._add_to(self._stream.batch, tuple(addresses), scalars)
        self._stream.submit()

    def time(self, addresses: Sequence[int], scalars: Sequence[Any] = ()) -> float:
        """Runs once and waits. Returns the device's microseconds from the first start to the last end."""
        if not self._steps:
            return 0.0
        _scratch, slots = self._with_scratch(addresses)

        def enqueue(queue: cl.CommandQueue) -> list[cl.Event]:
            batch, events = Batch(), list[cl.Event]()
            self._add_to(batch, slots, scalars)
            with self._stream.backlog.lock:
                enqueue_all(queue, batch, events, is_timed=True)
            return events

        return self._device._profiler.measure(self.plan.label, self._launches, enqueue)

    def _add_to(self, batch: Batch, addresses: tuple[int, ...], scalars: Sequence[Any]) -> None:
        for step in self._steps:
            batch.append((step, addresses, step.pack(scalars) if step.packers else ()))
        if self._can_fault:
            self._device._faults.armed = True

    def _with_scratch(self, addresses: Sequence[int]) -> tuple[list[Allocation], tuple[int, ...]]:
        """The scratch memory, which the caller holds until the launches are in line, and all the addresses."""
        scratch = list(map(self._device.allocate, self._scratch_bytes))
        slots = list(addresses)
        for allocation in scratch:
            slots.append(allocation.address)
        return scratch, tuple(slots)
