"""What a child process can be asked to do. It holds one problem's data on the device at a time."""

import hashlib
import itertools
from collections.abc import Iterator, Sequence
from functools import partial

from clgen.errors import ClgenError
from clgen.ir.layout import ceil_div, round_up
from clgen.ir.plan import Plan, Scalar
from clgen.kernels.contract import Problem
from clgen.kernels.space import Settings
from clgen.runtime import Allocation, Executable, open_device
from clgen.selection import engine
from clgen.selection.slicing import sliced
from clgen.selection.trial import Trial
from clgen.tuner import timing
from clgen.tuner.conditioning import Conditioning
from clgen.tuner.inspection import Inspector
from clgen.tuner.strategies import Key, key_of

# Timed runs take turns on enough copies of the operands to overflow the last cache.
CPU_CACHE_BYTES = 32 * 2**20
GPU_CACHE_BYTES = 128 * 2**20
MAX_COPIES = 256
PAGE = 4096


class Bench:
    def open(self, device_index: int) -> None:
        self._device = open_device(device_index)
        self.unload()

    def unload(self) -> None:
        self._inspector: Inspector | None = None
        self._copies: list[Allocation] = []
        self._executables: dict[Key, Executable] = {}
        self._planned: tuple[Key, Plan] | None = None
        self._variation: tuple[Trial, Executable] | None = None
        self._device.memory.empty_cache()

    def load(self, problem: Problem) -> None:
        self._problem = problem
        trial = Trial(self._device, problem)
        self._inspector = Inspector(self._device, trial)
        self._scalars = trial.scalars
        self._addresses = self._replicate(trial)
        self._device.synchronize()

    def default(self) -> Settings:
        """The settings that run when nothing is stored."""
        return engine.choose_default(self._device, self._problem).settings

    def choose(self, problem: Problem) -> Settings:
        """The settings that a program would run any problem with."""
        return engine.choose(self._device, problem).settings

    def plan(self, settings: Settings) -> str:
        """A digest that is equal for settings that launch the same kernels in the same way."""
        plan = self._plan(self._problem, settings)
        self._planned = key_of(settings), plan
        launches = [
            (
                launch.source,
                launch.groups,
                launch.group_size,
                [a for a in launch.arguments if not isinstance(a, Scalar)],
            )
            for launch in plan.launches
        ]
        return hashlib.sha256(repr((launches, plan.scratch_bytes)).encode()).hexdigest()

    def digests(self, candidates: Sequence[Settings]) -> list[str | None]:
        digests: list[str | None] = []
        for settings in candidates:
            try:
                digests.append(self.plan(settings))
            except ClgenError:
                digests.append(None)
        return digests

    def build(self, settings: Settings) -> None:
        key = key_of(settings)
        if key not in self._executables:
            if self._planned is None or self._planned[0] != key:
                self.plan(settings)
            assert self._planned is not None
            self._executables[key] = self._device.prepare(self._planned[1])

    def check(self, settings: Settings) -> str | None:
        """What is wrong with built settings, or None. This is also their warm-up."""
        assert self._inspector is not None
        return self._inspector.check(self._executables[key_of(settings)])

    def measure(self, settings: Settings, best_us: float) -> tuple[float, bool]:
        return timing.measure(partial(self._run, settings), best_us)

    def race(self, contenders: Sequence[Settings]) -> list[list[float]]:
        return timing.race([partial(self._run, settings) for settings in contenders])

    def build_variation(self, variation: Problem, settings: Settings) -> None:
        executable = self._device.prepare(self._plan(variation, settings))
        trial = Trial(self._device, variation)
        _ = trial.expected  # computed now, because the check keeps every other child off the device
        self._variation = trial, executable

    def check_variation(self) -> str | None:
        assert self._variation is not None
        trial, executable = self._variation
        return trial.check(executable, Conditioning(trial).excused)

    def _plan(self, problem: Problem, settings: Settings) -> Plan:
        return sliced(problem.plan(settings, self._device.info), problem, self._device.info)

    def _run(self, settings: Settings) -> float:
        # The gaps between launches are left out: they show how busy the host is with other builds.
        with self._device.trace() as launches:
            self._executables[key_of(settings)](next(self._addresses), self._scalars)
        return max(sum(launch.duration_us for launch in launches), timing.NO_LAUNCH_US)

    def _replicate(self, trial: Trial) -> Iterator[list[int]]:
        buffers, info = [*trial.inputs, *trial.outputs], self._device.info
        steps = [round_up(buffer.image.nbytes, PAGE) for buffer in buffers]
        cache = min(CPU_CACHE_BYTES if info.is_cpu else GPU_CACHE_BYTES, info.global_memory // 64)
        count = min(ceil_div(cache, sum(steps)), MAX_COPIES)
        if count == 1:
            return itertools.repeat(trial.addresses)
        columns = []
        for buffer, step in zip(buffers, steps, strict=True):
            self._copies.append(self._device.allocate(count * step))
            first, filled = self._copies[-1].address, 1
            self._device.copy(first, buffer.allocation.address, buffer.image.nbytes)
            while filled < count:
                self._device.copy(first + filled * step, first, min(filled, count - filled) * step)
                filled *= 2
            columns.append(range(first + buffer.start, first + count * step, step))
        return itertools.cycle(map(list, zip(*columns, strict=True)))
