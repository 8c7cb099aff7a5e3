"""Arithmetic, rounding and the parts of complex numbers."""

import math
import operator

import torch

from clgen.ir import dtypes
from clgen.ir.dtypes import DType
from clgen.ir.expressions import Expression, apply, constant, where
from torch_bridge.device.tensors import dtype_of
from torch_bridge.operators.pointwise import layouts
from torch_bridge.operators.pointwise.row import Row, call, is_constant

_BOTH = ("self", "other")


def _scaled(value: Expression, factor: Expression) -> Expression:
    return value if is_constant(factor, 1) else factor * value


def _divide(x: Expression, y: Expression, rounding_mode: str | None = None) -> Expression:
    return apply({None: "divide", "floor": "floor_divide", "trunc": "truncating_divide"}[rounding_mode], x, y)


_POWERS = {
    0: lambda x: constant(1, x.dtype),
    1: lambda x: x,
    2: lambda x: x * x,
    3: lambda x: x * x * x,
    0.5: call("sqrt"),
    -0.5: call("rsqrt"),
    -1: lambda x: 1 / x,
    -2: lambda x: 1 / (x * x),
}


def _power(base: Expression, exponent: Expression) -> Expression:
    if exponent.operator == "constant":
        return _POWERS[exponent.value](base)
    return base | ~exponent if base.dtype is dtypes.bool_ else apply("power", base, exponent)


def _lerp(start: Expression, end: Expression, weight: Expression) -> Expression:
    """Measured from the nearer end, so that both ends are met exactly."""
    return where(abs(weight) < 0.5, start + weight * (end - start), end - (end - start) * (1 - weight))


def sign(x: Expression) -> Expression:
    if x.dtype.kind == "complex":
        length = abs(x)
        unit = apply("complex", apply("real", x) / length, apply("imaginary", x) / length)
        return where(length.equals(0), 0, unit)
    return x if x.dtype is dtypes.bool_ else (x > 0).cast(x.dtype) - (x < 0).cast(x.dtype)


def _rounding(name: str) -> Row:
    return Row(name, lambda x: apply(name, x) if x.dtype.is_inexact else x)


def _round(x: Expression, decimals: int = 0) -> Expression:
    if not x.dtype.is_inexact:
        return x
    if decimals == 0:
        return apply("round", x)
    scale = 10.0 ** min(abs(decimals), 308)
    return apply("round", x * scale) / scale if decimals > 0 else apply("round", x / scale) * scale


def _angle(x: Expression) -> Expression:
    if x.dtype.kind == "complex":
        return apply("atan2", apply("imaginary", x), apply("real", x))
    x = x if x.dtype.is_inexact else x.cast(dtype_of(torch.get_default_dtype()))
    return where(apply("isnan", x), x, where(x < 0, math.pi, constant(0, x.dtype)))


def _nan_to_num(x: Expression, *replacements: Expression | None, dtype: DType) -> Expression:
    if not dtype.is_inexact:
        return x
    if dtype.kind == "complex":
        real = [None if value is None else apply("real", value) for value in replacements]
        parts = (_nan_to_num(apply(part, x), *real, dtype=dtype.real) for part in ("real", "imaginary"))
        return apply("complex", *parts)
    largest = torch.finfo(getattr(torch, dtype.name)).max
    nan, above, below = (
        default if value is None else value for value, default in zip(replacements, (0, largest, -largest), strict=True)
    )
    return where(apply("isnan", x), nan, where(x.equals(math.inf), above, where(x.equals(-math.inf), below, x)))


def _next_after(x: Expression, towards: Expression, *, dtype: DType) -> Expression:
    return apply("nextafter" if dtype.compute is dtype else f"nextafter_{dtype.name}", x, towards)


def _least_common_multiple(x: Expression, y: Expression) -> Expression:
    return abs(apply("truncating_divide", x, apply("gcd", x, y)) * y)


ROWS = [
    Row("add", lambda x, y, alpha: x + _scaled(y, alpha), rounded=(*_BOTH, "alpha")),
    Row("sub", lambda x, y, alpha: x - _scaled(y, alpha), rounded=(*_BOTH, "alpha")),
    Row("rsub", lambda x, y, alpha: y - _scaled(x, alpha), rounded=(*_BOTH, "alpha"), layout=layouts.last_first),
    Row("_add_relu", lambda x, y, alpha: apply("maximum", x + _scaled(y, alpha), 0)),
    Row("mul", operator.mul, rounded=("self",)),
    Row("div", _divide, rounded=("self",)),
    Row("floor_divide", operator.floordiv, rounded=("self",)),
    Row("remainder", operator.mod, rounded=_BOTH),
    Row("fmod", call("fmod"), rounded=_BOTH),
    Row(
        "pow",
        _power,
        rounded=("self", "exponent"),
        constants={"exponent": _POWERS},
    ),
    Row("addcmul", lambda x, y, z, value: x + _scaled(y, value) * z),
    Row("addcdiv", lambda x, y, z, value: x + _scaled(y, value) / z),
    Row("ldexp", lambda x, power: x * apply("exp2", power)),
    Row("lerp", _lerp),
    Row("neg", operator.neg),
    Row("reciprocal", lambda x: 1 / x),
    Row("abs", operator.abs, "operands"),
    Row("sign", sign),
    Row("sgn", sign),
    Row("copysign", call("copysign")),
    Row("nextafter", _next_after),
    Row("gcd", call("gcd")),
    Row("lcm", _least_common_multiple),
    *map(_rounding, ("floor", "ceil", "trunc")),
    Row("round", _round),
    Row("frac", lambda x: x - apply("trunc", x)),
    Row("frexp", lambda x: (apply("mantissa", x), apply("exponent", x))),
    Row("nan_to_num", _nan_to_num, layout=layouts.like_first),
    Row("angle", _angle, "operands"),
    Row("_conj_physical", call("conjugate"), layout=layouts.like_first),
    Row("complex", call("complex"), "operands"),
    Row("polar", lambda r, angle: apply("complex", r * apply("cos", angle), r * apply("sin", angle)), "operands"),
]
