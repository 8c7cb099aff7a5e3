"""What a program written for CUDA does. test_run.py runs this under `clgen run`, so it never imports the bridge."""

import copy
import importlib.util
import io
import pickle
import warnings

import pytest
import torch
import torch.distributed as dist
from torch import nn
from torch.cuda import amp, synchronize
from torch.overrides import TorchFunctionMode

CUDA = ("cuda", "cuda:0", torch.device("cuda"), torch.device("cuda", 0), 0)


def same(actual, expected):
    assert actual.device == torch.device("ocl", 0)
    torch.testing.assert_close(actual.cpu(), expected)


@pytest.mark.parametrize("device", CUDA, ids=repr)
def test_every_name_of_the_device_reaches_it(device):
    host = torch.arange(6.0)
    x = host.to(device)
    made = (x, host.cuda(device), host.to(device=device), torch.arange(6.0, device=device), x.cpu().to(x))
    for tensor in (*made, torch.as_tensor(host, None, device), host.new_tensor(host.tolist(), device=device)):
        same(tensor, host)
    same(torch.ones_like(host, device=device), torch.ones(6))
    assert x.to(device) is x and x.cuda() is x and x.to(device, torch.float16).dtype == torch.float16
    for layer in (nn.Linear(2, 2, device=device), nn.Linear(2, 2).to(device), nn.Linear(2, 2).cuda(device)):
        assert layer.weight.device == x.device
    with torch.device(device), torch.cuda.device(device):
        same(torch.arange(6.0), host)
    one, other = (torch.Generator(device).manual_seed(1) for _ in range(2))
    assert torch.equal(torch.rand(3, device=device, generator=one), torch.rand(3, device=device, generator=other))


def test_no_factory_of_torch_is_missed():
    from torch_bridge.compat.builtins import Replacement

    schemas = (each for each in torch._C._jit_get_all_schemas() if each.name.startswith("aten::"))
    names = {each.name[6:] for each in schemas if "device" in (argument.name for argument in each.arguments)}
    public = {name for name in names if not name.startswith("_") and hasattr(torch._C._VariableFunctions, name)}
    assert len(public) > 30
    assert {name for name in public if not isinstance(getattr(torch, name), Replacement)} <= {"empty_quantized"}


def test_replaced_functions_pass_for_the_originals():
    class Seen(TorchFunctionMode):
        def __torch_function__(self, function, types, args=(), kwargs=None):
            return {torch.zeros_like: "zeros_like", torch.Tensor.to: "to"}[function]

    x = torch.ones(2)
    with Seen():
        assert (torch.zeros_like(x), x.to(torch.int8)) == ("zeros_like", "to")
    assert pickle.loads(pickle.dumps(torch.zeros)) is copy.deepcopy(torch.zeros) is torch.zeros

    def scripted(x):
        return x + torch.ones(2, device=x.device)

    with warnings.catch_warnings(action="ignore"):
        same(torch.jit.script(scripted)(x.cuda()), x + 1)


def test_programs_are_told_of_cuda_and_torch_is_not():
    x = torch.ones(1).cuda()
    question = "torch.cuda.is_available(), torch.cuda.device_count() > 0, x.is_cuda, dist.is_nccl_available()"
    assert eval(question) == (True,) * 4 and not x.cpu().is_cuda
    for module in ("torch.optim", "transformers.utils"):
        assert eval(question, {"__name__": module, "torch": torch, "x": x, "dist": dist})[:3] == (False,) * 3
    assert importlib.util.find_spec("triton") is None


def test_torch_cuda_is_torch_ocl():
    start, end = torch.cuda.Event(enable_timing=True), torch.cuda.Event(enable_timing=True)
    stream = torch.cuda.Stream("cuda")
    start.record()
    with torch.cuda.stream(stream), torch.cuda.nvtx.range("step"):
        x = torch.ones(1 << 16, device="cuda")
    torch.cuda.current_stream().wait_stream(stream)
    x.record_stream(stream)
    end.record()
    synchronize("cuda:0")
    assert start.elapsed_time(end) > 0 and isinstance(torch.cuda.default_stream(), torch.cuda.Stream)
    assert torch.cuda.memory_allocated("cuda") == torch.cuda.memory.memory_allocated() >= x.nbytes
    assert torch.cuda.get_device_properties("cuda").name == torch.cuda.get_device_name(0) == torch.ocl.get_device_name()
    assert torch.cuda.is_bf16_supported() and torch.cuda.get_device_capability() >= (8, 0)
    torch.cuda.manual_seed_all(3)
    saved, first = torch.cuda.get_rng_state(), torch.rand(3, device="cuda")
    torch.cuda.random.set_rng_state(saved)
    assert torch.equal(torch.rand(3, device="cuda"), first)


