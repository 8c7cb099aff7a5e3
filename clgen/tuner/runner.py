"""Puts candidates through a child process, and turns whatever happens to them into typed results."""

import contextlib
import math
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from clgen.children.process import Child, ChildLost
from clgen.errors import ClgenError, OutOfMemoryError
from clgen.ir.device_info import DeviceInfo
from clgen.kernels.contract import Problem
from clgen.kernels.space import Settings
from clgen.tuner.search import Search
from clgen.tuner.sharing import Machine
from clgen.tuner.strategies import Key, key_of
from tuning_db import Measurement, Status

BUILDS_PER_CHILD = 1000  # a child keeps every program that it has built
SLOWEST_RATIO = 200  # a candidate may take this many times the best time, beyond the deadline, before it has hung


@dataclass(frozen=True)
class Deadlines:
    """Seconds after which a child is taken to hang."""

    load: float = 600
    build: float = 90
    run: float = 10


class Failed(Exception):
    """A candidate is out. Without a `status` it is not to blame, and a later run may try it again."""

    def __init__(self, status: Status | None, message: str) -> None:
        super().__init__(message)
        self.status = status


class Runner:
    """One child, which is started and given its problem again whenever a candidate has ended it."""

    def __init__(self, device: DeviceInfo, machine: Machine, deadlines: Deadlines) -> None:
        self.device, self.machine, self._deadlines = device, machine, deadlines
        self.child = Child("clgen.tuner.bench:Bench")
        self.search: Search | None = None
        self.build_seconds = 0.0  # of a recent build that no cache had
        self._is_loaded = False
        self._builds = 0
        self._checked: set[Key] = set()
        self._memory = contextlib.ExitStack()

    def start(self) -> None:
        if not self.child.is_running:
            self._is_loaded, self._builds = False, 0
            self.child.start()
            with self.machine.computing():
                self.child.call(self._deadlines.load, "open", self.device.index)

    def turn_to(self, search: Search | None) -> None:
        if self._builds > BUILDS_PER_CHILD:
            self.child.close()
        if search is not self.search:
            if self.search and self.child.is_running:
                with contextlib.suppress(ChildLost):
                    self.child.call(self._deadlines.build, "unload")
            self._memory.close()
            self.search, self._is_loaded = search, False
            if search:
                self._memory.enter_context(self.machine.holding(search.problem))

    def close(self) -> None:
        self.child.close()
        self._memory.close()

    def load(self) -> None:
        self.start()
        if not self._is_loaded:
            assert self.search is not None
            with self.machine.computing():
                began = time.monotonic()
                self.child.call(self._deadlines.load, "load", self.search.problem)
                self.search.load_seconds = time.monotonic() - began
            self._is_loaded, self._checked = True, set()

    def default(self) -> Settings:
        self.load()
        with self._building():
            settings: Settings = self.child.call(self._deadlines.build, "default")
        return settings

    def choose(self, problem: Problem) -> Settings:
        self.start()
        with self._building():
            self.child.call(self._deadlines.build, "unload")
            settings: Settings = self.child.call(self._deadlines.build, "choose", problem)
        self._is_loaded = False
        return settings

    def digest(self, settings: Settings) -> str:
        self.load()
        with self._blaming(Status.build_error), self.machine.computing():
            return str(self.child.call(self._deadlines.build, "plan", settings))

    def digests(self, candidates: Sequence[Settings]) -> list[str | None]:
        self.load()
        with contextlib.suppress(ClgenError), self.machine.computing():
            return list(self.child.call(self._deadlines.build, "digests", candidates))
        return [None] * len(candidates)

    def check(self, settings: Settings) -> None:
        """Builds and checks, unless this child has done so. Raises `Failed`."""
        self.load()
        if key_of(settings) not in self._checked:
            with self._building():
                self.child.call(self._deadlines.build, "build", settings)
            self._verdict("check", settings)
            self._checked.add(key_of(settings))

    def measure(self, settings: Settings, best_us: float) -> Measurement:
        self.check(settings)
        with self._blaming(Status.launch_error), self.machine.timing():
            time_us, is_slow = self.child.call(self._run_seconds(), "measure", settings, best_us)
        return Measurement(settings, Status.slow if is_slow else Status.ok, time_us)

    def race(self, contenders: Sequence[Settings]) -> list[list[float]]:
        """The contenders have all passed `check` in this child."""
        with self._blaming(Status.launch_error), self.machine.timing():
            return list(self.child.call(self._run_seconds() * len(contenders), "race", contenders))

    def check_variation(self, variation: Problem, settings: Settings) -> None:
        self.start()
        with self._building():
            self.child.call(self._deadlines.build, "build_variation", variation, settings)
        self._verdict("check_variation")

    def _verdict(self, method: str, *arguments: object) -> None:
        # A CPU runtime finishes compiling in the first launch.
        seconds = self._run_seconds() + (self._deadlines.build if self.device.is_cpu else 0)
        with self._blaming(Status.launch_error), self.machine.checking():
            fault = self.child.call(seconds, method, *arguments)
        if fault:
            raise Failed(Status.wrong, fault)

    def _run_seconds(self) -> float:
        best_us = self.search.best_us if self.search else math.inf
        return self._deadlines.run + (SLOWEST_RATIO * best_us / 1e6 if best_us < math.inf else self._deadlines.build)

    @contextlib.contextmanager
    def _building(self) -> Iterator[None]:
        with self._blaming(Status.build_error), self.machine.computing():
            began = time.monotonic()
            yield
            self._builds += 1
            self.build_seconds = max(time.monotonic() - began, 0.8 * self.build_seconds)

    @contextlib.contextmanager
    def _blaming(self, status: Status) -> Iterator[None]:
        try:
            yield
        except ChildLost as loss:
            raise Failed(loss.status, str(loss)) from None
        except ClgenError as error:
            if status is Status.launch_error:
                self.child.close()  # after a bad access, some drivers fail every later call
            raise Failed(None if isinstance(error, OutOfMemoryError) else status, str(error)) from None
