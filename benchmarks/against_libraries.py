"""Times the float32 GEMM kernel beside CLBlast on the same device, or beside numpy on the host.

    python benchmarks/against_libraries.py clblast       # needs CLBlast's shared library
    python benchmarks/against_libraries.py numpy --size 1024

The two take turns on the same data, by the host's clock, and their results are compared first.
"""

import ctypes
import ctypes.util
import statistics
import time
from collections.abc import Callable

import click
import numpy as np
from gemm_shapes import SHAPES
from timing import seconds_per_call

from clgen.ir import dtypes
from clgen.ir.layout import Operand
from clgen.kernels.gemm import GemmProblem
from clgen.runtime import Allocation, Device, open_device
from clgen.selection import engine

_ROW_MAJOR, _FORMS = 101, {"N": 111, "T": 112}


def clblast_product(
    device: Device, library: str, sizes: list[int], forms: str, buffers: list[Allocation]
) -> Callable[[], object]:
    rows, columns, depth = sizes
    pitches = (depth if forms[0] == "N" else rows, columns if forms[1] == "N" else depth, columns)
    left, right, output = (
        (
            ctypes.c_void_p(device.memory.locate(buffer.address, 0)[0].int_ptr),
            ctypes.c_size_t(0),
            ctypes.c_size_t(pitch),
        )
        for buffer, pitch in zip(buffers, pitches, strict=True)
    )
    sgemm, queue = ctypes.CDLL(library).CLBlastSgemm, ctypes.byref(ctypes.c_void_p(device.queue.handle.int_ptr))
    layout = (_ROW_MAJOR, *(_FORMS[form] for form in forms), *map(ctypes.c_size_t, sizes))

    def call() -> None:
        if status := sgemm(*layout, ctypes.c_float(1), *left, *right, ctypes.c_float(0), *output, queue, None):
            raise click.ClickException(f"CLBlast failed with status {status}")

    return call


def compare(device: Device, library: str | None, sizes: list[int], forms: str, rounds: int) -> list[float]:
    """The peer's and our median seconds. Without a library, the peer is numpy."""
    rows, columns, depth = sizes
    shapes, generator = [(rows, depth), (depth, columns), (rows, columns)], np.random.default_rng(0)
    left, right, output = (
        Operand.dense(dtypes.float32, shape, (1, 0) if form == "T" else None)
        for shape, form in zip(shapes, forms + "N", strict=True)
    )
    stored = [generator.standard_normal(factor.size, np.float32) for factor in (left, right)]
    buffers = [device.allocate(operand.bytes) for operand in (left, right, output, output)]
    for buffer, values in zip(buffers, stored, strict=False):
        device.write(buffer.address, values)
    executable, addresses = engine.prepare(device, GemmProblem(left, right, output)), [b.address for b in buffers[:3]]
    ours, theirs = np.empty(output.shape, np.float32), np.empty(output.shape, np.float32)
    calls = [lambda: np.matmul(left.view(stored[0]), right.view(stored[1]), out=theirs), lambda: executable(addresses)]
    if library:
        calls[0] = clblast_product(device, library, sizes, forms, [*buffers[:2], buffers[3]])
    for call in calls:
        call()
    device.read(buffers[2].address, ours)
    if library:
        device.read(buffers[3].address, theirs)
    if not np.linalg.norm(ours - theirs) <= 1e-5 * np.linalg.norm(theirs):
        raise click.ClickException(f"the results differ for {sizes} {forms}")

    def seconds(call: Callable[[], object]) -> float:
        time.sleep(0.2 if device.info.is_cpu else 0)  # the other's threads spin for a while after their work
        return seconds_per_call(call, device.synchronize, 3)

    return [statistics.median(times) for times in zip(*(map(seconds, calls) for _ in range(rounds)), strict=True)]


@click.command(help=__doc__)
@click.argument("peer", type=click.Choice(["clblast", "numpy"]))
@click.option("--device", default=0, show_default=True)
@click.option("--size", type=int, multiple=True, help="Square matrices instead of the models' shapes. Repeatable.")
@click.option("--library", help="CLBlast's shared library, if the system does not find it.")
@click.option("--rounds", default=5, show_default=True)
def main(peer: str, device: int, size: tuple[int, ...], library: str | None, rounds: int) -> None:
    library = (library or ctypes.util.find_library("clblast")) if peer == "clblast" else None
    if peer == "clblast" and not library:
        raise click.UsageError("CLBlast was not found; install it, or give --library.")
    opened, ratios = open_device(device), []
    print(f"{opened.info.name}, {opened.info.platform}\n{'shape':24} {peer + ' ms':>10} {'clgen ms':>10} {'ratio':>6}")
    for *sizes, forms in [(side, side, side, "NN") for side in size] or SHAPES:
        theirs, ours = compare(opened, library, sizes, forms, rounds)
        ratios.append(theirs / ours)
        print(f"{'×'.join(map(str, sizes)) + ' ' + forms:24} {1e3 * theirs:10.3f} {1e3 * ours:10.3f} {ratios[-1]:6.2f}")
    print(f"{'geometric mean':46} {statistics.geometric_mean(ratios):6.2f}")


if __name__ == "__main__":
    main()
