"""One case in a child process. A fault is recorded, shrunk to a small problem, and its substitute is checked too."""

import contextlib
import time
from dataclasses import replace

from clgen.errors import ClgenError, DeviceLimitError, VerificationError
from clgen.kernels.contract import Problem
from clgen.kernels.space import Settings
from clgen.selection import engine
from clgen.selection.cost import cost
from clgen.selection.keys import device_key, problem_key
from clgen.selftest.cases import Case
from clgen.selftest.results import Failure, Skipped
from clgen.tuner.runner import Failed, Runner
from tuning_db import DatabaseError, Measurement, Status


class Examiner:
    """After `last_moment`, by the monotonic clock, a fault is still recorded but no longer looked into."""

    def __init__(self, runner: Runner, last_moment: float) -> None:
        self._runner, self._device, self._last_moment = runner, runner.device, last_moment

    def examine(self, case: Case, settings: Settings | None = None) -> Failure | Skipped | None:
        """With the settings in use, unless others are given. None is a pass."""
        self._runner.turn_to(None)  # replaces a child that has built too many programs
        outcome = self._check(case, settings)
        if not isinstance(outcome, Failure):
            return outcome
        if not outcome.status.is_unsafe or not outcome.settings:
            return self._smallest(outcome)
        try:
            self._record(outcome)
            smallest = self._smallest(outcome)
            if smallest is not outcome:
                self._record(smallest)
            return replace(smallest, sequel=self._find_substitute(case))
        except DatabaseError as error:
            return replace(self._smallest(outcome), sequel=f"Not recorded, so still in use. {error}")

    def _check(self, case: Case, settings: Settings | None = None) -> Failure | Skipped | None:
        problem = case.problem
        try:
            with self._runner.machine.holding(problem):
                settings = self._in_use(case) if settings is None else settings
                self._runner.check_variation(problem, settings)
        except ClgenError as error:  # too large to check, or the device did not open again after a crash
            return Skipped(case, str(error))
        except Failed as failure:
            if failure.status is None or isinstance(failure.__context__, DeviceLimitError):
                return Skipped(case, str(failure))
            if isinstance(failure.__context__, VerificationError):  # earlier runs have ruled out all settings
                return Failure(case, {}, Status.wrong, str(failure))
            return Failure(case, settings or self._first_tried(case.chosen_for), failure.status, str(failure))
        return None

    def _in_use(self, case: Case) -> Settings:
        settings = self._runner.choose(case.chosen_for)
        return settings if settings in case.problem.space(self._device) else self._runner.choose(case.problem)

    def _first_tried(self, problem: Problem) -> Settings:
        """What a compiler that crashed or hung was working on."""
        with contextlib.suppress(VerificationError):
            return engine.first_tried(self._device, problem)
        return {}

    def _smallest(self, failure: Failure) -> Failure:
        for relative in sorted(failure.case.variations(), key=lambda case: cost(case.problem)):
            if cost(relative.problem) >= cost(failure.case.problem) or time.monotonic() > self._last_moment:
                break
            if failure.settings in relative.problem.space(self._device):
                outcome = self._check(relative, failure.settings)
                if isinstance(outcome, Failure) and outcome.status is failure.status:
                    return outcome
        return failure

    def _record(self, failure: Failure) -> None:
        message = f"self-test, on {failure.case.problem.describe()}: {failure.message}"
        measurement = Measurement(failure.settings, failure.status, None, message)
        for problem in {failure.case.problem, failure.case.chosen_for}:
            engine.database().record(device_key(self._device), problem_key(problem), measurement)

    def _find_substitute(self, case: Case) -> str:
        """Goes on with whatever would be chosen next, so that no unchecked substitute is left in use."""
        recorded = "Recorded, and no longer chosen."
        while time.monotonic() < self._last_moment:
            outcome = self._check(case)
            if outcome is None:
                return f"{recorded} The settings that take their place pass."
            if isinstance(outcome, Skipped):
                return f"{recorded} The settings that take their place could not be checked: {outcome.reason}"
            if not outcome.status.is_unsafe or not outcome.settings:
                return f"{recorded} No substitute passes, so problems of this kind now raise an error."
            self._record(outcome)
        return f"{recorded} There was no time to check what takes their place; run the self-test again."
