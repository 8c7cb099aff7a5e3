"""Which OpenCL device this process uses. It is the first one that the process touches, and it never changes."""

import contextlib
import threading
from collections.abc import Callable, Iterator
from typing import Any

import torch

from clgen.errors import UnsupportedError
from clgen.ir.device_info import DeviceInfo
from clgen.runtime import Device, open_device
from clgen.runtime.driver.discovery import find_device
from torch_bridge.compat import bare_device, guard
from torch_bridge.native.library import front
from torch_bridge.native.runtime import NativeDevice

DEVICE_TYPE = "ocl"

DeviceLike = torch.device | str | int | None

_lock = threading.RLock()
_index = 0
_torch_devices: dict[int, torch.device] = {}
_device: Device | None = None
_waiting: dict[object, Callable[[Device], object]] = {}

# By thread: the compiler's stand-in for the device, while it collects the launches that a graph's operators ask for.
collectors: dict[int, Any] = {}


def collector() -> Any:
    return collectors.get(threading.get_ident())


def device() -> Device:
    """The process's device. The first call opens the current one."""
    return _device or use(None)


def torch_device() -> torch.device:
    """The current device, with its index. Does not open it."""
    return _torch_devices.get(_index) or _torch_devices.setdefault(_index, torch.device(DEVICE_TYPE, _index))


def current_index() -> int:
    return _index


def is_open() -> bool:
    return _device is not None


def index_of(requested: DeviceLike) -> int:
    """The row of `clgen devices` that is meant. `None` and a bare "ocl" mean the current one."""
    if requested is None:
        return _index
    if isinstance(requested, int):
        return requested
    requested = torch.device(requested)
    if requested.type != DEVICE_TYPE:
        raise ValueError(f"Expected an {DEVICE_TYPE} device, but got: {requested}")
    return _index if requested.index is None else requested.index


def describe(requested: DeviceLike) -> DeviceInfo:
    """Any device's name and limits. Raises if there is no such device."""
    return find_device(index_of(requested))[0]


def select(requested: DeviceLike) -> None:
    """Makes a device the current one without opening it. Raises if another is already open."""
    global _index
    with _lock:
        index = index_of(requested)
        if index == _index:
            return
        describe(index)
        if _device is not None:
            raise UnsupportedError(
                f"This process already uses ocl:{_index}, so it cannot use ocl:{index}: a process has one OpenCL "
                f"device. To use ocl:{index} instead, call torch.ocl.set_device({index}) before making any tensor on "
                "the device (and give torch.load a map_location). To use both, start a process for each, as "
                "torchrun does."
            )
        if front:
            front.select(index)
        else:
            bare_device.install(torch_device)
        _index = index


def use(requested: DeviceLike) -> Device:
    """Opens the device that a caller has named. Raises if another is already open."""
    global _device
    if _device is not None and (requested == _torch_devices.get(_index) or index_of(requested) == _index):
        return _device
    with _lock:
        select(requested)
        if _device is None:
            guard.install()
            opened = open_device(_index, NativeDevice if front else Device)
            for block in list(_waiting):
                _waiting.pop(block)(opened)
            if isinstance(opened, NativeDevice):
                opened.hand_over()
            _device = opened
        return _device


@contextlib.contextmanager
def once_open(action: Callable[[Device], object]) -> Iterator[None]:
    """Calls `action` now if the device is open, or else when that is opened within the block."""
    block = object()
    with _lock:
        if _device is None:
            _waiting[block] = action
        else:
            action(_device)
    try:
        yield
    finally:
        _waiting.pop(block, None)
