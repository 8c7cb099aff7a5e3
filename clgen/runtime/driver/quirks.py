"""Where drivers differ from the specification or from each other, each with its reason."""

import contextlib
import ctypes
import platform
import re
from typing import Any

import pyopencl as cl

from clgen.ir import targets
from clgen.ir.device_info import DeviceInfo
from clgen.runtime.driver import handles

_VENDOR_PATTERNS = {
    "nvidia": r"nvidia",
    "amd": r"advanced micro devices|amd\b",
    "intel": r"intel",
    "arm": r"\barm\b",
    "qualcomm": r"qualcomm",
    "apple": r"apple",
}
_POCL = "Portable Computing Language"
_WITHOUT_TENSOR_CORES = re.compile(
    r"\b(GTX|MX ?\d+|T\d{3,4})\b"
)  # Turing cards that run `mma.sync` slowly without them
_SUB_GROUP_SIZES_INTEL, _IP_VERSION_INTEL, _EUS_PER_SUB_SLICE_INTEL = 0x4108, 0x4250, 0x4254
# By the first version of each.
_INTEL_ARCHITECTURES = {
    (9, 0): "gen9", (11, 0): "gen11", (12, 0): "xe-lp", (12, 50): "xe-hp", (12, 55): "xe-hpg", (12, 60): "xe-hpc",
    (12, 70): "xe-lpg", (20, 0): "xe2", (30, 0): "xe3",
}  # fmt: skip
_SOURCE_OPTION = re.compile(r"/\* clgen_build_option (-cl-[\w-]+) \*/")


def vendor(device: cl.Device) -> str:
    """One name for each maker, whose drivers spell it in several ways."""
    text = device.vendor.strip()
    return next((name for name, pattern in _VENDOR_PATTERNS.items() if re.search(pattern, text, re.IGNORECASE)), text)


def device_name(device: cl.Device) -> str:
    """AMD's drivers give the chip's code as the name, and the card's name through an extension."""
    name = device.name.strip()
    board = _extension_value(device, "cl_amd_device_attribute_query", "BOARD_NAME_AMD")
    if isinstance(board, str) and board.strip() and device.type & cl.device_type.GPU:
        return f"{board.strip()} ({name})"
    return name


def architecture(device: cl.Device) -> str:
    """A name shared by devices that run well on the same settings, or "" when there is no telling."""
    if device.type & cl.device_type.CPU:
        # On a CPU the compiler matters more than the processor's maker.
        platform_name = device.platform.name.lower().replace(_POCL.lower(), "pocl")
        runtime = next((name for name in ("pocl", "intel", "rusticl", "apple") if name in platform_name), None)
        return f"cpu-{runtime}-simd{float_vector_width(device)}" if runtime else ""
    major = _extension_value(device, "cl_nv_device_attribute_query", "COMPUTE_CAPABILITY_MAJOR_NV")
    minor = _extension_value(device, "cl_nv_device_attribute_query", "COMPUTE_CAPABILITY_MINOR_NV")
    if major is not None and minor is not None:
        return f"nvidia-sm_{major}{minor}"
    if chip := re.search(r"\bgfx[0-9a-f]+", device.name):
        return f"amd-{chip[0]}"
    if version := _intel_attribute(device, _IP_VERSION_INTEL):
        if not version >> 22:  # an older driver's layout, whose minor numbers mean something else
            return f"intel-gen{version >> 16}.{version >> 8 & 0xFF}"
        names = [name for first, name in _INTEL_ARCHITECTURES.items() if first <= (version >> 22, version >> 14 & 0xFF)]
        return f"intel-{names[-1]}" if names else ""
    return ""


