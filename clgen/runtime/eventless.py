"""Enqueueing a kernel without an event. pyopencl always asks for one, which costs NVIDIA's driver a microsecond."""

import ctypes
from collections.abc import Callable, Sequence
from typing import Any

import pyopencl as cl


def _find_enqueue() -> Callable[..., int] | None:
    """Looks where the linker does for pyopencl: a preloaded library comes first. Windows has no such search."""
    for library in (None, cl._cl.__file__):
        try:
            return ctypes.PyDLL(library).clEnqueueNDRangeKernel  # keeps other threads out, as pyopencl does
        except (AttributeError, OSError, TypeError):
            continue
    return None


enqueue = _find_enqueue()


def arguments(queue: cl.CommandQueue, kernel: cl.Kernel, *sizes: Sequence[int]) -> tuple[Any, ...] | None:
    """Those of `enqueue`, given the global and the local size. The caller keeps the queue and the kernel alive."""
    if enqueue is None:
        return None
    handles = (ctypes.c_void_p.from_param(each.int_ptr) for each in (queue, kernel))
    arrays = (ctypes.byref((ctypes.c_size_t * len(size))(*size)) for size in sizes)
    return *handles, len(sizes[0]), None, *arrays, 0, None, None
