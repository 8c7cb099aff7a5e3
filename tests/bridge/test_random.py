"""Random operators against the CPU's distributions and errors, and the generators behind them."""

import copy
import io
import math
import pickle
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
import torch.nn.functional as F
from torch.utils.checkpoint import checkpoint

from tests.bridge.compare import DEVICE, compare, compare_errors, needs_float64, randn
from torch_bridge.compat.generator import stand_in_class

aten = torch.ops.aten
COUNT = 40_000


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(7)


def empty(device, dtype=torch.float32):
    return torch.empty(COUNT, dtype=dtype, device=device)


def ramp(device):
    return torch.linspace(0, 1, COUNT).to(device)


def draw(generator=None):
    return torch.rand(50, device=DEVICE, generator=generator).cpu()


DRAWS = {
    "uniform": lambda device: empty(device).uniform_(-3, 5),
    "rand_float64": lambda device: torch.rand(COUNT, dtype=torch.float64, device=device),
    "rand_bfloat16": lambda device: torch.rand(COUNT, dtype=torch.bfloat16, device=device),
    "rand_complex": lambda device: torch.rand(COUNT, dtype=torch.complex64, device=device),
    "randn": lambda device: torch.randn(COUNT, device=device),
    "randn_float64": lambda device: torch.randn_like(empty(device, torch.float64)),
    "normal_complex": lambda device: empty(device, torch.complex64).normal_(2, 3),
    "normal_numbers": lambda device: torch.normal(2.0, 0.5, (COUNT,), device=device),
    "normal_mean": lambda device: torch.normal(ramp(device), 0.2),
    "normal_complex_mean": lambda device: torch.normal(torch.full((COUNT,), 1 + 2j).to(device), 2.0),
    "normal_std_out": lambda device: torch.normal(1.0, ramp(device), out=torch.empty(0, device=device)),
    "normal_both": lambda device: torch.normal(torch.tensor([[0.0], [3.0]]).to(device), ramp(device)),
    "bernoulli_number": lambda device: empty(device, torch.bool).bernoulli_(0.3),
    "bernoulli_tensor": lambda device: torch.bernoulli(ramp(device) * ramp(device)),
    "bernoulli_out": lambda device: torch.bernoulli(ramp(device), out=torch.empty(0, device=device)),
    "exponential": lambda device: empty(device).exponential_(2.5),
    "geometric": lambda device: empty(device, torch.int32).geometric_(0.2),
    "cauchy": lambda device: empty(device).cauchy_(1, 2),
    "log_normal_defaults": lambda device: empty(device).log_normal_(),
    "randint": lambda device: torch.randint(-3, 4, (COUNT,), device=device),
    "randint_wide": lambda device: torch.randint_like(empty(device, torch.int64), -(2**62), 2**62),
    "random_all_64_bits": lambda device: empty(device, torch.int64).random_(-(2**63), None),
    "random_int8": lambda device: empty(device, torch.int8).random_(),
    "random_from": lambda device: empty(device, torch.int8).random_(120, None),
    "random_bool": lambda device: empty(device, torch.bool).random_(),
    "random_float16": lambda device: empty(device, torch.float16).random_(),
    "dropout": lambda device: F.dropout(ramp(device), 0.25),
    "rrelu": lambda device: F.rrelu(ramp(device) - 0.8, training=True),
}


@pytest.mark.parametrize("name", [pytest.param(name, marks=[needs_float64] * ("float64" in name)) for name in DRAWS])
def test_values_are_distributed_as_on_the_cpu(name):
    actual, expected = DRAWS[name](DEVICE), DRAWS[name]("cpu")
    assert (actual.device.type, actual.dtype, actual.shape) == (DEVICE, expected.dtype, expected.shape)
    for part in (torch.real, torch.imag) if expected.is_complex() else (torch.real,):
        ours, theirs = (part(values.cpu()).double().flatten().sort().values for values in (actual, expected))
        points = torch.cat([ours, theirs])
        gap = torch.searchsorted(ours, points, right=True) - torch.searchsorted(theirs, points, right=True)
        # Kolmogorov and Smirnov's two-sample test, at a level of 1e-4.
        assert gap.abs().max() / len(ours) < 2.23 * math.sqrt(2 / len(ours))


def test_neighbours_and_successive_draws_are_uncorrelated():
    first, second = (torch.randn(COUNT, device=DEVICE).cpu().view(-1, 4).T for _ in range(2))
    rows = torch.cat([first, second])
    for values in (rows, rows.square()):
        assert (values.corrcoef() - torch.eye(8)).abs().max() < 0.045


