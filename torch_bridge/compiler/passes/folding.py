"""Splits a norm with fixed statistics into a small step for its coefficients, and a multiply-add.

The multiply-add then joins the convolution before it. The weights themselves are left alone, so they may change
between calls, and the coefficients of all layers are computed in a launch or two.
"""

from collections.abc import Iterator

from clgen.ir.expressions import apply, element, scalar
from clgen.ir.layout import Operand
from clgen.kernels.norm import NormProblem
from torch_bridge.compiler.passes.formulas import Formula
from torch_bridge.compiler.steps import Access, Step


def split_frozen_norms(step: Step) -> Iterator[Step]:
    problem = step.problem
    if not isinstance(problem, NormProblem) or problem.training or problem.epilogue is not None:
        yield step
        return
    (data, *parameters), real = step.reads, problem.main_dtype.compute
    names = list(problem.operands)[1:]
    values = {names[at]: element(at, access.operand.dtype).cast(real) for at, access in enumerate(parameters)}
    scale = values.get("weight", 1) / apply("sqrt", values["running_variance"] + scalar(0, real))
    shift = values.get("bias", 0) - values["running_mean"] * scale
    shape = parameters[-1].operand.shape
    coefficients = tuple(Access.whole(Operand.dense(real, shape)) for _ in range(2))
    yield Formula(shape, (scale, shift), tuple(parameters), step.scalars[:1], (), coefficients).as_step(step.origins)
    value = element(0, data.operand.dtype) * element(1, real) + element(2, real)
    yield Formula(problem.shape, (value,), (data, *coefficients), writes=step.writes).as_step(step.origins)
