import builtins
import gc
import sys
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch

from clgen.errors import ProblemError
from clgen.ir import dtypes
from tests.bridge.compare import needs_float64
from tests.bridge.device_helpers import run_program, upload, values
from torch_bridge.device import state, tensors, transfers

STORABLE = [
    pytest.param(getattr(torch, dtype.name), marks=[needs_float64] * (dtype.real is dtypes.float64))
    for dtype in dtypes.ALL
] + [torch.float8_e4m3fn, torch.bits16]


@pytest.mark.parametrize("dtype", STORABLE, ids=str)
def test_bytes_of_every_dtype_come_back(dtype):
    raw = torch.arange(6 * dtype.itemsize, dtype=torch.uint8) % (2 if dtype is torch.bool else 255)
    tensor = upload(raw.view(dtype).view(2, 3).t())
    assert (type(tensor), tensor.dtype, tensor.stride(), tensor._base) == (torch.Tensor, dtype, (1, 3), None)
    assert torch.equal(transfers.to_host(tensor).t().flatten().view(torch.uint8), raw)


@pytest.mark.parametrize(
    "make",
    [
        lambda device: torch.empty((), device=device),
        lambda device: torch.empty(0, device=device),
        lambda device: torch.empty(3, 0, 2, device=device),
        lambda device: torch.empty(2, 3, 1, 5, device=device, memory_format=torch.channels_last),
        lambda device: torch.empty_strided((2, 1, 3), (10, 77, 0), dtype=torch.int16, device=device),
        lambda device: torch.empty_strided((0,), (4,), device=device),
        lambda device: torch.empty_like(torch.empty(2, 3, device=device).t()),
        lambda device: torch.empty(0, device=device).resize_(2, 3, 4, 5, memory_format=torch.channels_last),
        lambda device: torch.empty(2, 3, device=device).t().resize_(3, 2),
        lambda device: torch.empty(6, device=device)[2:].resize_(3, 3),
        lambda device: torch.empty(6, device=device).resize_(0),
        lambda device: torch.empty(6, device=device).set_(),
        lambda device: torch.empty(0, device=device).set_(torch.empty(6, device=device)[1::2]),
        lambda device: torch.empty(0, device=device).set_(torch.empty(6, device=device).untyped_storage()),
        lambda device: torch.empty(0, device=device).set_(torch.empty(2, device=device).untyped_storage(), 1, (2, 3)),
    ],
)
def test_layout_is_the_cpus(make):
    def layout(tensor):
        return tensor.shape, tensor.stride(), tensor.storage_offset(), tensor.untyped_storage().nbytes(), tensor.dtype

    tensor = make("ocl")
    assert tensor.device == state.torch_device()
    assert layout(tensor) == layout(make("cpu"))
    assert (tensor.data_ptr() == 0) == (tensor.numel() == 0)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: torch.empty(2, -1, device="ocl"), "negative dimension"),
        (lambda: torch.empty(1, device="ocl").resize_(-2), "negative dimension"),
        (lambda: torch.empty_strided((2,), (-1,), device="ocl"), "Negative strides"),
        (lambda: torch.empty_strided((2,), (1, 1), device="ocl"), "dimensionality"),
        (lambda: torch.empty(2, device="ocl", memory_format=torch.channels_last), "rank 4"),
        (lambda: torch.empty(2, device="ocl", pin_memory=True), "pinned"),
        (lambda: torch.empty(0, device="ocl").set_(torch.UntypedStorage(4), 0, (9,), (1,)), "different device"),
        (lambda: transfers.from_host(torch.empty(2, device="ocl"), torch.empty(3)), "12 bytes"),
        (lambda: transfers.from_host(torch.empty(2, device="ocl"), torch.empty(2, device="ocl")), "not in host memory"),
        (lambda: tensors.dtype_of(torch.float8_e8m0fnu), "float8_e8m0fnu"),
    ],
)
def test_bad_requests(make, message):
    with pytest.raises((RuntimeError, ValueError), match=message):
        make()


def test_the_limits_of_a_smaller_device_are_named():
    run_program("""
        import dataclasses, pytest, torch, torch_bridge
        from clgen import UnsupportedError
        from clgen.runtime.driver import discovery

        describe = discovery._describe
        discovery._describe = lambda device: dataclasses.replace(describe(device), has_float64=False, max_buffer=1000)
        assert torch.empty(1000, dtype=torch.uint8, device="ocl").numel() == 1000
        for dtype in (torch.float64, torch.complex128):
            with pytest.raises(UnsupportedError, match="has no float64"):
                torch.empty(7, dtype=dtype, device="ocl")
        with pytest.raises(torch.OutOfMemoryError, match="largest buffer is 1000 bytes"):
            torch.empty(1001, dtype=torch.uint8, device="ocl")
    """)


def test_out_of_memory_is_torchs_error_and_loses_nothing():
    tensor = upload(torch.arange(3))
    for grow in (lambda: torch.empty(2**50, device="ocl"), lambda: tensor.resize_(2**50)):
        with pytest.raises(torch.OutOfMemoryError, match="Tried to allocate"):
            grow()
    assert values(tensor) == [0, 1, 2]


@pytest.fixture
def little_memory():
    """Leaves 1 MiB beyond what other tests still hold."""
    gc.collect()
    torch.ocl.init(), torch.ocl.empty_cache(), torch.ocl.reset_accumulated_memory_stats()
    fraction = (torch.ocl.memory_reserved() + 2**20) / torch.ocl.get_device_properties().total_memory
    torch.ocl.set_per_process_memory_fraction(fraction)
    assert torch.ocl.get_per_process_memory_fraction() == pytest.approx(fraction)
    yield
    torch.ocl.set_per_process_memory_fraction(1.0)


