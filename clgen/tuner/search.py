"""Everything known about one problem during a run. Several workers may search it at once."""

import math
import threading
from collections import Counter, deque
from collections.abc import Iterable

from clgen.ir.device_info import DeviceInfo
from clgen.kernels.contract import Problem
from clgen.kernels.space import Settings
from clgen.selection.cost import cost
from clgen.selection.keys import device_key, problem_key
from clgen.tuner import pruning
from clgen.tuner.results import Report
from clgen.tuner.strategies import Key, Strategy, StrategyFactory, key_of
from clgen.tuner.timing import MARGIN
from tuning_db import Database, Measurement, Status, Winner

BATCH = 4
MOST_HOPELESS_BATCHES = 25  # in a row, after which the space counts as used up


class Search:
    def __init__(self, problem: Problem, calls: int, device: DeviceInfo, database: Database) -> None:
        self.problem, self.calls = problem, calls
        self.bytes, self.cost = problem.bytes, cost(problem)
        self.load_seconds = 0.0  # that a child took to make the data and the reference
        self.key, self.space = problem_key(problem), problem.space(device)
        self._info, self._device, self._database = device, device_key(device), database
        self.winner = database.winner(self._device, self.key)
        self.default: Settings | None = None  # known once it has passed its check
        self.error = ""
        self.is_exhausted = False
        self.best_us = math.inf
        self.trials_since_gain = 0
        self.raced: set[Key] = set()
        self.judging = threading.Lock()
        self._lock = threading.RLock()
        self._strategy: Strategy | None = None
        self._outcomes: dict[Key, Measurement] = {}
        self._trials: Counter[Status] = Counter()
        self._queue: deque[Settings] = deque()
        self._started: set[Key] = set()
        self._plans: dict[str, Key] = {}

    def resume(self, strategy: StrategyFactory) -> list[Settings]:
        """Takes up the stored measurements, once. Returns their settings, the failures first."""
        with self._lock:
            if self._strategy is not None:
                return []
            stored = self._database.measurements(self._device, self.key)
            self._strategy = strategy(self.space, int(self.key.problem, 16) + len(stored))
            for measurement in stored:
                if measurement.settings in self.space:
                    self._learn(measurement)
            return [outcome.settings for outcome in sorted(self._outcomes.values(), key=lambda o: o.time_us or 0)]

    def suggestions(self) -> list[Settings]:
        """What the database offers, starting with what a program would run with now."""
        offers = self._database.lookup(self._device, self.key)
        return [offer.settings for offer in offers if offer.settings in self.space]

    def put_first(self, candidates: Iterable[Settings], limit: int) -> None:
        with self._lock:
            new = {key_of(settings): settings for settings in candidates if key_of(settings) not in self._started}
            self._queue.extendleft(reversed(list(new.values())[:limit]))

    def next_candidate(self) -> Settings | None:
        with self._lock:
            assert self._strategy is not None
            while True:
                if not self._queue:
                    self._queue.extend(self._proposals(self._strategy))
                if not self._queue:
                    self.is_exhausted = True
                    return None
                settings = self._queue.popleft()
                if key_of(settings) not in self._started:
                    self._started.add(key_of(settings))
                    if not self.is_unsafe(settings):
                        return settings
                    self._strategy.tell(settings, None)

    def _proposals(self, strategy: Strategy) -> list[Settings]:
        """Those that might win. The others are not stored as failures, since other timings may clear them."""
        for _ in range(MOST_HOPELESS_BATCHES):
            asked, hopeful = strategy.ask(BATCH), []
            for settings in asked:
                if self.is_hopeless(settings):
                    strategy.tell(settings, None)
                else:
                    hopeful.append(settings)
            if hopeful or not asked:
                return hopeful
        return []

    def is_hopeless(self, settings: Settings) -> bool:
        return pruning.is_hopeless(self.problem, settings, list(self._outcomes.values()), self._info)

    def is_unsafe(self, settings: Settings) -> bool:
        """Whether they were wrong, crashed or hung on any problem of this class."""
        return self._database.is_unsafe(self._device, self.key, settings)

    def claim_plan(self, digest: str, settings: Settings) -> bool:
        """False if other settings have the same plan, whose result then stands for both."""
        with self._lock:
            first = self._plans.setdefault(digest, key_of(settings))
            if self._strategy and first != key_of(settings) and first in self._outcomes:
                self._strategy.tell(settings, self._outcomes[first].time_us)
            return first == key_of(settings)

    def record(self, measurement: Measurement) -> None:
        self._database.record(self._device, self.key, measurement)
        with self._lock:
            self._trials[measurement.status] += 1
            self._learn(measurement)

    def outcome(self, settings: Settings) -> Measurement | None:
        return self._outcomes.get(key_of(settings))

    def failure(self, settings: Settings) -> Measurement | None:
        outcome = self.outcome(settings)
        return outcome if outcome and outcome.status.is_failure else None

    def fastest(self, below_us: float = math.inf) -> list[Settings]:
        timed = [o for o in list(self._outcomes.values()) if o.time_us is not None and o.time_us < below_us]
        return [outcome.settings for outcome in sorted(timed, key=lambda outcome: outcome.time_us or 0)]

    def refresh_winner(self) -> Winner | None:
        """Another tuner may have stored one."""
        self.winner = self._database.winner(self._device, self.key)
        return self.winner

    def store_winner(self, settings: Settings, default_us: float, best_us: float) -> None:
        winner = Winner(self._device, self.key, settings, default_us, best_us, self.problem.flops, self.problem.bytes)
        self._database.store_winner(winner)
        self.winner = winner

    def report(self) -> Report:
        return Report(self.problem, self.calls, self.winner, dict(self._trials), self.error)

    def _learn(self, measurement: Measurement) -> None:
        assert self._strategy is not None
        if self.failure(measurement.settings):
            return  # a failure is final, whatever else was measured
        key = key_of(measurement.settings)
        was_best = key in self._outcomes and self._outcomes[key].time_us == self.best_us
        self._started.add(key)
        self._outcomes[key] = measurement
        self._strategy.tell(measurement.settings, measurement.time_us)
        time_us = math.inf if measurement.time_us is None else measurement.time_us
        self.trials_since_gain = 0 if time_us < (1 - MARGIN) * self.best_us else self.trials_since_gain + 1
        self.best_us = min(self.best_us, time_us)
        if was_best:
            self.best_us = min((o.time_us for o in self._outcomes.values() if o.time_us), default=math.inf)
