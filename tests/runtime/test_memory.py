import copy
import random
from concurrent.futures import ThreadPoolExecutor

import ml_dtypes
import numpy as np
import pyopencl as cl
import pytest

from clgen.errors import DeviceLimitError, OutOfMemoryError, ProblemError
from clgen.runtime.pool import size_class
from tests.runtime.plans import download, private_device, scale_plan, upload

MIB = 1 << 20


def test_size_classes_waste_at_most_an_eighth():
    sizes = [*range(1, 20000), *(2**power + step for power in range(12, 40) for step in (-1, 0, 1))]
    for nbytes in sizes:
        size = size_class(nbytes)
        assert size % 512 == 0 and 0 <= size - nbytes <= max(511, nbytes // 8)
        assert size_class(size) == size


def test_freed_memory_is_reused_and_counted():
    device = private_device()
    memory = device.memory
    first, second = device.allocate(1000), device.allocate(1000)
    address = first.address
    assert address >= 1 << 40 and address % (1 << 40) == 0 and second.address != address
    del first
    assert (memory.statistics().allocated, memory.statistics().reserved, memory.statistics().peak_allocated) == (
        1024,
        2048,
        2048,
    )
    assert device.allocate(900).address == address
    memory.empty_cache()
    assert (memory.statistics().allocated, memory.statistics().reserved, memory.statistics().peak_reserved) == (
        1024,
        1024,
        2048,
    )
    memory.reset_peaks()
    assert (memory.statistics().peak_allocated, memory.statistics().peak_reserved) == (1024, 1024)


def test_a_slightly_larger_buffer_is_reused_but_not_a_much_larger_one():
    device = private_device()
    address = device.allocate(10 * MIB).address
    assert device.allocate(9 * MIB).address == address
    assert device.allocate(4 * MIB).address != address


def test_memory_stays_bounded_while_shapes_grow():
    device = private_device()
    for step in range(1, 400):
        held = [device.allocate(step * step * 200) for _ in range(4)]
        del held
    assert device.memory.statistics().peak_reserved <= 2 * device.memory.statistics().peak_allocated


def test_a_steady_loop_stops_creating_buffers(monkeypatch):
    device = private_device()
    sizes = random.Random(0).choices([MIB << shift for shift in range(7)], k=60)

    def step():
        held = []
        for nbytes in sizes:
            held = [*held[-2:], device.allocate(nbytes)]

    step()
    monkeypatch.setattr(cl, "Buffer", None)
    reserved = device.memory.statistics().reserved
    step()
    assert device.memory.statistics().reserved == reserved


def test_rounding_respects_the_largest_buffer():
    device = private_device(max_buffer=MIB + 1000)
    allocation = device.allocate(MIB + 1)
    address = allocation.address
    assert allocation.nbytes == MIB + 1000
    del allocation
    assert device.allocate(MIB + 2).address == address
    with pytest.raises(DeviceLimitError, match=r"largest buffer .* 1\.00 MiB"):
        device.allocate(MIB + 1001)


def test_exhaustion_empties_the_cache_and_collects_cycles_before_it_fails():
    device = private_device(global_memory=8 * MIB, max_buffer=8 * MIB)
    cycle = [device.allocate(4 * MIB)]
    cycle.append(cycle)
    device.allocate(2 * MIB)
    del cycle
    held = device.allocate(7 * MIB)
    with pytest.raises(OutOfMemoryError, match=r"allocate 2\.00 MiB, with 7\.00 MiB of its 8\.00 MiB"):
        device.allocate(2 * MIB)
    with pytest.raises(OutOfMemoryError):
        device.allocate(1 << 60)
    del held
    assert device.allocate(2 * MIB).nbytes == 2 * MIB


def test_a_driver_that_runs_out_at_first_use_gets_the_cache_back(monkeypatch):
    device = private_device()
    device.allocate(MIB)
    fill = cl.enqueue_fill_buffer

    def fill_if_there_is_room(*arguments):
        if device.memory.statistics().reserved:
            code = cl.status_code.MEM_OBJECT_ALLOCATION_FAILURE
            raise cl.MemoryError(cl._cl._ErrorRecord(msg="", code=code, routine="clEnqueueFillBuffer"))
        return fill(*arguments)

    monkeypatch.setattr(cl, "enqueue_fill_buffer", fill_if_there_is_room)
    held = device.allocate(4 * MIB)
    assert device.memory.statistics().reserved == held.nbytes
    with pytest.raises(OutOfMemoryError):
        device.allocate(MIB)


def test_threads_never_hold_the_same_memory():
    device = private_device()
    owners = {}

    def churn(thread):
        for step in range(3000):
            allocation = device.allocate(512 * (1 + step % 3))
            assert owners.setdefault(allocation.address, thread) == thread
            del owners[allocation.address]

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(churn, range(4)))
    assert device.memory.statistics().allocated == 0


