"""Points in a device's queue, which the host can ask about, wait for, and time on the device's clock."""

import time

import pyopencl as cl

from clgen.errors import ProblemError
from clgen.runtime.driver import forking
from clgen.runtime.profiling import Profiler
from clgen.runtime.stream import Stream, reports_driver_errors


class Marker:
    """Is reached once the work that was enqueued before it is done. Making one does not wait."""

    def __init__(self, stream: Stream, profiler: Profiler | None) -> None:
        """With a `profiler`, the marker has a time."""
        forking.enter_driver()
        self._profiler = profiler
        self._made = time.perf_counter_ns()
        self._event = stream.mark() if profiler is None else profiler.stamp()

    @reports_driver_errors
    def is_reached(self) -> bool:
        forking.enter_driver()
        status = self._event.command_execution_status
        if status < 0:
            self._event.wait()  # raises what went wrong
        return status == cl.command_execution_status.COMPLETE

    @reports_driver_errors
    def wait(self) -> None:
        forking.enter_driver()
        self._event.wait()

    @reports_driver_errors
    def microseconds_until(self, other: "Marker") -> float:
        """Waits for both markers. Negative if `other` is the earlier one."""
        if self._profiler is None or other._profiler is not self._profiler:
            raise ProblemError("Only timed markers of one device have a time between them")
        self.wait()
        other.wait()
        ticks = other._event.profile.end - self._event.profile.end
        at_most = time.perf_counter_ns() - min(self._made, other._made)
        return ticks * self._profiler.microseconds_per_tick(abs(ticks), at_most)
