"""OpenCL devices: finding them, their memory, building kernels and launching plans."""

from clgen.runtime.device import Device, open_device
from clgen.runtime.driver.discovery import list_devices
from clgen.runtime.executable import Executable
from clgen.runtime.markers import Marker
from clgen.runtime.memory import MemoryPool
from clgen.runtime.profiling import TracedLaunch, TracedTransfer
from clgen.runtime.shelves import Allocation

__all__ = [
    "Allocation",
    "Device",
    "Executable",
    "Marker",
    "MemoryPool",
    "TracedLaunch",
    "TracedTransfer",
    "list_devices",
    "open_device",
]
