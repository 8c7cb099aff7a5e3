"""The reduce family: sums, products, extremes and moments of element expressions, over any set of dimensions."""

from clgen.kernels.contract import Family
from clgen.kernels.reduce.examples import examples, workloads
from clgen.kernels.reduce.problem import ReduceProblem
from clgen.kernels.reduce.reducers import results_of

__all__ = ["FAMILY", "ReduceProblem", "results_of"]

FAMILY = Family("reduce", (ReduceProblem,), examples, workloads)
