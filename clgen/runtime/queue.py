"""The one in-order queue of a device: its launches and transfers, and those that still wait on the host."""

import contextlib
import ctypes
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pyopencl as cl
from pyopencl import _cl  # enqueue_copy spends microseconds on choosing among `_cl`'s

from clgen.errors import ClgenError, ProblemError
from clgen.ir.device_info import DeviceInfo
from clgen.runtime.binding import BoundKernel
from clgen.runtime.commands import Command
from clgen.runtime.driver import forking, handles, quirks
from clgen.runtime.driver.builder import Builder
from clgen.runtime.driver.errors import driver_error, reports_driver_errors
from clgen.runtime.faults import FaultWord
from clgen.runtime.memory import OFFSET_BITS, Memory
from clgen.runtime.pacing import Pacer
from clgen.runtime.profiling import Listener, Marker, Timer, TracedTransfer
from clgen.runtime.staging import LARGEST_STAGED_WRITE, StagedWrites

COMMANDS_PER_FLUSH = 16  # some drivers start nothing until they are flushed
LONGEST_BURST = 32  # of launches that gather on the host. After a wait they start short, since the device is idle
FLUSHES_AHEAD = 64
MOST_HELD = 4096  # a program that never waits for a result must still get its work done

_OVERDUE = COMMANDS_PER_FLUSH - LONGEST_BURST  # a burst is flushed at its end, unless it is longer

# pyopencl's asks for an event each time, which costs a driver a microsecond.
_enqueue_kernel = ctypes.PYFUNCTYPE(ctypes.c_int32)(handles.address_of("clEnqueueNDRangeKernel"))

Observer = Callable[[Command], None]


class Flags(ctypes.Structure):
    """In C's layout, so that compiled code that launches too can share them."""

    _fields_ = (
        ("holds", ctypes.c_bool),  # whether launches wait on the host
        ("is_watched", ctypes.c_bool),  # whether somebody must see each command
        ("can_fault", ctypes.c_bool),  # whether a kernel that checks indices was launched since the last look
        ("has_new_work", ctypes.c_bool),  # since the last marker or wait
    )


# A launch that waits on the host: its command, the pool's generation, and its buffers, addresses and values. It keeps
# the buffers because the pool may let go of them meanwhile. A plain tuple, since a class costs 3% of a small call.
_Held = tuple[Command, int | None, list[cl.Buffer], Sequence[int], Sequence[bytes]]


