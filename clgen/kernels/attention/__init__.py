"""The attention family: scaled dot-product attention and its gradient, which never store the scores."""

from clgen.ir import dtypes
from clgen.kernels.attention.backward import AttentionBackwardProblem
from clgen.kernels.attention.examples import examples, workloads
from clgen.kernels.attention.forward import AttentionProblem
from clgen.kernels.contract import Family

__all__ = ["FAMILY", "AttentionBackwardProblem", "AttentionProblem"]

FAMILY = Family("attention", (AttentionProblem, AttentionBackwardProblem), examples, workloads, dtypes.FLOATS)
