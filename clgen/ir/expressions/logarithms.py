"""Sums of numbers that are given by their logarithms."""

import math

from clgen.ir.expressions.nodes import Expression, apply, where


def log_add_exp(first: Expression, second: Expression, *, in_base_2: bool = False) -> Expression:
    def real(value: Expression) -> Expression:
        return apply("real", value) if value.dtype.kind == "complex" else value

    is_less = real(first) < real(second)
    low, high = where(is_less, first, second), where(is_less, second, first)
    # Infinities of one sign have no difference.
    is_settled = apply("isinf", real(low)) & real(low).equals(real(high))
    excess = apply("log1p", apply("exp2" if in_base_2 else "exp", low - high))
    return where(is_settled, high, high + (excess * math.log2(math.e) if in_base_2 else excess))
