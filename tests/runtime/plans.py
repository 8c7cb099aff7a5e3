"""Hand-written plans, so that the runtime is tested without any kernel family."""

import dataclasses
import struct
import subprocess
import sys
import textwrap
from pathlib import Path

import numpy as np

from clgen.ir.plan import Constant, FaultFlag, Launch, Plan, Pointer, Scalar, Source
from clgen.runtime import Device
from clgen.runtime.commands import Command
from clgen.runtime.driver.discovery import find_device

SCALE = Source(
    "scale",
    """__kernel void scale(__global const float *x, ulong x_offset, __global float *y, ulong y_offset,
                           float factor, uint count) {
        size_t group = (get_group_id(2) * get_num_groups(1) + get_group_id(1)) * get_num_groups(0) + get_group_id(0);
        size_t i = group * get_local_size(0) + get_local_id(0);
        if (i < count) y[y_offset + i] = factor * x[x_offset + i];
    }""",
)
CHECK = Source(
    "check",
    """__kernel void check(__global const int *index, ulong offset, __global uint *fault, uint code) {
        if (index[offset] < 0) *fault = code;
    }""",
)


def scale_launch(count, source=0, target=1, scalar=0, groups=None):
    factor = Scalar(scalar, struct.Struct("f").pack)
    arguments = (Pointer(source, 4), Pointer(target, 4), factor, Constant(struct.pack("I", count)))
    return Launch(SCALE, arguments, groups or (-(-count // 8),), 8)


def scale_plan(count):
    return Plan((scale_launch(count),), label="scale once")


def scale_twice_plan(count):
    launches = (scale_launch(count, 0, 2, scalar=0), scale_launch(count, 2, 1, scalar=1))
    return Plan(launches, scratch_bytes=(4 * count,), label="scale twice")


def check_plan(message):
    return Plan((Launch(CHECK, (Pointer(0, 4), FaultFlag(message)), (1,), 1),))


def private_device(**limits):
    """Device 0 with a context and a pool of its own, and with any limits imposed."""
    info, handle = find_device(0)
    return Device(dataclasses.replace(info, **limits), handle)


def postponed(device, plan, future):
    """Launches the plan, whose scalars are floats, as if its kernels were still being built."""
    command = Command(plan, future=future)

    def launch(addresses, scalars):
        scratch = list(map(device.allocate, plan.scratch_bytes))
        values = [struct.pack("f", value) for value in scalars]
        device.queue.launch(command, [*addresses, *(each.address for each in scratch)], values)

    return launch


def upload(device, array):
    allocation = device.allocate(array.nbytes)
    device.write(allocation.address, array)
    return allocation


def download(device, address, count, dtype=np.float32):
    array = np.empty(count, dtype)
    device.read(address, array)
    return array


def run_python(script, environment=None):
    command = [sys.executable, "-c", textwrap.dedent(script)]
    root = Path(__file__).parents[2]
    return subprocess.run(command, cwd=root, env=environment, capture_output=True, text=True, timeout=120)
