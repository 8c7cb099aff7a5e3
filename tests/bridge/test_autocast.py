"""Autocast. The reference is CUDA's own rules, which torch applies to fake CUDA tensors on any machine."""

import copy
import re
import weakref
from contextlib import contextmanager
from pathlib import Path

import pytest
import torch
from torch import nn
from torch._subclasses import FakeTensorMode
from torch.nn import functional
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves
from torch.utils.checkpoint import checkpoint

from tests.bridge.compare import DEVICE, randn
from torch_bridge.dispatch import autocast

aten = torch.ops.aten
LOW = (torch.bfloat16, torch.float16)


def test_every_operator_has_the_rule_that_torchs_header_gives_it():
    header = (Path(torch.__file__).parent / "include/ATen/autocast_mode.h").read_text().replace("\\\n", "")
    listed = {
        rule: set(re.findall(r"_\((\w+)", body))
        for rule, body in re.findall(r"#define AT_FORALL_(\w+)\(_\)(.*)", header)
    }
    assert set(autocast._IN_16_BITS) == listed["LOWER_PRECISION_FP"]
    assert set(autocast._IN_WIDEST) == listed["PROMOTE"]
    registered = torch._C._dispatch_get_registrations_for_dispatch_key("AutocastPrivateUse1")
    ours = {name.removeprefix("aten::") for name in registered if name.startswith("aten::")}
    known = set().union(*listed.values(), {"norm", "binary_cross_entropy", "linalg_matrix_sqrth"})
    assert {name.partition(".")[0] for name in ours} <= known
    cudas = torch._C._dispatch_get_registrations_for_dispatch_key("AutocastCUDA")
    assert {f"aten::{name}" for name in ours} == {
        name for name in cudas if re.match("aten::(?!.*(cudnn|miopen))", name)
    }


@contextmanager
def casting(device, dtype):
    """`torch.autocast("cuda")` turns itself off where there is no GPU."""
    with torch.autocast(DEVICE, dtype, enabled=device == DEVICE):
        before = torch.get_autocast_dtype("cuda")
        torch.set_autocast_enabled("cuda", device == "cuda")
        torch.set_autocast_dtype("cuda", dtype)
        try:
            yield
        finally:
            torch.set_autocast_enabled("cuda", False)
            torch.set_autocast_dtype("cuda", before)


CALLS = {
    "linear": lambda x, y, index: functional.linear(x, y),
    "addmm": lambda x, y, index: torch.addmm(x, y, y, beta=2),
    "einsum": lambda x, y, index: torch.einsum("ij,jk", x, y),
    "multi_dot": lambda x, y, index: torch.linalg.multi_dot([x, y, x]),
    "out=": lambda x, y, index: torch.mm(x, x, out=torch.empty_like(x)),
    "exp": lambda x, y, index: x.exp(),
    "pow": lambda x, y, index: (x**2, 2**x, x**y),
    "layer_norm": lambda x, y, index: functional.layer_norm(x, (4, 4), y),
    "losses": lambda x, y, index: (functional.mse_loss(x, y), functional.cross_entropy(x, index)),
    "softmax": lambda x, y, index: (x.softmax(0), x.log_softmax(0), x.softmax(0, torch.float16)),
    "totals": lambda x, y, index: (x.sum(), x.prod(0), x.cumsum(0), x.sum(0, dtype=torch.float16), index.sum()),
    "norms": lambda x, y, index: (x.norm(), aten.norm.Scalar(x), aten.norm.ScalarOpt_dim(x, 1, [0])),
    "widest": lambda x, y, index: (torch.addcmul(x, y, y), torch.tensordot(x, y), x.index_put((index,), y)),
    "host scalar": lambda x, y, index: torch.atan2(x, torch.tensor(2.0)),
    "no rule": lambda x, y, index: (x.relu(), x + y, x.mean(), torch.cat([x, y])),
}


@pytest.mark.parametrize("low", LOW)
@pytest.mark.parametrize("name", CALLS)
def test_results_have_cudas_dtypes(name, low):
    def dtypes(device, first, second):
        with FakeTensorMode(), casting(device, low):
            kinds = (((4, 4), first), ((4, 4), second), ((4,), torch.int64))
            results = CALLS[name](*(torch.empty(shape, dtype=dtype, device=device) for shape, dtype in kinds))
        return [result.dtype for result in tree_leaves(results)]

    wide, double = torch.float32, torch.float64
    for pair in ((low, low), (low, wide), (wide, low), (wide, wide), (double, double)):
        assert dtypes(DEVICE, *pair) == dtypes("cuda", *pair), pair


def test_errors_leave_autocast_on():
    x = torch.empty(2, 3, device=DEVICE, dtype=torch.bfloat16)
    with torch.autocast(DEVICE, torch.bfloat16):
        with pytest.raises(RuntimeError, match="unsafe to autocast"):
            functional.binary_cross_entropy(x, x)
        with pytest.raises(RuntimeError):
            x @ x
        with pytest.raises(IndexError):
            x.sum(5)
        assert torch.is_autocast_enabled(DEVICE)
        assert (torch.ones(2, 2) @ torch.ones(2, 2)).dtype == torch.float32


