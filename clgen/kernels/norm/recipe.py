"""One walk over rows: a statistic of each, results for the row, and results for each of its elements."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

from clgen.ir.dtypes import DType
from clgen.ir.expressions import Expression
from clgen.ir.layout import Axis, Operand, Shape, axes_of, merge_axes
from clgen.kernels.norm.statistics import Statistic
from clgen.kernels.norm.terms import names_in


@dataclass(frozen=True)
class Recipe:
    """A row is all the elements along `dims`. Results read operands by name, the statistic's state and `row_length`."""

    operands: Mapping[str, Operand]  # of one rank, in the order of a call's addresses; the first has the whole shape
    dims: Shape
    statistic: Statistic | None
    row_results: Mapping[str, Expression]
    element_results: Mapping[str, Expression]

    @property
    def main(self) -> Operand:
        return next(iter(self.operands.values()))

    @property
    def dtype(self) -> DType:
        return self.main.dtype.compute

    @property
    def row_length(self) -> int:
        return math.prod(self.main.shape[dim] for dim in self.dims)

    @property
    def row_count(self) -> int:
        return math.prod(size for dim, size in enumerate(self.main.shape) if dim not in self.dims)

    @property
    def state_size(self) -> int:
        return len(self.statistic.empty) if self.statistic else 0

    @cached_property
    def gathered(self) -> list[str]:
        """The operands that the statistic reads."""
        passes = self.statistic.passes if self.statistic else ()
        return self.operands_in(*(total.term for totals in passes for total in totals))

    def operands_in(self, *expressions: Expression) -> list[str]:
        return [name for name in names_in(expressions) if name in self.operands]

    def varies(self, name: str) -> bool:
        """Whether the operand has more than one value for a row."""
        operand = self.operands[name]
        return operand.shape == self.main.shape or any(operand.shape[dim] != 1 for dim in self.dims)

    @cached_property
    def across(self) -> list[Axis]:
        """The axes that lead from row to row."""
        return self._axes(tuple(dim for dim in range(len(self.main.shape)) if dim not in self.dims))

    @cached_property
    def along(self) -> list[Axis]:
        return self._axes(self.dims)

    @property
    def is_interleaved(self) -> bool:
        """Whether neighbours in memory belong to different rows, as in a channels-last batch norm."""
        name = next(iter(self.operands))
        return (self.across[-1].stride(name) or math.inf) < (self.along[-1].stride(name) or math.inf)

    @property
    def innermost(self) -> Axis:
        """The axis that vectors lie along."""
        return (self.across if self.is_interleaved else self.along)[-1]

    def _axes(self, dims: Shape) -> list[Axis]:
        used = {*self.gathered, *self.row_results, *self.element_results, next(iter(self.operands))}
        used.update(self.operands_in(*self.row_results.values(), *self.element_results.values()))
        strides = {name: self.operands[name].broadcast_to(self.main.shape).strides for name in used}
        axes = axes_of(self.main.shape, strides)
        return merge_axes((axes[dim] for dim in dims), order_by=next(iter(self.operands)))
