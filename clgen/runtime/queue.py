"""The one in-order queue of a device: launches, transfers, and the pace at which the host feeds it."""

import contextlib
import ctypes
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyopencl as cl
from pyopencl import _cl, enqueue_nd_range_kernel  # enqueue_copy spends microseconds on choosing among `_cl`'s

from clgen.errors import ClgenError, ProblemError
from clgen.ir.device_info import DeviceInfo
from clgen.runtime.binding import BoundKernel
from clgen.runtime.commands import Command
from clgen.runtime.driver import forking
from clgen.runtime.driver.builder import Builder
from clgen.runtime.driver.errors import driver_error, reports_driver_errors
from clgen.runtime.faults import FaultWord
from clgen.runtime.memory import HANDLES, OFFSET_BITS, Memory
from clgen.runtime.profiling import Listener, Marker, Timer, TracedTransfer

COMMANDS_PER_FLUSH = 16  # some drivers start nothing until they are flushed
FLUSHES_AHEAD = 64
MOST_HELD = 4096  # a program that never waits for a result must still get its work done

_LARGEST_STAGED_WRITE = 4 << 20  # above this, a private copy costs more than waiting does
_STAGED_BYTES = 64 << 20

Observer = Callable[[Command], None]


class Flags(ctypes.Structure):
    """In C's layout, so that compiled code that launches too can share them."""

    _fields_ = (
        ("holds", ctypes.c_bool),  # whether launches wait on the host, behind a kernel that is being built
        ("is_watched", ctypes.c_bool),  # whether somebody must see each command
        ("can_fault", ctypes.c_bool),  # whether a kernel that checks indices was launched since the last look
        ("has_new_work", ctypes.c_bool),  # since the last marker or wait
    )


@dataclass(slots=True)
class _Held:
    """A launch that waits on the host. It keeps its buffers, which the pool may let go of meanwhile."""

    command: Command
    buffers: dict[int, cl.Buffer]
    addresses: Sequence[int]
    values: Sequence[bytes]
    done: int = 0  # kernels


