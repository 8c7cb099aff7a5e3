"""A plan made ready to run: kernels built, constants bound. Calling it is the hot path of every operator."""

import struct
import threading
from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

import pyopencl as cl
from pyopencl import enqueue_nd_range_kernel

from clgen.errors import DeviceLimitError, ProblemError
from clgen.plan import Constant, FaultFlag, Launch, Plan, Pointer, Scalar
from clgen.runtime import quirks
from clgen.runtime.memory import OFFSET_BITS, OFFSET_MASK, format_bytes
from clgen.runtime.stream import driver_error

if TYPE_CHECKING:
    from clgen.runtime.device import Device

pack_offset = struct.Struct("=Q").pack
UNBOUND = -1  # as an address; its offset is one that no buffer has

# The kernel, its two setters, its pointers (parameter, slot, item size), its scalars
# (parameter, index, packer), and its global and local sizes. A plain tuple is the fastest to unpack.
Step = tuple[
    cl.Kernel,
    Callable[[int, cl.Buffer], None],
    Callable[[int, bytes], None],
    list[tuple[int, int, int]],
    list[tuple[int, int, Callable[[Any], bytes]]],
    tuple[int, ...],
    tuple[int, ...],
]


class Executable:
    """Call it with an address for each input, then for each output, and with the scalars."""

    def __init__(self, device: "Device", plan: Plan) -> None:
        self.plan = plan
        self._device = device
        self._launches = [launch for launch in plan.launches if all(launch.groups)]
        self._steps = [prepare_step(device, launch) for launch in self._launches]
        arguments = [argument for launch in self._launches for argument in launch.arguments]
        self._can_fault = any(isinstance(argument, FaultFlag) for argument in arguments)
        self._scratch_bytes = plan.scratch_bytes
        self._memory, self._buffers = device.memory, device.memory.buffers
        # A kernel keeps its arguments, so only addresses that differ from the last call's are set.
        self._bound: Sequence[int] = ()
        self._generation = -1
        self._stream, self._held = device._stream, device._stream.backlog.held
        self._traces = device._profiler.traces
        self._lock = threading.Lock()  # a kernel's arguments are shared state until it is enqueued

    def __call__(self, addresses: Sequence[int], scalars: Sequence[Any] = ()) -> None:
        """Enqueues the launches and returns without waiting for them."""
        if self._traces:
            self.time(addresses, scalars)
        elif self._steps:
            if self._scratch_bytes:
                _scratch, addresses = self._with_scratch(addresses)
            if self._held:
                self._stream.backlog.hold(partial(self.submit, tuple(addresses), tuple(scalars)))
            else:
                self.submit(addresses, scalars)

    def submit(self, addresses: Sequence[int], scalars: Sequence[Any]) -> None:
        """For a caller that has seen to the backlog, and whose addresses include the scratch memory's."""
        stream = self._stream
        events = self._enqueue(stream.queue, addresses, scalars)
        stream.until_flush -= len(events)
        if stream.until_flush <= 0 and events:
            stream.checkpoint(events[-1])

    def time(self, addresses: Sequence[int], scalars: Sequence[Any] = ()) -> float:
        """Runs once and waits. Returns the device's microseconds from the first start to the last end."""
        if not self._steps:
            return 0.0
        _scratch, slots = self._with_scratch(addresses)
        profiler = self._device._profiler
        return profiler.measure(self.plan.label, self._launches, lambda queue: self._enqueue(queue, slots, scalars))

    def _with_scratch(self, addresses: Sequence[int]) -> tuple[list[Any], list[int]]:
        """The scratch memory, which the caller holds until the launches are enqueued, and all the addresses."""
        scratch = list(map(self._device.allocate, self._scratch_bytes))
        slots = list(addresses)
        for allocation in scratch:
            slots.append(allocation.address)
        return scratch, slots

    def _enqueue(self, queue: cl.CommandQueue, addresses: Sequence[int], scalars: Sequence[Any]) -> list[cl.Event]:
        buffers = self._buffers
        events: list[cl.Event] = []
        with self._lock:
            generation = self._memory.generation
            bound = self._bound if self._generation == generation else [UNBOUND] * len(addresses)
            self._generation = -1  # in case this call fails half-way
            try:
                for kernel, set_buffer, set_bytes, pointers, packers, global_size, local_size in self._steps:
                    for parameter, slot, itemsize in pointers:
                        address, before = addresses[slot], bound[slot]
                        if address == before:
                            continue
                        set_buffer(parameter, buffers[address >> OFFSET_BITS])
                        if (address ^ before) & OFFSET_MASK:
                            offset, rest = divmod(address & OFFSET_MASK, itemsize)
                            if rest:
                                raise ProblemError(
                                    f"The address {address:#x} is not aligned to {itemsize}-byte elements"
                                )
                            set_bytes(parameter + 1, pack_offset(offset))
                    for parameter, index, pack in packers:
                        set_bytes(parameter, pack(scalars[index]))
                    events.append(enqueue_nd_range_kernel(queue, kernel, global_size, local_size))
                self._bound, self._generation = tuple(addresses), generation
            except (LookupError, cl.Error) as error:
                raise self._explain(error, self._launches[len(events)], addresses, scalars) from error
            finally:
                if self._can_fault:
                    self._device._faults.armed = True
        return events

    def _explain(self, error: Exception, launch: Launch, addresses: Sequence[int], scalars: Sequence[Any]) -> Exception:
        name, device = launch.source.kernel_name, self._device
        if not isinstance(error, cl.Error):
            for address in addresses:
                if address >> OFFSET_BITS not in self._buffers:
                    return device.memory.bad_address(address)
            given = len(addresses) - len(self._scratch_bytes)
            return ProblemError(f"The kernel {name} needs more than {given} addresses and {len(scalars)} scalars")
        what = f"{device.info.name} could not launch {name} in {launch.groups} groups of {launch.group_size}"
        return driver_error(error, what)


