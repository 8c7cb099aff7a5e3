"""A device's memory, as its users see it: integer addresses, their owners, and what every pool offers.

An address is `(handle << 40) + byte offset`, where the handle names an OpenCL buffer.
"""

import functools
import gc
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import NoReturn

import pyopencl as cl

from clgen.errors import ClgenError, ForeignAddressError, ProblemError
from clgen.ir.byte_counts import format_bytes
from clgen.ir.device_info import DeviceInfo
from clgen.runtime.driver import errors, forking

OFFSET_BITS = 40
OFFSET_MASK = (1 << OFFSET_BITS) - 1
HANDLES = 1 << 21  # those from here on name no buffer
RELEASED = 1 << 62  # the address of a storage that was resized to nothing: using it is an error, not a crash

GRANULE = 512


class Allocation:
    """Owns `nbytes` of device memory at `address`, until the last reference to it dies."""

    __slots__ = ("__weakref__", "address", "nbytes", "owner")
    address: int
    nbytes: int
    owner: object

    def __reduce__(self) -> NoReturn:
        raise TypeError("An Allocation cannot be copied or pickled: its memory would be freed twice")


def allocation_at(address: int, nbytes: int, owner: object = None) -> Allocation:
    """For memory that lives as long as `owner` does."""
    allocation = Allocation()
    allocation.address, allocation.nbytes, allocation.owner = address, nbytes, owner
    return allocation


@dataclass(slots=True)
class Statistics:
    """Bytes after rounding, and counts of events. Adopted buffers are left out."""

    allocated: int = 0  # in use
    peak_allocated: int = 0
    reserved: int = 0  # in use or cached
    peak_reserved: int = 0
    created: int = 0
    released: int = 0
    retries: int = 0
    failures: int = 0


class Memory(ABC):
    """What the pool here and one in compiled code have in common."""

    buffers: Mapping[int, cl.Buffer]  # by handle
    generation = 0  # changes when an address may have come to mean another buffer

    def __init__(self, queue: cl.CommandQueue, info: DeviceInfo) -> None:
        self._queue, self._info = queue, info
        # Empty operands have handle 0, and not every driver takes a null buffer.
        self.empty_buffer = cl.Buffer(queue.context, cl.mem_flags.READ_WRITE, GRANULE)
        self.limit = info.global_memory  # on the bytes reserved
        self.largest = min(info.max_buffer, OFFSET_MASK)
        # What the pool keeps of memory that the host shares is lost to every other program.
        self.shared_room = info.global_memory // 2 if info.shares_memory else 0
        self.reclaimers: list[Callable[[], None]] = []  # free what others hold on the device for this process

    @abstractmethod
    def allocate(self, nbytes: int) -> Allocation:
        """At least `nbytes` of uninitialised memory."""

    @abstractmethod
    def statistics(self) -> Statistics: ...

    @abstractmethod
    def reset_peaks(self) -> None: ...

    @abstractmethod
    def reset_counts(self) -> None: ...

    @abstractmethod
    def disable_after_fork(self) -> None: ...

    @abstractmethod
    def _shrink_cache(self, limit: int) -> None:
        """Releases cached buffers, from the size that has been idle longest, until at most `limit` bytes remain."""

    def allocator(self, nbytes: int) -> Callable[[], Allocation]:
        """`allocate`, for a caller that asks for one size again and again."""
        return functools.partial(self.allocate, nbytes)

    def set_limit(self, nbytes: int) -> None:
        self.limit = nbytes

    def empty_cache(self, collects_garbage: bool = False) -> None:
        """Gives every unused buffer back to the driver."""
        forking.enter_driver()
        if collects_garbage:
            gc.collect()
        self._shrink_cache(0)
        for reclaim in self.reclaimers:
            reclaim()
        self._queue.finish()  # a buffer lives on until the commands that use it have run

    def locate(self, address: int, nbytes: int) -> tuple[cl.Buffer, int]:
        """The buffer and byte offset of a range of memory."""
        buffer, offset = self.buffers.get(address >> OFFSET_BITS), address & OFFSET_MASK
        if buffer is None or address <= OFFSET_MASK:
            raise self.bad_address(address)
        if nbytes < 0 or offset + nbytes > buffer.size:
            raise ProblemError(f"{nbytes} bytes at offset {offset} do not fit in a buffer of {buffer.size} bytes")
        return buffer, offset

    def buffer_at(self, address: int) -> cl.Buffer:
        if (buffer := self.buffers.get(address >> OFFSET_BITS)) is None:
            raise self.bad_address(address)
        return buffer

    def bad_address(self, address: int) -> ProblemError:
        if address > OFFSET_MASK and address >> OFFSET_BITS in self.buffers:
            return ProblemError(f"The address {address:#x} is not aligned to the kernel's elements")
        return ForeignAddressError(f"The address {address:#x} is not in the memory of {self._info.name}")

    def refusal(self, nbytes: int) -> ClgenError:
        # Libraries that search for a batch size look for " out of memory." in the message.
        tried, total = (
            f"{self._info.name} is out of memory. Tried to allocate {format_bytes(nbytes)}",
            self._info.global_memory,
        )
        if self.largest < nbytes <= self.limit:
            return errors.buffer_too_large(
                f"{tried} in one piece, but its largest buffer is {format_bytes(self.largest)} "
                "(CL_DEVICE_MAX_MEM_ALLOC_SIZE)"
            )
        allowed = f", which is allowed {format_bytes(self.limit)}" if self.limit < total else ""
        used = format_bytes(self.statistics().allocated)
        return errors.out_of_memory(
            f"{tried}, with {used} of its {format_bytes(total)} in use by this process{allowed}"
        )
