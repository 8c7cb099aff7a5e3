"""Measuring launches, and points in the queue, on the device's own clock.

Time stamps can slow every launch of a queue, so measured launches run on a queue of their own. They stay in
order because the host waits for the main queue before them, and for them before it goes on.
"""

import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property

import pyopencl as cl

from clgen.errors import ProblemError
from clgen.ir.device_info import DeviceInfo
from clgen.ir.plan import Launch
from clgen.runtime.driver import forking, quirks
from clgen.runtime.driver.errors import reports_driver_errors


@dataclass(frozen=True)
class TracedLaunch:
    """One kernel run. Its duration is the device's own figure; `start_us` is on the clock of `time.perf_counter`."""

    label: str
    kernel_name: str
    groups: tuple[int, ...]
    group_size: int
    start_us: float
    duration_us: float


@dataclass(frozen=True)
class TracedTransfer:
    """One copy, timed by the host."""

    direction: str
    nbytes: int
    start_us: float
    duration_us: float


# Called in the thread that asked for the work, once the work is done.
Listener = Callable[[Sequence[TracedLaunch | TracedTransfer]], None]


class Timer:
    def __init__(self, context: cl.Context, info: DeviceInfo) -> None:
        self._context = context
        self.nanoseconds_per_tick = quirks.nanoseconds_per_tick(info)
        self.has_clock = quirks.has_clock(context.devices[0])

    @cached_property
    def _queue(self) -> cl.CommandQueue:
        return cl.CommandQueue(self._context, properties=cl.command_queue_properties.PROFILING_ENABLE)

    @cached_property
    def _word(self) -> cl.Buffer:
        return cl.Buffer(self._context, cl.mem_flags.READ_WRITE, 4)

    @cached_property
    def _watcher(self) -> ThreadPoolExecutor:
        return ThreadPoolExecutor(1, "clgen-timer")

    def watch(self, event: cl.Event) -> Future[int]:
        """The host's time once an event is complete, which stands in for a device that has no clock."""

        def time_of_end() -> int:
            event.wait()
            return time.perf_counter_ns()

        return self._watcher.submit(time_of_end)

    def stamp(self, main: cl.CommandQueue, marker: cl.Event) -> cl.Event:
        """An event with time stamps, between a marker and the main queue's next work. The host does not wait."""
        # A real command, because drivers differ in whether a marker gets times.
        event = cl.enqueue_fill_buffer(self._queue, self._word, bytes(4), 0, 4, [marker])  # type: ignore[arg-type]
        self._queue.flush()
        cl.enqueue_barrier(main, [event])
        return event

    def microseconds_per_tick(self, ticks: int, host_nanoseconds: int) -> float:
        """The unit of time stamps, checked against `ticks` that passed within `host_nanoseconds`."""
        if ticks * self.nanoseconds_per_tick > host_nanoseconds:
            self.nanoseconds_per_tick = 1.0  # the device cannot take longer than the host waited
        return self.nanoseconds_per_tick / 1000

    def measure(
        self, label: str, launches: list[Launch], enqueue: Callable[[cl.CommandQueue], list[cl.Event]]
    ) -> tuple[float, list[TracedLaunch]]:
        """Runs `enqueue`, which gives an event for each launch. The figure runs from first start to last end."""
        began = time.perf_counter_ns()
        try:
            events = enqueue(self._queue)
            if not self.has_clock:  # nor does such a driver always finish
                events[-1].wait()
        finally:
            self._queue.finish()
        host_nanoseconds = time.perf_counter_ns() - began
        if self.has_clock:
            ticks, queued = [(event.profile.start, event.profile.end) for event in events], events[0].profile.queued
        else:  # the launches share the host's wait evenly
            each = host_nanoseconds // len(events)
            ticks, queued = [(at * each, (at + 1) * each) for at in range(len(events))], 0
        first, span = ticks[0][0], ticks[-1][1] - ticks[0][0]
        scale = self.microseconds_per_tick(span, host_nanoseconds)
        # OpenCL 1.2 cannot read both clocks at once. The launches lie somewhere in the time that the host waited.
        delay = max(0, min((first - queued) * scale, host_nanoseconds / 1000 - span * scale))
        traced = []
        for launch, (start, end) in zip(launches, ticks, strict=True):
            times = began / 1000 + delay + (start - first) * scale, (end - start) * scale
            traced.append(TracedLaunch(label, launch.source.kernel_name, launch.groups, launch.group_size, *times))
        return span * scale, traced


class Marker:
    """Is reached once the work that was enqueued before it is done. With a `timer`, it has a time."""

    def __init__(self, event: cl.Event, timer: Timer | None = None) -> None:
        self.event, self._timer = event, timer
        self._made = time.perf_counter_ns()
        self._by_host = timer.watch(event) if timer and not timer.has_clock else None

    @reports_driver_errors
    def is_reached(self) -> bool:
        forking.enter_driver()
        status = self.event.command_execution_status
        if status < 0:
            self.event.wait()  # raises what went wrong
        return status == cl.command_execution_status.COMPLETE

    @reports_driver_errors
    def wait(self) -> None:
        forking.enter_driver()
        self.event.wait()
        if self._by_host:
            self._by_host.result()

    @reports_driver_errors
    def microseconds_until(self, other: "Marker") -> float:
        """Waits for both markers. Negative if `other` is the earlier one."""
        if self._timer is None or other._timer is not self._timer:
            raise ProblemError("Only timed markers of one device have a time between them")
        self.wait()
        other.wait()
        if self._by_host and other._by_host:
            return (other._by_host.result() - self._by_host.result()) / 1000
        ticks = other.event.profile.end - self.event.profile.end
        at_most = time.perf_counter_ns() - min(self._made, other._made)
        return ticks * self._timer.microseconds_per_tick(abs(ticks), at_most)