def prepare_step(device: "Device", launch: Launch) -> Step:
    kernel = device._builder.kernel(launch.source)
    _check_limits(device, launch, kernel)
    name = launch.source.kernel_name
    count = sum(2 if isinstance(argument, Pointer | FaultFlag) else 1 for argument in launch.arguments)
    if count != kernel.num_args:
        raise ProblemError(f"The kernel {name} has {kernel.num_args} parameters, but its launch gives {count}")
    # Given bytes, `set_arg` first tries every other kind of argument, which takes a hundred times as long.
    set_bytes = kernel._set_arg_buf  # type: ignore[attr-defined]
    pointers, packers = [], []
    parameter = 0
    try:
        for argument in launch.arguments:
            if isinstance(argument, Constant):
                set_bytes(parameter, argument.value)
            elif isinstance(argument, Scalar):
                packers.append((parameter, argument.index, argument.pack))
            elif isinstance(argument, Pointer):
                pointers.append((parameter, argument.slot, argument.itemsize))
                parameter += 1
            else:
                kernel.set_arg(parameter, device._faults.buffer)
                parameter += 1
                set_bytes(parameter, struct.pack("=I", device._faults.code(argument.message)))
            parameter += 1
    except cl.Error as error:
        raise ProblemError(f"Parameter {parameter} of the kernel {name} does not take {argument}: {error}") from None
    first, *others = launch.groups
    global_size = (first * launch.group_size, *others)
    local_size = (launch.group_size, *[1] * len(others))
    return kernel, kernel.set_arg, set_bytes, pointers, packers, global_size, local_size


def _check_limits(device: "Device", launch: Launch, kernel: cl.Kernel) -> None:
    info, name = device.info, launch.source.kernel_name
    group_limit = quirks.kernel_group_limit(kernel, device._handle, info)
    if launch.group_size > group_limit:
        raise DeviceLimitError(
            f"The kernel {name} needs work-groups of {launch.group_size}, "
            f"but its work-group limit on {info.name} is {group_limit}"
        )
    local_memory = quirks.kernel_local_memory(kernel, device._handle, info)
    if local_memory > info.local_memory:
        raise DeviceLimitError(
            f"The kernel {name} needs {format_bytes(local_memory)} of local memory, "
            f"but {info.name} has {format_bytes(info.local_memory)}"
        )
