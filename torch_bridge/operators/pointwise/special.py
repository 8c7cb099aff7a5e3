"""The functions of torch.special."""

import math
from collections.abc import Callable

import torch

from clgen.ir.expressions import Expression, apply, where
from torch_bridge.dispatch import aten, declare_out
from torch_bridge.operators.pointwise.row import Row, call

_ELEMENT_OPERATORS = {
    **{name: name for name in ("lgamma", "digamma", "erfinv", "igamma", "igammac")},
    **{f"special_{name}": name for name in ("erfcx", "ndtri", "zeta", "airy_ai")},
    **{f"special_bessel_{name}": f"bessel_{name}" for name in ("j0", "j1", "y0", "y1")},
    **{f"special_{name}e": f"scaled_bessel_{name}" for name in ("i0", "i1")},
    **{f"special_modified_bessel_{name}": f"bessel_{name}" for name in ("k0", "k1")},
    **{f"special_scaled_modified_bessel_{name}": f"scaled_bessel_{name}" for name in ("k0", "k1")},
    **{f"special_chebyshev_polynomial_{kind}": f"chebyshev_{kind}" for kind in "tuvw"},
    **{f"special_hermite_polynomial_{kind}": f"hermite_{kind}" for kind in ("h", "he")},
    "special_laguerre_polynomial_l": "laguerre_l",
    "special_legendre_polynomial_p": "legendre_p",
}


def _bessel_i(order: int) -> Callable[[Expression], Expression]:
    return lambda x: apply("exp", abs(x)) * apply(f"scaled_bessel_i{order}", x)


def _shifted_chebyshev(kind: str) -> Row:
    return Row(f"special_shifted_chebyshev_polynomial_{kind}", lambda x, n: apply(f"chebyshev_{kind}", 2 * x - 1, n))


def _log_normal_probability(x: Expression) -> Expression:
    scaled = x * math.sqrt(0.5)
    far_left = apply("log", apply("erfcx", -scaled) / 2) - scaled * scaled
    return where(x < -1, far_left, apply("log1p", -apply("erfc", scaled) / 2))


def _entropy(x: Expression) -> Expression:
    return where(x < 0, -math.inf, where(x.equals(0), 0, -x * apply("log", x)))


def _spherical_bessel(x: Expression) -> Expression:
    return where(apply("isinf", x), 0, where(x.equals(0), 1, apply("sin", x) / x))


# torch composes the functional form of other operators, but has this one only for its own devices.
declare_out(aten.mvlgamma.out, torch.mvlgamma, casts=True)

ROWS = [
    *(Row(name, call(operator)) for name, operator in _ELEMENT_OPERATORS.items()),
    *(Row(name, _bessel_i(0)) for name in ("i0", "special_modified_bessel_i0")),
    *(Row(name, _bessel_i(1)) for name in ("special_i1", "special_modified_bessel_i1")),
    *map(_shifted_chebyshev, "tuvw"),
    Row("polygamma", call("polygamma"), counts=("n",)),
    Row("special_log_ndtr", _log_normal_probability),
    Row("special_entr", _entropy),
    Row("special_spherical_bessel_j0", _spherical_bessel),
]
