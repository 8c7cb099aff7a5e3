"""Reductions in numpy, and data on which a wrong kernel shows. `rows` has one row for each output."""

import math

import numpy as np

from clgen.ir.dtypes import DType
from clgen.ir.expressions.evaluation import convert, widen
from clgen.ir.layout import Array


def reduce_rows(operator: str, rows: Array, dtype: DType, divisor: float) -> list[Array]:
    total_type = widen(np.zeros((), dtype.accumulator.numpy)).dtype
    if operator in ("sum", "product"):
        return [(np.sum if operator == "sum" else np.prod)(rows, axis=-1, dtype=total_type)]
    if operator in ("any", "all"):
        return [np.asarray((np.any if operator == "any" else np.all)(rows != 0, axis=-1))]
    if operator in ("mean", "variance"):
        mean = np.sum(rows, axis=-1, dtype=total_type) / rows.shape[-1]
        return [mean] if operator == "mean" else [np.sum(np.abs(rows - mean[:, None]) ** 2, axis=-1) / divisor, mean]
    if not len(rows):
        return [np.zeros(0)] * (2 if operator.startswith("arg") else 1)
    index = (np.argmax if operator.endswith("max") else np.argmin)(rows, axis=-1)
    value = rows[np.arange(len(rows)), index]
    return [value, index] if operator.startswith("arg") else [value]


def conditioned(operator: str, values: Array, dtype: DType, length: int, generator: np.random.Generator) -> Array:
    """Random values changed so that `length` of them neither cancel, overflow nor always give the same answer."""
    length = max(length, 1)
    if operator in ("any", "all") or (operator == "product" and dtype.kind == "bool"):
        rare = generator.random(values.shape, np.float32) < 0.7 / length
        return np.where(rare == (operator == "any"), np.where(values == 0, True, values), False)
    if not dtype.is_inexact:
        return values | 1 if operator == "product" else values
    values = convert(values, dtype.compute)
    if operator == "product":
        return convert(1 + values / math.sqrt(4 * length), dtype)
    if operator in ("sum", "mean", "variance"):
        # A float16 total must stay below 65504.
        return convert(values + (min(1, 2**14 / length) if dtype.name == "float16" else 1), dtype)
    return convert(values, dtype)
