"""How a planner describes a matrix that is never stored, such as a quantised weight."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import torch
from torch import Tensor

from clgen.ir import dtypes
from clgen.ir.expressions import Expression, counter, lookup
from clgen.ir.layout import Shape
from clgen.kernels.gemm import UnpackProblem
from clgen.kernels.product.prologue import Prologue
from torch_bridge.device.tensors import dtype_of
from torch_bridge.dispatch import Leaves, Planner, operand


@dataclass
class Unpacked:
    """Each element is `value`, an expression of what `read`, `counter` and `lookup` give. `Prologue` has the rules.

    `rows` and `columns` are the two dimensions in parts, the outermost first.
    """

    dtype: torch.dtype
    rows: Sequence[int]
    columns: Sequence[int]
    value: Expression | None = None
    _is_transposed: bool = False
    _leaves: Leaves = field(default_factory=Leaves)
    _counters: list[Shape] = field(default_factory=list)
    _tables: list[Tensor | tuple[float, ...]] = field(default_factory=list)

    def read(self, source: Any) -> Expression:
        """The element of a view that broadcasts to all the parts, in its own dtype. Or a number, as float32."""
        return self._leaves.read(source, None if isinstance(source, Tensor) else dtypes.float32)

    def counter(self, weights: Sequence[int]) -> Expression:
        """A weighted sum of the coordinates along the parts."""
        self._counters.append(tuple(weights))
        return counter(len(self._counters) - 1)

    def lookup(self, table: Tensor | Sequence[float], index: Expression) -> Expression:
        """The entry of a dense vector, or of float32 constants. An index outside gives the nearest end."""
        if not self._tables or self._tables[-1] is not table:  # a search reads one table many times
            self._tables.append(table if isinstance(table, Tensor) else tuple(map(float, table)))
        dtype = dtype_of(table.dtype) if isinstance(table, Tensor) else dtypes.float32
        return lookup(len(self._tables) - 1, dtype, index)

    def t(self) -> "Unpacked":
        """Take it once `value` is set."""
        return replace(self, _is_transposed=not self._is_transposed)

    @property
    def shape(self) -> Shape:
        return (math.prod(self.rows), math.prod(self.columns))[:: -1 if self._is_transposed else 1]

    @property
    def tensors(self) -> list[Tensor]:
        return [*self._leaves.tensors, *(table for table in self._tables if isinstance(table, Tensor))]

    @property
    def scalars(self) -> list[Any]:
        return self._leaves.scalars[: len(self.prologue().scalars)]

    def prologue(self) -> Prologue:
        assert self.value is not None, "an unpacked matrix needs its value"
        dtype, parts = dtype_of(self.dtype), (tuple(self.rows), tuple(self.columns))
        sources = tuple(map(operand, self._leaves.tensors))
        tables = tuple(
            replace(operand(table), strides=(1,) if table.numel() == 1 else table.stride())
            if isinstance(table, Tensor)
            else table
            for table in self._tables
        )
        prologue = Prologue(dtype, parts, self.value.cast(dtype.compute), sources, tuple(self._counters), tables)
        return prologue.transposed() if self._is_transposed else prologue

    def store(self, plan: Planner, out: Tensor) -> Tensor:
        """Writes it to a matrix of its dtype and shape."""
        plan.run(UnpackProblem(self.prologue(), operand(out)), self.tensors, [out], self.scalars)
        return out
