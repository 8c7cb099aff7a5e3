"""Host memory that the driver has pinned, from which a GPU copies at the full speed of its bus."""

import functools
import threading
from collections.abc import Iterable
from typing import Any

import numpy as np
import pyopencl as cl

from clgen.errors import ClgenError
from clgen.runtime.device import context_of
from clgen.runtime.driver import forking
from clgen.runtime.driver.discovery import find_device
from clgen.runtime.pool import CACHE_FLOOR, size_class


class PinnedPool:
    """Pinning is slow, so freed memory is kept, up to the most that was ever in use. No copy leaves it in flight."""

    def __init__(self) -> None:
        self._lock = threading.RLock()
        self._used: dict[int, np.ndarray] = {}  # by address
        self._free: dict[int, np.ndarray] = {}  # likewise, the oldest first
        self._peak = 0
        forking.guard(self)

    def allocate(self, nbytes: int, device_index: int) -> int:
        """The address, or 0 if the driver has no such memory. Opens no device."""
        size = size_class(nbytes)
        with self._lock:
            address = next((address for address, block in self._free.items() if block.nbytes == size), 0)
            if (block := self._free.pop(address) if address else self._pin(size, device_index)) is None:
                return 0
            self._used[block.ctypes.data] = block
            if not address:
                self._peak = max(self._peak, sum(each.nbytes for each in self._used.values()))
                self.shrink(max(self._peak, CACHE_FLOOR))
            return block.ctypes.data

    def take_back(self, addresses: Iterable[int]) -> None:
        with self._lock:
            for address in addresses:
                self._free[address] = self._used.pop(address)

    def shrink(self, limit: int) -> None:
        with self._lock:
            excess = sum(block.nbytes for block in self._free.values()) - limit
            while excess > 0:
                excess -= self._free.pop(next(iter(self._free))).nbytes

    def disable_after_fork(self) -> None:
        """Being guarded keeps a child from unmapping. It never asks for more."""

    @staticmethod
    def _pin(size: int, device_index: int) -> np.ndarray | None:
        try:
            queue = _queue_of(find_device(device_index)[1])
            buffer = cl.Buffer(queue.context, cl.mem_flags.ALLOC_HOST_PTR, size)
            flags: Any = cl.map_flags.READ | cl.map_flags.WRITE
            block: np.ndarray = cl.enqueue_map_buffer(queue, buffer, flags, 0, (size,), np.dtype(np.uint8))[0]
        except (cl.Error, ClgenError):
            return None
        return block


@functools.cache
def _queue_of(handle: cl.Device) -> cl.CommandQueue:
    """Not the device's own, on which mapping would wait for the work so far."""
    return cl.CommandQueue(context_of(handle))
