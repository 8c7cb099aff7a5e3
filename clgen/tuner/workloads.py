"""What is tuned: the families' typical problems, or those that a program has recorded."""

from collections.abc import Sequence

from clgen import kernels
from clgen.errors import ProblemError, UnsupportedError
from clgen.ir import dtypes
from clgen.ir.device_info import DeviceInfo
from clgen.kernels.contract import Problem
from clgen.selection.cost import cost
from clgen.tuner.workload_file import read_workload


def standard_workload(
    device: DeviceInfo, family_names: Sequence[str] = (), dtype_names: Sequence[str] = ()
) -> list[tuple[Problem, int]]:
    """The families' typical problems, in those of the dtypes that each supports, with one call each.

    No names mean the main families, and float32.
    """
    family_names = family_names or kernels.MAIN_FAMILY_NAMES
    families = [kernels.family(name) for name in family_names]
    workload = []
    for dtype in map(dtypes.by_name, dtype_names or ["float32"]):
        if dtype.real is dtypes.float64 and not device.has_float64:
            raise UnsupportedError(f"{device.name} has no float64 (cl_khr_fp64), so {dtype} cannot be tuned")
        able = [family for family in families if dtype in family.dtypes]
        if not able:
            raise UnsupportedError(f"there are no {dtype} kernels in {', '.join(family_names)}")
        workload += [(problem, 1) for family in able for problem in family.workloads(dtype, device)]
    return workload


def recorded_workload(path: str, family_names: Sequence[str], dtype_names: Sequence[str]) -> list[tuple[Problem, int]]:
    """A file's problems of these families and dtypes, heaviest first. No names mean all."""
    families = [kernels.family(name).name for name in family_names]
    wanted = [dtypes.by_name(name) for name in dtype_names]
    recorded = read_workload(path)
    if not recorded:
        raise ProblemError(f"{path} holds no problems; record a program that runs operators on the ocl device")
    chosen = [
        (problem, calls)
        for problem, calls in recorded
        if (not families or problem.family in families) and (not wanted or problem.main_dtype in wanted)
    ]
    if not chosen:
        held = ", ".join(sorted({f"{problem.family} {problem.main_dtype}" for problem, _ in recorded}))
        raise ProblemError(f"{path} has no problem of those kernels and dtypes; it has {held}")
    return sorted(chosen, key=lambda pair: -pair[1] * cost(pair[0]))