@needs_float64
def test_float64_has_53_random_bits():
    whole = (torch.rand(COUNT, dtype=torch.float64, device=DEVICE).cpu() * 2**53).long()
    assert all(abs((whole >> bit & 1).double().mean() - 0.5) < 0.012 for bit in range(53))


def test_upper_bounds_are_never_reached_and_lower_ones_are():
    assert empty(DEVICE, torch.bfloat16).uniform_(100, 102).cpu().unique().tolist() == [100, 100.5, 101, 101.5]
    assert torch.randint(-2, 2, (COUNT,), device=DEVICE).cpu().unique().tolist() == [-2, -1, 0, 1]
    with pytest.warns(UserWarning, match="out of bounds"):
        coarse = empty(DEVICE, torch.float16).random_(4097, 4112)
    assert coarse.cpu().unique().tolist() == [4100, 4104, 4108]


def test_a_view_gets_the_values_of_a_contiguous_tensor_and_keeps_its_gaps():
    expected = torch.randn(6, 5, device=DEVICE).cpu()
    canvas = torch.zeros(5, 13, device=DEVICE)
    torch.manual_seed(7)
    canvas[:, 1::2].T.normal_()
    assert torch.equal(canvas.cpu()[:, 1::2].T, expected)
    assert not canvas.cpu()[:, ::2].any()


def test_empty_and_0_dim_tensors():
    assert torch.rand(0, 3, device=DEVICE).shape == (0, 3)
    assert torch.normal(1.0, torch.empty(0, device=DEVICE)).shape == (0,)
    assert torch.rand((), device=DEVICE).uniform_(3, 3).item() == 3


@pytest.mark.parametrize(
    ("function", "dtype", "match"),
    [
        (lambda x: x.uniform_(1, 0), torch.float32, None),
        (lambda x: x.uniform_(0, 1e6), torch.float16, None),
        (lambda x: x.normal_(), torch.int32, None),
        (lambda x: x.normal_(0, -1), torch.float32, None),
        (lambda x: x[:1].expand(3).normal_(), torch.float32, "single memory location"),
        (lambda x: torch.normal(x, -1.0), torch.float32, None),
        (lambda x: torch.normal(x, x - 2), torch.float32, None),
        (lambda x: torch.normal(x, x[:2]), torch.float32, None),
        (lambda x: x.bernoulli_(1.5), torch.float32, None),
        (lambda x: torch.bernoulli(x + 1), torch.float32, r"in \[0, 1\]"),
        (lambda x: x.bernoulli_(x), torch.int32, "floating-point"),
        (lambda x: x.random_(3, 3), torch.int64, None),
        (lambda x: x.random_(300), torch.int8, None),
        (lambda x: x.exponential_(0), torch.float32, None),
        (lambda x: x.geometric_(1), torch.float32, None),
        (lambda x: x.cauchy_(0, 0), torch.float32, None),
        (lambda x: x.log_normal_(0, 0), torch.float32, None),
        (lambda x: torch.native_dropout(x, 2.0, True), torch.float32, "between 0 and 1"),
        (lambda x: torch.native_dropout(x, 0.5, True), torch.int32, "can't be cast"),
        (lambda x: aten.rrelu_with_noise(x, x[:2], 0.1, 0.5, True), torch.float32, None),
    ],
)
def test_bad_arguments_raise_as_on_the_cpu(function, dtype, match):
    compare_errors(function, torch.ones(3, dtype=dtype), match=match)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.complex64], ids=str)
def test_dropout_scales_what_its_mask_keeps(dtype):
    values = randn(2, 3, 4, 5, dtype=dtype).contiguous(memory_format=torch.channels_last)
    x = values.to(DEVICE).requires_grad_(not dtype.is_complex)  # torch differentiates no complex dropout
    result, mask = torch.native_dropout(x, 0.75, True)
    assert result.stride() == x.stride() and 15 < mask.cpu().sum() < 45
    assert torch.equal(result.detach().cpu(), values * mask.cpu() * 4)
    if x.requires_grad:
        result.backward(x.detach())
        assert torch.equal(x.grad.cpu(), values * mask.cpu() * 4)


@pytest.mark.parametrize(("p", "train"), [(0.0, True), (1.0, True), (0.5, False)])
def test_dropout_that_leaves_nothing_to_chance(p, train):
    compare(torch.native_dropout, torch.tensor([1.0, -2.0, math.nan, math.inf]), p, train)


