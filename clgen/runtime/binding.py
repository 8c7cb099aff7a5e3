"""Giving a launch a kernel object of its own, and that its arguments."""

import struct
from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, Any

import pyopencl as cl

from clgen.errors import ClgenError, DeviceLimitError, ProblemError
from clgen.ir.plan import Constant, FaultFlag, Launch, Plan, Pointer, Scalar
from clgen.runtime import eventless
from clgen.runtime.driver import quirks
from clgen.runtime.memory import OFFSET_BITS, OFFSET_MASK, format_bytes
from clgen.runtime.stream import driver_error

if TYPE_CHECKING:
    from clgen.runtime.device import Device

pack_offset = struct.Struct("=Q").pack
UNBOUND = -1  # as an address; its offset is one that no buffer has

Values = Sequence[tuple[int, bytes]]  # of scalars, each after its parameter


def launches_with_work(plan: Plan) -> list[Launch]:
    """OpenCL 1.2 refuses a launch of no work-groups."""
    return [launch for launch in plan.launches if all(launch.groups)]


def can_fault(launches: Iterable[Launch]) -> bool:
    return any(isinstance(argument, FaultFlag) for launch in launches for argument in launch.arguments)


class Step:
    """A kernel with its constant arguments set. It keeps the others too, so `bind` sets only addresses that differ."""

    def __init__(self, device: "Device", launch: Launch) -> None:
        self.kernel = kernel = device._builder.kernel(launch.source)
        _check_limits(device, launch, kernel)
        self._launch, self._memory, self._device_name = launch, device.memory, device.info.name
        self.set_buffer = kernel.set_arg
        # Given bytes, `set_arg` first tries every other kind of argument, which takes a hundred times as long.
        self.set_bytes: Callable[[int, bytes], None] = kernel._set_arg_buf  # type: ignore[attr-defined]
        self.pointers: list[tuple[int, int, int]] = []  # parameter, slot, item size
        self.packers: list[tuple[int, int, Callable[[Any], bytes]]] = []  # parameter, index, packer
        first, *others = launch.groups
        self.global_size = (first * launch.group_size, *others)
        self.local_size = (launch.group_size, *[1] * len(others))
        self.eventless = eventless.arguments(device._stream.queue, kernel, self.global_size, self.local_size)
        self._bound: Sequence[int] = ()
        self._values: Values = ()
        self.generation = -1  # the memory pool's, when the addresses were bound
        self._set_constants(device)

    def pack(self, scalars: Sequence[Any]) -> Values:
        try:
            values = []
            for parameter, index, pack in self.packers:
                values.append((parameter, pack(scalars[index])))
        except IndexError:
            raise ProblemError(f"The kernel {self._name} needs more than {len(scalars)} scalars") from None
        return values

    def bind(self, addresses: Sequence[int], values: Values) -> None:
        """`addresses` must not change afterwards."""
        memory = self._memory
        if addresses == self._bound and values == self._values and self.generation == memory.generation:
            return
        generation, buffers, set_buffer = memory.generation, memory.buffers, self.set_buffer
        bound = self._bound if self.generation == generation else [UNBOUND] * len(addresses)
        self.generation = -1  # in case this call fails half-way
        if addresses != bound:
            for parameter, slot, itemsize in self.pointers:
                address, before = addresses[slot], bound[slot]
                if address != before:
                    set_buffer(parameter, buffers[address >> OFFSET_BITS])
                    if (address ^ before) & OFFSET_MASK:
                        offset, rest = divmod(address & OFFSET_MASK, itemsize)
                        if rest:
                            raise ProblemError(f"The address {address:#x} is not aligned to {itemsize}-byte elements")
                        self.set_bytes(parameter + 1, pack_offset(offset))
        for parameter, value in values:
            self.set_bytes(parameter, value)
        self._bound, self._values, self.generation = addresses, values, generation

    def explain(self, error: Exception, addresses: Sequence[int] = ()) -> ClgenError:
        """Our own error for one that binding or enqueueing has raised."""
        if isinstance(error, cl.Error):
            sizes = f"{self._launch.groups} groups of {self._launch.group_size}"
            return driver_error(error, f"{self._device_name} could not launch {self._name} in {sizes}")
        for address in addresses:
            if address >> OFFSET_BITS not in self._memory.buffers:
                return self._memory.bad_address(address)
        return ProblemError(f"The kernel {self._name} needs more than {len(addresses)} addresses")

    @property
    def _name(self) -> str:
        return self._launch.source.kernel_name

    def _set_constants(self, device: "Device") -> None:
        arguments, expected = self._launch.arguments, self.kernel.num_args
        count = sum(2 if isinstance(argument, Pointer | FaultFlag) else 1 for argument in arguments)
        if count != expected:
            raise ProblemError(f"The kernel {self._name} has {expected} parameters, but its launch gives {count}")
        parameter = 0
        try:
            for argument in arguments:
                if isinstance(argument, Constant):
                    self.set_bytes(parameter, argument.value)
                elif isinstance(argument, Scalar):
                    self.packers.append((parameter, argument.index, argument.pack))
                elif isinstance(argument, Pointer):
                    self.pointers.append((parameter, argument.slot, argument.itemsize))
                    parameter += 1
                else:
                    self.set_buffer(parameter, device._faults.buffer)
                    parameter += 1
                    self.set_bytes(parameter, struct.pack("=I", device._faults.code(argument.message)))
                parameter += 1
        except cl.Error as error:
            message = f"Parameter {parameter} of the kernel {self._name} does not take {argument}: {error}"
            raise ProblemError(message) from None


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
