"""A device's memory: integer addresses, and a pool that keeps freed buffers for reuse.

An address is `(handle << 40) + byte offset`, where the handle names an OpenCL buffer. A freed buffer can
be handed out again at once, with work still in flight, because the one queue runs its commands in order.
"""

import functools
import gc
import threading
from collections import Counter
from collections.abc import Callable
from heapq import heappush
from operator import attrgetter

import pyopencl as cl

from clgen.errors import OutOfMemoryError, ProblemError
from clgen.ir.device_info import DeviceInfo
from clgen.runtime.driver import exhaustion, forking, quirks
from clgen.runtime.recurrence import Recurrence
from clgen.runtime.shelves import Allocation, Shelf, Usage
from clgen.runtime.stream import Stream

OFFSET_BITS = 40
OFFSET_MASK = (1 << OFFSET_BITS) - 1

_GRANULE = 512
_LARGER_CLASSES = 4  # how many classes above its own a request may take a cached buffer from
_CACHE_PER_PEAK = 2  # a steady loop needs buffers of several classes in turn, so the cache may exceed the peak
_CACHE_FLOOR = 64 << 20


@functools.lru_cache(maxsize=4096)
def size_class(nbytes: int) -> int:
    """Rounds up to a multiple of 512 bytes, with eight classes between one power of two and the next."""
    step = _GRANULE if nbytes <= 8 * _GRANULE else 1 << (nbytes.bit_length() - 4)
    return (nbytes + step - 1) & -step


def format_bytes(nbytes: int) -> str:
    for unit, shift in (("GiB", 30), ("MiB", 20), ("KiB", 10)):
        if nbytes >> shift:
            return f"{nbytes / (1 << shift):.2f} {unit}"
    return f"{nbytes} bytes"


