"""Applying a factor to the columns of a matrix."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from clgen.errors import ProblemError
from clgen.ir import dtypes
from clgen.ir.dtypes import DType
from clgen.ir.layout import Array, Operand, Shape
from clgen.kernels.contract import Sample, random_values
from clgen.kernels.linalg.problem import MatrixProblem, dominant, longest_side, matrices


def _sample(problem: MatrixProblem, generator: np.random.Generator, *inputs: Array) -> Sample:
    return Sample(inputs, updated={0: random_values(problem.matrix.dtype, problem.matrix.shape, generator)})


def _step_count(problem: MatrixProblem, steps: Operand) -> int:
    if not steps.shape or steps.shape[-1] > problem.rows:
        raise ProblemError(f"{problem.kernel} takes at most one step a row, not {steps.shape} for {problem.rows} rows")
    return steps.shape[-1]


@dataclass(frozen=True)
class SubstitutionProblem(MatrixProblem):
    """Multiplies by the inverse of `triangle`, of which only one half is read."""

    triangle: Operand
    upper: bool = False
    unit_diagonal: bool = False

    kernel = "substitute"
    input_names = ("triangle",)
    is_triangular = True

    @property
    def line_width(self) -> int:
        return longest_side(self.matrix.dtype) // 4

    def requirements(self) -> Mapping[str, tuple[DType, Shape]]:
        return {"triangle": (self.matrix.dtype, (self.rows, self.rows))}

    def constants(self) -> Mapping[str, int]:
        return {"upper": self.upper, "unit_diagonal": self.unit_diagonal}

    def resized(self, batch: Shape, rows: int, columns: int) -> Self:
        dtype = self.matrix.dtype
        return replace(
            self, matrix=matrices(dtype, batch, columns, rows), triangle=matrices(dtype, batch, columns, columns)
        )

    def sample(self, generator: np.random.Generator) -> Sample:
        return _sample(self, generator, dominant(self.triangle, generator))

    def reference(self, sample: Sample) -> Sequence[Array]:
        triangle = np.triu(sample.inputs[0]) if self.upper else np.tril(sample.inputs[0])
        triangle = np.where(np.eye(self.rows, dtype=bool) & self.unit_diagonal, 1, triangle)
        return [np.linalg.solve(triangle, sample.updated[0])]


@dataclass(frozen=True)
class ExchangeProblem(MatrixProblem):
    """Makes the row exchanges of an `LuProblem` with the same `first`, or with `backward` undoes them."""

    pivots: Operand
    first: int = 0
    backward: bool = False

    kernel = "exchange"
    input_names = ("pivots",)
    line_width, is_cooperative = 1, False

    def requirements(self) -> Mapping[str, tuple[DType, Shape]]:
        return {"pivots": (dtypes.int32, (_step_count(self, self.pivots),))}

    def constants(self) -> Mapping[str, int]:
        return {"steps": self.pivots.shape[-1], "first": self.first, "backward": self.backward}

    def resized(self, batch: Shape, rows: int, columns: int) -> Self:
        pivots = Operand.dense(dtypes.int32, (*batch, columns))
        return replace(self, matrix=matrices(self.matrix.dtype, batch, rows, columns), pivots=pivots)

    def sample(self, generator: np.random.Generator) -> Sample:
        return _sample(self, generator, self.first + 1 + generator.integers(0, self.rows, self.pivots.shape, np.int32))

    def reference(self, sample: Sample) -> Sequence[Array]:
        result = sample.updated[0].copy()
        for position in np.ndindex(self.batch):
            pairs = list(enumerate(sample.inputs[0][position] - self.first - 1))
            for row, other in reversed(pairs) if self.backward else pairs:
                result[position][[row, other]] = result[position][[other, row]]
        return [result]


@dataclass(frozen=True)
class ReflectionProblem(MatrixProblem):
    """Multiplies by the product of the reflections I - scales[i] v v^H, or by its `adjoint`.

    The vector v is 0 above row i, 1 in it, and column i of `vectors` below it.
    """

    vectors: Operand
    scales: Operand
    adjoint: bool = False

    kernel = "reflect"
    input_names = ("vectors", "scales")
    line_width = 1

    def requirements(self) -> Mapping[str, tuple[DType, Shape]]:
        dtype, steps = self.matrix.dtype, _step_count(self, self.scales)
        return {"vectors": (dtype, (self.rows, steps)), "scales": (dtype, (steps,))}

    def constants(self) -> Mapping[str, int]:
        return {"steps": self.scales.shape[-1], "adjoint": self.adjoint}

    def resized(self, batch: Shape, rows: int, columns: int) -> Self:
        matrix = matrices(self.matrix.dtype, batch, rows, columns)
        return replace(self, matrix=matrix, vectors=matrix, scales=Operand.dense(matrix.dtype, (*batch, columns)))

    def sample(self, generator: np.random.Generator) -> Sample:
        scales = 1 + random_values(self.scales.dtype, self.scales.shape, generator) / 4
        return _sample(self, generator, dominant(self.vectors, generator), scales)

    def reference(self, sample: Sample) -> Sequence[Array]:
        steps, (vectors, scales) = self.scales.shape[-1], sample.inputs
        vectors, result = np.tril(vectors, -1) + np.eye(self.rows, steps), sample.updated[0]
        for step in range(steps) if self.adjoint else reversed(range(steps)):
            vector, scale = vectors[..., step, None], scales[..., step, None, None]
            overlaps = vector.conj().swapaxes(-1, -2) @ result
            result = result - (scale.conj() if self.adjoint else scale) * vector * overlaps
        return [result]