def test_legacy_types():
    same(torch.cuda.FloatTensor([1, 2]), torch.tensor([1.0, 2.0]))
    same(torch.cuda.LongTensor(2, 3).fill_(1), torch.ones(2, 3).long())
    for kind in (torch.cuda.HalfTensor, "torch.cuda.HalfTensor"):
        same(x := torch.ones(2).type(kind), torch.ones(2).half())
    assert isinstance(x, torch.cuda.HalfTensor) and not isinstance(x.cpu(), torch.cuda.HalfTensor)
    same(x.new(3).zero_(), torch.zeros(3).half())
    same(torch.ones(2).type(x.type()), torch.ones(2).half())
    torch.set_default_tensor_type(torch.cuda.FloatTensor)
    try:
        assert torch.ones(1).is_cuda
    finally:
        with warnings.catch_warnings(action="ignore"):
            torch.set_default_tensor_type(torch.FloatTensor)
    assert torch.ones(1).is_cpu


@pytest.mark.filterwarnings("ignore::FutureWarning")
@pytest.mark.parametrize("old", [False, True])
def test_mixed_precision(old):
    class Doubled(torch.autograd.Function):
        @staticmethod
        @(
            amp.custom_fwd(cast_inputs=torch.float32)
            if old
            else torch.amp.custom_fwd(device_type="cuda", cast_inputs=torch.float32)
        )
        def forward(ctx, x):
            return 2 * x

        @staticmethod
        @(amp.custom_bwd if old else torch.amp.custom_bwd(device_type="cuda"))
        def backward(ctx, gradient):
            return 2 * gradient

    layer = nn.Linear(4, 1, bias=False).cuda()
    before, optimizer = layer.weight.detach().cpu(), torch.optim.SGD(layer.parameters(), lr=0.5)
    scaler = amp.GradScaler(init_scale=128) if old else torch.amp.GradScaler(init_scale=128)
    with amp.autocast() if old else torch.autocast("cuda"):
        assert torch.is_autocast_enabled() and torch.get_autocast_gpu_dtype() == torch.float16
        y = layer(torch.ones(1, 4).cuda())
        loss = Doubled.apply(y)
    assert (y.dtype, loss.dtype) == (torch.float16, torch.float32) and not torch.is_autocast_enabled("cuda")
    scaler.scale(loss).backward()
    assert layer.weight.grad.tolist() == [[256] * 4]
    scaler.step(optimizer)
    same(layer.weight.detach(), before - 1)


def test_loading(monkeypatch):
    def load(location):
        file.seek(0)
        return torch.load(file, map_location=location)

    torch.save(x := torch.arange(3.0), file := io.BytesIO())
    for location in (*CUDA[:4], {"cpu": "cuda:0"}, lambda storage, place: storage.cuda(0)):
        same(load(location), x)
    monkeypatch.setattr(torch.serialization, "location_tag", lambda storage: "cuda:0")  # as a file from CUDA has
    torch.save(x, file := io.BytesIO())
    same(load(None), x)
    assert load("cpu").is_cpu


def test_compiled_code_names_cuda_without_a_graph_break():
    def step(x, mask):
        if x.is_cuda and torch.cuda.is_available():
            mask = mask.cuda()
        with torch.autocast("cuda", torch.bfloat16):
            return (x @ x.to("cuda")) * mask + torch.ones(2, device="cuda")

    x = torch.full((2, 2), 1.001, device="cuda")
    same(torch.compile(step, fullgraph=True)(x, torch.eye(2)), 2 * torch.eye(2) + 1)


@pytest.mark.parametrize("backend", ["nccl", "cpu:gloo,cuda:nccl"])
def test_nccl(backend):
    dist.init_process_group(backend, store=dist.HashStore(), rank=0, world_size=1, device_id=torch.device("cuda:0"))
    try:
        dist.all_reduce(x := torch.ones(2).cuda(), dist.ReduceOp.AVG, dist.new_group([0], backend="nccl"))
        dist.barrier(device_ids=[0])
        model = nn.parallel.DistributedDataParallel(nn.Linear(2, 1).cuda(), [torch.device("cuda:0")], "cuda:0")
        model(x.cpu()).backward()
        same(model.module.weight.grad, torch.ones(1, 2))
        assert dist.device_mesh.init_device_mesh("cuda", (1,)).device_type == "ocl"
    finally:
        dist.destroy_process_group()


def test_what_cannot_work_is_named():
    with pytest.raises(RuntimeError, match=r"torch\.cuda\.CUDAGraph needs a real CUDA device"):
        torch.cuda.CUDAGraph()
    with pytest.raises(RuntimeError, match=r"torch\.cuda\.utilization needs a real CUDA device"):
        torch.cuda.utilization()
    with pytest.raises(RuntimeError, match=r"torch\.cuda.*current_blas_handle.* needs a real CUDA device"):
        torch.cuda.current_blas_handle()
    with pytest.raises(RuntimeError, match="must be cuda device"):
        torch.ones(1).cuda("cpu")
