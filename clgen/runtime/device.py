"""An open device: one context, one in-order queue, and the memory and programs that belong to them."""

import atexit
import contextlib
import functools
import threading
import weakref
from collections.abc import Iterator

import numpy as np
import pyopencl as cl

from clgen.errors import ClgenError, NoDeviceError, ProblemError
from clgen.ir.device_info import DeviceInfo
from clgen.ir.plan import Plan
from clgen.runtime.driver import errors, forking, quirks
from clgen.runtime.driver.builder import Builder
from clgen.runtime.driver.discovery import find_device
from clgen.runtime.executable import Executable
from clgen.runtime.memory import Memory
from clgen.runtime.pool import MemoryPool
from clgen.runtime.profiling import TracedLaunch
from clgen.runtime.queue import Queue

_opened: dict[tuple[int, cl.Device], "Device"] = {}
_opening = threading.RLock()
_alive: weakref.WeakSet["Device"] = weakref.WeakSet()


class Device:
    """Memory is named by integer addresses, to which byte offsets may be added. Safe to share between threads."""

    def __init__(self, info: DeviceInfo, handle: cl.Device, context: cl.Context | None = None) -> None:
        """With a `context`, the pool can adopt the buffers that its owner has made there."""
        forking.enter_driver()
        self.info, self.handle = info, handle
        try:
            self.context = cl.Context([handle]) if context is None else context
            queue = cl.CommandQueue(self.context)
        except cl.Error as error:
            raise NoDeviceError(f"Device {info.index}, {info.name}, could not be opened: {error}") from None
        if quirks.reports_exhaustion_late(info):
            errors.exhaustion_codes.add(cl.status_code.OUT_OF_RESOURCES)
        self.builder = Builder(self.context, handle, info)
        self.memory, self.queue = self._open(queue)
        self.allocate = self.memory.allocate
        forking.guard(self)
        _alive.add(self)

    def _open(self, handle: cl.CommandQueue) -> tuple[Memory, Queue]:
        memory = MemoryPool(handle, self.info)
        return memory, Queue(handle, self.info, memory, self.builder)

    def __repr__(self) -> str:
        return f"<Device {self.info.index}: {self.info.name}>"

    def prepare(self, plan: Plan) -> Executable:
        """Builds the plan's kernels."""
        self.builder.check(plan)
        return Executable(plan, self.memory, self.queue)

    def write(self, address: int, array: np.ndarray) -> None:
        """Stores the array's elements in row-major order. The caller may change the array as soon as this returns."""
        forking.enter_driver()
        if array.nbytes:
            dense = array if _is_dense(array) else np.ascontiguousarray(array, array.dtype.newbyteorder("="))
            self.queue.write(address, _as_bytes(dense))

    def read(self, address: int, array: np.ndarray) -> None:
        """Waits for the work so far, and fills the array in row-major order."""
        forking.enter_driver()
        if not array.flags.writeable:
            raise ProblemError("Cannot read device memory into a read-only array")
        if array.nbytes:
            dense = array if _is_dense(array) else np.empty(array.shape, array.dtype.newbyteorder("="))
            self.queue.read(address, _as_bytes(dense))
            if dense is not array:
                array[...] = dense
        self.queue.check_faults()

    def copy(self, destination: int, source: int, nbytes: int) -> None:
        """Enqueues a copy. The two ranges may overlap."""
        forking.enter_driver()
        if nbytes and abs(destination - source) >= abs(nbytes):
            self.queue.copy(destination, source, nbytes)
        elif nbytes and destination != source:  # OpenCL refuses an overlap
            staging = self.allocate(nbytes)
            self.queue.copy(staging.address, source, nbytes)
            self.queue.copy(destination, staging.address, nbytes)

    def synchronize(self) -> None:
        """Waits for the work so far. Like `read`, raises `IndexError` if a kernel has met a bad index."""
        self.queue.finish()
        self.queue.check_faults()

    @contextlib.contextmanager
    def trace(self) -> Iterator[list[TracedLaunch]]:
        """Collects the launches of all threads in a `with` block, during which every plan waits for its result."""
        launches: list[TracedLaunch] = []
        with self.queue.listen(lambda done: launches.extend(each for each in done if isinstance(each, TracedLaunch))):
            yield launches

    def disable_after_fork(self) -> None:
        self.memory.disable_after_fork()
        self.queue.disable_after_fork()


@functools.cache
def context_of(handle: cl.Device) -> cl.Context:
    """One for each device, so that host memory which was pinned before the device was opened is pinned for it."""
    try:
        return cl.Context([handle])
    except cl.Error as error:
        raise NoDeviceError(f"The device {handle.name} could not be opened: {error}") from None


def open_device(index: int = 0, kind: type[Device] = Device) -> Device:
    """The device in row `index` of `list_devices()`. Calls give the same object, until one asks for a subclass."""
    forking.enter_driver()
    with _opening:
        info, handle = find_device(index)
        if not isinstance(_opened.get((index, handle)), kind):
            _opened[index, handle] = kind(info, handle, context_of(handle))
        return _opened[index, handle]


def _is_dense(array: np.ndarray) -> bool:
    """Whether the array's memory is as the device would hold it."""
    return array.flags.c_contiguous and array.dtype.isnative


def _as_bytes(array: np.ndarray) -> np.ndarray:
    """A contiguous array's memory. Python's buffer protocol does not know bfloat16."""
    if array.dtype.hasobject:
        raise ProblemError("An array of Python objects cannot be moved to or from a device")
    return array.reshape(-1).view(np.uint8)


@atexit.register
def _finish_all() -> None:
    """Drivers crash when they are unloaded with work in flight."""
    if not forking.is_forked():
        for device in list(_alive):
            with contextlib.suppress(cl.Error, ClgenError):
                device.queue.close()
