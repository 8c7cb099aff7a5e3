"""Roots, exponentials, logarithms, trigonometry and the error function."""

import math

import numpy as np

from clgen.ir.expressions.operator import CALL, Operator

_BUILT_IN = "exp2 expm1 log log2 log10 log1p sin cos tan asin acos atan sinh cosh asinh acosh atanh"

ROWS = [
    *(Operator(name, 1, {"f": name + "({0})", "c": CALL}, getattr(np, name)) for name in _BUILT_IN.split()),
    Operator("exp", 1, {"f": "clgen_real_exp_{name}({0})", "c": CALL}, np.exp),
    Operator("tanh", 1, {"f": "clgen_real_tanh_{name}({0})", "c": CALL}, np.tanh),
    Operator("sqrt", 1, {"fc": CALL}, np.sqrt),
    Operator("rsqrt", 1, {"f": "rsqrt({0})", "c": CALL}, lambda x: 1 / np.sqrt(x)),
    Operator("atan2", 2, {"f": "atan2({0}, {1})"}, np.arctan2),
    Operator("hypot", 2, {"f": "hypot({0}, {1})"}, np.hypot),
    Operator("erf", 1, {"f": CALL}, np.vectorize(math.erf, otypes=[float])),
    Operator("erfc", 1, {"f": "erfc({0})"}, np.vectorize(math.erfc, otypes=[float])),
]
