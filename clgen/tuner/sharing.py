"""How the children share one machine: its cores, its memory and the device."""

import contextlib
import os
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager
from pathlib import Path

from clgen.children.process import usable_cores
from clgen.errors import OutOfMemoryError
from clgen.ir.device_info import DeviceInfo
from clgen.kernels.contract import Problem

GIB = 2**30


def host_memory() -> int:
    """The machine's, or a container's share of it."""
    try:
        limits = [os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")]
    except (AttributeError, ValueError, OSError):
        limits = [8 * GIB]
    for name in ("memory.max", "memory/memory.limit_in_bytes"):
        with contextlib.suppress(OSError, ValueError):
            limits.append(int(Path("/sys/fs/cgroup", name).read_text()))
    return min(limits)


def worker_count(device: DeviceInfo, takes_timings: bool = True) -> int:
    cores = usable_cores()
    # On a CPU every timing stops all the builds, so more of them would mostly wait.
    timed = min(cores, 4) if device.is_cpu else cores - 1
    wanted = min(timed if takes_timings else cores, 16, cores if device.is_cpu else device.global_memory // GIB)
    return max(min(wanted, host_memory() // GIB), 1)


class Gate:
    """Admits claims in the order of arrival while they fit. One that exceeds the capacity gets in alone."""

    def __init__(self, capacity: int) -> None:
        self.capacity = capacity
        self._used = self._arrived = self._admitted = 0
        self._changed = threading.Condition()

    @contextlib.contextmanager
    def claim(self, amount: int) -> Iterator[None]:
        amount = min(amount, self.capacity)
        with self._changed:
            ticket = self._arrived
            self._arrived += 1
            self._changed.wait_for(lambda: ticket == self._admitted and self._used + amount <= self.capacity)
            self._admitted += 1
            self._used += amount
            self._changed.notify_all()
        try:
            yield
        finally:
            with self._changed:
                self._used -= amount
                self._changed.notify_all()


class Machine:
    """Each method gives a context in which that kind of work may go on."""

    def __init__(self, device: DeviceInfo, workers: int) -> None:
        self._is_cpu = device.is_cpu
        self._device = Gate(workers)
        # A problem takes about three times its operands on the device, and ten while numpy computes the reference.
        self._memory = Gate(min(device.global_memory // 6, host_memory() // 16))
        self._largest = min(device.global_memory // 2, host_memory() // 6)

    def holding(self, problem: Problem) -> AbstractContextManager[None]:
        # The reference spells out a broadcast operand, so its size counts where that exceeds its span.
        operands = (*problem.inputs, *problem.outputs)
        size = sum(max(operand.span, operand.size) * operand.dtype.itemsize for operand in operands)
        if size > self._largest:
            raise OutOfMemoryError(f"its operands take {size / GIB:,.1f} GiB, too much to check on this machine")
        return self._memory.claim(size)

    def computing(self) -> AbstractContextManager[None]:
        """Builds, references and models, which disturb a timing only when the device is the host."""
        return self._device.claim(1) if self._is_cpu else contextlib.nullcontext()

    def checking(self) -> AbstractContextManager[None]:
        """Untimed launches. A CPU runtime does half of its compiling in the first, so there they may overlap."""
        return self.computing() if self._is_cpu else self.timing()

    def timing(self) -> AbstractContextManager[None]:
        return self._device.claim(self._device.capacity)
