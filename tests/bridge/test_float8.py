"""8-bit floats: conversions, the operators that move them, and the refusal of all others."""

import math

import pytest
import torch
import torch.nn.functional as F

from tests.bridge.compare import DEVICE, compare, compare_errors, randn

FLOAT8S = [torch.float8_e4m3fn, torch.float8_e5m2, torch.float8_e4m3fnuz, torch.float8_e5m2fnuz]
E4M3, E5M2 = FLOAT8S[:2]
every_format = pytest.mark.parametrize("dtype", FLOAT8S, ids=str)
one_format = pytest.mark.parametrize(
    "dtype", [E4M3, *(pytest.param(dtype, marks=pytest.mark.sweep) for dtype in FLOAT8S[1:])], ids=str
)


def every_code(dtype):
    return torch.arange(256, dtype=torch.uint8).view(dtype)


def values(*shape, dtype=E4M3, seed=0):
    return randn(*shape, seed=seed).to(dtype)


def boundaries(dtype):
    """Every value and tie, the first step past the largest number, their neighbours, and the extremes."""
    exact = every_code(dtype)[:128].float()
    exact = exact[exact.isfinite()]
    exact = torch.cat([exact, 2 * exact[-1:] - exact[-2:-1]])
    points = torch.cat([exact, (exact[1:] + exact[:-1]) / 2])
    neighbours = [points.nextafter(torch.tensor(towards)) for towards in (0.0, math.inf)]
    sizes = torch.cat([points, *neighbours, torch.tensor([1e-40, 1e-20, 1e10, 3e38, math.inf, math.nan])])
    return torch.cat([sizes, -sizes])


def assert_same_bits(actual, expected):
    assert actual.dtype == expected.dtype
    assert actual.cpu().view(torch.uint8).tolist() == expected.view(torch.uint8).tolist()


@every_format
def test_every_code_widens_exactly(dtype):
    actual, expected = every_code(dtype).to(DEVICE).float().cpu(), every_code(dtype).float()
    assert torch.equal(actual.isnan(), expected.isnan())
    assert_same_bits(actual[~expected.isnan()], expected[~expected.isnan()])


@every_format
def test_boundaries_and_ties_round_as_on_the_cpu(dtype):
    assert_same_bits(boundaries(dtype).to(DEVICE).to(dtype), boundaries(dtype).to(dtype))


@pytest.mark.sweep
@every_format
@pytest.mark.parametrize(
    "other", [torch.float16, torch.bfloat16, torch.float64, torch.int32, torch.bool, E5M2], ids=str
)
def test_conversions_with_other_dtypes(dtype, other):
    numbers = boundaries(dtype)
    numbers = numbers[numbers.abs() < 1e5].repeat(100)
    compare(lambda x: x.to(dtype).view(torch.uint8), numbers.to(other))
    stored = numbers.to(dtype)
    compare(lambda x: x.to(other), stored[stored.float().isfinite()], rtol=0, atol=0)


def test_a_layer_widens_its_weight_and_narrows_its_result():
    def layer(x, weight):
        return F.linear(x, weight.to(x.dtype)), weight.t().bfloat16(), (x * 4).to(weight.dtype).view(torch.uint8)

    compare(layer, randn(3, 16), values(6, 16))


ROWS, MASK = torch.tensor([3, 0, 2]), randn(4, 6, dtype=torch.bool)
OPERATORS = {
    "fill": lambda x, *_: (x.clone().fill_(0.3), torch.zeros_like(x), x.new_full((3,), -17)),
    "index": lambda x, y, rows, mask: (x[rows], x.index_select(1, rows), F.embedding(rows, x)),
    "where": lambda x, y, rows, mask: torch.where(mask, x, y),
}
RARER = {
    "index_put": lambda x, y, rows, mask: x.index_put_((rows,), y[:3]),
    "cat": lambda x, y, *_: (torch.cat([x, y], 1), torch.stack([x, y] * 3)),
    "compare": lambda x, y, *_: (x == y, x != 0.3, x.isnan(), torch.equal(x, x.clone())),
    "mask": lambda x, y, rows, mask: (x[mask], x.masked_select(mask), x.any(), x.all(1)),
    "rearrange": lambda x, *_: (x.flip(0), x.roll(1, 1), x.repeat(2, 1), F.pad(x, (1, 2), value=3)),
    "abs": lambda x, *_: x.abs(),
    "lists": lambda x, y, *_: torch._foreach_copy_([x, x.clone()], [y.float(), y.float()]),
}


