"""The one in-order queue of a device: transfers, and the pace at which the host feeds it."""

import functools
import threading
from collections import deque
from collections.abc import Callable
from typing import ParamSpec, TypeVar

import numpy as np
import pyopencl as cl
from pyopencl import _cl  # enqueue_copy spends microseconds on choosing among the three functions used here

from clgen.errors import ClgenError
from clgen.runtime.backlog import Backlog
from clgen.runtime.batch import Batch, enqueue_all
from clgen.runtime.driver import exhaustion, forking

COMMANDS_PER_FLUSH = 16  # some drivers start nothing until they are flushed
FLUSHES_AHEAD = 64
LARGEST_BATCH = 32  # calls; a heavy one counts as several, so that the device does not lack much work

_LARGEST_STAGED_WRITE = 4 << 20  # above this, a private copy costs more than waiting does
_STAGED_BYTES = 64 << 20

Parameters = ParamSpec("Parameters")
Result = TypeVar("Result")


def driver_error(error: cl.Error, what: str) -> ClgenError:
    """Our own error for the driver's, so that no caller needs to know pyopencl."""
    return (exhaustion.out_of_memory if isinstance(error, cl.MemoryError) else ClgenError)(f"{what}: {error}")


def reports_driver_errors(function: Callable[Parameters, Result]) -> Callable[Parameters, Result]:
    """For calls that wait or transfer, which is where a kernel's crash or a reset of the device comes to light."""

    @functools.wraps(function)
    def wrapper(*arguments: Parameters.args, **keywords: Parameters.kwargs) -> Result:
        try:
            return function(*arguments, **keywords)
        except cl.Error as error:
            raise driver_error(error, "The OpenCL device failed, perhaps in a kernel launched earlier") from error

    return wrapper


class Stream:
    def __init__(self, context: cl.Context) -> None:
        self.queue = cl.CommandQueue(context)
        self.backlog = Backlog()
        self.batch = Batch()  # comes after what is in the queue, and before the backlog
        self.batch_weight = 0
        self.batch_size = 1  # starts small after a wait, when the device has nothing to do
        # Threads may lose each other's updates to this, which only delays a flush.
        self.until_flush = COMMANDS_PER_FLUSH
        self._lock = threading.RLock()
        self._checkpoints: deque[cl.Event] = deque()
        # The event of a write owns the host's copy, and waits when it is dropped: keep it until it is complete.
        self._staged: deque[tuple[cl.Event, int]] = deque()
        self._staged_bytes = 0
        # The last command (None if it is done) and `until_flush` after it. Further work changes that, or drops this.
        self._last: tuple[cl.Event | None, int] | None = None, self.until_flush

    def settle(self) -> None:
        """Enqueues every launch that waits on the host."""
        self.backlog.settle()
        self.submit()

    def submit(self) -> None:
        """Enqueues the batch."""
        events: list[cl.Event] = []
        with self.backlog.lock:  # a kernel's arguments are shared state until it is enqueued
            self.batch_weight = 0
            if not (commands := len(self.batch)):
                return
            self._last = None
            enqueue_all(self.queue, self.batch, events, is_timed=False)
        self.batch_size = min(2 * self.batch_size, LARGEST_BATCH)
        if events:
            self.count(events[-1], commands)

    def count(self, last: cl.Event, commands: int = 1) -> None:
        """Notes commands that have been enqueued."""
        self.until_flush -= commands
        if self.until_flush <= 0:
            self.checkpoint(last)

    @reports_driver_errors
    def checkpoint(self, event: cl.Event) -> None:
        """Submits the commands so far, of which `event` is the last, and waits if the device is far behind."""
        self.until_flush, self._last = COMMANDS_PER_FLUSH, None
        self.queue.flush()
        with self._lock:
            self._checkpoints.append(event)
            oldest = self._checkpoints.popleft() if len(self._checkpoints) > FLUSHES_AHEAD else None
        if oldest is not None:
            oldest.wait()

    @reports_driver_errors
    def write(self, buffer: cl.Buffer, offset: int, data: np.ndarray) -> None:
        self.settle()
        if data.nbytes > _LARGEST_STAGED_WRITE:
            _cl._enqueue_write_buffer(self.queue, buffer, data, offset, None, True)
            return
        event = _cl._enqueue_write_buffer(self.queue, buffer, data.copy(), offset, None, False)
        with self._lock:
            self._drop_staged()
            self._staged.append((event, data.nbytes))
            self._staged_bytes += data.nbytes
        self.count(event)

    @reports_driver_errors
    def read(self, buffer: cl.Buffer, offset: int, data: np.ndarray) -> None:
        self.settle()
        idle = None, self.until_flush
        _cl._enqueue_read_buffer(self.queue, buffer, data, offset, None, True)
        self._last, self.batch_size = idle, 1

    @reports_driver_errors
    def copy(self, target: cl.Buffer, target_offset: int, source: cl.Buffer, source_offset: int, nbytes: int) -> None:
        self.settle()
        self.count(_cl._enqueue_copy_buffer(self.queue, source, target, nbytes, source_offset, target_offset))

    @reports_driver_errors
    def mark(self) -> cl.Event:
        """An event that completes with the work so far. It is submitted, so polling it cannot go on for ever."""
        self.settle()
        event = cl.enqueue_marker(self.queue)
        self.checkpoint(event)
        return event

    @reports_driver_errors
    def is_idle(self) -> bool:
        """A new marker is never complete at once, so one is enqueued only if there has been work since the last."""
        forking.enter_driver()
        self.settle()
        last = self._last
        if last is None or last[1] != self.until_flush:
            last = self._last = self.mark(), self.until_flush
        return last[0] is None or last[0].command_execution_status <= cl.command_execution_status.COMPLETE

    @reports_driver_errors
    def finish(self) -> None:
        forking.enter_driver()
        self.settle()
        idle = None, self.until_flush
        self.queue.finish()
        self._last, self.batch_size = idle, 1
        with self._lock:
            self._checkpoints.clear()
            self._drop_staged()

    def _drop_staged(self) -> None:
        while self._staged:
            event, nbytes = self._staged[0]
            running = event.command_execution_status > cl.command_execution_status.COMPLETE
            if running and self._staged_bytes <= _STAGED_BYTES:
                return
            self._staged.popleft()
            self._staged_bytes -= nbytes
            if running:
                event.wait()  # unlike the wait in its destructor, this lets other threads run
