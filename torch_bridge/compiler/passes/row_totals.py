"""Sums, means and norms as a prologue has them: totals along each row of a matrix, and values that read those."""

import math
from dataclasses import replace

from clgen.ir.expressions import Expression, accumulated, apply, element, scalar, substitute
from clgen.ir.layout import Shape, axes_of, merge_axes
from clgen.kernels.norm import NormProblem
from clgen.kernels.norm.fused import FusedRowProblem
from clgen.kernels.reduce import ReduceProblem
from torch_bridge.compiler.passes.anchors import anchor_of
from torch_bridge.compiler.passes.formulas import Formula
from torch_bridge.compiler.steps import Step


def with_totals(step: Step) -> Formula | None:
    """Its shape is that of the matrix. Its roots are the totals, and then a value for each write."""
    if not (anchor := anchor_of(step)):
        return None
    problem = step.problem.plain if isinstance(step.problem, FusedRowProblem) else step.problem
    if isinstance(problem, ReduceProblem):
        return _as_matrix(_of_reduction(problem, anchor.formula), problem.dimensions)
    if isinstance(problem, NormProblem):
        return _as_matrix(_of_norm(problem, step, anchor.formula), problem.dims)
    return None


def _of_reduction(problem: ReduceProblem, formula: Formula) -> Formula | None:
    if not {"sum", "mean"}.issuperset(problem.operators) or any(
        each.dtype.kind != "float" for each in problem.prologues
    ):
        return None
    scalars, means = formula.scalars, {}
    for at, (operator, term) in enumerate(zip(problem.operators, problem.prologues, strict=True)):
        if operator == "mean":
            means[accumulated(term.dtype, at)] = accumulated(term.dtype, at) / scalar(len(scalars), term.dtype)
            scalars += (problem.length,)
    return replace(formula, roots=tuple(substitute(formula.roots, means)), scalars=scalars)


def _of_norm(problem: NormProblem, step: Step, formula: Formula) -> Formula | None:
    if not problem.training or problem.running_mean or problem.running_variance or problem.epilogue is not None:
        return None
    (value, *epilogues), real = formula.roots, problem.main_dtype.compute
    accesses = dict(zip(problem.operands, step.reads, strict=False))
    length, epsilon = (scalar(len(formula.scalars) + at, real) for at in range(2))
    totals: list[Expression] = []
    if problem.centered:
        totals.append(value)
        value = value - accumulated(real) / length
    totals.append(value * value)
    value = value * (1 / apply("sqrt", accumulated(real, len(totals) - 1) / length + epsilon))
    reads = list(formula.reads)
    for name, operator in (("weight", "multiply"), ("bias", "add")):
        if name in problem.operands:
            value = apply(operator, value, element(len(reads), accesses[name].operand.dtype).cast(real))
            reads.append(accesses[name].broadcast_to(formula.shape))
    count = math.prod(formula.shape[dimension] for dimension in problem.dims)
    roots = *totals, *substitute(epilogues, {accumulated(real): value})
    return replace(formula, roots=roots, reads=tuple(reads), scalars=(*formula.scalars, count, step.scalars[0]))


def _as_matrix(formula: Formula | None, dimensions: Shape) -> Formula | None:
    """None unless all its operands can walk the rows with one stride, and the `dimensions` with another."""
    if not formula or formula.counters:
        return None
    accesses = formula.reads + formula.writes
    axes = axes_of(formula.shape, {str(at): access.operand.strides for at, access in enumerate(accesses)})
    merged = [merge_axes(axis for at, axis in enumerate(axes) if (at in dimensions) is side) for side in (False, True)]
    if any(len(each) > 1 for each in merged):
        return None
    (rows,), (columns,) = merged
    shape, count = (rows.size, columns.size), len(formula.reads)
    moved = [each.viewed(shape, (rows.stride(str(at)), columns.stride(str(at)))) for at, each in enumerate(accesses)]
    return replace(formula, shape=shape, reads=tuple(moved[:count]), writes=tuple(moved[count:]))
