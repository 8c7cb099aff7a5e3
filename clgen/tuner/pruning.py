"""Tells which candidates cannot win, before they are built: building takes nine tenths of a search on PoCL."""

from collections.abc import Iterable

from clgen.ir.device_info import DeviceInfo
from clgen.kernels.contract import Problem
from clgen.kernels.space import Settings
from tuning_db import Measurement

MOST_SLOWDOWN = 2.5  # by a family's own model, which is rough
LEEWAY = 12  # an algorithm may be 13 times as slow as the best after one trial, 7 after two, and 3 after six


def is_hopeless(problem: Problem, settings: Settings, outcomes: Iterable[Measurement], device: DeviceInfo) -> bool:
    timed = [(it.time_us, it.settings) for it in outcomes if it.time_us and not it.status.is_failure]
    if not timed:
        return False
    best_us, best = min(timed, key=lambda pair: pair[0])
    alike = [time_us for time_us, other in timed if other.get("algorithm") == settings.get("algorithm")]
    if alike and min(alike) > (1 + LEEWAY / len(alike)) * best_us:
        return True
    return problem.slowdown(settings, best, device) > MOST_SLOWDOWN
