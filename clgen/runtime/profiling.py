"""Measuring launches on the device's own clock.

Time stamps can slow every launch of a queue, so measured launches run on a queue of their own. They stay in
order because the host waits for the main queue before them, and for them before it goes on.
"""

import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import pyopencl as cl

from clgen.ir.device_info import DeviceInfo
from clgen.ir.plan import Launch
from clgen.runtime.driver import forking, quirks
from clgen.runtime.stream import Stream, reports_driver_errors

_DIRECTIONS = {"write": "host to device", "read": "device to host", "copy": "device to device"}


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


class Profiler:
    def __init__(self, context: cl.Context, stream: Stream, info: DeviceInfo) -> None:
        self._context = context
        self._stream = stream
        self._lock = threading.Lock()
        self._nanoseconds_per_tick = quirks.nanoseconds_per_tick(info)
        self.traces: dict[object, Listener] = {}  # the open ones

    @cached_property
    def _queue(self) -> cl.CommandQueue:
        return cl.CommandQueue(self._context, properties=cl.command_queue_properties.PROFILING_ENABLE)

    @cached_property
    def _word(self) -> cl.Buffer:
        return cl.Buffer(self._context, cl.mem_flags.READ_WRITE, 4)

    @contextmanager
    def listen(self, listener: Listener) -> Iterator[None]:
        with self._lock:
            if not self.traces:
                # Instance attributes hide the methods, so transfers need no check while nobody listens.
                vars(self._stream).update({name: partial(self._transfer, name) for name in _DIRECTIONS})
            self.traces[block := object()] = listener
        try:
            yield
        finally:
            with self._lock:
                del self.traces[block]
                if not self.traces:
                    for name in _DIRECTIONS:
                        delattr(self._stream, name)

    @contextmanager
    def trace(self) -> Iterator[list[TracedLaunch]]:
        launches: list[TracedLaunch] = []
        with self.listen(lambda done: launches.extend(each for each in done if isinstance(each, TracedLaunch))):
            yield launches

    @reports_driver_errors
    def stamp(self) -> cl.Event:
        """An event with time stamps, between the main queue's work so far and its next. The host does not wait."""
        # A real command, because drivers differ in whether a marker gets times.
        before = [self._stream.mark()]
        event = cl.enqueue_fill_buffer(self._queue, self._word, bytes(4), 0, 4, before)  # type: ignore[arg-type]
        self._queue.flush()
        cl.enqueue_barrier(self._stream.queue, [event])
        return event

    def microseconds_per_tick(self, ticks: int, host_nanoseconds: int) -> float:
        """The unit of time stamps, checked against `ticks` that passed within `host_nanoseconds`."""
        if ticks * self._nanoseconds_per_tick > host_nanoseconds:
            self._nanoseconds_per_tick = 1.0  # the device cannot take longer than the host waited
        return self._nanoseconds_per_tick / 1000

    @reports_driver_errors
    def measure(
        self, label: str, launches: list[Launch], enqueue: Callable[[cl.CommandQueue], list[cl.Event]]
    ) -> float:
        """Runs `enqueue`, which gives an event for each launch. Returns microseconds from first start to last end."""
        self._stream.finish()
        began = time.perf_counter_ns()
        try:
            events = enqueue(self._queue)
        finally:
            self._queue.finish()
        host_nanoseconds = time.perf_counter_ns() - began
        ticks = [(event.profile.start, event.profile.end) for event in events]
        first, span = ticks[0][0], ticks[-1][1] - ticks[0][0]
        scale = self.microseconds_per_tick(span, host_nanoseconds)
        # OpenCL 1.2 cannot read both clocks at once. The launches lie somewhere in the time that the host waited.
        delay = max(0, min((first - events[0].profile.queued) * scale, host_nanoseconds / 1000 - span * scale))
        traced = []
        for launch, (start, end) in zip(launches, ticks, strict=True):
            times = began / 1000 + delay + (start - first) * scale, (end - start) * scale
            traced.append(TracedLaunch(label, launch.source.kernel_name, launch.groups, launch.group_size, *times))
        self._tell(traced)
        return span * scale

    def disable_after_fork(self) -> None:
        self.traces[0] = forking.refuse  # sends every launch to `measure`, whose first step refuses

    def _transfer(self, name: str, *arguments: Any) -> None:
        self._stream.finish()
        began = time.perf_counter_ns()
        getattr(Stream, name)(self._stream, *arguments)
        self._stream.finish()
        duration = (time.perf_counter_ns() - began) / 1000
        nbytes = arguments[-1] if name == "copy" else arguments[-1].nbytes
        self._tell([TracedTransfer(_DIRECTIONS[name], nbytes, began / 1000, duration)])

    def _tell(self, done: Sequence[TracedLaunch | TracedTransfer]) -> None:
        for listener in list(self.traces.values()):
            listener(done)
