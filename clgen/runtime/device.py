"""An open device: one context, one in-order queue, and the memory and programs that belong to them."""

import atexit
import contextlib
import threading
import weakref

import numpy as np
import pyopencl as cl

from clgen.errors import NoDeviceError, ProblemError
from clgen.ir.device_info import DeviceInfo
from clgen.ir.plan import Plan, Source
from clgen.runtime.driver import forking
from clgen.runtime.driver.builder import Builder
from clgen.runtime.driver.discovery import find_device
from clgen.runtime.executable import Executable
from clgen.runtime.faults import FaultWord
from clgen.runtime.markers import Marker
from clgen.runtime.memory import MemoryPool
from clgen.runtime.profiling import Listener, Profiler, TracedLaunch
from clgen.runtime.stream import Stream

_opened: dict[tuple[int, cl.Device], "Device"] = {}
_opening = threading.RLock()
_alive: weakref.WeakSet["Device"] = weakref.WeakSet()


def open_device(index: int = 0) -> "Device":
    """The device in row `index` of `list_devices()`. Every call gives the same object."""
    forking.enter_driver()
    with _opening:
        info, handle = find_device(index)
        if (index, handle) not in _opened:
            _opened[index, handle] = Device(info, handle)
        return _opened[index, handle]


class Device:
    """Memory is named by integer addresses, to which byte offsets may be added. Safe to share between threads."""

    def __init__(self, info: DeviceInfo, handle: cl.Device, context: cl.Context | None = None) -> None:
        """With a `context`, the device can adopt the buffers that its owner has made there."""
        forking.enter_driver()
        self.info = info
        self._handle = handle
        try:
            self.context = cl.Context([handle]) if context is None else context
            self._stream = Stream(self.context)
        except cl.Error as error:
            raise NoDeviceError(f"Device {info.index}, {info.name}, could not be opened: {error}") from None
        self.memory = MemoryPool(self.context, self._stream, info)
        # Bound here because a forwarding method would add to the cost of every operator.
        self.allocate = self.memory.allocate
        self.adopt = self.memory.adopt
        self._builder = Builder(self.context, handle, info)
        self._faults = FaultWord(self.context, self._stream)
        self._profiler = Profiler(self.context, self._stream, info)
        forking.guard(self)
        _alive.add(self)

    def __repr__(self) -> str:
        return f"<Device {self.info.index}: {self.info.name}>"

    @property
    def queue(self) -> cl.CommandQueue:
        """Holds all the work so far."""
        forking.enter_driver()
        self._stream.settle()
        return self._stream.queue

    def has(self, source: Source) -> bool:
        """Whether this process has built the kernel."""
        return self._builder.has(source)

    def build(self, source: Source) -> None:
        """Builds a kernel ahead of `prepare`. Several threads may build at once."""
        self._builder.build(source)

    def prepare(self, plan: Plan) -> Executable:
        """Builds the plan's kernels and binds their constants."""
        return Executable(self, plan)

    def write(self, address: int, array: np.ndarray) -> None:
        """Stores the array's elements in row-major order. The caller may change the array as soon as this returns."""
        forking.enter_driver()
        if array.nbytes:
            dense = array if _is_dense(array) else np.ascontiguousarray(array, array.dtype.newbyteorder("="))
            self._stream.write(*self.memory.locate(address, array.nbytes), _as_bytes(dense))

    def read(self, address: int, array: np.ndarray) -> None:
        """Waits for the work so far, and fills the array in row-major order."""
        forking.enter_driver()
        if not array.flags.writeable:
            raise ProblemError("Cannot read device memory into a read-only array")
        if array.nbytes:
            dense = array if _is_dense(array) else np.empty(array.shape, array.dtype.newbyteorder("="))
            self._stream.read(*self.memory.locate(address, array.nbytes), _as_bytes(dense))
            if dense is not array:
                array[...] = dense
        self._faults.check()

    def copy(self, destination: int, source: int, nbytes: int) -> None:
        """Enqueues a copy. The two ranges may overlap."""
        forking.enter_driver()
        if nbytes == 0:
            return
        target, origin = self.memory.locate(destination, nbytes), self.memory.locate(source, nbytes)
        if abs(destination - source) >= nbytes:
            self._stream.copy(*target, *origin, nbytes)
        elif destination != source:  # OpenCL refuses an overlap
            staging = self.allocate(nbytes)
            self.copy(staging.address, source, nbytes)
            self.copy(destination, staging.address, nbytes)

    def synchronize(self) -> None:
        """Waits for the work so far. Like `read`, raises `IndexError` if a kernel has met a bad index."""
        self._stream.finish()
        self._faults.check()

    def trace(self) -> contextlib.AbstractContextManager[list[TracedLaunch]]:
        """Collects the launches of all threads in a `with` block, during which every plan waits for its result."""
        return self._profiler.trace()

    def listen(self, listener: Listener) -> contextlib.AbstractContextManager[None]:
        """As `trace`, but hands over launches and transfers as they happen."""
        return self._profiler.listen(listener)

    def mark(self, timed: bool = False) -> Marker:
        """The point after the work so far."""
        return Marker(self._stream, self._profiler if timed else None)

    def is_idle(self) -> bool:
        """Whether the work so far is done. Does not wait for it."""
        return self._stream.is_idle()

    def disable_after_fork(self) -> None:
        self.memory.disable_after_fork()
        self._profiler.disable_after_fork()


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
            with contextlib.suppress(cl.Error):
                device._stream.queue.finish()
