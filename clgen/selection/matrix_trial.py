"""The trial that each kind of kernel with a vendor's instructions passes on a device before its first use.

Most matrix units have never run on a card of ours, and an update may change what a driver accepts. The trial runs in
a child process, since a compiler may crash or hang. Its data are random, so any element in a wrong place shows.
"""

import hashlib
import warnings
from collections.abc import Iterator
from dataclasses import replace
from functools import cache

from clgen.children.process import Child, ChildLost
from clgen.errors import BuildError, ClgenError, DeviceLimitError
from clgen.ir import dtypes
from clgen.ir.device_info import DeviceInfo
from clgen.ir.dtypes import DType
from clgen.ir.layout import Operand
from clgen.ir.plan import Plan
from clgen.kernels.attention import AttentionBackwardProblem, AttentionProblem
from clgen.kernels.contract import Problem
from clgen.kernels.gemm import GemmProblem
from clgen.kernels.gemm.examples import dense, in_eight_bits, in_four_even_bits, with_weight
from clgen.kernels.matrix_units import uses_matrix_units
from clgen.kernels.product.prologue import Prologue
from clgen.kernels.space import Settings
from clgen.kernels.sub_groups import uses_sub_groups
from clgen.runtime import open_device
from clgen.runtime.driver import disk_cache
from clgen.selection.trial import Trial

DEADLINE_SECONDS = 120.0
# Small enough for any device, and with several warps, fragments and steps.
_SETTINGS: dict[tuple[str, str], Settings] = {
    ("gemm", "matrix"): {"teams_down": 1, "teams_across": 1, "team_columns": 64, "stages": 3, "groups_per_unit": 0},
    ("attention", "warpgroups"): {"warps": 4, "fragments_down": 1, "tile_columns": 64},
    ("attention", "fragments"): {"warps": 4, "fragments_down": 1, "tile_columns": 32},
}


class Service:
    """The child's part."""

    def check(self, device_index: int, problem: Problem, plan: Plan) -> str | None:
        device = open_device(device_index)
        return Trial(device, problem).check(device.prepare(plan))


def passes_trial(device: DeviceInfo, problem: Problem, settings: Settings) -> bool:
    """Warns, once, if such kernels do not build or are wrong. Portable ones need no trial."""
    if uses_sub_groups(settings):
        return _passes(device, "sub-groups", dtypes.float32, "", "")
    if not uses_matrix_units(settings):
        return True
    family = "attention" if problem.family == "attention" else "gemm"
    return _passes(device, family, problem.main_dtype, str(settings["algorithm"]), str(settings.get("arithmetic", "")))


def cases(
    device: DeviceInfo, family: str, dtype: DType, algorithm: str, arithmetic: str
) -> Iterator[tuple[Problem, Plan]]:
    """Between them they use every function of the unit that such kernels call, and every direction of loading."""
    settings = {"algorithm": algorithm, **_SETTINGS.get((family, algorithm), {})}
    if family == "attention":
        each, mask = Operand.dense(dtype, (1, 1, 72, 80)), Operand.dense(dtypes.bool_, (1, 1, 72, 72))
        forward = AttentionProblem(each, each, each, each, mask, causal=True, dropout=True)
        problems: list[Problem] = [forward, AttentionBackwardProblem.of(forward)]
    elif algorithm == "matrix_vector":
        layer = dense(dtype, 2, 37, 320, "NT")
        problems = [with_weight(layer, weight) for weight in (in_four_even_bits, _scaled_in_float16)]
        knobs = {"group_size": 64, "depth_lanes": 8, "groups_per_unit": 0, "lines": 2, "run_width": 32}
        settings |= {**knobs, "arithmetic": arithmetic}
    else:
        output = Operand.dense(dtypes.int32 if dtype.is_integer else dtype, (80, 96))
        problems = [
            GemmProblem(Operand.dense(dtype, (80, 144), left), Operand.dense(dtype, (144, 96), right), output)
            for left, right in (((0, 1), (1, 0)), ((1, 0), (0, 1)))
        ]
        problems = [replace(each, precision="tf32" if arithmetic == "tf32" else "full") for each in problems]  # type: ignore[type-var]
        settings["arithmetic"] = arithmetic
        if algorithm == "fragments":
            knobs = {"warps_down": 4, "warps_across": 2, "warp_rows": 32, "warp_columns": 32, "step_bytes": 64}
            if device.matrix_unit == "mfma":  # whose wavefronts are twice as wide
                knobs["warps_down"] = 2
            settings |= {**knobs, "stages": 2, "groups_per_unit": 0}
    return ((problem, problem.plan(settings, device)) for problem in problems)


def _scaled_in_float16(dtype: DType, outputs: int, inputs: int) -> Prologue:
    weight = in_eight_bits(dtypes.float16, outputs, inputs)
    return replace(weight, dtype=dtype, value=weight.value.cast(dtypes.float16).cast(dtype))


def _in_sub_groups(device: DeviceInfo) -> Iterator[tuple[Problem, Plan]]:
    """Each result is summed over all the lanes."""
    left, right, output = (Operand.dense(dtypes.float32, shape) for shape in ((9, 512), (512, 1), (9, 1)))
    problem = GemmProblem(left, right, output)
    knobs = {"group_size": 64, "depth_lanes": 64, "groups_per_unit": 0}
    yield problem, problem.plan({"algorithm": "matrix_vector", "exchange": "sub_group", **knobs}, device)


@cache
def _passes(device: DeviceInfo, family: str, dtype: DType, algorithm: str, arithmetic: str) -> bool:
    planned = list(cases(device, family, dtype, algorithm, arithmetic) if algorithm else _in_sub_groups(device))
    sources = [launch.source.text for _, plan in planned for launch in plan.launches]
    key = hashlib.sha256("\0".join([device.name, device.platform, device.driver, *sources]).encode()).hexdigest()
    if (fault := disk_cache.load_verdict(key)) is None:
        fault, is_final = _try(device, planned)
        if is_final:
            disk_cache.store_verdict(key, fault)
    if fault:
        message = f"The instructions of {device.name} failed their trial for {family} in {dtype}, so slower, portable"
        warnings.warn(f"{message} kernels run: {fault}", RuntimeWarning, stacklevel=2)
    return not fault


def _try(device: DeviceInfo, planned: list[tuple[Problem, Plan]]) -> tuple[str, bool]:
    """The fault, if any, and whether the kernels are to blame for it."""
    child = Child(f"{__name__}:Service")
    try:
        child.start()
        faults = (child.call(DEADLINE_SECONDS, "check", device.index, *case) for case in planned)
        return next(filter(None, faults), ""), True
    except ChildLost as error:
        return str(error), error.status is not None
    except (ClgenError, OSError) as error:
        return str(error), isinstance(error, BuildError | DeviceLimitError)
    finally:
        child.close()