class MemoryPool:
    """The buffers of one device. Statistics are in bytes, after rounding, and leave out adopted buffers."""

    def __init__(self, context: cl.Context, stream: Stream, info: DeviceInfo) -> None:
        self._context = context
        self._stream, self._backlog = stream, stream.backlog
        self._info = info
        self._lock = stream.backlog.lock  # reentrant: a finaliser that runs inside the pool may call it again
        self._usage = Usage()
        self._shelves: dict[int, Shelf] = {}  # by size
        self._disowned = Shelf(0, Usage())  # adopted buffers whose Allocation has died
        self.generation = 0  # changes whenever an address may have come to mean another buffer, or none
        self.recurrence = Recurrence()
        self._spare_handles: list[int] = []
        self._reserved = self._peak_reserved = 0
        self._earlier_peak = 0  # so that resetting the statistics does not shrink the cache
        self._empty = Allocation(0, 0, Shelf(0, Usage()))
        self.limit = info.global_memory  # on the bytes reserved
        self.reclaimers: list[Callable[[], None]] = []  # free what others hold on the device for this process
        self.counts: Counter[str] = Counter()  # of buffers "created" and "released", of "retries" and "failures"
        # By handle. Empty operands have address 0, and not every driver takes a null buffer.
        self.buffers: dict[int, cl.Buffer] = {0: cl.Buffer(context, cl.mem_flags.READ_WRITE, _GRANULE)}

    @property
    def allocated(self) -> int:
        """Bytes in use."""
        return self._usage.allocated

    @property
    def reserved(self) -> int:
        """Bytes in use or cached."""
        return self._reserved

    @property
    def peak_allocated(self) -> int:
        return self._usage.peak

    @property
    def peak_reserved(self) -> int:
        return self._peak_reserved

    def reset_peaks(self) -> None:
        with self._lock:
            self._earlier_peak = max(self._earlier_peak, self._usage.peak)
            self._usage.peak, self._peak_reserved = self.allocated, self._reserved

    def empty_cache(self) -> None:
        """Gives every unused buffer back to the driver."""
        forking.enter_driver()
        with self._lock:
            self._stream.settle()
            for reclaim in self.reclaimers:
                reclaim()
            self._forget_disowned()
            self._shrink_cache(0)
        self._stream.queue.finish()  # a buffer lives on until the commands that use it have run

    def allocate(self, nbytes: int) -> Allocation:
        """At least `nbytes` of uninitialised memory."""
        if nbytes <= 0:
            if nbytes < 0:
                raise ProblemError(f"Cannot allocate {nbytes} bytes")
            return self._empty
        allocation = self._shelf_of(size_class(nbytes)).take()
        while allocation is None:  # another thread may take the new buffer first
            with self._lock:
                allocation = self._find_or_create(nbytes)
        return allocation

    def allocator(self, nbytes: int) -> Callable[[], Allocation]:
        """`allocate`, made faster for a caller that asks for one size again and again."""
        shelves = self._shelves_for(nbytes) if 0 < nbytes <= self._largest else []

        def allocate() -> Allocation:
            for shelf in shelves:
                if allocation := shelf.take():
                    return allocation
            return self.allocate(nbytes)

        return allocate

    def adopt(self, buffer: cl.Buffer) -> Allocation:
        """Gives an address to a buffer that was made elsewhere in this context. It never joins the cache."""
        forking.enter_driver()
        if not isinstance(buffer, cl.MemoryObjectHolder):
            raise ProblemError(f"Only a pyopencl buffer can be adopted, not {type(buffer).__name__}")
        if buffer.get_info(cl.mem_info.CONTEXT) != self._context:
            raise ProblemError("The buffer belongs to another OpenCL context; create it in device.context")
        with self._lock:
            self._forget_disowned()
            return Allocation(self._register(buffer), buffer.size, self._disowned)

    def locate(self, address: int, nbytes: int) -> tuple[cl.Buffer, int]:
        """The buffer and byte offset of a range of memory."""
        buffer, offset = self.buffers.get(address >> OFFSET_BITS), address & OFFSET_MASK
        if buffer is None or address <= OFFSET_MASK:
            raise self.bad_address(address)
        if nbytes < 0 or offset + nbytes > buffer.size:
            raise ProblemError(f"{nbytes} bytes at offset {offset} do not fit in a buffer of {buffer.size} bytes")
        return buffer, offset

    def bad_address(self, address: int) -> ProblemError:
        return ProblemError(f"The address {address:#x} is not in the memory of {self._info.name}")

    def disable_after_fork(self) -> None:
        self._lock = threading.RLock()  # its holder may be a thread that the child does not have
        for shelf in self._shelves.values():
            shelf.offered = []  # so that every request takes the slow path, which refuses

    @property
    def _largest(self) -> int:
        return min(self._info.max_buffer, OFFSET_MASK)

    def _shelf_of(self, size: int) -> Shelf:
        return self._shelves.get(size) or self._shelves.setdefault(size, Shelf(size, self._usage))

    def _shelves_for(self, nbytes: int) -> list[Shelf]:
        """Those that may serve a request, the smallest first."""
        shelves = []
        for _ in range(1 + _LARGER_CLASSES):
            shelves.append(self._shelf_of(min(size_class(nbytes), self._largest)))
            nbytes = shelves[-1].size + 1
        return shelves

    def _find_or_create(self, nbytes: int) -> Allocation | None:
        forking.enter_driver()
        if nbytes > self._largest:
            self.counts["failures"] += 1
            if nbytes > self.limit:
                raise self._out_of_memory(nbytes)
            raise exhaustion.buffer_too_large(
                f"{self._info.name} is out of memory. Tried to allocate {format_bytes(nbytes)} in one piece, "
                f"but its largest buffer is {format_bytes(self._largest)} (CL_DEVICE_MAX_MEM_ALLOC_SIZE)"
            )
        shelves = self._shelves_for(nbytes)
        for shelf in shelves:
            if allocation := shelf.take():
                return allocation

        size = shelves[0].size
        self._forget_disowned()
        peak = max(self._earlier_peak, self._usage.peak, self.allocated + size)
        self._shrink_cache(max(_CACHE_PER_PEAK * peak, _CACHE_FLOOR))
        buffer = self._create(size)
        if buffer is None:
            self.counts["retries"] += 1
            self.empty_cache()
            buffer = self._create(size)
        if buffer is None:
            gc.collect()  # slow, so it comes last: reference cycles may be holding memory
            self.empty_cache()
            buffer = self._create(size)
        if buffer is None:
            self.counts["failures"] += 1
            raise self._out_of_memory(nbytes)
        self.counts["created"] += 1
        self._usage.created += 1
        self._reserved += size
        self._peak_reserved = max(self._peak_reserved, self._reserved)
        heappush(shelves[0].addresses, self._register(buffer))
        return shelves[0].take()

    def _create(self, size: int) -> cl.Buffer | None:
        # Past the device's memory, some drivers page to the host or let the system kill the process.
        if self._reserved + size > self.limit:
            return None
        try:
            buffer = cl.Buffer(self._context, cl.mem_flags.READ_WRITE, size)
            # Drivers allocate at first use. Using it now makes exhaustion show here, where it can be handled.
            cl.enqueue_fill_buffer(self._stream.queue, buffer, bytes(4), 0, 4)  # type: ignore[arg-type]
        except cl.Error as error:
            if quirks.is_out_of_memory(error):
                return None
            raise
        return buffer

    def _shrink_cache(self, limit: int) -> None:
        """Releases cached buffers, from the size that has been idle longest, until at most `limit` bytes remain."""
        if self._reserved - self.allocated <= limit or self._backlog.held:  # whose launches name freed buffers
            return
        for shelf in sorted(self._shelves.values(), key=attrgetter("last_used")):
            while self._reserved - self.allocated > limit and self._release_from(shelf):
                self._reserved -= shelf.size
                self.counts["released"] += 1

    def _forget_disowned(self) -> None:
        while not self._backlog.held and self._release_from(self._disowned):
            pass

    def _release_from(self, shelf: Shelf) -> bool:
        try:
            address = shelf.addresses.pop()
        except IndexError:
            return False
        try:
            self._stream.submit()  # the batch may name the buffer
        except BaseException:
            heappush(shelf.addresses, address)
            raise
        handle = address >> OFFSET_BITS
        del self.buffers[handle]
        self.recurrence.forget()
        self.generation += 1
        self._spare_handles.append(handle)
        return True

    def _register(self, buffer: cl.Buffer) -> int:
        # Handles are reused so that addresses fit in 63 bits however long the process runs.
        handle = self._spare_handles.pop() if self._spare_handles else len(self.buffers)
        self.buffers[handle] = buffer
        self.generation += 1
        return handle << OFFSET_BITS

    def _out_of_memory(self, nbytes: int) -> OutOfMemoryError:
        # Libraries that search for a batch size look for " out of memory." in the message.
        total = self._info.global_memory
        allowed = f", which is allowed {format_bytes(self.limit)}" if self.limit < total else ""
        return exhaustion.out_of_memory(
            f"{self._info.name} is out of memory. Tried to allocate {format_bytes(nbytes)}, "
            f"with {format_bytes(self.allocated)} of its {format_bytes(total)} in use by this process{allowed}"
        )
