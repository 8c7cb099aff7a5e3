"""`torch.accelerator` asks C++, whose interfaces change with each torch, and which the Python front cannot teach.

There, left alone, `synchronize` raises or, before torch 2.13, returns without waiting.
"""

from collections.abc import Callable

import torch

from clgen.selection.support import supports
from torch_bridge import ocl
from torch_bridge.device import generators, state, tensors
from torch_bridge.native import host


def _exchange_device(index: int) -> int:
    previous = ocl.current_device()
    ocl.set_device(index)
    return previous


def _restore_device(index: int) -> None:
    if not state.is_open():
        ocl.set_device(index)


def _capability(index: int) -> dict[str, set[torch.dtype]]:
    info = state.describe(index)
    return {"supported_dtypes": {key for key, dtype in tensors.DTYPES.items() if supports(info, dtype)}}


# The private functions behind the public ones, so that names which were imported earlier work too.
_REPLACEMENTS: dict[str, Callable[..., object]] = {
    "synchronizeDevice": ocl.synchronize,
    "getDeviceIndex": ocl.current_device,
    "setDeviceIndex": ocl.set_device,
    "exchangeDevice": _exchange_device,
    "maybeExchangeDevice": _restore_device,
    "isAllocatorInitialized": ocl.is_initialized,
    "emptyCache": ocl.empty_cache,
    "emptyHostCache": host.empty_host_cache,
    "getDeviceStats": ocl.memory_stats,
    "getMemoryInfo": ocl.mem_get_info,
    "resetPeakStats": ocl.reset_peak_memory_stats,
    "resetAccumulatedStats": ocl.reset_accumulated_memory_stats,
    "getStream": ocl.current_stream,
    "setStream": ocl.set_stream,
    "getDeviceCapability": _capability,
    "getDefaultGenerator": lambda index: generators.default_generator,
}


def install() -> None:
    for name, function in _REPLACEMENTS.items():
        setattr(torch._C, f"_accelerator_{name}", function)
