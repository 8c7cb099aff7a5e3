"""A tuning run: starts the workers, reports progress, and ends them on time."""

import math
import pickle
import time
from collections import Counter
from collections.abc import Callable, Iterable

from clgen.config import config
from clgen.errors import ClgenError, ProblemError
from clgen.kernels.contract import Problem
from clgen.runtime.driver.discovery import find_device
from clgen.tuner.results import Progress, Report
from clgen.tuner.runner import Deadlines, Runner
from clgen.tuner.schedule import Schedule
from clgen.tuner.search import Search
from clgen.tuner.sharing import Machine, worker_count
from clgen.tuner.strategies import StrategyFactory, default_strategy
from clgen.tuner.threads import run_on_threads
from clgen.tuner.worker import Worker
from tuning_db import Database


def tune(
    workload: Iterable[tuple[Problem, int]],
    device: int = 0,
    budget: float = 300,
    *,
    progress: Callable[[Progress], None] | None = None,
    is_program: bool = False,
    workers: int | None = None,
    strategy: StrategyFactory = default_strategy,
    deadlines: Deadlines | None = None,
) -> list[Report]:
    """Tunes (problem, call count) pairs for at most `budget` seconds, and stores the results as they come.

    Returns a report for each distinct problem, in the order given. Candidates run only in child processes, on data
    of their own. `progress` is called on this thread a few times a second, and once at the end, even after Ctrl-C.
    `is_program` says that only the total time matters, so that light problems may go unvisited.
    """
    began = time.monotonic()
    if not 0 < budget < math.inf:
        raise ProblemError(f"the budget must be a number of seconds above zero, not {budget}")
    if workers is not None and workers < 1:
        raise ProblemError(f"tuning needs at least one worker, not {workers}")
    calls = _count_calls(workload)
    info, _ = find_device(device)
    if not calls:
        return []
    with Database(config.database_path) as database:
        database.require_writable()
        searches = [Search(problem, count, info, database) for problem, count in calls.items()]

        def announce() -> None:
            if progress:
                progress(Progress(time.monotonic() - began, budget, [search.report() for search in searches]))

        workers = workers or worker_count(info)
        machine = Machine(info, workers)
        runners = [Runner(info, machine, deadlines or Deadlines()) for _ in range(workers)]
        # A GPU's driver takes a while to clear up after each child.
        ending = min(0.1 + (0 if info.is_cpu else 0.15 * workers), budget / 4)
        schedule = Schedule(searches, workers, began + budget - ending, is_program)

        losses: dict[Runner, ClgenError | None] = {}

        def work(runner: Runner) -> None:
            losses[runner] = None
            try:
                Worker(runner, schedule, strategy).run()
            except ClgenError as error:  # between visits; the other workers go on without this child
                losses[runner] = error

        try:
            run_on_threads(
                runners, work, announce, deadline=schedule.deadline, on_stop=schedule.stop, end=began + budget
            )
        finally:
            announce()
        if all(losses.values()) and (cause := next(iter(losses.values()), None)):
            raise cause
        return [search.report() for search in searches]


def _count_calls(workload: Iterable[tuple[Problem, int]]) -> Counter[Problem]:
    calls: Counter[Problem] = Counter()
    for problem, count in workload:
        name = type(problem).__name__
        if count < 1:
            raise ProblemError(f"a call count must be at least 1, not {count}")
        if type(problem).__module__ == "__main__":
            raise ProblemError(f"{name} must be defined in a module that a child process can import, not in __main__")
        try:
            pickle.dumps(problem)
        except (pickle.PicklingError, AttributeError, TypeError) as error:
            raise ProblemError(f"{name} cannot be sent to a child process: {error}") from None
        calls[problem] += count
    return calls
