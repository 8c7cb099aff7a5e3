"""One thread of the parent, which takes its child from problem to problem."""

import contextlib
import math
import time

from clgen.errors import ClgenError
from clgen.kernels.space import Settings
from clgen.tuner.judging import judge, recording_failure
from clgen.tuner.runner import Failed, Runner
from clgen.tuner.schedule import Schedule, Visit
from clgen.tuner.search import Search
from clgen.tuner.strategies import StrategyFactory

LEADS_PER_VISIT = 10
REMEMBERED_PLANS = 100  # of an earlier run; each has to be rendered again
BUILDS_TO_JUDGE = 6  # the finalists that another child built, and a winner's variations


class Worker:
    def __init__(self, runner: Runner, schedule: Schedule, strategy: StrategyFactory) -> None:
        self._runner, self._schedule, self._strategy = runner, schedule, strategy

    def run(self) -> None:
        while visit := self._next_visit():
            began = time.monotonic()
            try:
                self._visit(visit)
            except Failed as failure:
                visit.search.error = f"{failure.status or 'given up'} with the settings in use: {failure}"
            except ClgenError as error:
                visit.search.error = str(error)
            finally:
                self._schedule.end(visit, time.monotonic() - began)

    def _next_visit(self) -> Visit | None:
        runner = self._runner
        while not (visit := self._schedule.begin(runner.search)) and runner.search:
            runner.turn_to(None)  # nobody waits while holding memory that another may need
        if visit and visit.search.default is not None and self._time_left() <= 0:
            self._schedule.end(visit, 0)
            return None
        return visit

    def _visit(self, visit: Visit) -> None:
        runner, search = self._runner, visit.search
        runner.turn_to(search)
        if search.default is None:
            self._begin(search)
        runner.load()
        # Pruning trusts the rates of matrix units, so the portable default has to get its chance.
        portable = [it for it in [search.problem.default(runner.device.portable())] if it in search.space]
        search.put_first([*search.suggestions(), *portable, *self._schedule.leads(search)], LEADS_PER_VISIT)
        seconds = self._schedule.seconds_for(visit)
        end = time.monotonic() + seconds
        while time.monotonic() + runner.build_seconds / 2 < end and self._time_left() > 0:
            if not self._try_next(search):
                break
        else:
            if seconds >= 1 and time.monotonic() < end and self._time_left() > 0:
                self._try_next(search)  # when builds outlast visits, each visit still gets somewhere
        judge(runner, search)

    def _begin(self, search: Search) -> None:
        """Times the default, and what a program would run with now: a stored default must not hide that."""
        runner = self._runner
        earlier = search.resume(self._strategy)[:REMEMBERED_PLANS]
        default = search.problem.default(runner.device)
        if not search.failure(default):
            with recording_failure(search, default):
                default = runner.default()
        if failure := search.failure(default):
            raise Failed(failure.status, failure.message)
        with recording_failure(search, default):
            search.claim_plan(runner.digest(default), default)
            search.record(runner.measure(default, math.inf))
        for settings, digest in zip(earlier, runner.digests(earlier), strict=True):
            if digest:
                search.claim_plan(digest, settings)
        in_use = search.suggestions()[:1]
        if in_use and not search.outcome(in_use[0]):
            self._try(search, in_use[0])
        search.default = default
        if search.winner is None and search.fastest()[:1] == [default]:
            judge(runner, search)

    def _try_next(self, search: Search) -> bool:
        with self._runner.machine.computing():
            settings = search.next_candidate()
        if settings is not None:
            self._try(search, settings)
        return settings is not None

    def _try(self, search: Search, settings: Settings) -> None:
        with contextlib.suppress(Failed), recording_failure(search, settings):
            if search.claim_plan(self._runner.digest(settings), settings):
                search.record(self._runner.measure(settings, search.best_us))

    def _time_left(self) -> float:
        """For new candidates: what is found too late to be judged is of no use to this run."""
        builds = BUILDS_TO_JUDGE * (2 if self._runner.device.is_cpu else 1)
        reserve = min(builds * self._runner.build_seconds + 0.5, self._schedule.budget / 4)
        return self._schedule.deadline - reserve - time.monotonic()
