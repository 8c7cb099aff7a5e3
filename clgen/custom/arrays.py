"""The kinds of array that a user's kernel can be called on. torch_bridge adds its tensors to `KINDS`."""

import functools
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pyopencl as cl

from clgen.errors import NoDeviceError, ProblemError
from clgen.ir import dtypes
from clgen.ir.dtypes import DType
from clgen.ir.layout import ALIGNMENT, Shape
from clgen.runtime import Allocation, Device, list_devices, open_device
from clgen.runtime.driver.discovery import find_device
from clgen.runtime.pool import MemoryPool

Launch = Callable[[Sequence[int]], None]
Results = Sequence[tuple[DType, Shape]]


class ArrayKind(ABC):
    name: str

    @abstractmethod
    def includes(self, value: object) -> bool: ...

    @abstractmethod
    def dtype(self, array: Any) -> DType:
        """Raises a ProblemError for an array that cannot be used. Its message follows the argument's name."""

    @abstractmethod
    def device(self, arrays: Sequence[Any], preferred: int) -> Device:
        """Where the arrays are. `preferred` is for those on the host."""

    @abstractmethod
    def run(self, device: Device, launch: Launch, arrays: Sequence[Any], results: Results) -> list[Any]:
        """Calls `launch` with the addresses of dense, aligned inputs and of new outputs, and returns the outputs."""


class NumpyArrays(ArrayKind):
    name = "numpy array"

    def includes(self, value: object) -> bool:
        return isinstance(value, np.ndarray)

    def dtype(self, array: Any) -> DType:
        if np.ma.isMaskedArray(array):
            raise ProblemError("is a masked array, whose mask a kernel would not see; use .filled()")
        return _dtype_of(array.dtype)

    def device(self, arrays: Sequence[Any], preferred: int) -> Device:
        return open_device(preferred)

    def run(self, device: Device, launch: Launch, arrays: Sequence[Any], results: Results) -> list[Any]:
        outputs = [np.empty(shape, dtype.numpy) for dtype, shape in results]
        memory = [device.allocate(array.nbytes) for array in (*arrays, *outputs)]
        for allocation, array in zip(memory, arrays, strict=False):
            device.write(allocation.address, np.asarray(array))
        launch([allocation.address for allocation in memory])
        for allocation, output in zip(memory[len(arrays) :], outputs, strict=True):
            device.read(allocation.address, output)
        return outputs


class PyOpenCLArrays(ArrayKind):
    """They stay in their own context. The kernel runs in order with the work of their queues, without waiting."""

    name = "pyopencl array"

    def includes(self, value: object) -> bool:
        return hasattr(cl, "array") and isinstance(value, cl.array.Array)  # slow to import, so left to its users

    def dtype(self, array: Any) -> DType:
        if array.queue is None:
            raise ProblemError("has no queue; give it one with .with_queue()")
        if array.size and not (array.flags.c_contiguous and array.dtype.isnative):
            raise ProblemError("must be C-contiguous, in the machine's byte order")
        return _dtype_of(array.dtype)

    def device(self, arrays: Sequence[Any], preferred: int) -> Device:
        places = {(array.context, array.queue.device) for array in arrays}
        if len(places) > 1:
            raise ProblemError("The pyopencl arrays of one call must share a context and a device")
        return _device_in(*places.pop())

    def run(self, device: Device, launch: Launch, arrays: Sequence[Any], results: Results) -> list[Any]:
        first, queues = arrays[0], {array.queue for array in arrays}
        outputs = [cl.array.empty(first.queue, shape, d.numpy, allocator=first.allocator) for d, shape in results]
        pending = [event for array in arrays for event in array.events]
        cl.enqueue_barrier(device.queue.handle, wait_for=[*pending, *map(_flushed_marker, queues)])
        held: list[Allocation] = []
        launch([self._address(device, array, held) for array in (*arrays, *outputs)])
        done = _flushed_marker(device.queue.handle)
        for queue in queues:
            cl.enqueue_barrier(queue, wait_for=[done])
        for output in outputs:
            output.add_event(done)
        return outputs

    def _address(self, device: Device, array: Any, held: list[Allocation]) -> int:
        if not array.size:
            return 0
        assert isinstance(device.memory, MemoryPool)
        held.append(device.memory.adopt(array.base_data))
        address: int = held[-1].address + array.offset
        if address % ALIGNMENT == 0:
            return address
        held.append(device.allocate(array.nbytes))
        device.copy(held[-1].address, address, array.nbytes)
        return held[-1].address


KINDS: list[ArrayKind] = [NumpyArrays(), PyOpenCLArrays()]


def _dtype_of(dtype: np.dtype[Any]) -> DType:
    try:
        return dtypes.by_name(dtype.name)
    except ProblemError as error:
        raise ProblemError(f"has an {error}") from None


def _flushed_marker(queue: cl.CommandQueue) -> cl.Event:
    """Another queue may wait for an event only once that has been submitted."""
    marker = cl.enqueue_marker(queue)
    queue.flush()
    return marker


@functools.lru_cache(maxsize=8)
def _device_in(context: cl.Context, handle: cl.Device) -> Device:
    for info in list_devices():
        if find_device(info.index)[1] == handle:
            return Device(info, handle, context)
    raise NoDeviceError(f"The pyopencl arrays are on {handle.name}, which `clgen devices` does not list")
