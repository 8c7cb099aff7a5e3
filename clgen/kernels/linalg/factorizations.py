"""Factorisations in LAPACK's packed forms. A group does a whole matrix, so large ones are best given in panels.

`first` is the number of a panel's first row in the whole matrix, from which pivots and failures count. `info` gets the
number, from 1, of the first step that failed, or 0. Where `first` is not 0, an earlier panel's failure is kept.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from clgen.errors import ProblemError
from clgen.ir import dtypes
from clgen.ir.device_info import DeviceInfo
from clgen.ir.dtypes import DType
from clgen.ir.expressions.evaluation import widen
from clgen.ir.layout import Array, Operand, Shape, previous_power_of_two
from clgen.kernels.contract import Sample
from clgen.kernels.linalg.problem import MatrixProblem, dominant, longest_side, matrices


def _require_tall(problem: MatrixProblem) -> None:
    if problem.columns > problem.rows:
        raise ProblemError(f"{problem.kernel} takes no more columns than rows, not {problem.matrix.shape}")


@dataclass(frozen=True)
class CholeskyProblem(MatrixProblem):
    """Reads the lower triangle of a Hermitian matrix A, and leaves the lower triangular L with A = L L^H."""

    info: Operand
    first: int = 0

    kernel = "cholesky"
    output_names = ("matrix", "info")
    is_triangular = True

    def requirements(self) -> Mapping[str, tuple[DType, Shape]]:
        return {"matrix": (self.matrix.dtype, (self.rows, self.rows)), "info": (dtypes.int32, ())}

    def constants(self) -> Mapping[str, int]:
        return {"first": self.first}

    def resized(self, batch: Shape, rows: int, columns: int) -> Self:
        matrix = matrices(self.matrix.dtype, batch, columns, columns)
        return replace(self, matrix=matrix, info=Operand.dense(dtypes.int32, batch))

    def sample(self, generator: np.random.Generator) -> Sample:
        return Sample([], updated={0: dominant(self.matrix, generator), 1: np.zeros(self.batch, np.int32)})

    def reference(self, sample: Sample) -> Sequence[Array]:
        return [np.linalg.cholesky(widen(sample.updated[0])), np.zeros(self.batch, np.int32)]


@dataclass(frozen=True)
class LuProblem(MatrixProblem):
    """Leaves U, and L without its diagonal of ones. In step i, row i was exchanged with row `pivots[i]`, from 1."""

    pivots: Operand
    info: Operand
    first: int = 0
    exchanges: bool = True

    kernel = "lu"
    output_names = ("matrix", "pivots", "info")

    def requirements(self) -> Mapping[str, tuple[DType, Shape]]:
        _require_tall(self)
        if self.columns > (most := longest_side(self.matrix.dtype)):
            raise ProblemError(f"lu takes at most {most} columns of {self.matrix.dtype}, not {self.columns}")
        return {"pivots": (dtypes.int32, (self.columns,)), "info": (dtypes.int32, ())}

    def constants(self) -> Mapping[str, int]:
        return {"first": self.first, "exchanges": self.exchanges}

    def resized(self, batch: Shape, rows: int, columns: int) -> Self:
        pivots, info = Operand.dense(dtypes.int32, (*batch, columns)), Operand.dense(dtypes.int32, batch)
        return replace(self, matrix=matrices(self.matrix.dtype, batch, rows, columns), pivots=pivots, info=info)

    def sample(self, generator: np.random.Generator) -> Sample:
        values = dominant(self.matrix, generator)
        values = generator.permutation(values, axis=-2) if self.exchanges else values
        return Sample([], updated={0: values, 2: np.zeros(self.batch, np.int32)})

    def reference(self, sample: Sample) -> Sequence[Array]:
        packed, pivots = widen(sample.updated[0]).copy(), np.empty(self.pivots.shape, np.int32)
        for position in np.ndindex(self.batch):
            matrix = packed[position]
            for step in range(self.columns):
                candidates = matrix[step : None if self.exchanges else step + 1, step]
                chosen = step + int(np.argmax(abs(candidates.real) + abs(candidates.imag)))
                pivots[position][step] = self.first + chosen + 1
                matrix[[step, chosen]] = matrix[[chosen, step]]
                matrix[step + 1 :, step] /= matrix[step, step]
                matrix[step + 1 :, step + 1 :] -= np.outer(matrix[step + 1 :, step], matrix[step, step + 1 :])
        return [packed, pivots, np.zeros(self.batch, np.int32)]


@dataclass(frozen=True)
class QrProblem(MatrixProblem):
    """Leaves R, and below it the reflections whose product is Q, as `ReflectionProblem` takes them."""

    scales: Operand

    kernel = "qr"
    output_names = ("matrix", "scales")

    def requirements(self) -> Mapping[str, tuple[DType, Shape]]:
        _require_tall(self)
        return {"scales": (self.matrix.dtype, (self.columns,))}

    def columns_at_once(self, device: DeviceInfo, group_size: int) -> int:
        """Each also takes an element of local memory for every work-item."""
        room = device.local_memory * 7 // 8 // (group_size * self.matrix.dtype.itemsize) - 1
        return previous_power_of_two(min(super().columns_at_once(device, group_size), room))

    def resized(self, batch: Shape, rows: int, columns: int) -> Self:
        dtype = self.matrix.dtype
        return replace(
            self, matrix=matrices(dtype, batch, rows, columns), scales=Operand.dense(dtype, (*batch, columns))
        )

    def sample(self, generator: np.random.Generator) -> Sample:
        return Sample([], updated={0: dominant(self.matrix, generator)})

    def reference(self, sample: Sample) -> Sequence[Array]:
        transposed, scales = np.linalg.qr(widen(sample.updated[0]), mode="raw")
        return [transposed.swapaxes(-1, -2), scales]
