"""The norm family: statistics over some dimensions of a view, and elements that are computed from them.

A problem states its arithmetic as recipes (recipe.py, statistics.py). schedule.py finds the settings for a recipe,
and stages.py turns it into launches.
"""

from clgen.ir import dtypes
from clgen.kernels.contract import Family
from clgen.kernels.norm.examples import examples, workloads
from clgen.kernels.norm.fused import FusedRowProblem
from clgen.kernels.norm.normalization import NormBackwardProblem, NormProblem
from clgen.kernels.norm.softmax import SoftmaxBackwardProblem, SoftmaxProblem

__all__ = ["FAMILY", "NormBackwardProblem", "NormProblem", "SoftmaxBackwardProblem", "SoftmaxProblem"]

FAMILY = Family(
    "norm",
    (NormProblem, NormBackwardProblem, SoftmaxProblem, SoftmaxBackwardProblem, FusedRowProblem),
    examples,
    workloads,
    dtypes.FLOATS,
)
