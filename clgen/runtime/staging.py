"""Writes that return before the device has the data, from a private copy of it."""

from collections import deque
from contextlib import AbstractContextManager

import numpy as np
import pyopencl as cl
from pyopencl import _cl  # enqueue_copy spends microseconds on choosing among `_cl`'s

LARGEST_STAGED_WRITE = 4 << 20  # above this, a private copy costs more than waiting does
_STAGED_BYTES = 64 << 20


class StagedWrites:
    """The event of a write owns the host's copy, and waits when it is dropped. So it is kept until it is complete."""

    def __init__(self, queue: cl.CommandQueue, lock: AbstractContextManager[bool]) -> None:
        self._queue, self._lock = queue, lock
        self._writes: deque[tuple[cl.Event, int]] = deque()
        self._nbytes = 0

    def write(self, buffer: cl.Buffer, offset: int, data: np.ndarray) -> None:
        event = _cl._enqueue_write_buffer(self._queue, buffer, data.copy(), offset, None, False)
        with self._lock:
            self.drop_complete()
            self._nbytes += data.nbytes
            self._writes.append((event, data.nbytes))

    def drop_complete(self) -> None:
        """Also waits for the oldest, while the copies take too much memory. The caller holds the lock."""
        while self._writes:
            event, nbytes = self._writes[0]
            running = event.command_execution_status > cl.command_execution_status.COMPLETE
            if running and self._nbytes <= _STAGED_BYTES:
                return
            self._nbytes -= nbytes
            self._writes.popleft()
            if running:
                event.wait()  # unlike the wait in its destructor, this lets other threads run
