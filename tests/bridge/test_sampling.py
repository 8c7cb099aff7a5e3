"""randperm and multinomial: what must always hold, and frequencies within five standard deviations."""

import math

import pytest
import torch
from scipy import special

from tests.bridge.compare import DEVICE, compare_errors, needs_float64

WEIGHTS = torch.tensor([0.0, 1.0, 5.0, 0.0, 2.0, 0.0])


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def assert_frequencies(draws, probabilities):
    counts, expected = draws.cpu().bincount(minlength=len(probabilities)), probabilities * len(draws)
    assert ((counts - expected).abs() <= 5 * (expected * (1 - probabilities)).sqrt()).all(), (counts, expected)


@pytest.mark.parametrize("n", [0, 1, 5000])
def test_randperm_is_a_permutation(n):
    assert sorted(torch.randperm(n, device=DEVICE).tolist()) == list(range(n))


def test_randperm_favours_no_order():
    draws = torch.stack([torch.randperm(3, device=DEVICE).cpu() for _ in range(600)])
    assert_frequencies(2 * draws[:, 0] + (draws[:, 1] > draws[:, 2]), torch.full((6,), 1 / 6))


def test_a_seed_repeats_the_draws():
    def draws(seed):
        options = {"generator": torch.Generator(DEVICE).manual_seed(seed)}
        permutation = torch.randperm(50, device=DEVICE, **options)
        return permutation.tolist(), torch.ones(50, device=DEVICE).multinomial(9, **options).tolist()

    assert draws(1) == draws(1)
    assert all(first != second for first, second in zip(draws(1), draws(2), strict=True))


@pytest.mark.parametrize("scale", [1.0, 1e-30, 6e37])
def test_draws_with_replacement_follow_each_rows_weights(scale):
    rows = torch.stack([WEIGHTS, WEIGHTS.flip(0)])
    for draws, weights in zip((rows * scale).to(DEVICE).multinomial(20000, True), rows, strict=True):
        assert_frequencies(draws, weights / 8)


@pytest.mark.parametrize("dtype", [torch.float32, pytest.param(torch.bfloat16, marks=pytest.mark.sweep)])
def test_draws_without_replacement_follow_the_remaining_weights(dtype):
    draws = WEIGHTS.to(DEVICE, dtype).expand(20000, -1).multinomial(3).cpu()
    assert (draws.sort().values == torch.tensor([1, 2, 4])).all()
    assert_frequencies(draws[:, 0], WEIGHTS / 8)
    assert_frequencies(draws[draws[:, 0] == 2, 1], torch.tensor([0, 1, 0, 0, 2, 0]) / 3)


@pytest.mark.parametrize("weights", [[1.0, -1.0], [1.0, math.nan], [1.0, math.inf], [0.0, 0.0]])
@pytest.mark.parametrize("replacement", [False, True])
def test_bad_weights_are_refused(weights, replacement):
    compare_errors(torch.multinomial, torch.tensor([[1.0, 1.0], weights]), 2, replacement)


def test_randperm_refuses_a_dtype_that_cannot_hold_the_numbers():
    with pytest.raises(RuntimeError, match=r"greater than 256 for torch\.uint8"):
        torch.randperm(257, dtype=torch.uint8, device=DEVICE)


@needs_float64
@pytest.mark.parametrize("family", ["gamma", "beta"])
def test_the_derivative_of_a_draw_keeps_its_quantile(family):
    """The CPU's are approximations, so the reference is a difference of SciPy's quantile functions."""
    shapes = torch.tensor([0.1, 0.7, 1.0, 3.0, 25.0, 900.0], dtype=torch.float64)
    a, b, level = torch.cartesian_prod(shapes, shapes[1:5], shapes.new_tensor([0.01, 0.3, 0.5, 0.9, 0.99])).T

    def quantile(a):
        inverse, given = (special.gammaincinv, [a, level]) if family == "gamma" else (special.betaincinv, [a, b, level])
        return torch.from_numpy(inverse(*(each.numpy() for each in given)))

    x, expected = quantile(a), (quantile(a * (1 + 1e-5)) - quantile(a * (1 - 1e-5))) / (2e-5 * a)
    x, a, total = (each.to(DEVICE) for each in (x, a, a + b))
    actual = torch._standard_gamma_grad(a, x) if family == "gamma" else torch._dirichlet_grad(x, a, total) * (1 - x)
    torch.testing.assert_close(actual.cpu(), expected, rtol=1e-5, atol=1e-12)


def test_the_gradients_of_draws_estimate_those_of_the_means():
    a, b = (torch.tensor([0.5, 4.0], device=DEVICE, requires_grad=True), torch.tensor([2.0, 1.5], device=DEVICE))
    for kind, other in ((torch.distributions.Gamma, b), (torch.distributions.Beta, b)):
        (actual,) = torch.autograd.grad(kind(a, other).rsample((20_000,)).mean(0).sum(), a)
        (expected,) = torch.autograd.grad(kind(host := a.cpu(), other.cpu()).mean.sum(), host)
        torch.testing.assert_close(actual.cpu(), expected, rtol=0.03, atol=0)
