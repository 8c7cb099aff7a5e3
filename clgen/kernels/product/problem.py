"""What the GEMM and convolution problems have in common."""

import math
from abc import abstractmethod
from collections.abc import Sequence

from clgen.errors import ProblemError
from clgen.ir.dtypes import DType, float32
from clgen.ir.expressions import Expression, evaluate
from clgen.ir.expressions.evaluation import convert, widen
from clgen.ir.expressions.nodes import check_leaves, scalar_dtypes
from clgen.ir.layout import Array
from clgen.kernels.contract import Problem, Sample
from clgen.kernels.product.contraction import epilogue_or_sum


class ProductProblem(Problem):
    """The inputs are two factors and then the extras, which broadcast to the output.

    The epilogue reads the sum as `accumulated(dtype.accumulator)`, and extra `i` as `element(i)`.
    With `precision="tf32"`, float32 factors may be rounded to 11 significant bits before they are multiplied.
    """

    template_folders = ("product", "fragments")
    borrowing_factor = 2  # a tile twice the side is half padding
    epilogue: Expression | None
    precision: str

    def check_factors(self) -> None:
        left, right, *extras = (operand.dtype for operand in self.inputs)
        if left is not right:
            raise ProblemError(f"the two factors must have one dtype, not {left} and {right}")
        if self.precision != "full" and (self.precision, left) != ("tf32", float32):
            raise ProblemError(f'precision must be "full", or "tf32" for float32, not {self.precision!r} for {left}')
        roots = [epilogue_or_sum(self.epilogue, left)]
        check_leaves(roots, accumulated=[left.accumulator], element=extras, scalar=scalar_dtypes(roots))

    @property
    @abstractmethod
    def depth(self) -> int:
        """The number of products in each sum."""

    @abstractmethod
    def sum_products(self, left: Array, right: Array) -> Array:
        """The sums, in numpy."""

    @property
    def scalars(self) -> tuple[DType, ...]:
        return scalar_dtypes([epilogue_or_sum(self.epilogue, self.main_dtype)])

    @property
    def roundings(self) -> float:
        return 16 + math.sqrt(self.depth) / 2 + (2**13 if self.precision == "tf32" else 0)

    def reference(self, sample: Sample) -> Sequence[Array]:
        left, right = (widen(convert(factor, self.main_dtype.accumulator)) for factor in sample.inputs[:2])
        leaves = sample.leaves(first_input=2) | {"accumulated0": self.sum_products(left, right)}
        return evaluate([epilogue_or_sum(self.epilogue, self.main_dtype)], leaves)
