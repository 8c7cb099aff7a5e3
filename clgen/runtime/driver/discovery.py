"""Finding the OpenCL devices, and describing each as a `DeviceInfo`."""

import dataclasses
import functools
import warnings

import pyopencl as cl

from clgen.config import config
from clgen.errors import NoDeviceError
from clgen.ir.device_info import DeviceInfo
from clgen.runtime.driver import forking, quirks, read_only_home

Found = tuple[DeviceInfo, cl.Device]

_TYPE_ORDER = ("gpu", "accelerator", "cpu")
_NO_DEVICE = """No OpenCL device was found. Install the driver for your hardware:
  NVIDIA        the usual driver; in a container, /etc/OpenCL/vendors/nvidia.icd must name libnvidia-opencl.so.1
  AMD           ROCm's OpenCL runtime (rocm-opencl-runtime), or the Adrenalin driver on Windows
  Intel         the compute runtime (intel-opencl-icd), or the graphics driver on Windows
  Arm, Qualcomm the OpenCL library that comes with the board, named in a file in /etc/OpenCL/vendors
  Mesa          mesa-opencl-icd, and set RUSTICL_ENABLE to radeonsi, iris, panfrost or llvmpipe
  any CPU       pip install "pyopencl[pocl]\""""


def list_devices() -> list[DeviceInfo]:
    """The devices that this process may use, GPUs first. Opens none of them."""
    return [info for info, _ in _visible_devices()]


def find_device(index: int) -> Found:
    """Row `index` of `list_devices`, with the driver's handle."""
    visible = _visible_devices()
    if isinstance(index, int) and 0 <= index < len(visible):
        return visible[index]
    if not _all_devices():
        raise NoDeviceError(_NO_DEVICE)
    lines = [f"There is no OpenCL device {index!r}." + (" The devices are:" if visible else "")]
    lines += [f"  {info.index}: {info.name} ({info.platform})" for info, _ in visible]
    if hidden := len(_all_devices()) - len(visible):
        lines.append(f"CLGEN_VISIBLE_DEVICES hides {hidden} of this machine's devices.")
    raise NoDeviceError("\n".join(lines))


def _visible_devices() -> list[Found]:
    chosen = config.visible_devices
    found = _all_devices()
    if chosen is not None:
        if missing := [index for index in chosen if index >= len(found)]:
            message = f"CLGEN_VISIBLE_DEVICES names device {missing[0]}, but this machine has only {len(found)}"
            warnings.warn(message, RuntimeWarning, stacklevel=3)
        found = [found[index] for index in chosen if index < len(found)]
    return [(_as_configured(info, index), device) for index, (info, device) in enumerate(found)]


def _as_configured(info: DeviceInfo, index: int) -> DeviceInfo:
    if config.matrix_units == "none":
        info = info.portable()
    elif (config.matrix_units, info.matrix_unit) == ("mma", "hopper"):
        info = dataclasses.replace(info, matrix_unit="mma")
    return dataclasses.replace(info, index=index, splits_float32=config.matrix_units in ("all", "mma"))


@functools.cache
def _all_devices() -> list[Found]:
    forking.enter_driver()
    read_only_home.redirect_caches()
    try:
        platforms = cl.get_platforms()
    except cl.Error:  # how a loader says that it has no drivers
        return []
    # A driver that is registered twice lists the same devices twice. Twin cards share one platform, and both stay.
    distinct: dict[tuple[DeviceInfo, ...], list[Found]] = {}
    for position, platform in enumerate(platforms):
        found = _platform_devices(platform, position)
        # Some drivers derive their memory sizes from what is free at the moment.
        distinct.setdefault(tuple(dataclasses.replace(info, global_memory=0, max_buffer=0) for info, _ in found), found)
    devices = [device for found in distinct.values() for device in found]
    return sorted(devices, key=lambda device: _TYPE_ORDER.index(device[0].type))


def _platform_devices(platform: cl.Platform, position: int) -> list[Found]:
    name = f"number {position}"
    try:
        name = platform.name
        return [(_describe(device), device) for device in platform.get_devices() if _is_usable(device)]
    except cl.Error as error:
        message = f"Skipping the OpenCL platform {name}, which failed to list its devices: {error}"
        warnings.warn(message, RuntimeWarning, stacklevel=2)
        return []


def _is_usable(device: cl.Device) -> bool:
    """Mesa's Clover, for one, lists devices that stop at OpenCL 1.1 and so can build none of our kernels."""
    if not (device.available and device.compiler_available) or device.version.startswith(("OpenCL 1.0", "OpenCL 1.1")):
        reason = "it is unavailable or has no compiler for OpenCL C 1.2"
    elif device.profile == "EMBEDDED_PROFILE" and "cles_khr_int64" not in device.extensions.split():
        reason = "it has no 64-bit integers (cles_khr_int64), which torch's indices are"
    else:
        return True
    warnings.warn(f"Skipping {device.name} ({device.version}): {reason}", RuntimeWarning, stacklevel=2)
    return False


def _describe(device: cl.Device) -> DeviceInfo:
    kinds = cl.device_type
    return DeviceInfo(
        name=quirks.device_name(device),
        type="cpu" if device.type & kinds.CPU else "gpu" if device.type & kinds.GPU else "accelerator",
        vendor=quirks.vendor(device),
        platform=device.platform.name.strip(),
        driver=device.driver_version.strip(),
        architecture=quirks.architecture(device),
        compute_units=quirks.compute_units(device),
        max_group_size=min(device.max_work_group_size, device.max_work_item_sizes[0]),
        local_memory=device.local_mem_size,
        global_memory=device.global_mem_size,
        max_buffer=device.max_mem_alloc_size,
        float_vector_width=quirks.float_vector_width(device),
        has_float64="cl_khr_fp64" in device.extensions.split(),
        parameter_bytes=device.max_parameter_size,
        pins_group_size=quirks.pins_group_size(device),
        matrix_unit=quirks.matrix_unit(device),
        cuts_long_loops=quirks.cuts_long_loops(device),
        has_watchdog=quirks.has_watchdog(device),
        shares_memory=quirks.shares_memory(device),
        sub_groups=quirks.sub_groups(device),
        gathers_vectors=quirks.gathers_vectors(device),
    )
