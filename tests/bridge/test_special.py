"""The special functions, against the CPU in double precision, and against its values at the edges."""

import math

import mpmath
import pytest
import scipy.special
import torch
from torch import special

from tests.bridge.compare import DEVICE, compare, compare_errors

EDGES = torch.tensor([0.0, -0.0, 1, -1, 2, -2, 0.5, -0.5, math.inf, -math.inf, math.nan])


def spread(lowest, highest):
    return torch.logspace(math.log10(lowest), math.log10(highest), 1000, dtype=torch.float64)


def both_signs(values):
    return torch.cat([-values, values])


# The arguments, and the size below which a result's error counts as absolute: that of the waves around a root.
UNARY = {
    "digamma": (torch.cat([spread(1e-20, 1e20), -spread(1e-3, 300)]), 2),
    "erfcx": (torch.cat([spread(1e-9, 1e30), -spread(1e-9, 9)]), 0),
    "erfinv": (both_signs(torch.cat([spread(1e-20, 0.9), 1 - spread(1e-7, 0.9)])), 0),
    "ndtri": (torch.cat([spread(1e-37, 0.9), 1 - spread(1e-7, 0.9)]), 0),
    "log_ndtr": (torch.cat([spread(1e-3, 3), -spread(1e-3, 1e15)]), 0),
    "gammaln": (torch.cat([spread(1e-20, 1e20), -spread(1e-3, 30)]), 2),
    "entr": (spread(1e-20, 1e20), 0),
    "sinc": (both_signs(spread(1e-20, 1e4)), 0.1),
    "i0": (both_signs(spread(1e-9, 88)), 0),
    "i1": (both_signs(spread(1e-9, 88)), 0),
    "i0e": (both_signs(spread(1e-9, 1e30)), 0),
    "i1e": (both_signs(spread(1e-9, 1e30)), 0),
    "modified_bessel_k0": (spread(1e-20, 80), 0),
    "modified_bessel_k1": (spread(1e-20, 80), 0),
    "scaled_modified_bessel_k0": (spread(1e-20, 1e20), 0),
    "scaled_modified_bessel_k1": (spread(1e-20, 1e20), 0),
    "bessel_j0": (both_signs(spread(1e-9, 1e4)), 0.3),
    "bessel_j1": (both_signs(spread(1e-9, 1e4)), 0.3),
    "bessel_y0": (spread(1e-9, 1e4), 0.3),
    "bessel_y1": (spread(1e-9, 1e4), 0.3),
    "spherical_bessel_j0": (both_signs(spread(1e-9, 1e4)), 0),
    "airy_ai": (both_signs(spread(1e-3, 10)), 1),
}
QUICK = ("digamma", "erfcx", "erfinv", "i1e", "modified_bessel_k1", "bessel_y0", "airy_ai")
POLYNOMIALS = [name for name in dir(special) if "polynomial" in name]
DTYPES = [torch.float32, pytest.param(torch.float64, marks=pytest.mark.sweep)]


def sweep_but(names, quick):
    return [pytest.param(name, marks=() if name in quick else pytest.mark.sweep) for name in names]


def assert_accurate(function, arguments, dtype, roundings, floor=0, oracle=None):
    arguments = [values.to(dtype) for values in arguments]
    actual = function(*[values.to(DEVICE) for values in arguments]).cpu().double()
    expected = (oracle or function)(*[values.double() for values in arguments])
    error = roundings * torch.finfo(dtype).eps
    torch.testing.assert_close(
        actual, expected, rtol=error, atol=error * floor + torch.finfo(dtype).tiny, equal_nan=True
    )


def from_scipy(name):
    return lambda *arguments: torch.from_numpy(getattr(scipy.special, name)(*[values.numpy() for values in arguments]))


def exact_digamma(values):
    return values.clone().apply_(lambda x: math.nan if x < 0 and x.is_integer() else float(mpmath.digamma(x)))


# In double precision the CPU has about six digits of these, and loses some of digamma's beside the poles.
ORACLES = {
    **{f"bessel_{name}": from_scipy(name) for name in ("j0", "j1", "y0", "y1")},
    "airy_ai": lambda x: torch.from_numpy(scipy.special.airy(x.numpy())[0]),
    "digamma": exact_digamma,
}


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("name", sweep_but(UNARY, QUICK))
def test_functions_of_one_argument(name, dtype):
    values, floor = UNARY[name]
    oracle = ORACLES.get(name)
    # In double precision the oracle rounds as much as the kernel does.
    assert_accurate(getattr(special, name), [values], dtype, 16 if dtype == torch.float32 else 128, floor, oracle)
    compare(getattr(special, name), EDGES.to(dtype), rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize(("name", "oracle"), [("gammainc", "gammainc"), ("gammaincc", "gammaincc")])
def test_incomplete_gamma(name, oracle, dtype):
    a = spread(1e-6, 2e5)[::5, None]
    near = (a + a.sqrt() * torch.linspace(-4, 4, 41)).abs()
    for arguments in (torch.broadcast_tensors(a, near), torch.broadcast_tensors(a[:130], spread(1e-3, 12)[::25])):
        assert_accurate(
            getattr(special, name), arguments, dtype, 128 if dtype == torch.float32 else 1024, 1e-6, from_scipy(oracle)
        )
    compare(getattr(special, name), EDGES[:, None].to(dtype), EDGES.to(dtype))


@pytest.mark.parametrize("dtype", DTYPES)
def test_zeta(dtype):
    assert_accurate(special.zeta, [1 + spread(1e-3, 6)[::20, None], spread(1e-3, 1e4)[::10]], dtype, 16)
    compare(
        special.zeta, torch.tensor([[2.0], [3], [2.5]], dtype=dtype), torch.tensor([-0.25, -7.75, -300.3, -2]).to(dtype)
    )
    compare(special.zeta, EDGES[:, None].to(dtype), EDGES.to(dtype))


@pytest.mark.parametrize("order", [0, 1, 2, 5])
def test_polygamma(order):
    values = torch.cat([spread(1e-3, 1e4), -torch.arange(20) - 0.25])
    assert_accurate(lambda x: torch.polygamma(order, x), [values], torch.float32, 16, floor=order == 0)
    compare(torch.Tensor.polygamma_, torch.tensor([0, 0.5, math.inf, -math.inf, math.nan]), order)
    compare_errors(torch.polygamma, -1, values.float())


@pytest.mark.parametrize("name", sweep_but(POLYNOMIALS, ("shifted_chebyshev_polynomial_v", "legendre_polynomial_p")))
def test_polynomials(name):
    x = torch.cat([torch.tensor([0.3, -0.8, 1.25, 0.95]), EDGES])[:, None]
    degrees = torch.tensor([-1, -0.5, 0, 1, 2, 3.7, 7, 12, math.nan])
    compare(getattr(special, name), x, degrees, rtol=2e-5, atol=2e-5)
