"""The names under which the tuning database files devices and problems."""

import hashlib

from clgen.ir.device_info import DeviceInfo
from clgen.kernels.contract import Problem
from tuning_db import DeviceKey, ProblemKey


def device_key(device: DeviceInfo) -> DeviceKey:
    return DeviceKey(device.name, device.driver, device.architecture)


def problem_key(problem: Problem) -> ProblemKey:
    shape_class = problem.shape_class()
    return ProblemKey(
        family=problem.family,
        template_hash=problem.template_hash,
        dtype=problem.main_dtype.name,
        variant=shape_class.variant,
        sizes=tuple(max(size, 1) for size in shape_class.sizes),
        problem=hashlib.sha256(repr(problem).encode()).hexdigest()[:24],
        description=problem.describe(),
    )
