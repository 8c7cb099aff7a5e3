"""What a tuning run tells its caller."""

from collections.abc import Mapping
from dataclasses import dataclass

from clgen.kernels.contract import Problem
from tuning_db import Status, Winner


@dataclass(frozen=True)
class Report:
    """Where one problem stands. It has no winner if its turn never came, or for the reason in `error`."""

    problem: Problem
    calls: int
    winner: Winner | None
    trials: Mapping[Status, int]  # how the candidates of this run ended
    error: str = ""

    @property
    def failures(self) -> dict[Status, int]:
        return {status: count for status, count in self.trials.items() if status.is_failure}


@dataclass(frozen=True)
class Progress:
    """A run so far."""

    elapsed: float
    budget: float
    reports: list[Report]
