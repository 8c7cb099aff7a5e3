"""Turns a program's problems into commands. Their kernels are built at once, or left to child processes."""

import contextlib
import functools
import time
from collections.abc import Callable

from clgen.children.process import usable_cores
from clgen.config import config
from clgen.errors import DeviceLimitError
from clgen.ir.device_info import DeviceInfo
from clgen.ir.plan import Plan
from clgen.kernels.contract import Problem
from clgen.kernels.few_parameters import Homes
from clgen.runtime import Device
from clgen.runtime.commands import Command
from clgen.selection import engine
from clgen.selection.build_pool import BuildPool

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
    def __init__(self, device: Device, on_substitute: Callable[[], None]) -> None:
        """`on_substitute` hears that the driver has refused the plan of a command that was already handed out."""
        self._device, self._on_substitute = device, on_substitute
        size = pool_size(device.info)
        self._pool = BuildPool(device.info.index, size) if size else None
        if self._pool:
            device.memory.reclaimers.append(self._pool.dismiss)
        self._slow_seconds = self._latest = 0.0
        self.refresh()

    def refresh(self) -> None:
        """Picks up newly tuned settings."""
        self._database = engine.database()
        self._snapshot = self._database.snapshot()

    def command(self, problem: Problem, homes: Homes = ()) -> Command:
        """The caller adds its places and scalars."""
        began = time.monotonic()
        if began - self._latest > QUIET_SECONDS:
            self._slow_seconds = 0.0
        if self._database is not engine.database():
            self.refresh()
        try:
            selection = engine.Selection(self._device.info, problem, self._snapshot, homes)
            if self._pool and self._slow_seconds >= PATIENCE_SECONDS:
                with contextlib.suppress(DeviceLimitError):
                    if command := self._with_future(problem, selection, self._pool):
                        return command
            choice = selection.choose(self._device)
            return Command(choice.plan, problem=problem, label=choice.label)
        finally:
            self._latest = time.monotonic()
            if self._latest - began > SLOW_SECONDS:
                self._slow_seconds += self._latest - began

    def _with_future(self, problem: Problem, selection: engine.Selection, pool: BuildPool) -> Command | None:
        """None if there is nothing to build."""
        device = self._device
        command = Command(selection.plan(selection.first_tried()[0]), problem=problem)
        missing = [launch.source for launch in command.launches if not device.builder.has(launch.source)]
        if not missing:
            return None
        pool.submit(missing)
        expected = command.plan

        @functools.cache
        def finish() -> engine.Choice:
            for source in missing:
                pool.claim(source)
            choice = selection.choose(device)
            if choice.plan != expected:
                self._on_substitute()
            return choice

        def plan() -> Plan:
            return finish().plan

        command.future, command.label = plan, lambda: finish().label()
        return command
