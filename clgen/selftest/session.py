"""A self-test's run: children on every core take the cases in order until the time is up."""

import math
import threading
import time
from collections import deque
from collections.abc import Callable, Sequence

from clgen.errors import ProblemError
from clgen.ir.device_info import DeviceInfo
from clgen.kernels.space import Settings
from clgen.selftest.cases import Case
from clgen.selftest.examination import Examiner
from clgen.selftest.results import Failure, Results, Skipped
from clgen.tuner.runner import Deadlines, Runner
from clgen.tuner.sharing import Machine, worker_count
from clgen.tuner.threads import run_on_threads

FOLLOW_UP_SECONDS = 30  # beyond the budget, to look into a fault that was found late


def run(
    cases: Sequence[Case],
    device: DeviceInfo,
    budget: float = 120,
    *,
    settings: Settings | None = None,
    progress: Callable[[Results], None] = lambda results: None,
    deadlines: Deadlines | None = None,
) -> Results:
    """No case starts after `budget` seconds. Those under way finish, so that a hang is reported and not cut off.

    Ctrl-C ends the run at once, with the results so far.
    """
    if not 0 < budget <= math.inf:
        raise ProblemError(f"the budget must be a number of seconds above zero, not {budget}")
    for case in cases:
        if settings is not None and settings not in case.problem.space(device):
            raise ProblemError(f"{dict(settings)} are not valid settings for {case.name} on {device.name}")
    began = time.monotonic()
    results, waiting, lock = Results(list(cases)), deque(cases), threading.Lock()
    workers = max(min(worker_count(device, takes_timings=False), len(cases)), 1)
    machine = Machine(device, workers)
    runners = [Runner(device, machine, deadlines or Deadlines(load=120)) for _ in range(workers)]

    def next_case() -> Case | None:
        with lock:
            return waiting.popleft() if waiting and time.monotonic() < began + budget else None

    def work(runner: Runner) -> None:
        examiner = Examiner(runner, began + budget + FOLLOW_UP_SECONDS)
        while case := next_case():
            outcome = examiner.examine(case, settings)
            with lock:
                results.reached.append(case)
                if isinstance(outcome, Failure):
                    results.failures.append(outcome)
                elif isinstance(outcome, Skipped):
                    results.skipped.append(outcome)

    def announce() -> None:
        results.seconds = time.monotonic() - began
        progress(results)

    try:
        run_on_threads(runners, work, announce)
    except KeyboardInterrupt:
        results.was_interrupted = True
    announce()
    return results
