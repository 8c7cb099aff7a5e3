"""The gemm family: batched matrix products, with prologues on their factors and an epilogue."""

from clgen.kernels.contract import Family
from clgen.kernels.gemm.examples import examples, workloads
from clgen.kernels.gemm.gated import GatedProblem
from clgen.kernels.gemm.problem import GemmProblem
from clgen.kernels.gemm.side_by_side import SideBySideProblem
from clgen.kernels.product.unpacking import UnpackProblem

__all__ = ["FAMILY", "GatedProblem", "GemmProblem", "SideBySideProblem", "UnpackProblem"]

FAMILY = Family("gemm", (GemmProblem, GatedProblem, SideBySideProblem, UnpackProblem), examples, workloads)