class Queue:
    def __init__(self, handle: cl.CommandQueue, info: DeviceInfo, memory: Memory, builder: Builder) -> None:
        self.handle, self.flags = handle, Flags()
        self.faults, self.timer = FaultWord(handle.context), Timer(handle.context, info)
        self._info, self._memory, self._builder = info, memory, builder
        self._lock = threading.RLock()  # a kernel's arguments are shared state until it is enqueued
        self._held: deque[_Held] = deque()
        self._is_settling = False
        self._listeners: dict[object, Listener] = {}
        self._observers: dict[object, Observer] = {}
        self._until_flush = COMMANDS_PER_FLUSH  # threads may lose each other's updates, which only delays a flush
        self._checkpoints: deque[cl.Event] = deque()
        self._last_marker: cl.Event | None = None
        # The event of a write owns the host's copy, and waits when it is dropped: keep it until it is complete.
        self._staged: deque[tuple[cl.Event, int]] = deque()
        self._staged_bytes = 0
        memory.reclaimers.append(self.settle)

    def launch(self, command: Command, addresses: Sequence[int], values: Sequence[bytes]) -> None:
        """Returns without waiting for the device, or for a build. `addresses` must not change afterwards."""
        flags = self.flags
        if flags.is_watched:
            forking.enter_driver()
            for observe in list(self._observers.values()):
                observe(command)
            if self._listeners:
                self.time(command, addresses, values)
                return
        if flags.holds or command.future:
            self._hold(_Held(command, self._buffers_at(addresses), addresses, values))
        else:
            self._submit(command, addresses, values)

    def _submit(self, command: Command, addresses: Sequence[int], values: Sequence[bytes]) -> None:
        memory, flags = self._memory, self.flags
        for bound in command.kernels or self._kernels_of(command):
            try:
                with self._lock:
                    bound.bind(memory.buffers, memory.generation, addresses, values)
                    event = enqueue_nd_range_kernel(self.handle, bound.kernel, bound.global_size, bound.local_size)
            except (LookupError, cl.Error) as error:
                raise self._explain(error, command, bound, addresses) from error
            finally:
                flags.has_new_work = True
                if bound.can_fault:
                    flags.can_fault = True
            self._until_flush -= 1
            if self._until_flush <= 0:
                self._checkpoint(event)

    def settle(self) -> None:
        """Enqueues every launch that waits on the host. An error is raised once; the launches after it stay."""
        forking.enter_driver()
        if not self.flags.holds:
            return
        with self._lock:
            if self._is_settling:
                raise ClgenError("A finaliser or a signal handler cannot wait for the device while kernels are built")
            try:
                self._is_settling = True
                while self._held:
                    self._enqueue_first_held()
            finally:
                self._is_settling = False
                if not self._held:
                    self.flags.holds = False

    @reports_driver_errors
    def time(self, command: Command, addresses: Sequence[int], values: Sequence[bytes]) -> float:
        """Runs once and waits. Returns the device's microseconds from the first start to the last end."""
        self.finish()
        held = self._built(_Held(command, self._buffers_at(addresses), addresses, values))
        kernels = self._kernels_of(held.command)

        def enqueue(queue: cl.CommandQueue) -> list[cl.Event]:
            with self._lock:
                return [self._enqueue_next(queue, held) for _ in kernels]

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
        self._checkpoint(event)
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
        self.flags.has_new_work = False
        self.handle.finish()
        with self._lock:
            self._checkpoints.clear()
            self._drop_staged()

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
            command.kernels = [BoundKernel(self._builder.kernel(each), each, self.faults) for each in command.launches]
        return command.kernels

    def _buffers_at(self, addresses: Sequence[int]) -> dict[int, cl.Buffer]:
        buffers = {}
        for address in addresses:
            if (buffer := self._memory.buffers.get(address >> OFFSET_BITS)) is None:
                raise self._memory.bad_address(address)
            buffers[address >> OFFSET_BITS] = buffer
        return buffers

    def _hold(self, held: _Held) -> None:
        with self._lock:
            self.flags.holds = True
            self._held.append(held)
        if len(self._held) > MOST_HELD:
            self.settle()

    def _built(self, held: _Held) -> _Held:
        """A substitute gets new buffers as scratch: what is free in the pool now may be in use at its turn."""
        command = held.command
        if not (future := command.future):
            return held
        if (plan := future()) == command.plan:
            command.future = None
            return held
        scratch = {
            HANDLES + at: cl.Buffer(self.handle.context, 0, max(n, 1)) for at, n in enumerate(plan.scratch_bytes)
        }
        operands = held.addresses[: len(held.addresses) - len(command.plan.scratch_bytes)]
        addresses = [*operands, *(handle << OFFSET_BITS for handle in scratch)]
        return _Held(replace(command, plan=plan, future=None), held.buffers | scratch, addresses, held.values)

    @reports_driver_errors
    def _enqueue_first_held(self) -> None:
        try:
            held = self._held[0] = self._built(self._held[0])
            while held.done < len(self._kernels_of(held.command)):
                self._count(self._enqueue_next(self.handle, held))
        except Exception:
            del self._held[0]
            raise
        del self._held[0]  # after Ctrl-C it stays, and goes on where it was

    def _enqueue_next(self, queue: cl.CommandQueue, held: _Held) -> cl.Event:
        bound = held.command.kernels[held.done]
        try:
            bound.bind(held.buffers, None, held.addresses, held.values)
            self.flags.can_fault |= bound.can_fault
            held.done += 1
            return enqueue_nd_range_kernel(queue, bound.kernel, bound.global_size, bound.local_size)
        except (LookupError, cl.Error) as error:
            raise self._explain(error, held.command, bound, held.addresses) from error

    def _explain(self, error: Exception, command: Command, bound: BoundKernel, addresses: Sequence[int]) -> ClgenError:
        launch, name = bound.launch, bound.launch.source.kernel_name
        if isinstance(error, cl.Error):
            return self.launch_error(
                error.code, f"{name} in {launch.groups} groups of {launch.group_size}", command.operator
            )
        if isinstance(error, KeyError):
            return self._memory.bad_address(next(at for at in addresses if error.args[0] in (at, at >> OFFSET_BITS)))
        return ProblemError(f"The kernel {name} needs more than {len(addresses)} addresses")

    def launch_error(self, code: int, kernel: str, operator: str) -> ClgenError:
        return driver_error(code, f"{self._info.name} could not launch {kernel}" + f" for {operator}" * bool(operator))

    def _count(self, event: cl.Event) -> None:
        self.flags.has_new_work = True
        self._until_flush -= 1
        if self._until_flush <= 0:
            self._checkpoint(event)

    @reports_driver_errors
    def _checkpoint(self, event: cl.Event) -> None:
        """Submits the commands so far, of which `event` is the last, and waits if the device is far behind."""
        self._until_flush = COMMANDS_PER_FLUSH
        self.handle.flush()
        with self._lock:
            self._checkpoints.append(event)
            oldest = self._checkpoints.popleft() if len(self._checkpoints) > FLUSHES_AHEAD else None
        if oldest is not None:
            oldest.wait()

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
        if data.nbytes > _LARGEST_STAGED_WRITE:
            _cl._enqueue_write_buffer(self.handle, buffer, data, offset, None, True)
            return
        event = _cl._enqueue_write_buffer(self.handle, buffer, data.copy(), offset, None, False)
        with self._lock:
            self._drop_staged()
            self._staged_bytes += data.nbytes
            self._staged.append((event, data.nbytes))
        self._count(event)

    def _read(self, buffer: cl.Buffer, offset: int, data: np.ndarray) -> None:
        self.flags.has_new_work = False
        _cl._enqueue_read_buffer(self.handle, buffer, data, offset, None, True)

    def _copy(self, *arguments: Any) -> None:
        self._count(_cl._enqueue_copy_buffer(self.handle, *arguments))

    def _drop_staged(self) -> None:
        while self._staged:
            event, nbytes = self._staged[0]
            running = event.command_execution_status > cl.command_execution_status.COMPLETE
            if running and self._staged_bytes <= _STAGED_BYTES:
                return
            self._staged_bytes -= nbytes
            self._staged.popleft()
            if running:
                event.wait()  # unlike the wait in its destructor, this lets other threads run

    def _tell(self, done: Sequence[Any]) -> None:
        for listener in list(self._listeners.values()):
            listener(done)
