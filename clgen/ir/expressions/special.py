"""Special functions of real numbers. Their references come from scipy, which only checking a kernel needs."""

import importlib
from collections.abc import Callable
from typing import Any

import numpy as np

from clgen.errors import UnsupportedError
from clgen.ir.expressions.operator import CALL, Operator
from clgen.ir.layout import Array


def _scipy(name: str) -> Callable[..., Any]:
    def reference(*operands: Array) -> Any:
        try:
            special = importlib.import_module("scipy.special")
        except ImportError:
            raise UnsupportedError(f"checking a kernel that computes {name} needs scipy: pip install scipy") from None
        return getattr(special, name)(*operands)

    return reference


def _polynomial(name: str, function: Callable[[Array, Array], Array]) -> Operator:
    return Operator(name, 2, {"f": CALL}, lambda x, n: np.where(n > -1, function(np.abs(n).astype(np.int64), x), 0))


def _half_kind(sign: int) -> Callable[[Array, Array], Array]:
    """Chebyshev's third and fourth kinds, from the second."""
    second = _scipy("eval_chebyu")
    return lambda n, x: second(n, x) + sign * second(n - 1, x)


def _gamma_draw_slope(a: Array, x: Array) -> Any:
    """By a central difference of the distribution function, on its smaller side."""
    step, log_density = 1e-5 * np.minimum(a, np.sqrt(a)), (a - 1) * np.log(x) - x - _scipy("gammaln")(a)
    below, above = (_scipy(name)(a - step, x) - _scipy(name)(a + step, x) for name in ("gammainc", "gammaincc"))
    return np.where(x < a, below, -above) / (2 * step * np.exp(log_density))


def _beta_draw_slope(a: Array, total: Array, x: Array) -> Any:
    b, step = total - a, 1e-5 * np.minimum(a, np.sqrt(a))
    log_density = (a - 1) * np.log(x) + b * np.log1p(-x) - _scipy("betaln")(a, b)
    below, above = (_scipy(name)(a - step, b, x) - _scipy(name)(a + step, b, x) for name in ("betainc", "betaincc"))
    return np.where(x * total < a, below, -above) / (2 * step * np.exp(log_density))


_UNARY = {
    "digamma": "psi",
    "erfcx": "erfcx",
    "erfinv": "erfinv",
    "ndtri": "ndtri",
    **{f"bessel_{kind}{order}": f"{kind}{order}" for kind in "jyk" for order in (0, 1)},
    **{f"scaled_bessel_{kind}{order}": f"{kind}{order}e" for kind in "ik" for order in (0, 1)},
}
_BINARY = {"zeta": "zeta", "polygamma": "polygamma", "igamma": "gammainc", "igammac": "gammaincc"}

ROWS = [
    Operator("lgamma", 1, {"f": "lgamma({0})"}, _scipy("gammaln")),
    *(Operator(name, 1, {"f": CALL}, _scipy(reference)) for name, reference in _UNARY.items()),
    *(Operator(name, 2, {"f": CALL}, _scipy(reference)) for name, reference in _BINARY.items()),
    # How a draw x moves with the first parameter while its quantile stays. For Beta(a, total - a), over 1 - x.
    Operator("gamma_draw_slope", 2, {"f": CALL}, _gamma_draw_slope),
    Operator("beta_draw_slope", 3, {"f": CALL}, _beta_draw_slope),
    Operator("airy_ai", 1, {"f": CALL}, lambda x: _scipy("airy")(x)[0]),
    _polynomial("chebyshev_t", _scipy("eval_chebyt")),
    _polynomial("chebyshev_u", _scipy("eval_chebyu")),
    _polynomial("chebyshev_v", _half_kind(-1)),
    _polynomial("chebyshev_w", _half_kind(1)),
    _polynomial("hermite_h", _scipy("eval_hermite")),
    _polynomial("hermite_he", _scipy("eval_hermitenorm")),
    _polynomial("laguerre_l", _scipy("eval_laguerre")),
    _polynomial("legendre_p", _scipy("eval_legendre")),
]
