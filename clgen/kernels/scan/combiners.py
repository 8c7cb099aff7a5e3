"""What each scan does to two partial results. All are commutative, so partial results may meet in any order."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from clgen.ir import dtypes
from clgen.ir.dtypes import DType
from clgen.ir.expressions import Expression, apply, element, generate, where
from clgen.ir.expressions.logarithms import log_add_exp
from clgen.ir.layout import Array

EXTREMES = ("max", "min")
OPERATORS = ("sum", "product", *EXTREMES, "logsumexp")


@dataclass(frozen=True)
class Combiner:
    """A partial result has a value, and for extremes an index. In C its parts are `{name}_value` and `{name}_index`."""

    operator: str
    dtype: DType

    @property
    def parts(self) -> dict[str, DType]:
        return {"value": self.dtype} | ({"index": dtypes.int64} if self.operator in EXTREMES else {})

    def identity(self, part: str) -> str:
        if part == "index":
            return dtypes.int64.literal(-1)
        if self.operator in EXTREMES:
            return self.dtype.lowest if self.operator == "max" else self.dtype.highest
        return self.dtype.literal({"sum": 0, "product": 1, "logsumexp": -math.inf}[self.operator])

    def declare(self, name: str) -> str:
        return "\n".join(f"{dtype.c_type} {name}_{part} = {self.identity(part)};" for part, dtype in self.parts.items())

    def copy(self, target: str, source: str) -> str:
        """Here and in `add`, a partial result is a name with an optional subscript, as in `shared[item]`."""
        return "\n".join(f"{_part(target, part)} = {_part(source, part)};" for part in self.parts)

    def add(self, target: str, source: str) -> str:
        values = [(_part(name, part), dtype) for part, dtype in self.parts.items() for name in (source, target)]
        leaves = [element(at, dtype) for at, (_, dtype) in enumerate(values)]
        code = generate(self._combined(*leaves), {f"element{at}": text for at, (text, _) in enumerate(values)})
        stores = (f"{_part(target, part)} = {value};" for part, value in zip(self.parts, code.values, strict=True))
        return "\n".join(["{", code.statements, *stores, "}"])

    def _combined(self, first: Expression, second: Expression, *indices: Expression) -> Sequence[Expression]:
        if self.operator == "logsumexp":
            return [log_add_exp(first, second)]
        if self.operator not in EXTREMES:
            return [first + second if self.operator == "sum" else first * second]
        beats, ties = second > first if self.operator == "max" else second < first, second.equals(first)
        if self.dtype.is_inexact:
            beats |= apply("isnan", second) & ~apply("isnan", first)
            ties |= apply("isnan", second) & apply("isnan", first)
        wins = beats | (ties & (indices[1] > indices[0]))
        return [where(wins, second, first), where(wins, indices[1], indices[0])]


def _part(name: str, part: str) -> str:
    stem, bracket, subscript = name.partition("[")
    return f"{stem}_{part}{bracket}{subscript}"


def reference(operator: str, values: Array, dimension: int) -> list[Array]:
    if operator == "logsumexp":
        is_complex = values.dtype.kind == "c"
        return [np.log(np.exp(values).cumsum(dimension)) if is_complex else np.logaddexp.accumulate(values, dimension)]
    if operator not in EXTREMES:
        return [(np.add if operator == "sum" else np.multiply).accumulate(values, dimension, values.dtype)]
    best = (np.maximum if operator == "max" else np.minimum).accumulate(values, dimension)
    positions: Array = np.indices(values.shape, sparse=True)[dimension]
    return [best, np.maximum.accumulate(np.where((values == best) | (values != values), positions, 0), dimension)]
