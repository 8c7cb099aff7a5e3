"""Generates OpenCL kernels, tunes them on your device, and keeps the best.

The names in `__all__` are public; every submodule is internal. Importing this package opens no device.
"""

import importlib
from typing import TYPE_CHECKING, Any

from clgen.config import config
from clgen.errors import (
    BuildError,
    ClgenError,
    DeviceLimitError,
    NoDeviceError,
    OutOfMemoryError,
    ProblemError,
    UnsupportedError,
    VerificationError,
)
from clgen.ir.device_info import DeviceInfo

if TYPE_CHECKING:
    from clgen.custom import Kernel, Tuning
    from clgen.runtime import list_devices

    __version__: str

__all__ = [
    "BuildError",
    "ClgenError",
    "DeviceInfo",
    "DeviceLimitError",
    "Kernel",
    "NoDeviceError",
    "OutOfMemoryError",
    "ProblemError",
    "Tuning",
    "UnsupportedError",
    "VerificationError",
    "__version__",
    "config",
    "list_devices",
]

# These bring in numpy, Mako and pyopencl, so they load when they are first named.
_LAZY = {"Kernel": "clgen.custom", "Tuning": "clgen.custom", "list_devices": "clgen.runtime"}

if not TYPE_CHECKING:  # a type checker would take any misspelt name for an attribute

    def __getattr__(name: str) -> Any:
        if name == "__version__":
            return importlib.import_module("importlib.metadata").version("clgen-torch")
        if name in _LAZY:
            return getattr(importlib.import_module(_LAZY[name]), name)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return list(__all__)