def test_exhaustion_empties_the_pool_and_the_process_goes_on(little_memory):
    torch.empty(7 * 2**17, dtype=torch.uint8, device="ocl")
    half = torch.ones(2**17).to("ocl")  # fits only once the cached buffer is released
    sizes = r" out of memory\. Tried to allocate 512\.00 KiB, with .* in use by this process, which is allowed"
    with pytest.raises(torch.OutOfMemoryError, match=sizes):
        [half + half, half + half]
    assert (half + half)[-1].item() == 2
    statistics = torch.accelerator.memory_stats()
    assert [statistics[f"num_{name}"] for name in ("ooms", "alloc_retries", "device_alloc", "device_free")] == [
        1,
        2,
        3,
        1,
    ]
    assert "num_ooms" in torch.ocl.memory_summary()
    with pytest.raises(ValueError, match="from 0 to 1"):
        torch.ocl.set_per_process_memory_fraction(1.5)


def test_every_way_of_running_out_is_torchs_error(little_memory):
    with pytest.raises(torch.OutOfMemoryError):
        state.device().allocate(2**21)  # as for an operator's temporaries and a kernel's scratch


def test_memory_stays_flat_over_1000_steps_of_varying_shapes():
    torch.manual_seed(0)
    weight = torch.ones(64).to("ocl").requires_grad_()
    optimizer = torch.optim.SGD([weight], lr=1e-5, foreach=False)

    def after(sizes):
        for rows in sizes.tolist():
            optimizer.zero_grad()
            batch = torch.ones(rows, 64).to("ocl")
            (batch * weight).backward(batch)
            optimizer.step()
        del batch
        gc.collect()
        return torch.ocl.memory_allocated(), torch.ocl.memory_reserved(), len(gc.get_objects())

    sizes = torch.arange(20, 420, 10)
    early = after(sizes[torch.randperm(200) % len(sizes)])
    late = after(sizes[torch.randperm(800) % len(sizes)])
    assert late[0] == early[0]
    assert late[1] <= early[1] + 2 * 420 * 64 * 4  # a new order of sizes may need another step's buffers
    assert late[2] < early[2] + 400  # half an object for each step


def test_resize_keeps_contents_and_views_follow():
    tensor = upload(torch.arange(4))
    view = tensor[1:]
    tensors.resize(tensor, (500, 2))
    assert values(tensor[:2]) == [[0, 1], [2, 3]]
    transfers.from_host(tensor[0], torch.tensor([8, 9]))
    assert values(view) == [9, 2, 3]


def test_released_storage_is_an_error_until_it_grows_again():
    tensor = upload(torch.arange(1000))
    before = torch.ocl.memory_allocated()
    tensor.untyped_storage().resize_(0)
    assert torch.ocl.memory_allocated() <= before - 8000
    with pytest.raises(ProblemError, match="not in the memory"):
        values(tensor)
    tensor.untyped_storage().resize_(8000)
    transfers.from_host(tensor, torch.arange(1000))
    assert values(tensor[-1]) == 999


@pytest.mark.parametrize(
    "hold",
    [
        lambda tensor: tensor[1:],
        lambda tensor: tensor.data,
        torch.nn.Parameter,
        lambda tensor: tensor.untyped_storage()[4:8],
        lambda tensor: torch.empty(0, device="ocl").set_(tensor),
    ],
)
def test_memory_lives_as_long_as_its_last_holder(hold):
    gc.collect()
    before = torch.ocl.memory_allocated()
    holder = hold(torch.empty(4, device="ocl"))
    assert torch.ocl.memory_allocated() > before
    del holder
    assert torch.ocl.memory_allocated() == before


def test_statistics():
    gc.collect()
    torch.ocl.empty_cache()
    torch.ocl.reset_peak_memory_stats()
    allocated, reserved = torch.ocl.memory_allocated(), torch.ocl.memory_reserved()
    tensor = torch.empty(2**20, dtype=torch.uint8, device="ocl")
    assert torch.ocl.memory_allocated() == allocated + 2**20
    del tensor
    assert (torch.ocl.memory_allocated(), torch.ocl.max_memory_allocated()) == (allocated, allocated + 2**20)
    assert torch.ocl.memory_reserved() == torch.ocl.max_memory_reserved() == reserved + 2**20
    torch.ocl.empty_cache()
    free, total = torch.ocl.mem_get_info()
    assert total - free == reserved


def test_factories_leave_nothing_behind():
    survivor = tensors.factory((2,), (1,), torch.int64)()
    tracemalloc.start()
    try:
        for step in range(3000):
            tensors.factory((1, 2), (step, 1), torch.float32)()
        gc.collect()
        kept, _ = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert kept < 3000 * 8
    transfers.from_host(survivor, torch.tensor([5, 6]))
    assert values(survivor) == [5, 6]


def test_threads_share_a_factory():
    make, interval = tensors.factory((3,), (1,), torch.float32), sys.getswitchinterval()
    sys.setswitchinterval(1e-6)
    try:
        with ThreadPoolExecutor(4) as pool:
            batches = list(pool.map(lambda _: [make() for _ in range(500)], range(4)))
    finally:
        sys.setswitchinterval(interval)
    made = [tensor for batch in batches for tensor in batch]
    assert len({tensor.data_ptr() for tensor in made}) == 2000
    assert not {tensor.data_ptr() for tensor in made} & {tensor.data_ptr() for tensor in [make() for _ in made]}


def test_a_new_tensor_imports_nothing(monkeypatch):
    x, imported, original = torch.ones(3, device="ocl"), [], builtins.__import__
    x + x
    monkeypatch.setattr(builtins, "__import__", lambda name, *rest: imported.append(name) or original(name, *rest))
    x + x, torch.empty(3, device="ocl")
    assert "torch.ocl" not in imported
