"""Pinned memory. The native front has it, here with the queue's thread as on a GPU, and the Python front feigns it."""

import copy

import torch
from torch import distributed
from torch.distributed import fsdp
from torch.utils.data import DataLoader

from tests.bridge.fronts import Children

children = Children(__name__)
natively = children.test("threaded")


@children.test("python", "threaded")
def test_pinning_copies_once_and_keeps_the_layout(front):
    plain = torch.arange(12.0).view(3, 4).T
    pinned = plain.pin_memory()
    assert pinned.is_pinned() and pinned.is_cpu and not plain.is_pinned()
    assert torch.equal(pinned, plain) and pinned.stride() == plain.stride()
    assert pinned.pin_memory() is pinned and pinned[-1, -1:].is_pinned()
    assert not pinned.clone().is_pinned() and not pinned.to("ocl").is_pinned()


@children.test("python", "threaded")
def test_factories_pin(front):
    factories = (
        lambda **options: torch.empty(3, 5, **options).fill_(2),
        lambda **options: torch.empty_strided((2, 3), (1, 2), **options).fill_(2),
        lambda **options: torch.zeros(5, dtype=torch.bfloat16, **options),
        lambda **options: torch.ones_like(torch.empty(5), **options),
        lambda **options: torch.full((1 << 20,), 7, **options),
        lambda **options: torch.empty(2).new_ones(3, **options),
        lambda **options: torch.arange(5, **options),
        lambda **options: torch.tensor([1.5, 2.5], **options),
        lambda **options: torch.rand(5, generator=torch.Generator().manual_seed(0), **options),
    )
    made = [make(pin_memory=True) for make in factories]
    assert [tensor.is_pinned() for tensor in made] == [True] * len(made)
    torch.testing.assert_close(made, [make() for make in factories], rtol=0, atol=0, check_stride=True)
    assert torch.empty(0, pin_memory=True).to("ocl").shape == (0,)


@children.test("python", "threaded")
def test_offloaded_shards_learn_as_plain_parameters_do(front):
    def losses(model, device):
        optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
        for _ in range(3):
            optimizer.zero_grad()
            (loss := model(torch.ones(4, 8, device=device)).square().sum()).backward()
            optimizer.step()
            yield loss.item()

    torch.manual_seed(0)
    plain = torch.nn.Linear(8, 8)
    sharded = copy.deepcopy(plain)
    distributed.init_process_group("gloo", store=distributed.HashStore(), rank=0, world_size=1)
    try:
        mesh = distributed.init_device_mesh("ocl", (1,))
        fsdp.fully_shard(sharded, mesh=mesh, offload_policy=fsdp.CPUOffloadPolicy())
        torch.testing.assert_close(list(losses(sharded, "ocl")), list(losses(plain, "cpu")), rtol=1e-5, atol=0)
    finally:
        distributed.destroy_process_group()


@children.test("python", "threaded")
def test_a_loader_pins_its_batches(front):
    batches = list(DataLoader(torch.arange(6), batch_size=2, pin_memory=True))
    assert all(batch.is_pinned() for batch in batches)
    assert [batch.to("ocl", non_blocking=True).tolist() for batch in batches] == [[0, 1], [2, 3], [4, 5]]


def keep_the_device_busy():
    busy = torch.ones(1 << 18).to("ocl")
    for _ in range(20):
        busy.mul_(busy)


@natively
def test_an_upload_keeps_its_values_when_its_source_is_freed_and_reused(front):
    for size in (8, (1 << 20) + 8):  # small uploads go through a private copy
        uploads, addresses = [], set()
        keep_the_device_busy()
        while len(addresses) == len(uploads):
            assert len(uploads) < 20, "freed memory is not reused"
            source = torch.full((size,), float(len(uploads)), pin_memory=True)
            addresses.add(source.data_ptr())
            uploads.append(source.to("ocl", non_blocking=True))
            del source
        assert all(upload.cpu().eq(value).all() for value, upload in enumerate(uploads))


@natively
def test_a_download_whose_target_is_freed_does_not_reach_the_next_owner(front):
    x = torch.arange(8.0).to("ocl")
    keep_the_device_busy()
    kept = torch.empty(8, pin_memory=True).copy_(x * x, non_blocking=True)
    torch.empty(8, pin_memory=True).copy_(x, non_blocking=True)
    next_owner = torch.zeros(8, pin_memory=True)
    torch.ocl.synchronize()
    assert kept.tolist() == [value**2 for value in range(8)] and next_owner.tolist() == [0] * 8


@natively
def test_emptying_the_caches_spares_memory_in_use(front):
    tensors = [torch.full((1000,), value, pin_memory=True) for value in range(6)]
    del tensors[::2]
    getattr(torch.accelerator, "empty_host_cache", torch.ocl.empty_cache)()
    tensors += [torch.full((1000,), value, pin_memory=True) for value in (7, 9)]
    assert [tensor.unique().tolist() for tensor in tensors if tensor.is_pinned()] == [[1], [3], [5], [7], [9]]


@natively
def test_saved_tensors_can_wait_in_pinned_memory(front):
    x = torch.arange(8.0).to("ocl").requires_grad_()
    with torch.autograd.graph.save_on_cpu(pin_memory=True, device_type="ocl"):
        square = x * x
    square.backward(torch.ones(8).to("ocl"))
    assert x.grad.tolist() == list(range(0, 16, 2))
