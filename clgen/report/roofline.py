"""Measures a device's two peaks: float32 arithmetic, and memory bandwidth."""

from typing import Any

from clgen.ir import dtypes
from clgen.ir.layout import previous_power_of_two
from clgen.ir.plan import Plan
from clgen.kernels.builder import KernelBuilder
from clgen.kernels.sizing import default_group_size, register_floats
from clgen.runtime import Device
from tuning_db import Roofline

STREAM_BYTES = 2**28  # in each of two buffers: beyond the last cache
REPEATS = 5
SHORTEST_RUN_US = 10_000
_CHAINS, _STEPS = 12, 4


def measure_roofline(device: Device) -> Roofline:
    """The best of several kernels and runs, since noise only ever adds time."""
    try:
        return Roofline(_flops_per_second(device), _bytes_per_second(device))
    finally:
        device.memory.empty_cache()


def _bytes_per_second(device: Device) -> float:
    info, group_size = device.info, default_group_size(device.info)
    nbytes = previous_power_of_two(min(STREAM_BYTES, info.max_buffer, info.global_memory // 8))
    width, items = (16, 1) if info.is_cpu else (4, 4)
    first, second = device.allocate(nbytes), device.allocate(nbytes)
    rates = []
    # Writing comes first: memory that was never touched may be read from one shared page.
    for mode, source, target in (("write", second, first), ("copy", first, second), ("read", first, second)):
        kernel = KernelBuilder(f"{mode}_bandwidth", info, ())
        kernel.input("source", 0, dtypes.uint32)
        kernel.output("target", 1, dtypes.uint32)
        groups = nbytes // (4 * width * items * group_size)
        launch = kernel.launch("roofline/bandwidth.mako", groups, group_size, mode=mode, width=width, items=items)
        executable = device.prepare(Plan((launch,)))
        time_us = min(executable.time([source.address, target.address]) for _ in range(REPEATS))
        rates.append(nbytes * (2 if mode == "copy" else 1) / max(time_us, 1) * 1e6)
    return max(rates)


def _flops_per_second(device: Device) -> float:
    info, group_size = device.info, default_group_size(device.info)
    groups = info.compute_units * (16 if info.is_cpu else 64)
    widest = register_floats(info)
    target = device.allocate(4 * 16 * groups * group_size)
    rates = []
    # Some compilers make vectors of neighbouring work-items and some need them spelled out; some split mad in two.
    for width, multiply_add in ((1, "mad"), (widest, "mad"), (16 if info.is_cpu else 1, "fma")):
        kernel = KernelBuilder("peak_flops", info, ())
        kernel.output("target", 0, dtypes.float32)
        kernel.scalar("turns", 0, dtypes.int32)
        kernel.constant("factor", 0.5, dtypes.float32)
        shape: dict[str, Any] = {"width": width, "chains": _CHAINS, "steps": _STEPS, "multiply_add": multiply_add}
        executable = device.prepare(Plan((kernel.launch("roofline/flops.mako", groups, group_size, **shape),)))
        turns = 4
        executable.time([target.address], [turns])  # a CPU runtime finishes compiling in the first launch
        while executable.time([target.address], [turns]) < SHORTEST_RUN_US and turns < 2**20:
            turns *= 2
        time_us = min(executable.time([target.address], [turns]) for _ in range(REPEATS))
        rates.append(2 * width * _CHAINS * _STEPS * turns * groups * group_size / max(time_us, 1) * 1e6)
    return max(rates)
