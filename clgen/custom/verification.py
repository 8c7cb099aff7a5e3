"""Checks a user's kernel against its reference, in a child process."""

import contextlib
import re

import numpy as np

from clgen.custom.problem import CustomProblem
from clgen.errors import ProblemError, VerificationError
from clgen.kernels.space import spelled
from clgen.runtime import Device
from clgen.selection import engine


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
                knobs = spelled(settings)
                hint = "" if case is problem else ". Handle such sizes, or rule them out with `constraints`"
                raise VerificationError(
                    f"{case.describe()} ({case.main_dtype}, {knobs}) failed its check on random data: {reason}{hint}"
                ) from None


def _with_names(message: str, problem: CustomProblem) -> str:
    """The checks count operands, where the user has named them."""
    signature = problem.definition.signature
    operands = {"input": signature.inputs, "output": signature.outputs}
    return re.sub(
        r"^(memory outside )?(input|output) (\d+)",
        lambda m: f"{m[1] or ''}{m[2]} {operands[m[2]][int(m[3])].name}",
        message,
    )
