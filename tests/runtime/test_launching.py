import dataclasses
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pyopencl as cl
import pytest

from clgen.errors import DeviceLimitError, ProblemError
from clgen.ir.plan import Constant, Launch, Plan, Pointer, Source
from clgen.runtime import queue
from clgen.runtime.driver import quirks
from tests.runtime.plans import (
    SCALE,
    check_plan,
    download,
    private_device,
    scale_launch,
    scale_plan,
    scale_twice_plan,
    upload,
)

VALUES = np.arange(100, dtype=np.float32)


def test_offsets_scalars_and_scratch_change_with_each_call(device):
    x, y = upload(device, VALUES), device.allocate(400)
    run = device.prepare(scale_twice_plan(19))
    allocated = device.memory.statistics().allocated
    for start, factor in ((3, 2), (0, -1), (7, 0.5)):
        run((x.address + 4 * start, y.address + 8 * start), (factor, 3))
        np.testing.assert_array_equal(download(device, y.address + 8 * start, 19), 3 * factor * VALUES[start:][:19])
    assert device.memory.statistics().allocated <= allocated


def test_groups_extend_along_three_axes(device):
    x, y = upload(device, VALUES), upload(device, 0 * VALUES)
    device.prepare(Plan((scale_launch(96, groups=(2, 3, 2)),)))([x.address, y.address], [2])
    np.testing.assert_array_equal(download(device, y.address, 96), 2 * VALUES[:96])


def test_plans_of_one_source_keep_their_own_constants(device):
    x, y = upload(device, VALUES), upload(device, 0 * VALUES)
    short, _long = device.prepare(scale_plan(3)), device.prepare(scale_plan(8))
    short([x.address, y.address], [1])
    np.testing.assert_array_equal(download(device, y.address, 5), [0, 1, 2, 0, 0])


def test_empty_operands_and_empty_plans(device):
    assert device.allocate(0).address == 0
    with device.trace() as launches:
        device.prepare(Plan())([0, 0])
        device.prepare(scale_plan(0))([0, 0], [1])
        device.prepare(Plan((scale_launch(0, groups=(1,)),)))([0, 0], [1])
    assert [launch.groups for launch in launches] == [(1,)]
    assert device.prepare(Plan()).time([]) == 0


def test_threads_share_one_executable(device):
    run = device.prepare(scale_twice_plan(100))
    x = upload(device, VALUES)

    def work(factor):
        y = device.allocate(400)
        for step in range(100):
            run([x.address, y.address], [factor, step])
            np.testing.assert_array_equal(download(device, y.address, 100), factor * step * VALUES)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, range(1, 5)))


def test_the_host_waits_when_it_is_far_ahead():
    device = private_device()
    x, run = upload(device, VALUES), device.prepare(scale_plan(8))
    gate = cl.UserEvent(device.context)
    cl.enqueue_barrier(device.queue.handle, wait_for=[gate])
    bound = queue.COMMANDS_PER_FLUSH * queue.FLUSHES_AHEAD
    done = []
    feeder = threading.Thread(target=lambda: [done.append(run([x.address] * 2, [1])) for _ in range(2 * bound)])
    feeder.start()
    while len(done) < bound and feeder.is_alive():
        time.sleep(0.01)
    feeder.join(0.1)
    ahead = len(done)
    gate.set_status(cl.command_execution_status.COMPLETE)
    feeder.join()
    assert ahead <= bound + queue.COMMANDS_PER_FLUSH and len(done) == 2 * bound


def test_a_trace_sees_launches_in_order_with_the_work_around_it(device):
    x = upload(device, VALUES)
    once, twice = device.prepare(scale_plan(100)), device.prepare(scale_twice_plan(100))
    once([x.address] * 2, [2])
    with device.trace() as outer:
        with device.trace() as inner:
            twice([x.address] * 2, [3, 5])
        microseconds = twice.time([x.address] * 2, [1, 7])
    once([x.address] * 2, [11])
    np.testing.assert_array_equal(download(device, x.address, 100), 2310 * VALUES)
    assert len(outer) == 4 and inner == outer[:2]
    first, last = outer[2:]
    assert (first.label, first.kernel_name, first.groups, first.group_size) == ("scale twice", "scale", (13,), 8)
    assert first.duration_us >= 0 and first.start_us <= last.start_us
    assert microseconds == pytest.approx(last.start_us + last.duration_us - first.start_us, abs=1)