def compute_units(device: cl.Device) -> int:
    """Intel's driver counts execution units, of which 8 or 16 share a work-group's local memory."""
    if not (device.type & cl.device_type.GPU and device.platform.name.startswith("Intel")):
        return device.max_compute_units
    return max(device.max_compute_units // (_intel_attribute(device, _EUS_PER_SUB_SLICE_INTEL) or 8), 1)


def has_watchdog(device: cl.Device) -> bool:
    """Only NVIDIA's driver tells. Windows has one for every GPU that can drive a display, and so do Linux's drivers."""
    timeout = _extension_value(device, "cl_nv_device_attribute_query", "KERNEL_EXEC_TIMEOUT_NV")
    return bool(device.type & cl.device_type.GPU if timeout is None else timeout)


def finish_returns_early(device: cl.Device) -> bool:
    """In Mesa 22.3, rusticl's clFinish can return before work that was flushed earlier has ended."""
    return bool(device.platform.name == "rusticl")


def shares_memory(device: cl.Device) -> bool:
    with contextlib.suppress(cl.Error):  # OpenCL 2 has deprecated the query
        return bool(device.type & cl.device_type.CPU or device.host_unified_memory)
    return False


def float_vector_width(device: cl.Device) -> int:
    """Intel's CPU runtime prefers scalars, which it vectorises over work-items, so its registers' width counts."""
    preferred: int = device.preferred_vector_width_float
    return device.native_vector_width_float if preferred == 1 and device.type & cl.device_type.CPU else preferred


def matrix_unit(device: cl.Device) -> str:
    maker, chip = _own_driver(device), architecture(device).partition("-")[2]
    if maker == "nvidia":
        return "" if _WITHOUT_TENSOR_CORES.search(device.name) else targets.nvidia_unit(int(chip.removeprefix("sm_")))
    if maker == "amd":
        return targets.amd_unit(chip)
    if "cl_intel_subgroup_matrix_multiply_accumulate" in device.extensions.split():
        return {8: "dpas8", 16: "dpas16"}.get(min(_intel_sub_group_sizes(device), default=0), "")
    return ""


def sub_groups(device: cl.Device) -> str:
    has_intels = "cl_intel_subgroups" in device.extensions.split() and device.platform.name.startswith("Intel")
    return _own_driver(device) or ("intel" if has_intels and 16 in _intel_sub_group_sizes(device) else "")


def _own_driver(device: cl.Device) -> str:
    """Only the makers' own drivers take inline PTX and AMD's builtins."""
    maker = architecture(device).partition("-")[0]
    return maker if maker in ("nvidia", "amd") and device.platform.name.startswith(maker.upper()) else ""


def _intel_sub_group_sizes(device: cl.Device) -> list[int]:
    return [size for size in _query(device, _SUB_GROUP_SIZES_INTEL, ctypes.c_size_t * 16) if size]


def _intel_attribute(device: cl.Device, name: int) -> int:
    is_offered = "cl_intel_device_attribute_query" in device.extensions.split()
    return _query(device, name, ctypes.c_uint32 * 1)[0] if is_offered else 0


def _query(device: cl.Device, name: int, kind: Any) -> list[int]:
    """For those that pyopencl does not know. A driver that refuses one leaves the zeros."""
    values, query = kind(), ctypes.CFUNCTYPE(ctypes.c_int32)(handles.address_of("clGetDeviceInfo"))
    query(ctypes.c_void_p(device.int_ptr), name, ctypes.c_size_t(ctypes.sizeof(values)), values, None)
    return list(values)


def pins_group_size(device: cl.Device) -> bool:
    """`reqd_work_group_size` slows Adreno down. Elsewhere it helps, and AMD needs it above 256."""
    return vendor(device) != "qualcomm"


def gathers_vectors(device: cl.Device) -> bool:
    """Intel's CPU runtime vectorises over work-items, and so has to gather the lanes of a kernel's own vectors."""
    return architecture(device).startswith("cpu-intel")


def has_clock(device: cl.Device) -> bool:
    """In Mesa 22.3, rusticl numbers an event's stages in place of timing them, and says so by a resolution of 0."""
    return bool(device.profiling_timer_resolution)


def cuts_long_loops(device: cl.Device) -> bool:
    """llvmpipe gives all the loops of a work-item 65,535 iterations between them."""
    return _is_llvmpipe(device)


def build_options(device: cl.Device, info: DeviceInfo) -> str:
    # An "OpenCL 3.0" driver need not know any later C than 1.2. Without -w, PoCL counts warnings on stderr.
    options = "-cl-std=CL1.2 -w"
    # By default, division may be 2.5 ulp off and sqrt 3; asking for better where it is not offered fails the build.
    if device.single_fp_config & cl.device_fp_config.CORRECTLY_ROUNDED_DIVIDE_SQRT:
        options += " -cl-fp32-correctly-rounded-divide-sqrt"
    else:
        options += " -DCLGEN_INEXACT_DIVISION"
    # templates/functions/storage.mako has the reasons for these.
    is_ampere = info.matrix_unit in ("hopper", "mma", "mma_geforce")
    return options + " -DCLGEN_AMPERE" * is_ampere + " -DCLGEN_POCL" * (info.platform == _POCL)


def source_options(source_text: str) -> list[str]:
    """Those that one kernel needs. Only an option gives a kernel Intel's larger register file."""
    return _SOURCE_OPTION.findall(source_text)


def keeps_own_build_cache(info: DeviceInfo) -> bool:
    """NVIDIA's binary is only PTX, and asking PoCL for a binary compiles extra code. Both cache builds themselves."""
    return _is_nvidia_driver(info) or info.platform == _POCL


def kernel_group_limit(kernel: cl.Kernel, device: cl.Device, info: DeviceInfo) -> int:
    """The largest work-group of a built kernel, which can be below the device's."""
    query = cl.kernel_work_group_info
    # NVIDIA reports 256 for every kernel, although it fits the registers to a required group size.
    if _is_nvidia_driver(info) and kernel.get_work_group_info(query.COMPILE_WORK_GROUP_SIZE, device)[0]:
        return info.max_group_size
    if _is_llvmpipe(info):  # it reports 32 for every kernel, and runs any size
        return info.max_group_size
    return min(info.max_group_size, kernel.get_work_group_info(query.WORK_GROUP_SIZE, device))


def kernel_local_memory(kernel: cl.Kernel, device: cl.Device, info: DeviceInfo) -> int:
    """The bytes of local memory that count against the device's limit."""
    # NVIDIA runs kernels with more than the 48 KiB that it reports, and its compiler refuses what does not fit.
    # llvmpipe counts every array twice.
    if _is_nvidia_driver(info) or _is_llvmpipe(info):
        return 0
    return kernel.get_work_group_info(cl.kernel_work_group_info.LOCAL_MEM_SIZE, device)


def nanoseconds_per_tick(info: DeviceInfo) -> float:
    """On Apple's own processors, event times count a 24 MHz clock instead of nanoseconds."""
    return 125 / 3 if info.platform == "Apple" and platform.machine() == "arm64" else 1.0


def is_out_of_memory(error: cl.Error) -> bool:
    """Drivers disagree on the code for a failed allocation."""
    codes = cl.status_code
    return error.code in (codes.MEM_OBJECT_ALLOCATION_FAILURE, codes.OUT_OF_RESOURCES, codes.OUT_OF_HOST_MEMORY)


def reports_exhaustion_late(info: DeviceInfo) -> bool:
    """Intel's driver makes buffers resident at a launch or flush. From others, OUT_OF_RESOURCES there is a crash."""
    return info.platform.startswith("Intel") and not info.is_cpu


def _is_nvidia_driver(info: DeviceInfo) -> bool:
    return info.platform.startswith("NVIDIA")


def _is_llvmpipe(device: cl.Device | DeviceInfo) -> bool:
    return device.name.startswith("llvmpipe")


def _extension_value(device: cl.Device, extension: str, name: str) -> object:
    """Drivers advertise an extension and still refuse some of its queries."""
    if extension not in device.extensions.split():
        return None
    try:
        return device.get_info(getattr(cl.device_info, name))
    except (cl.Error, AttributeError):
        return None
