"""`torch.ocl`, which has the names of `torch.cuda`."""

import torch

from clgen.runtime.driver import forking
from torch_bridge.compat import guard
from torch_bridge.custom_kernels import custom_op
from torch_bridge.dispatch.fallback import FallbackWarning, fallbacks, reset_fallbacks
from torch_bridge.emulation import emulate_cuda
from torch_bridge.ocl import amp
from torch_bridge.ocl.devices import (
    current_device,
    device,
    device_count,
    device_of,
    get_device_name,
    get_device_properties,
    init,
    is_available,
    is_bf16_supported,
    is_initialized,
    set_device,
    synchronize,
)
from torch_bridge.ocl.memory import (
    empty_cache,
    get_per_process_memory_fraction,
    max_memory_allocated,
    max_memory_reserved,
    mem_get_info,
    memory_allocated,
    memory_reserved,
    memory_stats,
    memory_summary,
    reset_accumulated_memory_stats,
    reset_peak_memory_stats,
    set_per_process_memory_fraction,
)
from torch_bridge.ocl.profiling import enable_profiling, profile
from torch_bridge.ocl.random import (
    get_rng_state,
    get_rng_state_all,
    initial_seed,
    manual_seed,
    manual_seed_all,
    seed,
    seed_all,
    set_rng_state,
    set_rng_state_all,
)
from torch_bridge.ocl.streams import (
    Event,
    Stream,
    current_stream,
    default_stream,
    is_current_stream_capturing,
    set_stream,
    stream,
)
from torch_bridge.ocl.tuning import autotune, record_workload

__all__ = [
    "Event",
    "FallbackWarning",
    "Stream",
    "amp",
    "autotune",
    "current_device",
    "current_stream",
    "custom_op",
    "default_stream",
    "device",
    "device_count",
    "device_of",
    "empty_cache",
    "emulate_cuda",
    "enable_profiling",
    "fallbacks",
    "get_amp_supported_dtype",
    "get_device_name",
    "get_device_properties",
    "get_per_process_memory_fraction",
    "get_rng_state",
    "get_rng_state_all",
    "init",
    "initial_seed",
    "is_available",
    "is_bf16_supported",
    "is_current_stream_capturing",
    "is_initialized",
    "manual_seed",
    "manual_seed_all",
    "max_memory_allocated",
    "max_memory_reserved",
    "mem_get_info",
    "memory_allocated",
    "memory_reserved",
    "memory_stats",
    "memory_summary",
    "profile",
    "record_workload",
    "reset_accumulated_memory_stats",
    "reset_fallbacks",
    "reset_peak_memory_stats",
    "seed",
    "seed_all",
    "set_device",
    "set_per_process_memory_fraction",
    "set_rng_state",
    "set_rng_state_all",
    "set_stream",
    "stream",
    "synchronize",
]

_initialized = True  # without it, activation checkpointing does not restore the random state
_is_in_bad_fork = forking.is_forked  # torch.manual_seed asks


def _lazy_init() -> None:
    """torch calls this before it first uses the device. Without it, torch 2.10 imports this module for each tensor."""
    guard.install()


def get_amp_supported_dtype() -> list[torch.dtype]:
    return [torch.float16, torch.bfloat16]
