"""A factor that is never stored: each element is an expression, computed as the product loads it."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from clgen.errors import ProblemError
from clgen.ir import dtypes
from clgen.ir.dtypes import DType, Number
from clgen.ir.expressions import Expression, evaluate
from clgen.ir.expressions.evaluation import widen
from clgen.ir.expressions.nodes import check_leaves, scalar_dtypes
from clgen.ir.layout import Array, Axis, Operand, Shape, axes_of
from clgen.kernels import counters
from clgen.kernels.contract import Sample

MOST_CONSTANTS = 256  # in a table

Table = Operand | tuple[float, ...]


@dataclass(frozen=True)
class Prologue:
    """Each dimension is cut into `parts`, the outermost first, so that strides can tell a group, a byte and a nibble.

    In `value`, `element(i)` is `sources[i]`, which broadcasts to all the parts, and `counter(i)` is as in a broadcast.
    `lookup(i, ...)` reads `tables[i]`: a dense vector, or float32 constants. `accumulated(dtype, i)` is the sum of
    `totals[i]` along the last dimension, which is how a norm becomes a prologue. A total may read those before it.

    A kernel may round the value to `dtype`, and matrix units do. One that ends in that cast is the same everywhere.
    """

    dtype: DType
    parts: tuple[Shape, ...]
    value: Expression
    sources: tuple[Operand, ...] = ()
    counters: tuple[Shape, ...] = ()
    tables: tuple[Table, ...] = ()
    totals: tuple[Expression, ...] = ()

    def __post_init__(self) -> None:
        if self.dtype.kind != "float" or any(root.dtype is not self.dtype.compute for root in self.roots):
            raise ProblemError(f"a prologue computes a float, and one for {self.dtype} gives {self.dtype.compute}")
        if not self.parts or not all(self.parts) or any(size < 0 for size in self.split_shape):
            raise ProblemError(f"each dimension of a prologue needs parts that are not negative, unlike {self.parts}")
        for source in self.sources:
            source.broadcast_to(self.split_shape)
        counters.check(self.counters, self.split_shape)
        for table in self.tables:
            if isinstance(table, Operand) and (table.strides != (1,) or not table.size):
                raise ProblemError(f"a table is a dense vector with at least one element, unlike {table}")
            if isinstance(table, tuple) and not 0 < len(table) <= MOST_CONSTANTS:
                raise ProblemError(f"a table holds 1 to {MOST_CONSTANTS} constants, not {len(table)}")
        leaves: dict[str, Any] = {
            "element": [source.dtype for source in self.sources],
            "counter": [dtypes.int64] * len(self.counters),
            "table": [table.dtype if isinstance(table, Operand) else dtypes.float32 for table in self.tables],
            "scalar": self.scalars,
        }
        for count, root in enumerate(self.roots):
            check_leaves([root], accumulated=[self.dtype] * count, **leaves)

    @property
    def roots(self) -> tuple[Expression, ...]:
        return *self.totals, self.value

    @property
    def shape(self) -> Shape:
        return tuple(math.prod(parts) for parts in self.parts)

    @property
    def split_shape(self) -> Shape:
        return tuple(size for parts in self.parts for size in parts)

    @property
    def scalars(self) -> tuple[DType, ...]:
        return scalar_dtypes(self.roots)

    def operands(self, name: str) -> dict[str, Operand]:
        """What it reads from memory, in the order of a call's addresses, by the names that a kernel gives them."""
        sources = {f"{name}_element{at}": source for at, source in enumerate(self.sources)}
        tables = {f"{name}_table{at}": table for at, table in enumerate(self.tables) if isinstance(table, Operand)}
        return sources | tables

    def strides(self, name: str) -> dict[str, Shape]:
        """Of the views that move along the parts: the sources, and then the counters."""
        shape = self.split_shape
        views = {f"element{at}": source.broadcast_to(shape).strides for at, source in enumerate(self.sources)}
        return {f"{name}_{leaf}": strides for leaf, strides in (views | counters.strides(self.counters)).items()}

    def axes(self, name: str) -> list[list[Axis]]:
        """Those of each dimension."""
        axes = (axis if axis.size != 1 else Axis(1, {}) for axis in axes_of(self.split_shape, self.strides(name)))
        return [list(itertools.islice(axes, len(parts))) for parts in self.parts]

    def leading_view(self, name: str) -> str:
        """The one with the most bytes, whose layout decides the direction of reading. Else a counter, or none."""
        views = list(self.strides(name))
        if not self.sources:
            return views[0] if views else name
        return views[max(range(len(self.sources)), key=lambda at: self.sources[at].bytes)]

    @property
    def bits(self) -> int:
        """That the largest source spends on an element."""
        size, largest = math.prod(self.shape), max((source.bytes for source in self.sources), default=0)
        return next((bits for bits in (2, 4, 8, 16) if 8 * largest <= bits * size), 32)

    def describe(self) -> str:
        return "normed" if self.totals else f"{self.bits}-bit"

    def reference(self, inputs: Sequence[Array], scalars: Sequence[Number]) -> Array:
        """The whole factor, given the values of its operands and scalars."""
        shape, stored = self.split_shape, iter(inputs[len(self.sources) :])
        leaves = Sample(inputs, scalars).leaves() | counters.leaves(self.counters, shape)
        for at, table in enumerate(self.tables):
            leaves[f"table{at}"] = next(stored) if isinstance(table, Operand) else np.array(table, np.float32)
        last = tuple(range(-len(self.parts[-1]), 0))
        for at, total in enumerate(self.totals):
            terms = np.broadcast_to(widen(evaluate([total], leaves)[0]), shape)
            leaves[f"accumulated{at}"] = terms.sum(last, keepdims=True)
        return np.broadcast_to(evaluate([self.value], leaves)[0], shape).reshape(self.shape)

    def transposed(self) -> "Prologue":
        """With its last two dimensions exchanged."""
        shape, (*batch, rows, columns) = self.split_shape, self.parts
        first = len(shape) - len(rows) - len(columns)
        order = [*range(first), *range(first + len(rows), len(shape)), *range(first, first + len(rows))]
        sources = (
            source.broadcast_to((1,) * (len(shape) - len(source.shape)) + source.shape).permute(order)
            for source in self.sources
        )
        weights = tuple(tuple(each[at] for at in order) for each in self.counters)
        return replace(self, parts=(*batch, columns, rows), sources=tuple(sources), counters=weights)

    def cropped(self, shape: Sequence[int]) -> "Prologue":
        """A corner of about this shape, if it is that large. The longest parts are cut: the others are a format."""
        kept = []
        for parts, wanted in zip(self.parts, shape, strict=True):
            longest = parts.index(max(parts))
            others = math.prod(parts[:longest] + parts[longest + 1 :])
            kept.append((*parts[:longest], min(max(wanted // max(others, 1), 1), max(parts)), *parts[longest + 1 :]))
        split = tuple(size for parts in kept for size in parts)
        sources = (
            replace(source, shape=tuple(map(min, source.shape, split[len(split) - len(source.shape) :])))
            for source in self.sources
        )
        return replace(self, parts=tuple(kept), sources=tuple(sources))
