"""OpenCL devices. Each part knows only those before it: driver, memory, commands, queue, device."""

from clgen.runtime.device import Device, open_device
from clgen.runtime.driver.discovery import list_devices
from clgen.runtime.executable import Executable
from clgen.runtime.memory import Allocation
from clgen.runtime.profiling import Marker, TracedLaunch, TracedTransfer

__all__ = [
    "Allocation",
    "Device",
    "Executable",
    "Marker",
    "TracedLaunch",
    "TracedTransfer",
    "list_devices",
    "open_device",
]
