"""OpenCL's objects and functions, for compiled code that has neither its headers nor its import library."""

import ctypes
import sys

import pyopencl as cl
from pyopencl import Buffer, CommandQueue, Kernel

__all__ = ["Buffer", "CommandQueue", "Kernel", "address_of"]


def address_of(name: str) -> int:
    """The function that pyopencl calls. A preloaded library, such as Oclgrind's, comes before its own loader."""
    if sys.platform == "win32":
        function = getattr(ctypes.WinDLL("OpenCL"), name)
    else:
        function = getattr(ctypes.CDLL(None), name, None) or getattr(ctypes.CDLL(cl._cl.__file__), name)
    return ctypes.cast(function, ctypes.c_void_p).value or 0
