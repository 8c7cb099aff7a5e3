"""Polynomials as C, for the templates of the special functions."""

import json
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any

from clgen.ir.dtypes import DType

# The Bernoulli numbers B2, B4 and so on.
BERNOULLI = (1 / 6, -1 / 30, 1 / 42, -1 / 30, 5 / 66, -691 / 2730, 7 / 6, -3617 / 510, 43867 / 798, -174611 / 330)


def horner(dtype: DType, coefficients: Sequence[float], variable: str) -> str:
    """The polynomial with these coefficients, the constant first, in parentheses."""
    first, *others = coefficients
    rest = f" + {variable} * {horner(dtype, others, variable)}" if others else ""
    return f"({dtype.literal(first)}{rest})"


def fitted(dtype: DType, name: str, argument: str) -> str:
    """Declares `name` as the fit of that name at `argument`, with as many terms as `dtype` can tell apart."""
    fit, c_type, literal = _fits()[name], dtype.c_type, dtype.literal
    (lowest, highest), series = fit["interval"], fit["coefficients"]
    smallest = dtype.epsilon / 16 * max(map(abs, series))
    last = max(degree for degree, value in enumerate(series) if abs(value) > smallest)
    # Clenshaw's recurrence, in which `twice` runs from -2 to 2.
    steps = [
        f"next = ({literal(value)} - older) + twice * newer; older = newer; newer = next;"
        for value in series[last - 1 : 0 : -1]
    ]
    shifted = f"(({argument}) - {literal((lowest + highest) / 2)}) * {literal(4 / (highest - lowest))}"
    return "\n".join(
        [
            f"{c_type} {name};\n{{\nconst {c_type} twice = {shifted};",
            f"{c_type} older = 0, newer = {literal(series[last])}, next;",
            *steps,
            f"{name} = {literal(series[0])} + (twice / 2 * newer - older);\n}}",
        ]
    )


@cache
def _fits() -> dict[str, Any]:
    lines = Path(__file__).with_name("fits.jsonl").read_text("utf-8").splitlines()
    return {fit["name"]: fit for fit in map(json.loads, lines)}