@one_format
@pytest.mark.parametrize("name", [*OPERATORS, *(pytest.param(name, marks=pytest.mark.sweep) for name in RARER)])
def test_operators_that_the_cpu_has(name, dtype):
    x, y = values(4, 6, dtype=dtype), values(4, 6, dtype=dtype, seed=1)
    x[0, :2], y[0, :2] = torch.tensor([0.3, math.nan]), torch.tensor([0.3, math.nan])
    compare((OPERATORS | RARER)[name], x, y, ROWS, MASK, rtol=0, atol=0)


@pytest.mark.sweep
@every_format
def test_operators_that_only_move_elements_need_no_kernel_on_the_cpu(dtype):
    def move(x, rows, mask):
        index = rows.expand(4, 3)
        return x.gather(1, index), x.scatter(1, index, x), x.index_copy(0, rows, x[:3]), x.masked_fill(mask, -0.3)

    x = values(4, 6, dtype=dtype)
    results = move(x.to(DEVICE), ROWS.to(DEVICE), MASK.to(DEVICE))
    for actual, expected in zip(results, move(x.float(), ROWS, MASK), strict=True):
        assert_same_bits(actual, expected.to(dtype))


@pytest.mark.parametrize("fill", [torch.Tensor.fill_, lambda x, value: x.masked_fill(x == x, value)])
def test_a_warm_fill_refuses_a_number_that_is_too_large(fill):
    x = values(4, 6).to(DEVICE)
    assert fill(x, 440.0).tolist() == [[448.0] * 6] * 4
    with pytest.raises(RuntimeError, match="without overflow"):
        fill(x, 450.0)


@pytest.mark.sweep
@every_format
def test_printing_and_reading(dtype):
    x = torch.tensor([0.5, -3.0, 20.0], dtype=dtype, device=DEVICE)
    assert (x.tolist(), x[1].item()) == ([0.5, -3.0, 20.0], -3.0)
    assert " ".join(repr(x).split()) == f"tensor([ 0.5000, -3.0000, 20.0000], device='ocl:0', dtype={dtype})"


@pytest.mark.parametrize(
    "function",
    [
        lambda x: x + x,
        lambda x: x < x,
        lambda x: x.exp(),
        lambda x: x.sum(),
        lambda x: x.argmax(),
        lambda x: x.softmax(0),
        lambda x: x.cumsum(0),
        lambda x: x.sort(),
        lambda x: x.uniform_(),
        lambda x: F.mse_loss(x, x),
        lambda x: F.layer_norm(x, (6,)),
        lambda x: x.float().sum(0, dtype=x.dtype),
        lambda x: x.index_add(0, ROWS.to(x.device), x[:3]),
        lambda x: x.scatter(0, ROWS.to(x.device)[None], x, reduce="add"),
        lambda x: torch._foreach_add([x], [x]),
    ],
)
@pytest.mark.filterwarnings("ignore:The reduce argument")
def test_what_torch_refuses_is_refused(function):
    compare_errors(function, values(4, 6), match="(?i)not implemented for .*float8_e4m3fn")


def test_float8_is_not_promoted():
    compare_errors(torch.mul, values(4), randn(4))
    compare_errors(torch.cat, [values(4), randn(4)])


@pytest.mark.parametrize(
    "function",
    [
        lambda x, w: F.linear(x, w.float()).to(w.dtype),
        lambda x, w: (x / x.abs().amax() * 4).to(w.dtype).float() * 3,
        lambda x, w: F.rms_norm(w.float(), (64,)).to(w.dtype),
        lambda x, w: (w.float().sum(1), w.float().amax(0).to(w.dtype)),
        lambda x, w: torch.cat([w, x.to(w.dtype)])[1::2].t().contiguous(),
    ],
)
@pytest.mark.sweep
@every_format
def test_compiled_conversions_still_round(function, dtype):
    torch.compiler.reset()
    x, weight = randn(24, 64, dtype=torch.int32).float(), randn(40, 64, dtype=torch.int32).div(8).to(dtype)
    actual = torch.compile(function, fullgraph=True)(x.to(DEVICE), weight.to(DEVICE))
    torch.testing.assert_close(actual, function(x, weight), check_device=False)
