"""The names under which the tuning database files devices and problems."""

import functools
import hashlib

from clgen.ir.device_info import DeviceInfo
from clgen.kernels.contract import Problem, ShapeClass
from tuning_db import DeviceKey, ProblemKey


@functools.cache
def device_key(device: DeviceInfo) -> DeviceKey:
    return DeviceKey(device.name, device.driver, device.architecture)


def problem_key(problem: Problem) -> ProblemKey:
    digest = hashlib.sha256(repr(problem).encode()).hexdigest()[:24]
    return neighbour_key(problem, problem.shape_class(), digest, problem.describe())


def neighbour_key(problem: Problem, shape_class: ShapeClass, digest: str = "", description: str = "") -> ProblemKey:
    """Without a digest it is quick to make, and finds the problem's neighbours but not the problem itself."""
    return ProblemKey(
        family=problem.family,
        template_hash=problem.template_hash,
        dtype=problem.main_dtype.name,
        variant=shape_class.variant,
        sizes=tuple(max(size, 1) for size in shape_class.sizes),
        problem=digest,
        description=description,
    )
