"""Giving a launch a kernel object with its constant arguments set. `Executable` and `Replay` set the others."""

import struct
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any

import pyopencl as cl

from clgen.errors import DeviceLimitError, ProblemError
from clgen.plan import Constant, FaultFlag, Launch, Plan, Pointer, Scalar
from clgen.runtime import quirks
from clgen.runtime.memory import format_bytes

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


def launches_with_work(plan: Plan) -> list[Launch]:
    """OpenCL 1.2 refuses a launch of no work-groups."""
    return [launch for launch in plan.launches if all(launch.groups)]


def can_fault(launches: Iterable[Launch]) -> bool:
    return any(isinstance(argument, FaultFlag) for launch in launches for argument in launch.arguments)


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
