"""Arithmetic, comparison and bit operators, with torch's rules for NaN, signs and overflow."""

import numpy as np

from clgen.ir import dtypes
from clgen.ir.expressions.operator import CALL, Operator, boolean, real
from clgen.ir.layout import Array


def _wrapping(sign: str) -> str:
    return f"({{type}})(({{wrapping}}){{0}} {sign} ({{wrapping}}){{1}})"


def _truncating_divide(a: Array, b: Array) -> Array:
    if a.dtype.kind == "f":
        return np.trunc(a / b)
    return np.floor_divide(a - np.fmod(a, b), b)


def _power(base: Array, exponent: Array) -> Array:
    if base.dtype.kind != "i":
        return np.power(base, exponent)
    reciprocal = np.where(np.abs(base) == 1, np.where(exponent % 2, base, 1), 0)
    return np.where(exponent < 0, reciprocal, np.power(base, np.maximum(exponent, 0)))


def _next_after_in(dtype: dtypes.DType) -> Operator:
    return Operator(
        f"nextafter_{dtype.name}",
        2,
        {"f": dtype.function("nextafter") + "({0}, {1})"},
        lambda x, towards: np.nextafter(x.astype(dtype.numpy), towards.astype(dtype.numpy)),
    )


# OpenCL masks a shift's count; torch shifts everything out instead.
_SHIFTS_OUT = "(ulong){1} >= {bits}"
# Here and for NaN, a built-in function or a branch would keep PoCL from using vectors.
_IS_INFINITE = "{0} == INFINITY | {0} == -INFINITY"

ROWS = [
    Operator("add", 2, {"b": "{0} | {1}", "iu": _wrapping("+"), "fc": "{0} + {1}"}, np.add),
    Operator("subtract", 2, {"iu": _wrapping("-"), "fc": "{0} - {1}"}, np.subtract),
    Operator("multiply", 2, {"b": "{0} & {1}", "iu": _wrapping("*"), "f": "{0} * {1}", "c": CALL}, np.multiply),
    Operator("divide", 2, {"fc": CALL}, np.divide),
    Operator("floor_divide", 2, {"iuf": CALL}, np.floor_divide),
    Operator("truncating_divide", 2, {"iuf": CALL}, _truncating_divide),
    Operator("remainder", 2, {"iuf": CALL}, np.remainder),
    Operator("fmod", 2, {"iu": CALL, "f": "fmod({0}, {1})"}, np.fmod),
    Operator("power", 2, {"iuc": CALL, "f": "pow({0}, {1})"}, _power),
    Operator("negative", 1, {"iu": "({type})(-({wrapping}){0})", "fc": "-{0}"}, np.negative),
    Operator(
        "absolute",
        1,
        {
            "bu": "{0}",
            "i": "({type})({0} < 0 ? -({wrapping}){0} : {0})",
            "f": "clgen_fabs_{name}({0})",
            "c": "hypot({0}.x, {0}.y)",
        },
        np.abs,
        real,
    ),
    Operator("minimum", 2, {"biu": "{0} < {1} ? {0} : {1}", "f": "({0} < {1} | {0} != {0}) ? {0} : {1}"}, np.minimum),
    Operator("maximum", 2, {"biu": "{0} > {1} ? {0} : {1}", "f": "({0} > {1} | {0} != {0}) ? {0} : {1}"}, np.maximum),
    Operator("copysign", 2, {"f": "copysign({0}, {1})"}, np.copysign),
    Operator("nextafter", 2, {"f": "nextafter({0}, {1})"}, np.nextafter),
    *map(_next_after_in, (dtypes.float16, dtypes.bfloat16)),
    Operator("mantissa", 1, {"f": CALL}, lambda x: np.frexp(x)[0]),
    Operator("exponent", 1, {"f": CALL}, lambda x: np.frexp(x)[1], lambda dtype: dtypes.int32),
    Operator("gcd", 2, {"iu": CALL}, np.gcd),
    Operator("floor", 1, {"f": "floor({0})"}, np.floor),
    Operator("ceil", 1, {"f": "ceil({0})"}, np.ceil),
    Operator("trunc", 1, {"f": "trunc({0})"}, np.trunc),
    Operator("round", 1, {"f": "rint({0})"}, np.rint),
    Operator("equal", 2, {"biuf": "{0} == {1}", "c": "{0}.x == {1}.x && {0}.y == {1}.y"}, np.equal, boolean),
    Operator("not_equal", 2, {"biuf": "{0} != {1}", "c": "{0}.x != {1}.x || {0}.y != {1}.y"}, np.not_equal, boolean),
    Operator("less", 2, {"biuf": "{0} < {1}"}, np.less, boolean),
    Operator("less_equal", 2, {"biuf": "{0} <= {1}"}, np.less_equal, boolean),
    Operator("isnan", 1, {"biu": "0", "f": "{0} != {0}", "c": "isnan({0}.x) || isnan({0}.y)"}, np.isnan, boolean),
    Operator("isinf", 1, {"biu": "0", "f": _IS_INFINITE, "c": "isinf({0}.x) || isinf({0}.y)"}, np.isinf, boolean),
    Operator("signbit", 1, {"bu": "0", "i": "{0} < 0", "f": "signbit({0}) != 0"}, np.signbit, boolean),
    Operator("bitwise_and", 2, {"biu": "{0} & {1}"}, np.bitwise_and),
    Operator("bitwise_or", 2, {"biu": "{0} | {1}"}, np.bitwise_or),
    Operator("bitwise_xor", 2, {"biu": "{0} ^ {1}"}, np.bitwise_xor),
    Operator("bitwise_not", 1, {"b": "!{0}", "iu": "~{0}"}, np.invert),
    Operator("shift_left", 2, {"iu": _SHIFTS_OUT + " ? {zero} : ({type})(({wrapping}){0} << {1})"}, np.left_shift),
    Operator(
        "shift_right",
        2,
        {"i": "{0} >> (" + _SHIFTS_OUT + " ? {bits} - 1 : {1})", "u": _SHIFTS_OUT + " ? {zero} : {0} >> {1}"},
        np.right_shift,
    ),
    Operator("real", 1, {"biuf": "{0}", "c": "{0}.x"}, np.real, real),
    Operator("imaginary", 1, {"biuf": "{zero}", "c": "{0}.y"}, np.imag, real),
    Operator("conjugate", 1, {"biuf": "{0}", "c": "({type})({0}.x, -{0}.y)"}, np.conjugate),
    Operator(
        "complex",
        2,
        {"f": "({type}2)({0}, {1})"},
        lambda x, y: np.stack(np.broadcast_arrays(x, y), axis=-1).view(np.complex128)[..., 0],
        lambda dtype: dtype.paired,
    ),
]
