"""Writes clgen/ir/expressions/fits.jsonl: Chebyshev series for the smooth parts of the special functions.

Needs mpmath. The templates in clgen/templates/functions say how each part is used.
"""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

import mpmath as mp
from mpmath import besseli, besselj, besselk, bessely, exp, log, pi, sqrt

mp.mp.dps = 60
NODES = 64
SMALLEST = 2.0**-56  # of the largest coefficient

Function = Callable[[Any], Any]


def of_square(function: Function) -> Function:
    return lambda square: function(sqrt(square))


def of_ratio(function: Function) -> Function:
    """On 0 to 1, for x from infinity to 0."""
    return lambda ratio: function(4 / ratio - 4)


def normal_tail(logarithm: Any) -> Any:
    radius = exp(logarithm)
    return mp.findroot(lambda x: log(mp.ncdf(-x)) + radius**2 / 2, radius) / radius


def temme(term: int, excess: Any) -> Any:
    eta = mp.sign(excess) * sqrt(2 * (excess - mp.log1p(excess)))
    return 1 / excess - 1 / eta if term == 0 else eta**-3 - excess**-3 - excess**-2 - 1 / (12 * excess)


def hankel_envelope(order: int, x: Any) -> Any:
    return sqrt(x) * mp.hankel1(order, x) * mp.expj(-x)


def airy_argument(inverse_phase: Any) -> Any:
    return mp.cbrt(1.5 / inverse_phase) ** 2


def airy_envelope(inverse_phase: Any) -> Any:
    x = airy_argument(inverse_phase)
    return mp.root(x, 4) * mp.mpc(mp.airyai(-x), mp.airybi(-x)) * mp.expj(1 / inverse_phase)


FITS: dict[str, tuple[float, float, Function]] = {
    "erfcx": (0, 1, of_ratio(lambda x: (0.5 + x) * exp(x * x) * mp.erfc(x))),
    "erfinv_centre": (0, 0.5625, of_square(lambda y: mp.erfinv(y) / y)),
    "normal_tail": (0.6875, 3.6875, normal_tail),
    "lgamma_near_one": (0, 1, lambda a: mp.loggamma(1 + a) / a),
    "temme0": (-0.5, 0.5, lambda excess: temme(0, excess)),
    "temme1": (-0.5, 0.5, lambda excess: temme(1, excess)),
    "scaled_i0": (0, 1, of_ratio(lambda x: besseli(0, x) * exp(-x) * sqrt(1 + x))),
    "scaled_i1": (0, 1, of_ratio(lambda x: besseli(1, x) * exp(-x) * sqrt(1 + x) ** 3 / x)),
    "near_i0": (0, 4, of_square(lambda x: besseli(0, x))),
    "near_i1": (0, 4, of_square(lambda x: besseli(1, x) / x)),
    "near_k0": (0, 4, of_square(lambda x: besselk(0, x) + log(x / 2) * besseli(0, x))),
    "near_k1": (0, 4, of_square(lambda x: x * (besselk(1, x) - log(x / 2) * besseli(1, x)))),
    "near_j0": (0, 16, of_square(lambda x: besselj(0, x))),
    "near_j1": (0, 16, of_square(lambda x: besselj(1, x) / x)),
    "near_y0": (0, 16, of_square(lambda x: bessely(0, x) - 2 / pi * log(x) * besselj(0, x))),
    "near_y1": (0, 16, of_square(lambda x: (bessely(1, x) - 2 / pi * (log(x) * besselj(1, x) - 1 / x)) / x)),
    "near_airy": (-2, 2, lambda x: mp.airyai(x) * exp(x)),
    "airy_decay": (0, 0.5625, lambda u: mp.airyai(airy_argument(u)) * mp.root(airy_argument(u), 4) * exp(1 / u)),
    "airy_real": (0, 0.5625, lambda u: airy_envelope(u).real),
    "airy_imaginary": (0, 0.5625, lambda u: airy_envelope(u).imag),
}
for order in (0, 1):
    FITS[f"far_k{order}"] = 0, 0.5, lambda u, n=order: besselk(n, 1 / u) * exp(1 / u) / sqrt(u)
    FITS[f"hankel{order}_real"] = 0, 0.25, lambda u, n=order: hankel_envelope(n, 1 / u).real
    FITS[f"hankel{order}_imaginary"] = 0, 0.25, lambda u, n=order: hankel_envelope(n, 1 / u).imag


def coefficients(lowest: float, highest: float, function: Function) -> list[float]:
    angles = [pi * (node + 0.5) / NODES for node in range(NODES)]
    values = [function(lowest + (highest - lowest) * (1 + mp.cos(angle)) / 2) for angle in angles]
    series = [
        float(mp.fdot(values, [mp.cos(degree * angle) for angle in angles]) * (2 if degree else 1) / NODES)
        for degree in range(NODES)
    ]
    length = 1 + max(degree for degree, value in enumerate(series) if abs(value) > SMALLEST * max(map(abs, series)))
    assert length < NODES - 8, "the series has not converged"
    return series[:length]


if __name__ == "__main__":
    rows = [{"name": name, "interval": fit[:2], "coefficients": coefficients(*fit)} for name, fit in FITS.items()]
    path = Path(__file__).parents[1] / "clgen" / "ir" / "expressions" / "fits.jsonl"
    path.write_text("".join(json.dumps(row) + "\n" for row in rows), "utf-8")
