"""Hands a user's kernel to the tuner."""

from dataclasses import dataclass

from clgen.custom.problem import CustomProblem
from clgen.errors import ClgenError, VerificationError
from clgen.runtime import Device
from clgen.selection import engine
from clgen.selection.keys import device_key, problem_key
from tuning_db import Origin


@dataclass(frozen=True)
class Tuning:
    """What `Kernel.tune` found. Times are the device's, in microseconds. `failures` counts this run's by kind."""

    settings: dict[str, int | str]
    default_us: float
    best_us: float
    failures: dict[str, int]


def is_tuned(device: Device, problem: CustomProblem) -> bool:
    """Whether this kernel, as it is now, has a winner for these dtypes on this device and driver, at any size."""
    offers = engine.database().lookup(device_key(device.info), problem_key(problem))
    return any(offer.origin in (Origin.exact, Origin.nearest) for offer in offers)


def search(device: Device, problem: CustomProblem, budget: float) -> Tuning:
    from clgen import tuner  # late, because most processes find their kernels tuned

    (report,) = tuner.tune([(problem, 1)], device.info.index, budget)
    if report.error:
        raise VerificationError(f"{problem.describe()} could not be tuned: {report.error}")
    if report.winner is None:
        raise OutOfTime(f"{budget:g} s were not enough to time {problem.describe()} once; give a larger budget")
    failures = {str(status): count for status, count in report.failures.items()}
    return Tuning(dict(report.winner.settings), report.winner.default_us, report.winner.best_us, failures)


class OutOfTime(ClgenError):
    """The budget ended before the default had been timed."""