@pytest.mark.parametrize("dtype", [np.bool_, np.int64, ml_dtypes.bfloat16, np.complex64, ">f4"])
def test_arrays_of_any_layout_make_the_round_trip(device, dtype):
    array = np.arange(12).reshape(3, 4).astype(dtype)
    for view in (array, array.T, array[::-1, ::2], array[1, 2, ...], array[:0], array[1:2, 1]):
        allocation = upload(device, view)
        native = download(device, allocation.address, view.size, array.dtype.newbyteorder("="))
        np.testing.assert_array_equal(native, view.ravel())
        strided = np.zeros((*view.shape, 2), dtype)[..., 0]
        device.read(allocation.address, strided)
        np.testing.assert_array_equal(strided, view)


def test_a_write_neither_waits_nor_sees_later_changes():
    device = private_device()
    allocation = device.allocate(400)
    gate = cl.UserEvent(device.context)
    cl.enqueue_barrier(device.queue.handle, wait_for=[gate])
    array = np.zeros(1, np.int32)
    for index in range(100):
        array[0] = index
        device.write(allocation.address + 4 * index, array)
    gate.set_status(cl.command_execution_status.COMPLETE)
    np.testing.assert_array_equal(download(device, allocation.address, 100, np.int32), np.arange(100))


def test_a_large_write_does_not_see_later_changes(device):
    array = np.ones(2 * MIB, np.float32)
    allocation = upload(device, array)
    array[:] = 2
    assert (download(device, allocation.address, array.size) == 1).all()


@pytest.mark.parametrize(("target", "source"), [(0, 5), (5, 0), (2, 0), (0, 2), (3, 3)])
def test_copies_may_overlap(device, target, source):
    expected = np.arange(10, dtype=np.float32)
    allocation = upload(device, expected)
    device.copy(allocation.address + 4 * target, allocation.address + 4 * source, 20)
    expected[target : target + 5] = expected[source : source + 5].copy()
    np.testing.assert_array_equal(download(device, allocation.address, 10), expected)


def test_an_adopted_buffer_is_shared_and_never_cached():
    device = private_device()
    buffer = cl.Buffer(device.context, cl.mem_flags.READ_WRITE, 512)
    allocation = device.memory.adopt(buffer)
    device.write(allocation.address + 4, np.float32([7]))
    del allocation
    other = upload(device, np.zeros(128, np.float32))
    seen = np.empty(2, np.float32)
    cl.enqueue_copy(device.queue.handle, seen, buffer)
    assert seen[1] == 7 and device.memory.statistics().allocated == other.nbytes
    with pytest.raises(ProblemError, match="another OpenCL context"):
        private_device().memory.adopt(buffer)


def test_bad_requests_are_refused(device):
    allocation = device.allocate(512)
    with pytest.raises(ProblemError, match="do not fit"):
        device.write(allocation.address + allocation.nbytes - 2, np.float32([1]))
    for address in (0, 12345 << 40):
        with pytest.raises(ProblemError, match="not in the memory"):
            download(device, address, 1)
    with pytest.raises(ProblemError, match="read-only"):
        device.read(allocation.address, np.frombuffer(b"1234", np.uint8))
    with pytest.raises(ProblemError, match="Python objects"):
        device.write(allocation.address, np.array([None]))
    with pytest.raises(ProblemError, match="-1 bytes"):
        device.allocate(-1)
    with pytest.raises(TypeError, match="freed twice"):
        copy.deepcopy(allocation)


def test_handles_go_round_past_those_in_use_and_a_kernel_follows(monkeypatch):
    monkeypatch.setattr("clgen.runtime.pool.HANDLES", 4)
    device, values = private_device(), np.ones(8, np.float32)
    kept, run = upload(device, 7 * values), device.prepare(scale_plan(8))
    for factor in range(9):
        x = upload(device, values)
        run([x.address, x.address], [factor])
        assert download(device, x.address, 8).tolist() == [factor] * 8
        del x
        device.memory.empty_cache()
    assert download(device, kept.address, 8).tolist() == [7] * 8


def test_an_allocator_keeps_the_pools_limits():
    device = private_device(max_buffer=MIB + 1000)
    address = device.allocate(MIB + 1000).address
    assert device.memory.allocator(MIB)().address == address != device.memory.allocator(MIB // 2)().address
    assert device.memory.allocator(0)().nbytes == 0
    with pytest.raises(DeviceLimitError, match="largest buffer"):
        device.memory.allocator(MIB + 1001)()
