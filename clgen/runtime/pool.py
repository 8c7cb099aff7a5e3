"""The pool that keeps freed buffers for reuse.

A freed buffer can be handed out again at once, with work still in flight, because the one queue runs its commands
in order.

Python runs a signal handler, or another thread, only where it calls a function or a loop jumps back. So each change
to the pool's books is a stretch of code with neither, and needs no lock. And no Python code runs when a tensor dies,
since Ctrl-C would be swallowed there.
"""

import functools
import threading
import weakref
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from operator import attrgetter
from typing import Any

import pyopencl as cl

from clgen.errors import ProblemError
from clgen.ir.device_info import DeviceInfo
from clgen.runtime.driver import forking, quirks
from clgen.runtime.memory import GRANULE, HANDLES, OFFSET_BITS, Allocation, Memory, Statistics, allocation_at

LARGER_CLASSES = 4  # how many classes above its own a request may take a cached buffer from
CACHE_PER_PEAK = 2  # a steady loop needs buffers of several classes in turn, so the cache may exceed the peak
CACHE_FLOOR = 64 << 20
# A request that has just outgrown an idle buffer is likely to go on growing, as a sequence does, and each new buffer
# costs as much as dozens of launches. Within these sizes it gets the largest that could stand in for the idle one.
GROWING = 64 << 10, 32 << 20


def size_class(nbytes: int) -> int:
    """Rounds up to a multiple of 512 bytes, with eight classes between one power of two and the next."""
    step = GRANULE if nbytes <= 8 * GRANULE else 1 << (nbytes.bit_length() - 4)
    return (nbytes + step - 1) & -step


@dataclass(slots=True)
class _FreeList:
    size: int
    addresses: list[int] = field(default_factory=list)
    last_used: int = 0  # how many buffers had been made when one last came back
    outgrown: int = 0  # how many larger buffers have been given room to grow on their account


class _Lease(weakref.ref[Allocation]):
    """Its callback is a list's `append`. Until it has a `home`, it stands for no memory."""

    __slots__ = ("address", "home")
    home: _FreeList
    address: int


