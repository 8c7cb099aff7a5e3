"""What gathering and scattering have in common: a table, some of whose coordinates come from index tensors."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from clgen.errors import ProblemError
from clgen.ir import dtypes
from clgen.ir.layout import Array, Axis, Operand, Shape, axes_of, dividing_width, fitted_shape, related_shape
from clgen.kernels.builder import KernelBuilder


@dataclass(frozen=True)
class Indexed:
    """`table[indices[0][p], indices[1][p], ..., p]` for each position `p` of `shape`.

    The table has a dimension for each index tensor, and then one for each of `shape`, of that size or of size 1.
    """

    table: Operand
    indices: tuple[Operand, ...]
    shape: Shape
    wraps: bool

    def check(self) -> None:
        if not self.indices or any(index.dtype not in dtypes.INDICES for index in self.indices):
            raise ProblemError("indexing needs at least one index tensor, and each must be int32 or int64")
        if len(self.table.shape) != len(self.indices) + len(self.shape):
            raise ProblemError(f"a table of shape {self.table.shape} does not fit its indices and shape {self.shape}")
        self.axes({})

    @property
    def sizes(self) -> Shape:
        return self.table.shape[: len(self.indices)]

    @property
    def index_names(self) -> list[str]:
        return [f"index{at}" for at in range(len(self.indices))]

    @property
    def jumps(self) -> list[Axis]:
        """The table's indexed dimensions."""
        return axes_of(self.sizes, {"table": self.table.strides})

    def axes(self, others: Mapping[str, Operand]) -> list[Axis]:
        """One for each dimension of `shape`."""
        indexed = len(self.indices)
        rest = Operand(self.table.dtype, self.table.shape[indexed:], self.table.strides[indexed:])
        operands = {"table": rest, **dict(zip(self.index_names, self.indices, strict=True)), **others}
        return axes_of(self.shape, {name: each.broadcast_to(self.shape).strides for name, each in operands.items()})

    def moves_along(self, axis: Axis) -> bool:
        return any(axis.stride(name) for name in self.index_names)

    def width(self, axis: Axis, limit: int) -> int:
        """The lanes of a vector share their indices, and lie apart in the table."""
        return 1 if self.moves_along(axis) or not axis.stride("table") else dividing_width(limit, axis.size)

    def declare(self, kernel: KernelBuilder) -> None:
        """The index tensors are a call's first operands."""
        for slot, (name, index) in enumerate(zip(self.index_names, self.indices, strict=True)):
            kernel.input(name, slot, index.dtype)

    def random_indices(self, generator: np.random.Generator) -> list[Array]:
        return [
            generator.integers(-size if self.wraps else 0, max(size, 1), index.shape, index.dtype.numpy)
            for index, size in zip(self.indices, self.sizes, strict=True)
        ]

    def coordinates(self, indices: Sequence[Array]) -> tuple[Array, ...]:
        """A numpy index into the table."""
        grid = np.indices(self.table.shape[len(self.indices) :], sparse=True)
        return tuple(np.broadcast_to(each, self.shape) for each in (*indices, *grid))

    def places(self, indices: Sequence[Array]) -> Array:
        """Each position's element, counted row by row through the table."""
        return np.asarray(np.ravel_multi_index(self.coordinates(indices), self.table.shape, mode="wrap"))

    def resized(self, sizes: Shape, aligned: bool) -> tuple["Indexed", Callable[[Operand], Operand]]:
        """A small relative whose last long dimensions have `sizes`, and a way to resize other operands to fit it."""
        shape = related_shape(self.shape, sizes)

        def fit(operand: Operand) -> Operand:
            return operand.resized(fitted_shape(operand.shape, shape), aligned)

        table = (*(min(size, 7) for size in self.sizes), *fitted_shape(self.table.shape[len(self.indices) :], shape))
        indices = tuple(map(fit, self.indices))
        return Indexed(self.table.resized(table, aligned), indices, shape, self.wraps), fit

    def relatives(self) -> list[tuple["Indexed", Callable[[Operand], Operand]]]:
        return [self.resized((48, 37, 3), True), self.resized((131, 7, 5), False), self.resized((3,), True)]

    def describe(self) -> str:
        return f"{'×'.join(map(str, self.shape)) or 1} in {math.prod(self.sizes)}"


def store_in_order(table: Array, places: Array, values: Array) -> None:
    """For references: of the values that meet, the last wins, which numpy's own assignment does not promise."""
    touched, last = np.unique(places.ravel()[::-1], return_index=True)
    table.flat[touched] = values.ravel()[::-1][last]
