"""The driver's errors as our own, so that no caller needs to know pyopencl.

Any allocation can fail, a kernel's scratch included. So a framework does not translate exhaustion call by call: it
replaces the two classes here with subclasses that are also its own error.
"""

import functools
from collections.abc import Callable
from typing import ParamSpec, TypeVar

import pyopencl as cl

from clgen.errors import ClgenError, DeviceLimitError, OutOfMemoryError

out_of_memory: type[OutOfMemoryError] = OutOfMemoryError
buffer_too_large: type[DeviceLimitError] = DeviceLimitError
exhaustion_codes = {cl.status_code.MEM_OBJECT_ALLOCATION_FAILURE, cl.status_code.OUT_OF_HOST_MEMORY}  # a device may add

DEVICE_FAILED = "The OpenCL device failed, perhaps in a kernel launched earlier"

Parameters = ParamSpec("Parameters")
Result = TypeVar("Result")


def driver_error(code: int, what: str) -> ClgenError:
    kind = out_of_memory if code in exhaustion_codes else ClgenError
    return kind(f"{what}: {cl.status_code.to_string(code, 'error %d')}")  # type: ignore[operator]


def reports_driver_errors(function: Callable[Parameters, Result]) -> Callable[Parameters, Result]:
    """For calls that wait or transfer, which is where a kernel's crash or a reset of the device comes to light."""

    @functools.wraps(function)
    def wrapper(*arguments: Parameters.args, **keywords: Parameters.kwargs) -> Result:
        try:
            return function(*arguments, **keywords)
        except cl.Error as error:
            raise driver_error(error.code, DEVICE_FAILED) from error

    return wrapper
