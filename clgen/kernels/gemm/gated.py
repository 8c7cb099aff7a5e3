"""A few vectors times two matrices that lie alike, with one epilogue for both sums: a gated activation."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from clgen.errors import ProblemError
from clgen.ir.device_info import DeviceInfo
from clgen.ir.expressions import evaluate
from clgen.ir.layout import Array, Operand
from clgen.kernels.contract import Sample
from clgen.kernels.gemm.problem import GemmProblem
from clgen.kernels.product.contraction import Contraction, operands_of
from clgen.kernels.product.matrix_vector import MOST_VECTORS


@dataclass(frozen=True)
class GatedProblem(GemmProblem):
    """The inputs of the right factor come twice. The epilogue reads the second sum as `accumulated(dtype, 1)`."""

    sum_count = 2

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self.serves(self):
            raise ProblemError(f"a gated product has 1 to {MOST_VECTORS} rows, and some columns and depth")

    @staticmethod
    def serves(problem: GemmProblem) -> bool:
        return problem.flops > 0 and problem.output.shape[-2] <= MOST_VECTORS

    @property
    def inputs(self) -> tuple[Operand, ...]:
        right = tuple(operands_of("right", self.right).values())
        return *operands_of("left", self.left).values(), *right, *right, *self.extras

    @property
    def flops(self) -> int:
        return 2 * super().flops

    def describe(self) -> str:
        return f"{super().describe()} gated"

    def reference(self, sample: Sample) -> Sequence[Array]:
        first_extra, count = len(self.inputs) - len(self.extras), len(operands_of("right", self.right))
        gate = [*sample.inputs[: first_extra - 2 * count], *sample.inputs[first_extra - count :]]
        sums = {"accumulated0": self.sums(sample), "accumulated1": self.sums(Sample(gate, sample.scalars))}
        return evaluate([self._product().epilogue], sample.leaves(first_extra) | sums)

    def _product(self) -> Contraction:
        product = super()._product()
        gate = {f"{name}_gate": operand for name, operand in product.operands.items() if name.startswith("right")}
        factors = {name: operand for name, operand in product.operands.items() if name not in product.results}
        return replace(product, operands={**factors, **gate, **product.operands})

    def _can_unpack(self, device: DeviceInfo) -> bool:
        return False
