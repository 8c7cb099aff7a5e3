"""Which dtypes a device can compute in."""

from clgen.errors import UnsupportedError
from clgen.ir import dtypes
from clgen.ir.device_info import DeviceInfo
from clgen.ir.dtypes import DType


def supports(device: DeviceInfo, dtype: DType) -> bool:
    return device.has_float64 or dtype.real is not dtypes.float64


def require_support(device: DeviceInfo, dtype: DType) -> None:
    if not supports(device, dtype):
        raise UnsupportedError(f"{device.name} has no float64 (cl_khr_fp64), so it cannot run {dtype} kernels")
