"""Expressions in numpy, for the references that kernels are checked against."""

from collections.abc import Mapping, Sequence
from typing import Any

import ml_dtypes
import numpy as np

from clgen.ir.dtypes import DType
from clgen.ir.expressions.nodes import Expression, walk
from clgen.ir.expressions.table import OPERATORS
from clgen.ir.layout import Array


def convert(values: Any, dtype: DType) -> Array:
    """An array converted as torch does: complex numbers lose their imaginary part, and integers wrap."""
    array = np.asarray(values)
    if array.dtype == dtype.numpy:
        return array
    if array.dtype.kind == "c" and dtype.kind not in ("complex", "bool"):
        array = array.real
    with np.errstate(all="ignore"):
        if array.dtype.kind not in "biu" and dtype.is_integer and dtype.itemsize < 8:
            array = array.astype(np.int64)
        if dtype.saturates:
            largest = float(ml_dtypes.finfo(dtype.numpy).max)
            array = np.clip(array.astype(np.float32), -largest, largest)
        return array.astype(dtype.compute.numpy, copy=False).astype(dtype.numpy, copy=False)


def widen(values: Array) -> Array:
    """Floats and complex numbers in double precision; other arrays as they are."""
    if values.dtype.kind in "biu":
        return values
    return values.astype(np.complex128 if values.dtype.kind == "c" else np.float64, copy=False)


def evaluate(roots: Sequence[Expression], leaves: Mapping[str, Any]) -> list[Array]:
    """Each step is taken in double precision and rounded once, to its node's dtype. Leaves broadcast."""
    values: dict[Expression, Array] = {}
    with np.errstate(all="ignore"):
        for node in walk(roots):
            values[node] = convert(_step(node, [values[operand] for operand in node.operands], leaves), node.dtype)
    return [values[root] for root in roots]


def _step(node: Expression, operands: list[Array], leaves: Mapping[str, Any]) -> Any:
    if node.leaf_name:
        return leaves[node.leaf_name]
    if node.operator == "constant":
        return node.value
    if node.operator == "cast":
        return convert(operands[0], node.value)
    if node.operator == "lookup":
        return operands[0][np.clip(operands[1].astype(np.int64), 0, len(operands[0]) - 1)]
    if node.operator == "where":
        return np.where(*operands)
    return OPERATORS[node.operator].reference(*map(widen, operands))
