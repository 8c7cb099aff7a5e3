"""Submitting a queue's commands, and keeping the host from getting too far ahead of the device."""

from collections import deque
from contextlib import AbstractContextManager

import pyopencl as cl

_FLUSHES_PER_CHECKPOINT = 8  # each takes an event, which costs as much as a launch


class Pacer:
    def __init__(self, queue: cl.CommandQueue, lock: AbstractContextManager[bool], flushes_ahead: int) -> None:
        self._queue, self._lock, self._flushes_ahead = queue, lock, flushes_ahead
        self._flushes = 0
        self._checkpoints: deque[cl.Event] = deque()

    def flush(self) -> None:
        """Submits the commands so far, and waits if the device is far behind."""
        self._flushes += 1
        if self._flushes % _FLUSHES_PER_CHECKPOINT != 1:
            self._queue.flush()
            return
        event = cl.enqueue_marker(self._queue)
        self._queue.flush()
        with self._lock:
            self._checkpoints.append(event)
            is_ahead = len(self._checkpoints) * _FLUSHES_PER_CHECKPOINT > self._flushes_ahead
            oldest = self._checkpoints.popleft() if is_ahead else None
        if oldest is not None:
            oldest.wait()

    def reset(self) -> None:
        """Once the device has caught up. The caller holds the lock."""
        self._checkpoints.clear()