def test_a_tick_length_that_the_host_clock_contradicts_is_dropped(monkeypatch):
    monkeypatch.setattr(quirks, "nanoseconds_per_tick", lambda info: 1e9)
    device = private_device()
    x, run = upload(device, VALUES), device.prepare(scale_plan(100))
    began = time.perf_counter()
    assert run.time([x.address] * 2, [1]) <= 1e6 * (time.perf_counter() - began)


@pytest.mark.parametrize("wait", ["read", "synchronize"])
def test_a_bad_index_is_raised_once_with_its_own_message(device, wait):
    indices = upload(device, np.int32([0, -1]))
    gather, scatter = device.prepare(check_plan("bad gather")), device.prepare(check_plan("bad scatter"))
    gather([indices.address])
    scatter([indices.address + 4])
    with pytest.raises(IndexError, match="bad scatter"):
        device.synchronize() if wait == "synchronize" else download(device, indices.address, 1)
    gather([indices.address])
    assert download(device, indices.address, 2, np.int32).tolist() == [0, -1]


def test_limits_are_named():
    with pytest.raises(DeviceLimitError, match=r"work-groups of 8, but its work-group limit .* is 4"):
        private_device(max_group_size=4).prepare(scale_plan(8))


def test_too_much_local_memory_is_refused(device):
    if device.info.platform.startswith("NVIDIA"):
        pytest.skip("NVIDIA's compiler enforces its own limit")
    text = """__kernel void mirror(__global float *x, ulong offset) {
        __local float tile[1024];
        tile[(int)x[0]] = x[1];
        barrier(CLK_LOCAL_MEM_FENCE);
        x[2] = tile[(int)x[3]];
    }"""
    with pytest.raises(DeviceLimitError, match=r"KiB of local memory, but .* has 1\.00 KiB"):
        private_device(local_memory=1024).prepare(Plan((Launch(Source("mirror", text), (Pointer(0, 4),), (1,), 1),)))


def test_mistakes_in_a_plan_or_a_call_are_explained():
    device, launch = private_device(), scale_launch(8)
    with pytest.raises(ProblemError, match="has 6 parameters, but its launch gives 5"):
        device.prepare(Plan((dataclasses.replace(launch, arguments=launch.arguments[:3]),)))
    with pytest.raises(ProblemError, match="Parameter 5 of the kernel scale"):
        device.prepare(Plan((dataclasses.replace(launch, arguments=(*launch.arguments[:3], Constant(b"1"))),)))(
            [0, 0], [1]
        )
    x, run = upload(device, VALUES), device.prepare(scale_plan(8))
    for addresses, scalars, message in (
        ([x.address], [1], "needs more than 1 addresses"),
        ([x.address] * 2, [], "0 scalars"),
        ([x.address, 99999 << 40], [1], "not in the memory"),
        ([x.address, x.address + 2], [1], "not aligned"),
    ):
        with pytest.raises(ProblemError, match=message):
            run(addresses, scalars)
    run([x.address] * 2, [2])
    np.testing.assert_array_equal(download(device, x.address, 8), 2 * VALUES[:8])


def test_other_users_of_pyopencl_can_still_call_their_kernels():
    device = private_device()
    device.prepare(scale_plan(8))
    buffer = cl.Buffer(device.context, cl.mem_flags.COPY_HOST_PTR, hostbuf=VALUES)
    kernel = cl.Kernel(device.builder.build(SCALE), "scale")
    kernel(device.queue.handle, (8,), (8,), buffer, np.uint64(0), buffer, np.uint64(0), np.float32(3), np.uint32(8))
    adopted = device.memory.adopt(buffer)
    np.testing.assert_array_equal(download(device, adopted.address, 8), 3 * VALUES[:8])
