"""The sizes of work-groups and vectors, and the thresholds, that the families' spaces and defaults share."""

from clgen.ir.device_info import DeviceInfo
from clgen.ir.dtypes import DType
from clgen.ir.layout import ALIGNMENT, previous_power_of_two
from clgen.kernels.space import powers_of_two

SMALL = 2**14  # elements; below this a launch costs more than its work, so what counts is sharing builds
BUSY_UNIT = 1024  # the work-items that a GPU's compute unit needs to hide the latency of memory
WARP = 32  # the work-items that a GPU runs in step
_CACHE_LINE = 64  # bytes


def group_sizes(device: DeviceInfo) -> tuple[int, ...]:
    return powers_of_two(WARP, min(device.max_group_size, 512))


def cooperating_group_sizes(device: DeviceInfo) -> tuple[int, ...]:
    """For kernels with many barriers, at each of which a CPU has to go through the whole group."""
    return powers_of_two(1 if device.is_cpu else WARP, min(device.max_group_size, 512))


def group_size_up_to(device: DeviceInfo, wanted: int) -> int:
    return previous_power_of_two(min(device.max_group_size, wanted))


def default_group_size(device: DeviceInfo) -> int:
    return group_size_up_to(device, 64 if device.is_cpu else 256)


def streaming_width(device: DeviceInfo, dtype: DType) -> int:
    """The elements that a work-item best moves at once. A CPU thread takes a whole cache line at a time."""
    return min((_CACHE_LINE if device.is_cpu else ALIGNMENT) // dtype.itemsize, 16)


def register_floats(device: DeviceInfo) -> int:
    """The float32 values in a CPU's widest vector."""
    return previous_power_of_two(min(max(device.float_vector_width, 4), 16))