def test_dropout_backward_broadcasts_and_promotes():
    compare(aten.native_dropout_backward, randn(3, 4, dtype=torch.int32), randn(4, dtype=torch.bool), 1.5)


def test_rrelu_keeps_its_slopes_for_the_gradient():
    values = randn(200)
    x = values.to(DEVICE).requires_grad_()
    result = F.rrelu(x.clone(), 0.2, 0.4, training=True, inplace=True)
    result.backward(torch.ones_like(x))
    slopes = x.grad.cpu()
    assert torch.equal(result.detach().cpu(), values * slopes)
    assert torch.where(values > 0, slopes == 1, (slopes >= 0.2) & (slopes < 0.4)).all()
    compare(F.rrelu, values, gradients=True)


def test_draws_advance_and_follow_the_seed_without_touching_the_cpu_generator():
    host = torch.get_rng_state()
    first, second = draw(), draw()
    assert torch.equal(host, torch.get_rng_state())
    assert not torch.equal(first, second)
    for seed, same in ((7, True), (8, False), (7 + 2**32, False), (-7, False)):
        torch.manual_seed(seed)
        assert torch.equal(draw(), first) == same


def test_state_can_be_saved_restored_and_forked():
    draw()
    saved = torch.ocl.get_rng_state()
    with torch.random.fork_rng(devices=[0], device_type=DEVICE):
        expected = draw()
    assert torch.equal(draw(), expected)
    torch.manual_seed(1)
    torch.ocl.set_rng_state(saved)
    for damaged in (saved[:-1], torch.zeros_like(saved), torch.get_rng_state()):
        with pytest.raises(RuntimeError, match="state"):
            torch.ocl.set_rng_state(damaged)
    assert torch.equal(draw(), expected)


@pytest.mark.parametrize("reentrant", [False, True])
def test_checkpointing_recomputes_the_same_mask(reentrant):
    x = torch.ones(200, device=DEVICE, requires_grad=True)
    result = checkpoint(F.dropout, x, use_reentrant=reentrant)
    result.backward(torch.ones_like(x))
    assert torch.equal(x.grad.cpu(), result.detach().cpu())


def test_threads_never_share_a_draw():
    expected = sorted(draw().tolist() for _ in range(200))
    torch.manual_seed(7)
    with ThreadPoolExecutor(4) as pool:
        assert sorted(pool.map(lambda _: draw().tolist(), range(200))) == expected


@pytest.mark.parametrize("device", ["cpu", DEVICE])
def test_an_explicit_generator_is_advanced_and_reproducible(device):
    generator, default = torch.Generator(device).manual_seed(3), torch.ocl.get_rng_state()
    first, saved, second = draw(generator), generator.get_state(), draw(generator)
    assert not torch.equal(first, second)
    assert torch.equal(draw(generator.manual_seed(3)), first)
    assert torch.equal(draw(torch.Generator(device).set_state(saved)), second)
    for twin in (copy.deepcopy(generator), pickle.loads(pickle.dumps(generator)), generator.clone_state()):
        assert twin.device.type == device and torch.equal(draw(twin), second)
    assert torch.equal(torch.ocl.get_rng_state(), default)


def test_a_device_generator_gives_what_the_default_one_gives():
    generator = torch.Generator(device="ocl:0").manual_seed(7)
    assert (generator.device, generator.initial_seed()) == (torch.device("ocl:0"), 7)
    assert torch.equal(draw(generator), draw())
    file = io.BytesIO()
    torch.save(generator, file)
    loaded = torch.load(io.BytesIO(file.getvalue()), map_location=DEVICE, weights_only=False)
    assert torch.equal(draw(loaded), draw())
    assert generator.seed() == generator.initial_seed() != 7 and generator.get_offset() == 0


@pytest.mark.parametrize("kind", [torch.Generator, stand_in_class()], ids=["installed", "stand_in"])
def test_the_patch_leaves_cpu_generators_as_they_were(kind):
    class Own(kind):
        pass

    for generator in (kind(), kind("cpu"), kind(device=torch.device("cpu")), torch.default_generator):
        assert type(generator) is torch._C.Generator and isinstance(generator, kind) and not isinstance(generator, Own)
    assert kind(DEVICE).device.type == DEVICE and isinstance(kind(DEVICE), kind)
    assert type(Own()) is Own and issubclass(Own, kind) and not isinstance(1, kind)
    with pytest.raises(TypeError):
        kind([])
