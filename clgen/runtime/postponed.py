"""An executable that can be called before its kernels are built."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import pyopencl as cl

from clgen.ir.plan import Plan
from clgen.runtime.device import Device
from clgen.runtime.driver import forking
from clgen.runtime.executable import Executable
from clgen.runtime.stream import reports_driver_errors


class Postponed:
    """Its calls wait in the backlog, and `finish` builds it when their turn comes. It must not use the queue."""

    def __init__(self, device: Device, scratch_bytes: Sequence[int], finish: Callable[[], Executable]) -> None:
        self._device, self._scratch_bytes, self._finish = device, scratch_bytes, finish
        self.executable: Executable | None = None  # once it is built

    @property
    def plan(self) -> Plan:
        """Waits for the build, since a driver that refuses it changes the plan."""
        return self._built().plan

    def __call__(self, addresses: Sequence[int], scalars: Sequence[Any] = ()) -> None:
        if self.executable or self._device._profiler.traces:
            (self.executable or self._built())(addresses, scalars)
            return
        forking.enter_driver()
        # Memory that is free later may by then be in use at this point of the backlog.
        scratch = list(map(self._device.allocate, self._scratch_bytes))
        reserved = [allocation.address for allocation in scratch]
        launch = partial(self._launch, tuple(addresses), reserved, tuple(scalars))
        self._device._stream.backlog.hold(launch, self._built)

    @reports_driver_errors
    def _built(self) -> Executable:
        if self.executable is None:
            forking.enter_driver()  # in a forked child, nobody would end the wait for the build
            self.executable = self._finish()
        return self.executable

    @reports_driver_errors
    def _launch(self, addresses: Sequence[int], reserved: Sequence[int], scalars: Sequence[Any]) -> None:
        executable, device = self._built(), self._device
        if executable.plan.scratch_bytes != self._scratch_bytes:
            buffers = (cl.Buffer(device.context, 0, max(nbytes, 1)) for nbytes in executable.plan.scratch_bytes)
            scratch = list(map(device.adopt, buffers))
            reserved = [allocation.address for allocation in scratch]
        executable.submit([*addresses, *reserved], scalars)
