"""The trial that a device's matrix units pass before they are used: a driver's update may change what it accepts."""

import warnings
from functools import cache

from clgen.errors import BuildError, DeviceLimitError
from clgen.ir import dtypes
from clgen.ir.layout import Operand
from clgen.kernels.gemm import GemmProblem
from clgen.kernels.product.matrix import Teams
from clgen.runtime import Device
from clgen.selection.trial import Trial


@cache
def matrix_units_work(device: Device) -> bool:
    """One product, which uses every part of a unit's template. Warns, once, if it does not build or is wrong."""
    shapes = (72, 136), (136, 88), (72, 88)
    left, right, output = (Operand.dense(dtypes.bfloat16, shape) for shape in shapes)
    problem = GemmProblem(left, right, output)
    try:
        executable = device.prepare(problem.plan(Teams("bf16", 1, 1, 64, 3, 0).settings(), device.info))
        fault = Trial(device, problem).check(executable)
    except (BuildError, DeviceLimitError) as error:
        fault = str(error)
    if fault:
        message = f"The matrix units of {device.info.name} failed a trial, so slower, portable kernels run: {fault}"
        warnings.warn(message, RuntimeWarning, stacklevel=2)
    return not fault