class Queue:
    def __init__(self, handle: cl.CommandQueue, info: DeviceInfo, memory: Memory, builder: Builder) -> None:
        self.handle, self.flags = handle, Flags()
        self.faults, self.timer = FaultWord(handle.context), Timer(handle.context, info)
        self._info, self._memory, self._builder = info, memory, builder
        self._lock = threading.RLock()  # a kernel's arguments are shared state until it is enqueued
        self._held: deque[_Held] = deque()
        self._done = 0  # of the first one's kernels
        self._most_held, self._is_building = COMMANDS_PER_FLUSH, False
        self._listeners: dict[object, Listener] = {}
        self._observers: dict[object, Observer] = {}
        self._until_flush = COMMANDS_PER_FLUSH  # threads may lose each other's updates, which only delays a flush
        # They share the lock: a finaliser may launch within either, and two locks could be taken in either order.
        self._pacer, self._staged = Pacer(handle, self._lock, FLUSHES_AHEAD), StagedWrites(handle, self._lock)
        self._last_marker: cl.Event | None = None
        self._finish_returns_early = quirks.finish_returns_early(self.handle.device)
        memory.reclaimers.append(self.settle)

    def launch(self, command: Command, addresses: Sequence[int], values: Sequence[bytes]) -> None:
        """Returns without waiting for the device, or for a build. `addresses` must not change afterwards.

        Launches gather in bursts. In a row, each finds the driver's code still in the processor's caches.
        """
        flags, memory, held = self.flags, self._memory, self._held
        if flags.is_watched:
            forking.enter_driver()
            for observe in list(self._observers.values()):
                observe(command)
            if self._listeners:
                self.time(command, addresses, values)
                return
        generation, by_handle, buffers = memory.generation, memory.buffers, []
        try:
            for address in addresses:
                buffers.append(by_handle[address >> OFFSET_BITS])
        except KeyError:
            raise memory.bad_address(address) from None
        if not held:  # from here to the append there is no call, so nothing else can run
            flags.holds = True
        if command.future:
            self._most_held = MOST_HELD
        held.append((command, generation, buffers, addresses, values))
        if len(held) >= self._most_held and not self._is_building:
            self.settle()
            if not held:  # or another thread's may wait for a build
                self._most_held = LONGEST_BURST

    def hand_over(self) -> None:
        """Enqueues the launches that wait on the host, unless one waits for a build."""
        if self.flags.holds and self._most_held < MOST_HELD:
            self.settle()

    def settle(self) -> None:
        """Enqueues every launch that waits on the host. An error is raised once; the launches after it stay."""
        forking.enter_driver()
        if not self.flags.holds:
            return
        with self._lock:
            self.flags.has_new_work = True
            self._enqueue_held()
        if self._until_flush <= 0:
            self._flush()

    @reports_driver_errors
    def time(self, command: Command, addresses: Sequence[int], values: Sequence[bytes]) -> float:
        """Runs once and waits. Returns the device's microseconds from the first start to the last end."""
        self.finish()
        held: _Held = command, None, list(map(self._memory.buffer_at, addresses)), addresses, values
        built, _, buffers, addresses, _ = self._built(held) if command.future else held
        kernels = self._kernels_of(built)

        def enqueue(queue: cl.CommandQueue) -> list[cl.Event]:
            events = []
            with self._lock:
                for bound in kernels:
                    try:
                        bound.bind(buffers, None, addresses, values)
                        self.flags.can_fault |= bound.can_fault
                        events.append(cl.enqueue_nd_range_kernel(queue, bound.kernel, *bound.sizes))
                    except (LookupError, cl.Error) as error:
                        raise self._explain(error, built, bound, addresses) from error
            return events

        if not kernels:
            return 0.0
        microseconds, traced = self.timer.measure(command.label(), [bound.launch for bound in kernels], enqueue)
        self._tell(traced)
        return microseconds

    def write(self, address: int, data: np.ndarray) -> None:
        buffer, offset = self._memory.locate(address, data.nbytes)
        self._transfer("host to device", data.nbytes, self._write, buffer, offset, data)

    def read(self, address: int, data: np.ndarray) -> None:
        buffer, offset = self._memory.locate(address, data.nbytes)
        self._transfer("device to host", data.nbytes, self._read, buffer, offset, data)

    def copy(self, destination: int, source: int, nbytes: int) -> None:
        (target, to), (origin, at) = self._memory.locate(destination, nbytes), self._memory.locate(source, nbytes)
        self._transfer("device to device", nbytes, self._copy, origin, target, nbytes, at, to)

    @reports_driver_errors
    def mark(self, timed: bool = False) -> Marker:
        """The point after the work so far. It is submitted, so polling it cannot go on for ever."""
        self.settle()
        self.flags.has_new_work = False
        event = self._last_marker = cl.enqueue_marker(self.handle)
        self._flush()
        return Marker(self.timer.stamp(self.handle, event), self.timer) if timed else Marker(event)

    def is_idle(self) -> bool:
        """A new marker is never complete at once, so one is enqueued only if there has been work since the last."""
        self.settle()
        if self.flags.has_new_work:
            self.mark()
        return (last := self._last_marker) is None or Marker(last).is_reached()

    @reports_driver_errors
    def finish(self) -> None:
        self.settle()
        if self._finish_returns_early:
            self.mark().wait()
        self.flags.has_new_work = False
        self.handle.finish()
        with self._lock:
            self._pacer.reset()
            self._staged.drop_complete()

    @reports_driver_errors
    def check_faults(self) -> None:
        """Raises `IndexError`, once, if a kernel has met a bad index."""
        if not self.flags.can_fault:
            return
        with self._lock:
            try:
                self.flags.can_fault = False
                self.settle()
                message = self.faults.take(self.handle)
            except BaseException:
                self.flags.can_fault = True
                raise
        if message:
            raise IndexError(message)

    def listen(self, listener: Listener) -> contextlib.AbstractContextManager[None]:
        """Within the block, every launch and transfer is timed, waited for, and handed to the listener."""
        return self._watching(self._listeners, listener)

    def observe(self, observer: Observer) -> contextlib.AbstractContextManager[None]:
        """Within the block, the observer sees every command before it is launched."""
        return self._watching(self._observers, observer)

    def close(self) -> None:
        """Waits for what the driver has. Nobody will read what is still held."""
        self.handle.finish()

    def disable_after_fork(self) -> None:
        self._observers[0], self.flags.is_watched = forking.refuse, True
        self._lock = threading.RLock()  # its holder may be a thread that the child does not have

    @contextlib.contextmanager
    def _watching(self, watchers: dict[object, Any], watcher: Any) -> Iterator[None]:
        block = object()
        try:
            watchers[block], self.flags.is_watched = watcher, True
            yield
        finally:
            del watchers[block]
            self.flags.is_watched = self._listeners != {} or self._observers != {}

    def _kernels_of(self, command: Command) -> list[BoundKernel]:
        if command.kernels is None:
            kernels = [(self._builder.kernel(launch), launch) for launch in command.launches]
            command.kernels = [BoundKernel(*each, self.faults, self.handle) for each in kernels]
        return command.kernels

    def _built(self, held: _Held) -> _Held:
        """A substitute gets new buffers as scratch: what is free in the pool now may be in use at its turn."""
        command, _, buffers, addresses, values = held
        try:
            self._is_building = True
            plan = command.future()  # type: ignore[misc]
        finally:
            self._is_building = False
        if plan == command.plan:
            command.future = None
            return held
        scratch = [cl.Buffer(self.handle.context, 0, max(nbytes, 1)) for nbytes in plan.scratch_bytes]
        count = len(addresses) - len(command.plan.scratch_bytes)
        buffers, addresses = buffers[:count] + scratch, [*addresses[:count], *[0] * len(scratch)]
        return replace(command, plan=plan, future=None), None, buffers, addresses, values

    def _enqueue_held(self) -> None:
        """A signal handler may raise, or come in here again. None runs between counting a kernel and enqueueing it."""
        held = self._held
        while True:  # with `while held`, one could run between the test and the body
            if not held:
                self.flags.holds, self._most_held = False, COMMANDS_PER_FLUSH
                return
            command, generation, buffers, addresses, values = first = held[0]
            if command.future or not (kernels := command.kernels):
                self._prepare_first(first)
                continue
            bound = kernels[at := self._done]
            try:
                bound.bind(buffers, generation, addresses, values)
            except (LookupError, cl.Error) as error:
                self._drop(first)
                raise self._explain(error, command, bound, addresses) from error
            if not held or held[0] is not first or self._done != at:
                continue
            if bound.can_fault:
                self.flags.can_fault = True
            if bound is kernels[-1]:
                self._done = 0
                del held[0]
            else:
                self._done = at + 1
            if code := _enqueue_kernel(*bound.enqueue_arguments):
                self._drop(first)
                raise self._refusal(code, command, bound)
            self._until_flush -= 1 + bound.launch.milliseconds  # a watchdog times all that is submitted together
            if self._until_flush <= _OVERDUE:
                self._flush()

    @reports_driver_errors
    def _prepare_first(self, first: _Held) -> None:
        """Gives it its kernels. After an error it is gone; after Ctrl-C it stays."""
        if first[0].future and self._is_building:
            raise ClgenError("A finaliser or a signal handler cannot wait for the device while kernels are built")
        try:
            built = self._built(first) if first[0].future else first
            if not self._kernels_of(built[0]):
                self._drop(first)
            elif self._held and self._held[0] is first:
                self._held[0] = built
        except Exception:
            self._drop(first)
            raise

    def _drop(self, first: _Held) -> None:
        if self._held and self._held[0] is first:
            self._done = 0
            del self._held[0]

    def _explain(self, error: Exception, command: Command, bound: BoundKernel, addresses: Sequence[int]) -> ClgenError:
        if isinstance(error, cl.Error):
            return self._refusal(error.code, command, bound)
        if isinstance(error, KeyError):
            return self._memory.bad_address(error.args[0])
        return ProblemError(f"The kernel {bound.launch.source.kernel_name} needs more than {len(addresses)} addresses")

    def _refusal(self, code: int, command: Command, bound: BoundKernel) -> ClgenError:
        launch = bound.launch
        kernel = f"{launch.source.kernel_name} in {launch.groups} groups of {launch.group_size}"
        return self.launch_error(code, kernel, command.operator)

    def launch_error(self, code: int, kernel: str, operator: str) -> ClgenError:
        return driver_error(code, f"{self._info.name} could not launch {kernel}" + f" for {operator}" * bool(operator))

    def _count(self) -> None:
        self.flags.has_new_work = True
        self._until_flush -= 1
        if self._until_flush <= 0:
            self._flush()

    @reports_driver_errors
    def _flush(self) -> None:
        self._until_flush = COMMANDS_PER_FLUSH
        self._pacer.flush()

    @reports_driver_errors
    def _transfer(self, direction: str, nbytes: int, move: Callable[..., None], *arguments: Any) -> None:
        self.settle()
        if not self._listeners:
            move(*arguments)
            return
        self.finish()
        began = time.perf_counter_ns() / 1000
        move(*arguments)
        self.finish()
        self._tell([TracedTransfer(direction, nbytes, began, time.perf_counter_ns() / 1000 - began)])

    def _write(self, buffer: cl.Buffer, offset: int, data: np.ndarray) -> None:
        if data.nbytes > LARGEST_STAGED_WRITE:
            _cl._enqueue_write_buffer(self.handle, buffer, data, offset, None, True)
            return
        self._staged.write(buffer, offset, data)
        self._count()

    def _read(self, buffer: cl.Buffer, offset: int, data: np.ndarray) -> None:
        self.flags.has_new_work = False
        _cl._enqueue_read_buffer(self.handle, buffer, data, offset, None, True)

    def _copy(self, *arguments: Any) -> None:
        _cl._enqueue_copy_buffer(self.handle, *arguments)
        self._count()

    def _tell(self, done: Sequence[Any]) -> None:
        for listener in list(self._listeners.values()):
            listener(done)
