"""Listing, choosing and waiting for devices."""

import contextlib
import dataclasses
import itertools
from collections.abc import Iterator

import torch

from clgen.ir.device_info import DeviceInfo
from clgen.runtime import list_devices
from torch_bridge.device import state
from torch_bridge.device.state import DeviceLike


class DeviceProperties(DeviceInfo):
    """A row of `clgen devices`, which also answers to the names that `torch.cuda` uses."""

    @property
    def total_memory(self) -> int:
        return self.global_memory

    @property
    def multi_processor_count(self) -> int:
        return self.compute_units


def is_available() -> bool:
    return device_count() > 0


def is_initialized() -> bool:
    """Whether this process has opened its device."""
    return state.is_open()


def init() -> None:
    """Opens the current device, as its first tensor would."""
    state.device()


def device_count() -> int:
    return len(list_devices())


def peer_count() -> int:
    """How many of the first devices are of one kind, so that a job for "all GPUs" takes in no CPU runtime."""
    kinds = [(info.type, info.platform) for info in list_devices()]
    return len(list(itertools.takewhile(lambda kind: kind == kinds[0], kinds)))


def is_bf16_supported(including_emulation: bool = True) -> bool:
    """bfloat16 works on every device, but is computed in float32."""
    return including_emulation


def get_device_properties(device: DeviceLike = None) -> DeviceProperties:
    return DeviceProperties(**dataclasses.asdict(state.describe(device)))


def get_device_name(device: DeviceLike = None) -> str:
    return state.describe(device).name


def current_device() -> int:
    return state.current_index()


def set_device(device: DeviceLike) -> None:
    """Chooses what a bare "ocl" means. As in `torch.cuda`, a negative index changes nothing."""
    if state.index_of(device) >= 0:
        state.describe(device)
        state.select(device)


@contextlib.contextmanager
def device(device: DeviceLike) -> Iterator[None]:
    """Chooses the device within a `with` block. If the block uses it, it stays the process's device."""
    previous = current_device()
    set_device(device)
    try:
        yield
    finally:
        if not state.is_open():
            state.select(previous)


def device_of(obj: torch.Tensor | torch.UntypedStorage) -> contextlib.AbstractContextManager[None]:
    """As `device`, for the device that holds `obj`. Does nothing if that is not an OpenCL device."""
    return device(obj.device if obj.device.type == state.DEVICE_TYPE else -1)


def is_in_use(device: DeviceLike) -> bool:
    """Whether this is the device that the process has opened. Raises if there is no such device."""
    if state.index_of(device) == state.current_index():
        return state.is_open()
    state.describe(device)
    return False


def synchronize(device: DeviceLike = None) -> None:
    """Waits for all work on the device."""
    if is_in_use(device):
        state.device().synchronize()
