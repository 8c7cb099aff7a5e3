"""`torch.cuda` leads to `torch.ocl`."""

import collections
from collections.abc import Callable
from typing import Any, NoReturn

import torch
import torch.cuda.nvtx

from torch_bridge.compat import cuda
from torch_bridge.compat.stand_in import stand_in
from torch_bridge.device import generators, state
from torch_bridge.device.aliases import translated, translating
from torch_bridge.emulation.callers import for_programs
from torch_bridge.ocl import devices, memory, random, streams

# Programs compare it with 8 to learn whether they may use bfloat16, which works on every device.
_CAPABILITY = (8, 0)

_ALIKE = {
    devices: "current_device device_of get_device_name init is_bf16_supported set_device synchronize",
    memory: """
        empty_cache get_per_process_memory_fraction max_memory_allocated max_memory_reserved mem_get_info
        memory_allocated memory_reserved memory_stats memory_summary reset_accumulated_memory_stats
        reset_peak_memory_stats set_per_process_memory_fraction
    """,
    random: """
        get_rng_state get_rng_state_all initial_seed manual_seed manual_seed_all seed seed_all set_rng_state
        set_rng_state_all
    """,
    streams: "current_stream default_stream is_current_stream_capturing set_stream stream",
}
_OLDER_NAMES = {
    "max_memory_cached": "max_memory_reserved",
    "memory_cached": "memory_reserved",
    "reset_max_memory_allocated": "reset_peak_memory_stats",
    "reset_max_memory_cached": "reset_peak_memory_stats",
}
_NO_COUNTERPART = """
    CUDAGraph ExternalStream MemPool clock_rate cudart graph graph_pool_handle make_graphed_callables memory_usage
    power_draw temperature utilization
"""


class _Properties(devices.DeviceProperties):
    major, minor = _CAPABILITY


class _Device:
    """A class, because torch tests for its instances."""

    def __init__(self, device: Any) -> None:
        self.idx = state.index_of(translated(device))

    def __enter__(self) -> None:
        self._block = devices.device(self.idx)
        self._block.__enter__()

    def __exit__(self, *exception: Any) -> None:
        self._block.__exit__(*exception)


def _properties(device: Any = None) -> _Properties:
    return _Properties(**vars(devices.get_device_properties(translated(device))))


def _refusal(name: str) -> RuntimeError:
    return RuntimeError(f"{name} needs a real CUDA device, and has no counterpart on ocl, where this program runs")


def _refusing(name: str) -> Callable[..., NoReturn]:
    def refuse(*arguments: Any, **keywords: Any) -> NoReturn:
        raise _refusal(f"torch.cuda.{name}")

    return refuse


def _refuse_to_start() -> NoReturn:
    frame = cuda.frame_at(1)
    raise _refusal(f"A call in {cuda.module_of(frame)}.{frame.f_code.co_qualname}, line {frame.f_lineno},")


def _do_nothing(*arguments: Any, **keywords: Any) -> None:
    pass


def install() -> None:
    names: dict[str, Any] = {
        name: translating(getattr(module, name)) for module, listed in _ALIKE.items() for name in listed.split()
    }
    names |= {old: names[new] for old, new in _OLDER_NAMES.items()}
    names |= {
        "Event": streams.Event,
        "Stream": stand_in(streams.Stream, translating(streams.Stream)),
        "can_device_access_peer": lambda device, peer_device: False,
        "default_generators": collections.defaultdict(lambda: generators.default_generator),
        "device": _Device,
        "device_count": for_programs(devices.peer_count, lambda: 0),
        "get_device_capability": lambda device=None: _CAPABILITY,
        "get_device_properties": _properties,
        "ipc_collect": _do_nothing,
        "is_available": for_programs(devices.is_available, lambda: False),
        "is_initialized": for_programs(devices.is_initialized, lambda: False),
    }
    for name in _NO_COUNTERPART.split():
        original = getattr(torch.cuda, name)
        names[name] = stand_in(original, _refusing(name)) if isinstance(original, type) else _refusing(name)
    vars(torch.cuda).update(names)
    for module in (torch.cuda.memory, torch.cuda.random):
        vars(module).update({name: names[name] for name in names.keys() & module.__all__})
    marks = "mark", "range_end", "range_pop", "range_push", "range_start"  # only NVIDIA's profiler reads them
    vars(torch.cuda.nvtx).update(dict.fromkeys(marks, _do_nothing))
    cuda.before_starting(_refuse_to_start)
