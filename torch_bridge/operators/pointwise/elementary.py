"""Roots, exponentials, logarithms, trigonometry and the error function."""

import math

from clgen.ir.expressions import Expression, apply, where
from clgen.ir.expressions.logarithms import log_add_exp
from torch_bridge.operators.pointwise import layouts
from torch_bridge.operators.pointwise.row import Row, call

_ELEMENT_OPERATORS = (
    *("sqrt", "rsqrt", "exp", "exp2", "expm1", "log", "log2", "log10", "log1p", "erf", "erfc", "hypot"),
    *("sin", "cos", "tan", "asin", "acos", "atan", "atan2", "sinh", "cosh", "tanh", "asinh", "acosh", "atanh"),
)


def _times_logarithm(x: Expression, y: Expression, logarithm: str) -> Expression:
    return where(x.equals(0) & ~apply("isnan", y), 0, x * apply(logarithm, y))


def _sinc(x: Expression) -> Expression:
    return where(x.equals(0), 1, apply("sin", x * math.pi) / (x * math.pi))


ROWS = [
    *(Row(name, call(name)) for name in _ELEMENT_OPERATORS),
    Row("logaddexp", lambda x, y: log_add_exp(x, y)),
    Row("logaddexp2", lambda x, y: log_add_exp(x, y, in_base_2=True)),
    Row("xlogy", lambda x, y: _times_logarithm(x, y, "log"), rounded=("self", "other")),
    Row("special_xlog1py", lambda x, y: _times_logarithm(x, y, "log1p"), rounded=("self", "other")),
    Row("sinc", _sinc),
    Row("deg2rad", lambda x: x * (math.pi / 180), layout=layouts.like_first),
    Row("rad2deg", lambda x: x * (180 / math.pi), layout=layouts.like_first),
]
