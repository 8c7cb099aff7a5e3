"""What all pointwise operators share: promotion, numbers, the out= and in-place forms, strides and errors."""

import math
import random

import pytest
import torch
from torch.nn import functional

from tests.bridge.compare import DEVICE, OnHost, compare, compare_errors, randn, random_view

EDGES = torch.tensor([0.0, -0.0, 0.5, -2.5, 3, -3, 100, -100, math.inf, -math.inf, math.nan])


def sweep(*values):
    return pytest.param(*values, marks=pytest.mark.sweep)


def test_random_views_give_the_values_and_strides_of_the_cpu():
    generator = random.Random(0)
    for _ in range(60):
        shape = [generator.choice((0, 1, 2, 3, 3, 5, 5)) for _ in range(generator.randint(0, 4))]
        x, y = random_view(generator, shape), random_view(generator, shape)
        compare(torch.add, x, y)
        compare(torch.add, x, 2.5)
        compare(torch.Tensor.add_, x, 2.5)


@pytest.mark.parametrize(
    ("first", "second"),
    [
        (torch.int64, torch.float32),
        (torch.uint8, torch.int8),
        sweep(torch.bool, torch.int32),
        sweep(torch.bfloat16, torch.float16),
        sweep(torch.float64, torch.complex64),
    ],
)
def test_promotion(first, second):
    x, y = randn(5, dtype=first), randn(5, dtype=second, seed=1)
    compare(torch.mul, x, y)
    compare(torch.mul, x, y[0])
    compare(torch.mul, x, OnHost(y[0]))
    compare(torch.lt if not y.is_complex() else torch.eq, x, y)


def test_numbers_promote_by_kind_and_keep_all_their_digits():
    whole = torch.tensor([2**62 + 1, -3])
    compare(torch.add, whole, 2**53 + 1)
    compare(torch.add, whole, 0.5)
    compare(torch.add, whole, True)
    compare(lambda x: 2 - x, whole)
    compare(torch.add, OnHost(torch.tensor(2.0)), randn(3))
    compare(torch.mul, randn(3, dtype=torch.bfloat16), 1.001)


def test_a_cached_plan_takes_new_numbers():
    for number in (3, 4, 2, 0.5, 1.7):
        compare(torch.pow, randn(4).abs(), number)


def test_out_forms():
    x, y = randn(3, 4), randn(4)
    compare(torch.add, x, y, out=torch.zeros(4, 6).t()[::2])
    compare(torch.add, x, y, out=x)
    compare(torch.add, x.t(), 1.0, out=torch.empty(0))
    compare(torch.add, x, y, out=torch.zeros(3, 4, dtype=torch.bfloat16))
    compare(torch.lt, x, y, out=torch.zeros(3, 4))
    compare(lambda x, *out: torch.frexp(x, out=out), x, torch.empty(0), torch.empty(0, dtype=torch.int32))
    with pytest.warns(UserWarning, match="was resized"):
        assert torch.add(x.to(DEVICE), 1.0, out=torch.empty(2, device=DEVICE)).shape == (3, 4)


def test_errors():
    x, whole = randn(6), randn(6, dtype=torch.int64)
    compare_errors(torch.add, x, randn(5))
    compare_errors(torch.add, x, x, out=whole)
    compare_errors(torch.Tensor.add_, whole, 0.5)
    compare_errors(torch.Tensor.add_, x, randn(2, 6))
    compare_errors(torch.Tensor.add_, x[1:], x[:-1])
    compare_errors(torch.Tensor.add_, x[:1].expand(6), 1.0)
    compare_errors(torch.add, whole, whole, alpha=0.5)
    compare_errors(torch.sub, x > 0, x > 0)
    compare_errors(torch.bitwise_and, x, x)
    compare_errors(torch.clamp, x)
    with pytest.raises(RuntimeError, match="at least two devices"):
        x.to(DEVICE) + x


def test_errors_that_depend_on_a_number_are_raised_by_a_cached_plan_too():
    whole = randn(6, dtype=torch.int64)
    compare(torch.remainder, whole, 4)
    compare_errors(torch.remainder, whole, 0)
    compare(torch.pow, whole, 5)
    compare_errors(torch.pow, whole, -5)


def test_conjugate_and_negative_views():
    z = randn(3, 2, dtype=torch.complex64)
    compare(torch.mul, z.conj(), z)
    compare(torch.Tensor.mul_, z.conj(), randn(2, dtype=torch.complex64))
    compare(torch.mul, z, OnHost(z[0, 0].conj()))
    compare(torch.add, z.conj().imag, 1.0)
    compare(torch.Tensor.add_, z.conj().imag, 1.0)


def test_large_tensors_with_a_tail():
    compare(torch.add, randn(20003), randn(20003, seed=1))


UNARY = "sigmoid tanh erf log1p expm1 rsqrt round frac sign angle sinc logit nan_to_num signbit acosh"
ACTIVATIONS = (
    "elu selu celu silu mish softplus hardswish hardsigmoid hardtanh leaky_relu logsigmoid softshrink hardshrink"
)
BINARY = "remainder fmod maximum fmin atan2 hypot copysign nextafter logaddexp xlogy pow heaviside"


@pytest.mark.parametrize("name", [*map(sweep, UNARY.split())])
def test_functions_at_the_edges(name):
    compare(getattr(torch, name), EDGES)


@pytest.mark.parametrize("name", ["relu", "gelu", *map(sweep, ACTIVATIONS.split())])
def test_activations_and_their_gradients(name):
    compare(getattr(functional, name), torch.cat([3 * randn(50), EDGES[:6]]), gradients=True)


@pytest.mark.parametrize("name", ["floor_divide", *map(sweep, BINARY.split())])
def test_binary_functions_at_the_edges(name):
    compare(getattr(torch, name), EDGES[:, None], EDGES)


@pytest.mark.parametrize("name", ["floor_divide", *map(sweep, ["remainder", "gcd", "lcm", "bitwise_right_shift"])])
def test_integer_functions_of_either_sign(name):
    values = torch.tensor([-(2**30), -7, -1, 1, 6, 70])
    compare(getattr(torch, name), values[:, None], values)


def test_logarithms_of_complex_zeros_add_up_to_that_of_zero():
    first = torch.tensor([complex(-math.inf, 2), complex(-math.inf, 2)], device=DEVICE)
    second = torch.tensor([complex(-math.inf, 1), 1 + 1j], device=DEVICE)
    zero, other = torch.logaddexp(first, second).tolist()
    assert zero.real == -math.inf and math.isfinite(zero.imag)
    assert other == 1 + 1j


def test_gated_linear_unit():
    compare(functional.glu, randn(4, 3), 0, gradients=True)


def test_conjugating_in_place():
    compare(torch.Tensor.conj_physical_, randn(5, dtype=torch.complex64))
