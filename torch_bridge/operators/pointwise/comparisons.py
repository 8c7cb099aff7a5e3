"""Comparisons, selection, and logical and bitwise operators."""

import math
import operator
from collections.abc import Callable

from clgen.ir import dtypes
from clgen.ir.expressions import Expression, apply, constant, where
from torch_bridge.operators.pointwise import layouts
from torch_bridge.operators.pointwise.row import Row, call

_COMPARISONS = {
    "eq": Expression.equals,
    "ne": Expression.differs,
    "lt": operator.lt,
    "le": operator.le,
    "gt": operator.gt,
    "ge": operator.ge,
}


def _logical(name: str, function: Callable[..., Expression]) -> Row:
    return Row(name, lambda *operands: function(*(operand.cast(dtypes.bool_) for operand in operands)), "none")


def _is_infinity(x: Expression, infinity: float) -> Expression:
    return x.equals(infinity) if x.dtype.is_inexact else constant(False, dtypes.bool_)


def clamp(x: Expression, lowest: Expression | float | None, highest: Expression | float | None) -> Expression:
    x = x if lowest is None else apply("maximum", x, lowest)
    return x if highest is None else apply("minimum", x, highest)


def _ignoring_nan(name: str) -> Callable[[Expression, Expression], Expression]:
    return lambda x, y: where(apply("isnan", x), y, where(apply("isnan", y), x, apply(name, x, y)))


ROWS = [
    *(Row(name, function, "operands", rounded=("self", "other")) for name, function in _COMPARISONS.items()),
    Row("isnan", call("isnan"), "operands"),
    Row("isinf", call("isinf"), "operands"),
    Row("isposinf", lambda x: _is_infinity(x, math.inf), "operands"),
    Row("isneginf", lambda x: _is_infinity(x, -math.inf), "operands"),
    Row("signbit", call("signbit"), "operands"),
    Row("maximum", call("maximum")),
    Row("minimum", call("minimum")),
    Row("fmax", _ignoring_nan("maximum")),
    Row("fmin", _ignoring_nan("minimum")),
    Row("clamp", clamp),
    Row("clamp_min", call("maximum")),
    Row("clamp_max", call("minimum")),
    Row("heaviside", lambda x, at_zero: where(x.equals(0), at_zero, (x > 0).cast(x.dtype))),
    Row("where", lambda condition, x, y: where(condition.cast(dtypes.bool_), x, y), unpromoted=("condition",)),
    Row("masked_fill", lambda x, mask, value: where(mask, value, x), unpromoted=("mask",), layout=layouts.contiguous),
    _logical("logical_and", operator.and_),
    _logical("logical_or", operator.or_),
    _logical("logical_xor", operator.xor),
    _logical("logical_not", operator.invert),
    Row("bitwise_and", operator.and_),
    Row("bitwise_or", operator.or_),
    Row("bitwise_xor", operator.xor),
    Row("bitwise_not", operator.invert),
    *(Row(name, operator.lshift) for name in ("bitwise_left_shift", "__lshift__")),
    *(Row(name, operator.rshift) for name in ("bitwise_right_shift", "__rshift__")),
]
