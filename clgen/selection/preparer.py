"""Chooses between building a problem's kernels at once and leaving them to the pool."""

import time
from functools import partial

from clgen.children.process import usable_cores
from clgen.config import config
from clgen.ir.device_info import DeviceInfo
from clgen.ir.plan import Plan
from clgen.kernels.contract import Problem
from clgen.runtime import Device, Executable
from clgen.runtime.binding import launches_with_work
from clgen.runtime.postponed import Postponed
from clgen.selection import engine
from clgen.selection.build_pool import BuildPool
from clgen.selection.matrix_trial import matrix_units_work

# Nothing tells whether a driver has a kernel in its cache, except that building it is quick.
SLOW_SECONDS = 0.1
PATIENCE_SECONDS = 1.0  # of slow builds, before the pool takes over
QUIET_SECONDS = 10.0  # without a new problem, after which a first step counts as over
_MOST_BUILDERS = 12
_MEMORY_PER_BUILDER = 4 << 30  # a process takes about a tenth of this


def pool_size(device: DeviceInfo) -> int:
    """A CPU runtime needs the cores itself, and PoCL does most of its building at a kernel's first launch."""
    if config.builders is not None:
        return config.builders
    return 0 if device.is_cpu else min(usable_cores() - 1, device.global_memory // _MEMORY_PER_BUILDER, _MOST_BUILDERS)


class Preparer:
    def __init__(self, device: Device) -> None:
        self._device = device
        size = pool_size(device.info)
        self._pool = BuildPool(device.info.index, size) if size else None
        if self._pool:
            device.memory.reclaimers.append(self._pool.dismiss)
        self._slow_seconds = self._latest = 0.0

    def prepare(self, problem: Problem) -> Executable | Postponed:
        began = time.monotonic()
        if began - self._latest > QUIET_SECONDS:
            self._slow_seconds = 0.0
        try:
            if self._pool and self._slow_seconds >= PATIENCE_SECONDS:
                return self._postpone(problem, self._pool)
            return engine.prepare(self._device, problem)
        finally:
            self._latest = time.monotonic()
            if self._latest - began > SLOW_SECONDS:
                self._slow_seconds += self._latest - began

    def _postpone(self, problem: Problem, pool: BuildPool) -> Executable | Postponed:
        device = self._device
        if device.info.matrix_unit:
            matrix_units_work(device)  # the trial uses the queue, which it cannot while the backlog is settled
        plan = problem.plan(engine.first_tried(device.info, problem), device.info)
        missing = [launch.source for launch in launches_with_work(plan) if not device.has(launch.source)]
        if not missing:
            return engine.prepare(device, problem)
        pool.submit(missing)
        return Postponed(device, plan.scratch_bytes, partial(self._finish, problem, plan, pool))

    def _finish(self, problem: Problem, plan: Plan, pool: BuildPool) -> Executable:
        for launch in plan.launches:
            pool.claim(launch.source)
        return engine.prepare(self._device, problem)