class Casts(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.made = []

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        result = operator(*args, **kwargs or {})
        if operator is aten._to_copy.default:
            self.made.append(weakref.ref(result))
        return result


@pytest.mark.parametrize(
    ("requires_grad", "cache_enabled", "count"), [(True, True, 1), (True, False, 4), (False, True, 4)]
)
def test_a_weight_is_cast_once_in_the_outermost_region(requires_grad, cache_enabled, count):
    weight = torch.eye(8).to(DEVICE).requires_grad_(requires_grad)
    for _ in range(2):
        with Casts() as casts, torch.autocast(DEVICE, torch.bfloat16, cache_enabled=cache_enabled):
            with torch.autocast(DEVICE, torch.bfloat16):
                weight @ weight
            weight @ weight
        assert [cast() for cast in casts.made] == [None] * count


def test_a_cached_cast_is_never_stale():
    weight = torch.eye(8).to(DEVICE).requires_grad_()
    with torch.autocast(DEVICE, torch.bfloat16):
        with torch.no_grad():
            weight @ weight
        assert (weight @ weight).requires_grad
        with torch.no_grad():
            weight.copy_(2 * torch.eye(8))
        assert torch.equal((weight @ weight).cpu(), 4 * torch.eye(8))
    with torch.inference_mode(), torch.autocast(DEVICE, torch.bfloat16):
        weight = nn.Parameter(torch.eye(8).to(DEVICE))
        assert (weight @ weight).dtype == torch.bfloat16


def block(x, weight):
    return (x @ weight).exp() @ weight


def checkpointed(is_reentrant):
    return lambda *arguments: checkpoint(block, *arguments, use_reentrant=is_reentrant)


def compiled(function):
    return lambda *arguments: torch.compile(function, backend="aot_eager", fullgraph=True)(*arguments)


@pytest.mark.parametrize(
    "function",
    [
        block,
        checkpointed(False),
        checkpointed(True),
        pytest.param(compiled(block), marks=pytest.mark.sweep),
        compiled(checkpointed(False)),
    ],
)
def test_gradients_are_those_of_casts_written_by_hand(function):
    host = [(randn(8, 8, seed=seed) / 3).requires_grad_() for seed in range(2)]
    x, weight = (tensor.bfloat16() for tensor in host)
    expected = (x @ weight).float().exp().bfloat16() @ weight
    moved = [tensor.detach().to(DEVICE).requires_grad_() for tensor in host]
    with torch.autocast(DEVICE, torch.bfloat16):
        actual = function(*moved)
    torch.testing.assert_close(actual.cpu(), expected)
    seed = randn(8, 8, dtype=torch.bfloat16)
    expected.backward(seed)
    actual.backward(seed.to(DEVICE))
    for got, wanted in zip(moved, host, strict=True):
        assert got.grad.dtype == torch.float32
        # Without the cache, as in a trace, the weight's two gradients are added after they are widened.
        torch.testing.assert_close(got.grad.cpu().bfloat16(), wanted.grad.bfloat16())


@pytest.mark.sweep
def test_a_compiled_function_follows_the_state_of_autocast():
    function, x = compiled(torch.matmul), randn(8, 8).to(DEVICE)
    for dtype in LOW:
        with torch.autocast(DEVICE, dtype):
            assert function(x, x).dtype == dtype
    assert function(x, x).dtype == torch.float32


@pytest.mark.sweep
@pytest.mark.parametrize("fused", [False, True])
def test_training_in_float16_backs_off_and_then_follows_float32(fused):
    torch.manual_seed(0)
    reference = nn.Sequential(nn.Conv2d(1, 4, 3), nn.Tanh(), nn.Flatten(), nn.LayerNorm(16), nn.Linear(16, 3))
    model = copy.deepcopy(reference).to(DEVICE)
    images, labels = randn(8, 1, 4, 4), torch.arange(8) % 3
    optimizer = torch.optim.SGD(model.parameters(), 0.1, fused=fused)
    reference_optimizer = torch.optim.SGD(reference.parameters(), 0.1)
    scaler, taken = torch.amp.GradScaler(DEVICE, init_scale=2.0**22), 0
    for _ in range(12):
        scale = scaler.get_scale()
        with torch.autocast(DEVICE, torch.float16):
            loss = functional.cross_entropy(model(images.to(DEVICE)), labels.to(DEVICE))
        optimizer.zero_grad()
        scaler.scale(loss).backward()
        scaler.step(optimizer)
        scaler.update()
        if scaler.get_scale() == scale:
            taken += 1
            reference_optimizer.zero_grad()
            functional.cross_entropy(reference(images), labels).backward()
            reference_optimizer.step()
    assert 3 < taken < 12
    torch.testing.assert_close(model.cpu().state_dict(), reference.state_dict(), rtol=0, atol=2e-3)


def test_the_names_of_torch_cuda_amp():
    from torch.ocl.amp import GradScaler, autocast, custom_bwd, custom_fwd

    class Doubled(torch.autograd.Function):
        @staticmethod
        @custom_fwd(cast_inputs=torch.float32)
        def forward(context, x):
            return x * 2

        @staticmethod
        @custom_bwd
        def backward(context, gradient):
            return gradient * 2

    weight, scaler = torch.eye(2).to(DEVICE).requires_grad_(), GradScaler(init_scale=4.0)
    with autocast():
        result = Doubled.apply(product := weight @ weight)
    assert (product.dtype, result.dtype) == (torch.float16, torch.float32)
    scaler.scale(result.sum()).backward()
    assert weight.grad.tolist() == [[16, 16], [16, 16]] and GradScaler is torch.ocl.amp.GradScaler
