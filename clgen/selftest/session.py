"""A self-test's run: children on every core take the cases in order until the time is up."""

import contextlib
import math
import threading
import time
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait

from clgen.children.process import Stopped
from clgen.errors import ClgenError, ProblemError
from clgen.ir.device_info import DeviceInfo
from clgen.kernels.space import Settings
from clgen.selftest.cases import Case
from clgen.selftest.examination import Examiner
from clgen.selftest.results import Failure, Results, Skipped
from clgen.tuner.runner import Deadlines, Runner
from clgen.tuner.sharing import Machine, worker_count

PROGRESS_SECONDS = 0.25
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
    refusals: list[ClgenError] = []

    def next_case() -> Case | None:
        with lock:
            return waiting.popleft() if waiting and time.monotonic() < began + budget else None

    def work(runner: Runner) -> None:
        examiner = Examiner(runner, began + budget + FOLLOW_UP_SECONDS)
        with contextlib.closing(runner), contextlib.suppress(Stopped):
            try:
                runner.start()
            except ClgenError as error:  # a device may admit only so many processes
                refusals.append(error)
                return
            while case := next_case():
                outcome = examiner.examine(case, settings)
                with lock:
                    results.reached.append(case)
                    if isinstance(outcome, Failure):
                        results.failures.append(outcome)
                    elif isinstance(outcome, Skipped):
                        results.skipped.append(outcome)

    with ThreadPoolExecutor(workers) as pool:
        try:
            running = {pool.submit(work, runner) for runner in runners}
            while running:
                done, running = wait(running, PROGRESS_SECONDS, FIRST_EXCEPTION)
                for future in done:
                    future.result()
                results.seconds = time.monotonic() - began
                progress(results)
        except KeyboardInterrupt:
            results.was_interrupted = True
        finally:
            for runner in runners:
                runner.child.stop()
    if len(refusals) == workers:
        raise ClgenError(f"{device.name} ({device.platform} {device.driver}) could not be opened: {refusals[0]}")
    return results
