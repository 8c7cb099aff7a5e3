"""Checking a user's kernel in a child process, and handing it to the tuner."""

import contextlib
import re
from dataclasses import dataclass

import numpy as np

from clgen import engine
from clgen.config import config
from clgen.custom.problem import CustomProblem
from clgen.errors import ClgenError, ProblemError, VerificationError
from clgen.keys import device_key, problem_key
from clgen.runtime import Device
from tuning_db import Database, Origin


@dataclass(frozen=True)
class Tuning:
    """What `Kernel.tune` found. Times are the device's, in microseconds. `failures` counts this run's by kind."""

    settings: dict[str, int | str]
    default_us: float
    best_us: float
    failures: dict[str, int]


def is_tuned(device: Device, problem: CustomProblem) -> bool:
    """Whether this kernel, as it is now, has a winner for these dtypes on this device and driver, at any size."""
    with Database(config.database_path) as database:
        offers = database.lookup(device_key(device.info), problem_key(problem))
        return any(offer.origin in (Origin.exact, Origin.nearest) for offer in offers)


def verify(device: Device, problem: CustomProblem) -> None:
    """Raises unless the default settings are right, at this size and at awkward ones.

    The tuner trusts a default on other sizes, and would store a mistake in the reference as the kernel's failure.
    """
    # Late, because most processes find their kernels tuned.
    from clgen.tuner.runner import Deadlines, Failed, Runner
    from clgen.tuner.sharing import Machine

    info = device.info
    cases = [(problem, engine.choose_default(device, problem).settings)]
    for variation in problem.variations():
        if any(True for _ in variation.space(info)):
            cases.append((variation, engine.choose_default(device, variation).settings))
    # Here the user gets a traceback into the reference, which a child could not give.
    smallest = min((case for case, _ in cases), key=lambda case: case.bytes)
    with np.errstate(all="ignore"):
        smallest.reference(smallest.sample(np.random.default_rng(0)))
    with contextlib.closing(Runner(info, Machine(info, 1), Deadlines())) as runner:
        for case, settings in cases:
            try:
                runner.check_variation(case, settings)
            except Failed as failure:
                if isinstance(cause := failure.__context__, ProblemError):
                    raise cause from None
                reason = _with_names(str(failure), case)
                knobs = " ".join(f"{knob}={value}" for knob, value in settings.items())
                hint = "" if case is problem else ". Handle such sizes, or rule them out with `constraints`"
                raise VerificationError(
                    f"{case.describe()} ({case.main_dtype}, {knobs}) failed its check on random data: {reason}{hint}"
                ) from None


def search(device: Device, problem: CustomProblem, budget: float) -> Tuning:
    from clgen import tuner

    (report,) = tuner.tune([(problem, 1)], device.info.index, budget)
    if report.error:
        raise VerificationError(f"{problem.describe()} could not be tuned: {report.error}")
    if report.winner is None:
        raise OutOfTime(f"{budget:g} s were not enough to time {problem.describe()} once; give a larger budget")
    failures = {str(status): count for status, count in report.failures.items()}
    return Tuning(dict(report.winner.settings), report.winner.default_us, report.winner.best_us, failures)


class OutOfTime(ClgenError):
    """The budget ended before the default had been timed."""


def _with_names(message: str, problem: CustomProblem) -> str:
    """The checks count operands, where the user has named them."""
    signature = problem.definition.signature
    operands = {"input": signature.inputs, "output": signature.outputs}
    return re.sub(
        r"^(memory outside )?(input|output) (\d+)",
        lambda m: f"{m[1] or ''}{m[2]} {operands[m[2]][int(m[3])].name}",
        message,
    )