class MemoryPool(Memory):
    def __init__(self, queue: cl.CommandQueue, info: DeviceInfo) -> None:
        super().__init__(queue, info)
        self._lock = threading.RLock()  # reentrant: a finaliser that runs inside the pool may call it again
        self._books = Statistics()
        self._earlier_peak = 0  # so that resetting the statistics does not shrink the cache
        self._free_lists: dict[int, _FreeList] = {}  # by size
        self._disowned = _FreeList(0)  # adopted buffers whose Allocation has died
        self._leases: dict[int, _Lease] = {}  # by address; a weak reference calls back only while it lives itself
        self._ended: list[Any] = []
        self._last_handle = 0
        self.buffers: dict[int, cl.Buffer] = {0: self.empty_buffer}

    def statistics(self) -> Statistics:
        self._collect()
        return replace(self._books)

    def reset_peaks(self) -> None:
        now, books = self.statistics(), self._books
        self._earlier_peak = max(self._earlier_peak, now.peak_allocated)
        books.peak_allocated, books.peak_reserved = books.allocated, books.reserved

    def reset_counts(self) -> None:
        self._books.created = self._books.released = self._books.retries = self._books.failures = 0

    def allocate(self, nbytes: int) -> Allocation:
        return self.allocator(nbytes)()

    def allocator(self, nbytes: int) -> Callable[[], Allocation]:
        if nbytes < 0:
            raise ProblemError(f"Cannot allocate {nbytes} bytes")
        if not nbytes:
            return functools.partial(allocation_at, 0, 0)
        homes = [self._free_list(nbytes)] if nbytes <= self.largest else []
        while 0 < len(homes) <= LARGER_CLASSES:
            homes.append(self._free_list(homes[-1].size + 1))
        return functools.partial(self._take, nbytes, homes)

    def adopt(self, buffer: cl.Buffer) -> Allocation:
        """Gives an address to a buffer that was made elsewhere in this context. It never joins the cache."""
        forking.enter_driver()
        if not isinstance(buffer, cl.MemoryObjectHolder):
            raise ProblemError(f"Only a pyopencl buffer can be adopted, not {type(buffer).__name__}")
        if buffer.get_info(cl.mem_info.CONTEXT) != self._queue.context:
            raise ProblemError("The buffer belongs to another OpenCL context; create it in device.context")
        with self._lock:
            self._shrink_cache(self._books.reserved)
            allocation = allocation_at(self._unused_handle() << OFFSET_BITS, buffer.size)
            lease = _Lease(allocation, self._ended.append)
            lease.home, lease.address = self._disowned, allocation.address
            self.buffers[lease.address >> OFFSET_BITS], self._leases[lease.address] = buffer, lease
        return allocation

    def disable_after_fork(self) -> None:
        """Sends every request the slow way, which refuses."""
        self._leases.clear()
        self._ended.clear()
        for home in self._free_lists.values():
            home.addresses.clear()

    def _free_list(self, nbytes: int) -> _FreeList:
        size = min(size_class(nbytes), self.largest)
        return self._free_lists.get(size) or self._free_lists.setdefault(size, _FreeList(size))

    def _take(self, nbytes: int, homes: list[_FreeList]) -> Allocation:
        """`homes` may serve the request, the smallest first."""
        allocation, books = Allocation(), self._books
        lease = _Lease(allocation, self._ended.append)
        while True:
            if self._ended:
                self._collect()
            for home in homes:
                if addresses := home.addresses:
                    allocation.address = lease.address = address = addresses[-1]
                    del addresses[-1]
                    allocation.nbytes, lease.home, self._leases[address] = home.size, home, lease
                    books.allocated += home.size
                    if books.allocated > books.peak_allocated:
                        books.peak_allocated = books.allocated
                    return allocation
            self._grow(nbytes, homes)  # another thread may take the new buffer first

    def _collect(self) -> None:
        """Puts the memory of ended leases on its free lists."""
        ended = self._ended
        while True:  # with `while ended`, a handler could run between the test and the body
            if not ended:
                return
            lease = ended[-1]
            del ended[-1]
            try:
                home = lease.home
            except AttributeError:
                continue
            self._books.allocated -= home.size
            home.last_used = self._last_handle
            home.addresses.append(lease.address)

    def _grow(self, nbytes: int, homes: list[_FreeList]) -> None:
        forking.enter_driver()
        books = self._books
        if homes:
            home = homes[0]
            peak = max(self._earlier_peak, books.peak_allocated, books.allocated + home.size)
            room = CACHE_PER_PEAK * peak
            if self.shared_room:
                room = min(room, self.shared_room) - books.allocated - home.size
            self._shrink_cache(max(room, CACHE_FLOOR))
            if (self._has_outgrown(home.size) and self._create(homes[-2])) or self._create(home):
                return
            books.retries += 1
            for collects_garbage in (False, True):  # slow, so it comes last: reference cycles may be holding memory
                self.empty_cache(collects_garbage)
                if self._create(home):
                    return
        books.failures += 1
        raise self.refusal(nbytes)

    def _has_outgrown(self, size: int) -> bool:
        """Each idle buffer of the class below counts once, so that a steady loop with both sizes wastes little."""
        below = self._free_lists.get(size - (1 << (size - 1).bit_length() - 4))
        if not GROWING[0] <= size <= GROWING[1] or not below or below.outgrown >= len(below.addresses):
            return False
        below.outgrown += 1
        return True

    def _create(self, home: _FreeList) -> bool:
        books = self._books
        with self._lock:
            # Past the device's memory, some drivers page to the host or let the system kill the process.
            if books.reserved + home.size > self.limit:
                return False
            try:
                buffer = cl.Buffer(self._queue.context, cl.mem_flags.READ_WRITE, home.size)
                # Drivers allocate at first use. Using it now makes exhaustion show here, where it can be handled.
                cl.enqueue_fill_buffer(self._queue, buffer, bytes(4), 0, 4)  # type: ignore[arg-type]
            except cl.Error as error:
                if quirks.is_out_of_memory(error):
                    return False
                raise
            handle = self._unused_handle()
            self.buffers[handle] = buffer
            books.created += 1
            books.reserved += home.size
            if books.reserved > books.peak_reserved:
                books.peak_reserved = books.reserved
            home.addresses.append(handle << OFFSET_BITS)
        return True

    def _unused_handle(self) -> int:
        """They go round, so that addresses fit in 63 bits however long the process runs."""
        while True:
            self._last_handle = handle = (self._last_handle + 1) % HANDLES
            self.generation += not handle
            if handle not in self.buffers:
                return handle

    def _shrink_cache(self, limit: int) -> None:
        self._collect()
        books, homes = self._books, [self._disowned]
        if books.reserved - books.allocated > limit:
            homes += sorted(list(self._free_lists.values()), key=attrgetter("last_used"))  # noqa: C414 - it may grow
        for home in homes:
            while True:
                if not home.addresses or (home.size and books.reserved - books.allocated <= limit):
                    break
                address = home.addresses[-1]
                del home.addresses[-1]
                books.reserved -= home.size
                books.released += home.size > 0
                del self.buffers[address >> OFFSET_BITS]
                self._leases.pop(address, None)
