"""What is tuned: the jobs that people run, the families' typical problems, or those that a program has recorded."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from clgen import kernels
from clgen.errors import ProblemError, UnsupportedError
from clgen.ir import dtypes
from clgen.ir.device_info import DeviceInfo
from clgen.kernels.contract import Problem
from clgen.kernels.jobs import JOBS, Job
from clgen.selection.cost import cost
from clgen.selection.support import require_support
from clgen.tuner.workload_file import read_workload

_WHOLE = 1000  # the workload lasts as long as this many calls of its heaviest problem


def standard_workload(
    device: DeviceInfo, family_names: Sequence[str] = (), dtype_names: Sequence[str] = ()
) -> list[tuple[Problem, int]]:
    """The problems of common jobs, with calls that give each job its share of the time.

    Named dtypes replace the jobs' own. A named family or dtype that no job uses gets its typical problems.
    """
    families = [kernels.family(name).name for name in family_names]
    wanted = list(map(dtypes.by_name, dtype_names))
    usual = {job.dtype for job in JOBS}
    chosen = [replace(job, dtype=dtype) for dtype in wanted if dtype in usual for job in JOBS] if wanted else JOBS
    workload = [pair for pair in _mixed(chosen, device) if not families or pair[0].family in families]
    served = {problem.family for problem, _ in workload}
    typical: list[Problem] = []
    for dtype in wanted or [dtypes.float32]:
        others = [name for name in families if name not in served and dtype in kernels.family(name).dtypes]
        if dtype not in usual or not served:
            typical += typical_problems(device, families, [dtype.name])
        elif others:
            typical += typical_problems(device, others, [dtype.name])
    weight = max((calls * cost(problem) for problem, calls in workload), default=0) / 4
    return workload + [(problem, max(round(weight / cost(problem)), 1)) for problem in typical]


def _mixed(jobs: Sequence[Job], device: DeviceInfo) -> list[tuple[Problem, int]]:
    layers = [job.layers(job.dtype, device) for job in jobs]
    whole = _WHOLE * max((cost(problem) for each in layers for problem, _ in each), default=0)
    calls: Counter[Problem] = Counter()
    for job, each in zip(jobs, layers, strict=True):
        repeats = whole * job.share / 100 / sum(count * cost(problem) for problem, count in each)
        for problem, count in each:
            calls[problem] += max(round(repeats * count), 1)
    return list(calls.items())


def typical_problems(
    device: DeviceInfo, family_names: Sequence[str] = (), dtype_names: Sequence[str] = ()
) -> list[Problem]:
    """The families' own, in those of the dtypes that each supports. No names mean the main families, and float32."""
    family_names = family_names or kernels.MAIN_FAMILY_NAMES
    families = [kernels.family(name) for name in family_names]
    workload = []
    for dtype in map(dtypes.by_name, dtype_names or ["float32"]):
        require_support(device, dtype)
        able = [family for family in families if dtype in family.dtypes]
        if not able:
            raise UnsupportedError(f"there are no {dtype} kernels in {', '.join(family_names)}")
        workload += [problem for family in able for problem in family.workloads(dtype, device)]
    return workload


def recorded_workload(path: str, family_names: Sequence[str], dtype_names: Sequence[str]) -> list[tuple[Problem, int]]:
    """A file's problems of these families and dtypes, heaviest first, without empty ones. No names mean all."""
    families = [kernels.family(name).name for name in family_names]
    wanted = [dtypes.by_name(name) for name in dtype_names]
    recorded = [(problem, calls) for problem, calls in read_workload(path) if cost(problem)]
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
