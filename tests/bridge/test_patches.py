import copy
import io
import pickle
from multiprocessing.reduction import ForkingPickler

import pytest
import torch

from tests.bridge.device_helpers import run_program, upload, values
from torch_bridge.compat import storage_pointer
from torch_bridge.device import state, storages


def contents(storage):
    assert storage.device == state.torch_device()
    return storage.cpu().tolist()


def test_storage_constructors():
    assert torch.UntypedStorage(5, device="ocl").nbytes() == 5
    assert contents(torch.UntypedStorage(device="ocl")) == []
    storage = torch.UntypedStorage([1, 2, 3, 4], device="ocl")
    assert contents(storage) == contents(storage.clone()) == [1, 2, 3, 4]
    assert contents(storage.new()) == []
    assert contents(storage[1:3]) == [2, 3]
    assert storage.to(device="cpu", non_blocking=True).tolist() == [1, 2, 3, 4]
    storage.byteswap(torch.int16)
    assert contents(storage) == [2, 1, 4, 3]


def test_cpu_storages_are_as_they_were():
    storage = torch.UntypedStorage([1, 2]).resize_(1)
    assert (storage.device.type, storage.tolist(), storage.new().nbytes()) == ("cpu", [1], 0)


@pytest.mark.parametrize(
    "repoint", [storage_pointer.repoint, storage_pointer._overwrite], ids=["installed", "older torch"]
)
def test_storage_resize(repoint, monkeypatch):
    monkeypatch.setattr(storages, "repoint", repoint)
    tensor = upload(torch.arange(4, dtype=torch.uint8))
    storage = tensor.untyped_storage()
    assert storage.resize_(5000).nbytes() == 5000
    assert tensor.data_ptr() == storage.data_ptr() and values(tensor) == [0, 1, 2, 3]
    assert contents(storage.resize_(2)) == [0, 1]
    with pytest.raises(RuntimeError, match="not resizable"):
        storage[:1].resize_(8)


def saved_and_loaded(value, zipped=True, **options):
    torch.save(value, file := io.BytesIO(), _use_new_zipfile_serialization=zipped)
    return torch.load(io.BytesIO(file.getvalue()), **options)


@pytest.mark.parametrize("duplicate", [copy.deepcopy, saved_and_loaded, lambda value: saved_and_loaded(value, False)])
def test_copies_keep_values_and_sharing(duplicate):
    tensor = upload(torch.arange(6).view(2, 3))
    whole, column, nothing = duplicate([tensor, tensor[:, 1], torch.empty(0, device="ocl")])
    assert (values(whole), values(column), values(nothing)) == ([[0, 1, 2], [3, 4, 5]], [1, 4], [])
    assert column.data_ptr() - 8 == whole.data_ptr() != tensor.data_ptr()


def test_pickle():
    assert values(pickle.loads(pickle.dumps(upload(torch.arange(3))[1:]))) == [1, 2]


def test_map_location(tmp_path):
    assert torch.equal(saved_and_loaded(upload(torch.arange(3)), map_location="cpu"), torch.arange(3))
    torch.save(torch.arange(3), tmp_path / "saved.pt")
    for mmap in (False, True):
        assert values(torch.load(tmp_path / "saved.pt", map_location="ocl", mmap=mmap)) == [0, 1, 2]


def test_sending_to_another_process_is_refused():
    tensor = upload(torch.arange(3))
    with pytest.raises(RuntimeError, match=r"send tensor\.cpu"):
        ForkingPickler.dumps(tensor)
    assert values(tensor) == [0, 1, 2]


def test_operators_that_need_an_allocator():
    assert values(torch._lazy_clone(upload(torch.arange(2)))) == [0, 1]
    assert values(torch._efficientzerotensor(2, device="ocl")) == [0, 0]


def test_accelerator_reaches_the_device(monkeypatch):
    tensor, waits = torch.empty(100, device="ocl"), []
    monkeypatch.setattr(state.device(), "synchronize", lambda: waits.append(True))
    torch.accelerator.synchronize()
    assert waits == [True]
    assert torch.accelerator.memory_allocated() == torch.ocl.memory_allocated() >= tensor.nbytes
    torch.accelerator.empty_cache()
    assert torch.accelerator.memory_reserved() == torch.ocl.memory_allocated()
    with torch.accelerator.device_index(0):
        assert torch.accelerator.current_device_index() == 0


def test_pinning_and_streams_are_accepted():
    batches = list(torch.utils.data.DataLoader(torch.arange(4), batch_size=2, pin_memory=True))
    assert [batch.tolist() for batch in batches] == [[0, 1], [2, 3]]
    tensor = upload(batches[0])
    tensor.record_stream(torch.accelerator.current_stream())
    assert not tensor.is_pinned()
    if hasattr(torch.accelerator, "empty_host_cache"):
        torch.accelerator.empty_host_cache()


def test_autocast_lets_other_operators_through():
    with torch.autocast("ocl", torch.bfloat16):
        assert values(upload(torch.arange(2.0)).view(2, 1)) == [[0], [1]]


def test_dynamo_leaves_kernels_alone():
    from torch._dynamo.utils import counters

    def stays_eager(tensor):
        return tensor.new_empty(5, 7).resize_(9, 9).view(81)

    tensor, frames = upload(torch.ones(2)), []
    for function in (lambda tensor: tensor, stays_eager):
        torch.compiler.reset()
        counters.clear()
        eager = torch.compiler.disable(function, recursive=False)
        result = torch.compile(lambda tensor, eager=eager: eager(tensor), backend="eager")(tensor)
        frames.append(counters["frames"]["total"])
    assert result.shape == (81,) and frames[0] == frames[1]


def test_exceptions_in_backward_reach_the_caller():
    run_program("""
        import pytest, torch
        from tests.bridge.device_helpers import upload, values
        from torch.utils.checkpoint import CheckpointFunction

        def fail(*arguments):
            raise KeyError("from the hook")

        def with_failing_hook(tensor):
            result = tensor.view(2)
            if result.requires_grad:
                result.register_hook(fail)
            return result

        gradient = upload(torch.ones(2))
        for attach in (
            lambda x, y: y.register_hook(fail),
            lambda x, y: x.register_hook(fail),
            lambda x, y: x.register_post_accumulate_grad_hook(fail),
            lambda x, y: y.grad_fn.register_hook(fail),
            lambda x, y: y.grad_fn.register_prehook(fail),
        ):
            x = upload(torch.ones(2)).requires_grad_()
            attach(x, y := x.view(2))
            with pytest.raises(KeyError, match="from the hook"):
                y.backward(gradient)

        x = upload(torch.ones(2)).requires_grad_()
        with pytest.raises(KeyError, match="from the hook"):
            torch.autograd.grad(with_failing_hook(x), x, gradient)
        with pytest.raises(KeyError, match="from the hook"):
            CheckpointFunction.apply(with_failing_hook, True, x).backward(gradient)
        x.view(2).backward(gradient)
        assert values(x.grad) == [1, 1]
    """)
