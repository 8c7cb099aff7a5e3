"""What each of two processes checks: `python ranks.py RANK FILE BACKEND CHECK...`. They meet through the file."""

import copy
import gc
import sys
import weakref
from datetime import timedelta

import pytest
import torch
import torch.distributed as dist
from torch import nn
from torch.nn.parallel import DistributedDataParallel

import torch_bridge  # noqa: F401

RANK, FILE, BACKEND, *CHECKS = int(sys.argv[1]), *sys.argv[2:]


def values(rank=RANK, dtype=torch.float32):
    return (torch.arange(4) + 10 * rank).to(dtype)


def zeros(size=4):
    return torch.zeros(size).to("ocl")


def same(actual, expected):
    assert actual.device.type == "ocl"
    torch.testing.assert_close(actual.cpu(), expected, rtol=0, atol=0)


def collectives():
    for async_op in (False, True):

        def run(collective, *arguments, async_op=async_op, **keywords):
            work = collective(*arguments, async_op=async_op, **keywords)
            assert not async_op or (work.wait() and work.is_completed())

        for dtype in (torch.float32, torch.bfloat16, torch.int64, torch.complex64):
            run(dist.all_reduce, x := values(dtype=dtype).to("ocl"))
            same(x, values(0, dtype) + values(1, dtype))
        run(dist.all_reduce, x := values().to("ocl"), dist.ReduceOp.MAX)
        same(x, values(1))
        run(dist.broadcast, x := values().to("ocl").requires_grad_(), src=1)
        same(x, values(1))
        assert x._version == 0
        mine, both, total = values().to("ocl"), torch.cat([values(0), values(1)]), values(0) + values(1)
        run(dist.all_gather, parts := [zeros(), zeros()], mine)
        same(parts[0], values(0))
        same(parts[1], values(1))
        run(dist.all_gather_into_tensor, x := zeros(8), mine)
        same(x, both)
        run(dist.reduce_scatter_tensor, x := zeros(2), mine)
        same(x, total.chunk(2)[RANK])
        run(dist.reduce_scatter, x := zeros(2), list(mine.chunk(2)))
        same(x, total.chunk(2)[RANK])
        run(dist.all_to_all_single, x := zeros(), mine)
        same(x, both.view(2, 2, 2)[:, RANK].flatten())
        run(dist.scatter, x := zeros(2), None if RANK else list(mine.chunk(2)), src=0)
        same(x, values(0).chunk(2)[RANK])
        run(dist.gather, mine, parts := None if RANK else [zeros(), zeros()], dst=0)
        run(dist.reduce, mine, dst=0)
        if RANK == 0:
            same(parts[1], values(1))
            same(mine, total)
        run(dist.barrier, device_ids=[0])
    dist.barrier()
    dist.all_reduce(host := values())
    assert torch.equal(host, total)


def views():
    x = values().to("ocl")
    dist.all_reduce(x[1::2])
    same(x, torch.tensor([10.0 * RANK, 12, 10 * RANK + 2, 16]))
    with torch.inference_mode():
        x = values().to("ocl")
        dist.all_gather_into_tensor(x, x.chunk(2)[RANK], async_op=True).wait()
    same(x, torch.tensor([0.0, 1, 12, 13]))


def waiting():
    """Rank 1 joins the reduction only after a message that rank 0 sends once its own call has returned."""
    x, message = values().to("ocl"), values().to("ocl")
    if RANK == 1:
        dist.recv(message, 0)
    work = dist.all_reduce(x, async_op=True)
    if RANK == 0:
        assert not work.is_completed()
        with pytest.raises(RuntimeError, match="timed out"):
            work.wait(timedelta(milliseconds=1))
        dist.send(message, 1)
    same(work.get_future().wait()[0], values(0) + values(1))
    same(message, values(0))
    with pytest.raises(NotImplementedError, match="needs `src`"):
        dist.recv(x)
    work = weakref.ref(work)
    gc.collect()
    assert work() is None


def failure():
    """Rank 1 never joins."""
    group = dist.new_group()
    if RANK == 0:
        group.set_timeout(timedelta(milliseconds=100))
        work = dist.all_reduce(zeros(), group=group, async_op=True)
        for wait in (work.wait, work.get_future().wait):
            with pytest.raises(RuntimeError, match="Timed out"):
                wait()
    dist.barrier()


class Branches(nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.second, self.norm = nn.Linear(4, 4), nn.Linear(4, 4), nn.BatchNorm1d(4)

    def forward(self, x, skips):
        return self.norm(self.first(x)).tanh().sum() + (0 if skips else self.second(x).tanh().sum())


def options():
    """The same wrapper on the CPU is the reference."""
    for keywords in (
        {"device_ids": [0]},
        {"gradient_as_bucket_view": True, "bucket_cap_mb": 1e-5},
        {"find_unused_parameters": True},
        {"static_graph": True},
    ):
        torch.manual_seed(RANK)
        reference, batches = Branches(), torch.randn(3, 6, 4)
        models = {"cpu": reference, "ocl": copy.deepcopy(reference).to("ocl")}
        for device, model in models.items():
            parallel = DistributedDataParallel(model, **(keywords | ({"device_ids": None} if device == "cpu" else {})))
            for batch in batches:
                skips = RANK == 1 and "find_unused_parameters" in keywords
                parallel(batch if "device_ids" in keywords else batch.to(device), skips).backward()
        wanted, got = ([*(each.grad for each in model.parameters()), *model.buffers()] for model in models.values())
        torch.testing.assert_close(got, wanted, check_device=False, rtol=1e-4, atol=1e-4)


def batch_norm():
    """The reference is the plain layer on the CPU, with both ranks' rows. They have 3 and 5, and then none and 8."""
    for split, affine in ((3, True), (0, False)):
        torch.manual_seed(0)
        whole, weights = (torch.randn(8, 3, 2, 4) * 2 + 5).requires_grad_(), torch.randn(8, 3, 2, 4)
        reference, mine = nn.BatchNorm2d(3, affine=affine), slice(split, None) if RANK else slice(split)
        for parameter in reference.parameters():
            nn.init.normal_(parameter)
        layer = nn.SyncBatchNorm.convert_sync_batchnorm(copy.deepcopy(reference)).to("ocl")
        (expected := reference(whole)).backward(weights)
        x = whole[mine].detach().to("ocl").requires_grad_()
        (actual := layer(x)).backward(weights[mine].to("ocl"))
        for parameter in layer.parameters():
            dist.all_reduce(parameter.grad)
        got = [actual, x.grad if len(x) else x, *layer.buffers(), *(each.grad for each in layer.parameters())]
        wanted = [expected[mine], whole.grad[mine], *reference.buffers(), *(it.grad for it in reference.parameters())]
        torch.testing.assert_close(got, wanted, check_device=False, rtol=1e-4, atol=1e-4)


backend = None if BACKEND == "default" else BACKEND
dist.init_process_group(backend, f"file://{FILE}", timedelta(seconds=200), world_size=2, rank=RANK)
for check in CHECKS:
    globals()[check]()
dist.barrier()
dist.destroy_process_group()
