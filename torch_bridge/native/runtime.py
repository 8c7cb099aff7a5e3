"""A device whose pool and queue are the native front's. Transfers, timing and waiting for builds stay in Python."""

import ctypes
import dataclasses
import struct
from collections.abc import Iterator, Mapping, Sequence

import torch

from clgen.errors import ProblemError
from clgen.ir.device_info import DeviceInfo
from clgen.runtime import Device, memory, queue
from clgen.runtime.commands import Command
from clgen.runtime.driver import forking, handles
from clgen.runtime.driver.builder import Builder
from clgen.runtime.memory import Allocation, Memory, Statistics
from clgen.runtime.pool import CACHE_FLOOR, CACHE_PER_PEAK, GROWING, LARGER_CLASSES
from torch_bridge.compat import private
from torch_bridge.native import encoding
from torch_bridge.native.library import front

_ENTRY_POINTS = (
    *("clSetKernelArg", "clEnqueueNDRangeKernel", "clEnqueueReadBuffer", "clEnqueueFillBuffer", "clFlush"),
    *("clCreateBuffer", "clReleaseMemObject", "clWaitForEvents", "clGetEventInfo", "clGetEventProfilingInfo"),
    *("clRetainEvent", "clReleaseEvent"),
)


def has_thread(info: DeviceInfo) -> bool:
    """A CPU runtime needs the cores itself."""
    return not info.is_cpu


class _Buffers(Mapping[int, handles.Buffer]):
    def __getitem__(self, handle: int) -> handles.Buffer:
        if not (pointer := front.buffer(handle)):
            raise KeyError(handle)
        return handles.Buffer.from_int_ptr(pointer)  # type: ignore[return-value]

    def __iter__(self) -> Iterator[int]:
        raise TypeError("The native front does not list its buffers")

    def __len__(self) -> int:
        return len(list(self))


class NativePool(Memory):
    buffers = _Buffers()

    def allocate(self, nbytes: int) -> Allocation:
        if nbytes < 0:
            raise ProblemError(f"Cannot allocate {nbytes} bytes")
        owner = private.native_call("empty")((nbytes,), (1,), torch.uint8).untyped_storage()
        return memory.allocation_at(owner.data_ptr(), nbytes, owner)

    def statistics(self) -> Statistics:
        words = (ctypes.c_int64 * len(dataclasses.fields(Statistics)))()
        if not forking.is_forked():
            front.statistics(words)
        return Statistics(*words)

    def reset_peaks(self) -> None:
        forking.enter_driver()
        front.reset_peaks()

    def reset_counts(self) -> None:
        forking.enter_driver()
        front.reset_counts()

    def set_limit(self, nbytes: int) -> None:
        super().set_limit(nbytes)
        front.set_limit(nbytes)

    def disable_after_fork(self) -> None:
        front.disable_after_fork()

    def _shrink_cache(self, limit: int) -> None:
        front.shrink_cache(limit)


class NativeQueue(queue.Queue):
    def __init__(self, handle: handles.CommandQueue, info: DeviceInfo, pool: Memory, builder: Builder) -> None:
        super().__init__(handle, info, pool, builder)
        self.encoder = encoding.PlanEncoder(builder, self.faults)

    def launch(self, command: Command, addresses: Sequence[int], values: Sequence[bytes]) -> None:
        if self.flags.is_watched or self.flags.holds or command.future:
            super().launch(command, addresses, values)
            self.hand_over()
            return
        padded = b"".join([value.ljust(encoding.VALUE_BYTES, b"\0") for value in values])
        count = len(addresses)
        bad = front.launch(
            self.encoder.encode(command), struct.pack(f"={count}Q", *addresses), count, padded, len(values)
        )
        if bad >= count:
            raise ProblemError(f"The kernel {command.launches[0].source.kernel_name} needs more than {count} addresses")
        if bad >= 0:
            raise self._memory.bad_address(addresses[bad])

    def settle(self) -> None:
        forking.enter_driver()
        kernel, operator = ctypes.c_char_p(), ctypes.c_char_p()
        if code := front.drain(ctypes.byref(kernel), ctypes.byref(operator)):
            raise self.launch_error(code, (kernel.value or b"").decode(), (operator.value or b"").decode())
        super().settle()

    def close(self) -> None:
        front.close()
        super().close()


class NativeDevice(Device):
    """A process has one."""

    queue: NativeQueue

    def _open(self, handle: handles.CommandQueue) -> tuple[Memory, NativeQueue]:
        pool = NativePool(handle, self.info)
        return pool, NativeQueue(handle, self.info, pool, self.builder)

    def hand_over(self) -> None:
        """Fills in the front's `Setup`, after which it serves calls. A second call does nothing."""
        objects = self.context, self.queue.handle, self.queue.faults.buffer, self.memory.empty_buffer
        fields = (
            *map(handles.address_of, _ENTRY_POINTS),
            *(each.int_ptr for each in objects),
            ctypes.addressof(self.queue.flags),
            *(has_thread(self.info), self.info.has_float64, self.memory.largest, self.memory.limit),
            self.memory.shared_room,
            *(memory.HANDLES, memory.RELEASED),
            *(memory.GRANULE, LARGER_CLASSES, CACHE_PER_PEAK, CACHE_FLOOR, *GROWING),
            *(queue.COMMANDS_PER_FLUSH * queue.FLUSHES_AHEAD, queue.MOST_HELD),
        )
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(self))  # tensors may be freed after Python's modules are
        front.open((ctypes.c_uint64 * len(fields))(*fields))
