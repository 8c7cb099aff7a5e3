"""Memory statistics, in bytes. A device that this process has not opened has none in use."""

from clgen.ir.byte_counts import format_bytes
from clgen.runtime.memory import Statistics
from torch_bridge.device import state
from torch_bridge.device.state import DeviceLike
from torch_bridge.ocl.devices import is_in_use


def _statistics(device: DeviceLike) -> Statistics:
    return state.device().memory.statistics() if is_in_use(device) else Statistics()


def memory_allocated(device: DeviceLike = None) -> int:
    """The memory that tensors hold."""
    return _statistics(device).allocated


def max_memory_allocated(device: DeviceLike = None) -> int:
    return _statistics(device).peak_allocated


def memory_reserved(device: DeviceLike = None) -> int:
    """The memory that tensors hold, and that which is kept for reuse."""
    return _statistics(device).reserved


def max_memory_reserved(device: DeviceLike = None) -> int:
    return _statistics(device).peak_reserved


def memory_stats(device: DeviceLike = None) -> dict[str, int]:
    counts = _statistics(device)
    return {
        "active_bytes.all.current": memory_allocated(device),
        "active_bytes.all.peak": max_memory_allocated(device),
        "allocated_bytes.all.current": memory_allocated(device),
        "allocated_bytes.all.peak": max_memory_allocated(device),
        "num_alloc_retries": counts.retries,
        "num_device_alloc": counts.created,
        "num_device_free": counts.released,
        "num_ooms": counts.failures,
        "reserved_bytes.all.current": memory_reserved(device),
        "reserved_bytes.all.peak": max_memory_reserved(device),
    }


def memory_summary(device: DeviceLike = None, abbreviated: bool = False) -> str:
    """`memory_stats` as text."""
    lines = [f"Memory of {state.describe(device).name}"]
    for name, value in memory_stats(device).items():
        if not (abbreviated and name.startswith(("active", "num"))):
            lines.append(f"  {name:28}{format_bytes(value) if 'bytes' in name else value:>12}")
    return "\n".join(lines)


def mem_get_info(device: DeviceLike = None) -> tuple[int, int]:
    """Free and total memory. OpenCL does not tell what other processes use, so that counts as free."""
    total = state.describe(device).global_memory
    return total - memory_reserved(device), total


def reset_peak_memory_stats(device: DeviceLike = None) -> None:
    if is_in_use(device):
        state.device().memory.reset_peaks()


def reset_accumulated_memory_stats(device: DeviceLike = None) -> None:
    if is_in_use(device):
        state.device().memory.reset_counts()


def set_per_process_memory_fraction(fraction: float, device: DeviceLike = None) -> None:
    """Limits the memory that this process reserves from now on. Opens the device."""
    if not 0 <= fraction <= 1:
        raise ValueError(f"The fraction of memory must be from 0 to 1, not {fraction}")
    opened = state.use(device)
    opened.memory.set_limit(round(fraction * opened.info.global_memory))
    if memory_reserved() > opened.memory.limit:
        empty_cache()


def get_per_process_memory_fraction(device: DeviceLike = None) -> float:
    return state.device().memory.limit / state.device().info.global_memory if is_in_use(device) else 1.0


def empty_cache() -> None:
    """Gives the memory that is kept for reuse back to the driver."""
    if state.is_open():
        state.device().memory.empty_cache()
