"""Roots, exponentials, logarithms, trigonometry and the error function."""

import math

from clgen.ir.expressions import Expression, apply, where
from torch_bridge.operators.pointwise import layouts
from torch_bridge.operators.pointwise.row import Row, call

_ELEMENT_OPERATORS = (
    *("sqrt", "rsqrt", "exp", "exp2", "expm1", "log", "log2", "log10", "log1p", "erf", "erfc", "hypot"),
    *("sin", "cos", "tan", "asin", "acos", "atan", "atan2", "sinh", "cosh", "tanh", "asinh", "acosh", "atanh"),
)


def _log_add_exp(x: Expression, y: Expression, exponential: str, scale: float) -> Expression:
    x_is_larger = apply("real", x) > apply("real", y)
    larger, smaller = where(x_is_larger, x, y), where(x_is_larger, y, x)
    result = larger + apply("log1p", apply(exponential, smaller - larger)) * scale
    return where(apply("isinf", x) & x.equals(y), x, result)


def _times_logarithm(x: Expression, y: Expression, logarithm: str) -> Expression:
    return where(x.equals(0) & ~apply("isnan", y), 0, x * apply(logarithm, y))


def _sinc(x: Expression) -> Expression:
    return where(x.equals(0), 1, apply("sin", x * math.pi) / (x * math.pi))


ROWS = [
    *(Row(name, call(name)) for name in _ELEMENT_OPERATORS),
    Row("logaddexp", lambda x, y: _log_add_exp(x, y, "exp", 1)),
    Row("logaddexp2", lambda x, y: _log_add_exp(x, y, "exp2", math.log2(math.e))),
    Row("xlogy", lambda x, y: _times_logarithm(x, y, "log"), rounded=("self", "other")),
    Row("special_xlog1py", lambda x, y: _times_logarithm(x, y, "log1p"), rounded=("self", "other")),
    Row("sinc", _sinc),
    Row("deg2rad", lambda x: x * (math.pi / 180), layout=layouts.like_first),
    Row("rad2deg", lambda x: x * (180 / math.pi), layout=layouts.like_first),
]
