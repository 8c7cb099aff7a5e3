"""What the GEMM and convolution problems have in common."""

import math
from abc import abstractmethod
from collections.abc import Sequence
from typing import ClassVar

from clgen.errors import ProblemError
from clgen.ir.dtypes import DType, float32
from clgen.ir.expressions import Expression, evaluate
from clgen.ir.expressions.evaluation import convert, widen
from clgen.ir.expressions.nodes import check_leaves, scalar_dtypes
from clgen.ir.layout import Array, Operand
from clgen.kernels.contract import Problem, Sample
from clgen.kernels.product.contraction import epilogue_or_sum, operands_of
from clgen.kernels.product.prologue import Prologue


def check_precision(precision: str, dtype: DType) -> None:
    if precision != "full" and (precision, dtype) != ("tf32", float32):
        raise ProblemError(f'precision must be "full", or "tf32" for float32, not {precision!r} for {dtype}')


def sum_roundings(depth: int, precision: str) -> float:
    """As `Problem.roundings`, for a sum of `depth` products."""
    return 16 + math.sqrt(depth) / 2 + (2**13 if precision == "tf32" else 0)


class ProductProblem(Problem):
    """The inputs are those of two factors and then the extras, which broadcast to the output.

    The scalars are those of the epilogue, and then those of the factors' prologues.

    The epilogue reads the sum as `accumulated(dtype.accumulator)`, and extra `i` as `element(i)`.
    With `precision="tf32"`, float32 factors may be rounded to 11 significant bits before they are multiplied.
    """

    template_folders = ("product", "fragments")
    borrowing_factor = 2  # a tile twice the side is half padding
    sum_count: ClassVar[int] = 1  # that the epilogue may read
    extras: tuple[Operand, ...]
    epilogue: Expression | None
    precision: str

    @property
    def factors(self) -> tuple[Operand | Prologue, Operand | Prologue]:
        return self.inputs[0], self.inputs[1]

    @property
    def main_dtype(self) -> DType:
        return self.factors[0].dtype

    @property
    def prologues(self) -> dict[str, Prologue]:
        named = zip(("left", "right"), self.factors, strict=True)
        return {name: factor for name, factor in named if isinstance(factor, Prologue)}

    def check_factors(self) -> None:
        (left, right), extras = (factor.dtype for factor in self.factors), [extra.dtype for extra in self.extras]
        if left is not right:
            raise ProblemError(f"the two factors must have one dtype, not {left} and {right}")
        check_precision(self.precision, left)
        roots = [epilogue_or_sum(self.epilogue, left)]
        check_leaves(
            roots, accumulated=[left.accumulator] * self.sum_count, element=extras, scalar=scalar_dtypes(roots)
        )

    @property
    @abstractmethod
    def depth(self) -> int:
        """The number of products in each sum."""

    @abstractmethod
    def sum_products(self, left: Array, right: Array) -> Array:
        """The sums, in numpy."""

    @property
    def scalars(self) -> tuple[DType, ...]:
        own = scalar_dtypes([epilogue_or_sum(self.epilogue, self.main_dtype)])
        return own + tuple(dtype for prologue in self.prologues.values() for dtype in prologue.scalars)

    @property
    def roundings(self) -> float:
        dtype = self.main_dtype
        in_prologues = dtype.epsilon / dtype.compute.epsilon / 2 if self.prologues else 0
        return sum_roundings(self.depth, self.precision) + in_prologues

    def reference(self, sample: Sample) -> Sequence[Array]:
        leaves = sample.leaves(len(self.inputs) - len(self.extras)) | {"accumulated0": self.sums(sample)}
        return evaluate([epilogue_or_sum(self.epilogue, self.main_dtype)], leaves)

    def sums(self, sample: Sample) -> Array:
        """Before the epilogue, in double precision."""
        epilogue = epilogue_or_sum(self.epilogue, self.main_dtype)
        values, first_input, first_scalar = [], 0, len(scalar_dtypes([epilogue]))
        for factor in self.factors:
            if isinstance(factor, Prologue):
                values.append(factor.reference(sample.inputs[first_input:], sample.scalars[first_scalar:]))
                first_scalar += len(factor.scalars)
            else:
                values.append(sample.inputs[first_input])
            first_input += len(operands_of("", factor))
        left, right = (widen(convert(factor, self.main_dtype.accumulator)) for factor in values)
        return self.sum_products(left, right)
