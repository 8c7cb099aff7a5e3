"""Which of a product's reads and scalars belong to its factors, and which to its epilogue."""

from typing import Any

from clgen.ir.expressions.nodes import scalar_dtypes
from clgen.kernels.product.contraction import epilogue_or_sum, operands_of
from torch_bridge.compiler.steps import Access, Step


def factor_reads(step: Step) -> tuple[Access, ...]:
    """The left one's, and then the right one's. The epilogue's follow."""
    problem: Any = step.problem
    return step.reads[: len(step.reads) - len(problem.extras)]


def left_reads(step: Step) -> tuple[Access, ...]:
    problem: Any = step.problem
    return step.reads[: len(operands_of("left", problem.left))]


def epilogue_scalars(step: Step) -> tuple[Any, ...]:
    """Those of the factors follow."""
    problem: Any = step.problem
    return step.scalars[: len(scalar_dtypes([epilogue_or_sum(problem.epilogue, problem.main_dtype)]))]
