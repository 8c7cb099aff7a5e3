"""The steps that element-wise work can join, each kind seen as a formula over its elements."""

from abc import ABC, abstractmethod
from dataclasses import replace
from typing import Any

from clgen.ir.expressions import accumulated, element, substitute
from clgen.ir.layout import Operand, reduced_shape
from clgen.kernels.conv import ConvProblem
from clgen.kernels.conv.problem import ROLES
from clgen.kernels.gemm import GemmProblem
from clgen.kernels.norm.fused import FusedRowProblem, Plain, streams_of
from clgen.kernels.product.contraction import epilogue_or_sum
from clgen.kernels.reduce import ReduceProblem
from torch_bridge.compiler.passes.formulas import Formula
from torch_bridge.compiler.passes.product_parts import epilogue_scalars, factor_reads
from torch_bridge.compiler.steps import Access, Step

# These kernels keep many results in registers, so they cannot afford as much as one that is element-wise alone.
_MOST_STREAMS, _MOST_OPERATORS = 2, 48


class Anchor(ABC):
    """The formula's roots are `prologue_count` prologues, and then an epilogue for each of its writes."""

    formula: Formula
    prologue_count = 0

    def __init__(self, step: Step) -> None:
        self.step = step
        self.problem: Any = step.problem

    @abstractmethod
    def rebuilt(self, formula: Formula) -> Step | None:
        """The step with another formula, if its family can do that well."""


class _Product(Anchor):
    def __init__(self, step: Step) -> None:
        super().__init__(step)
        shape = step.writes[0].operand.shape
        epilogue = epilogue_or_sum(self.problem.epilogue, self.problem.main_dtype)
        read_count, scalar_count = len(factor_reads(step)), len(epilogue_scalars(step))
        self._factor_reads, self._factor_scalars = step.reads[:read_count], step.scalars[scalar_count:]
        extras, output = tuple(read.broadcast_to(shape) for read in step.reads[read_count:]), step.writes[0]
        self.formula = Formula(
            shape, (epilogue,), extras, step.scalars[:scalar_count], (), (output.broadcast_to(shape),)
        )

    def rebuilt(self, formula: Formula) -> Step | None:
        if len(formula.writes) != 1 or not _is_light(formula, self.formula):
            return None
        output = _with_unit_strides(formula.writes[0], self.step.writes[0].operand)
        role = "output" if isinstance(self.problem, GemmProblem) else ROLES[self.problem.direction][2]
        extras = tuple(read.operand for read in formula.reads)
        problem = replace(self.problem, extras=extras, epilogue=formula.roots[0], **{role: output.operand})
        return Step(problem, self._factor_reads + formula.reads, (output,), formula.scalars + self._factor_scalars)


class _Rows(Anchor):
    prologue_count = 1

    def __init__(self, step: Step) -> None:
        super().__init__(step)
        fused = self.problem if isinstance(self.problem, FusedRowProblem) else None
        self._plain = plain = fused.plain if fused else self.problem
        self._source, self._target = streams_of(plain)
        self._accesses = accesses = dict(zip(self.problem.operands, step.accesses, strict=True))
        shape, stored = plain.shape, [accesses[self._source], *step.reads[len(plain.inputs) :]]
        written = [accesses[self._target], *step.writes[len(plain.outputs) :]] if self._target in accesses else []
        if fused:
            roots = fused.prologue, *fused.epilogues
        else:
            value = element(0, stored[0].operand.dtype).cast(plain.main_dtype.compute)
            roots = value, *[accumulated(plain.main_dtype)] * len(written)
        reads, writes = (tuple(access.broadcast_to(shape) for access in each) for each in (stored, written))
        self.formula = Formula(shape, roots, reads, step.scalars[len(plain.scalars) :], (), writes)

    def rebuilt(self, formula: Formula) -> Step | None:
        def can_be_main(access: Access) -> bool:
            operand = access.operand
            return operand.dtype.compute is self._plain.main_dtype.compute and access.is_injective

        main = next((at for at, read in enumerate(formula.reads) if can_be_main(read)), None)
        if main is None or not _is_light(formula, self.formula, own_streams=1):
            return None
        if formula.writes and not can_be_main(formula.writes[0]):
            return None
        order = [main, *(at for at in range(len(formula.reads)) if at != main)]
        dtypes = [read.operand.dtype for read in formula.reads]
        renamed = {element(old, dtypes[old]): element(new, dtypes[old]) for new, old in enumerate(order)}
        prologue, *epilogues = substitute(formula.roots, renamed)
        source, *extras = (formula.reads[at] for at in order)
        extras = [extra.without_repeats() for extra in extras]
        changed = dict(zip((self._source, self._target), (source, *formula.writes[:1]), strict=False))
        plain = replace(self._plain, **{name: access.operand for name, access in changed.items()})
        results = formula.writes[1:]
        added = (tuple(access.operand for access in each) for each in (extras, results))
        problem = FusedRowProblem(plain, prologue, tuple(epilogues), *added)
        own, count = [(self._accesses | changed)[name] for name in plain.operands], len(plain.inputs)
        scalars = self.step.scalars[: len(plain.scalars)] + formula.scalars
        return Step(problem, (*own[:count], *extras), (*own[count:], *results), scalars)


class _Reduction(Anchor):
    def __init__(self, step: Step) -> None:
        super().__init__(step)
        problem, shape = self.problem, self.problem.shape
        self.prologue_count = len(problem.prologues)
        reads, writes = (tuple(access.broadcast_to(shape) for access in each) for each in (step.reads, step.writes))
        roots = problem.prologues + problem.epilogues
        self.formula = Formula(shape, roots, reads, step.scalars, problem.counters, writes)

    def rebuilt(self, formula: Formula) -> Step | None:
        if not formula.reads or not formula.writes or not formula.fits_a_kernel or formula.draws:
            return None
        # A prologue may have split the dimensions, but all outputs stay put along just the reduced ones.
        strides = formula.writes[0].operand.strides
        dimensions = tuple(at for at, size in enumerate(formula.shape) if size > 1 and not strides[at])
        kept = reduced_shape(formula.shape, dimensions)
        writes = tuple(write.viewed(kept, write.operand.strides) for write in formula.writes)
        inputs, outputs = (tuple(access.operand for access in each) for each in (formula.reads, writes))
        prologues, epilogues = formula.roots[: self.prologue_count], formula.roots[self.prologue_count :]
        fields = prologues, epilogues, inputs, outputs, dimensions, formula.counters, self.problem.correction
        return Step(ReduceProblem(self.problem.operators, *fields), formula.reads, writes, formula.scalars)


def anchor_of(step: Step | None) -> Anchor | None:
    if step is None or not all(access.operand.size for access in step.accesses):
        return None
    if isinstance(step.problem, GemmProblem | ConvProblem):
        return _Product(step)
    if isinstance(step.problem, Plain | FusedRowProblem):
        return _Rows(step)
    return _Reduction(step) if isinstance(step.problem, ReduceProblem) else None


def _is_light(formula: Formula, before: Formula, own_streams: int = 0) -> bool:
    """Whether the formula is short, keeps its shape, and walks all large operands in the order of the old ones."""
    if formula.shape != before.shape or formula.counters or len(formula.operators) > _MOST_OPERATORS:
        return False
    streams = [read for read in formula.reads if read.is_injective]
    if len(streams) > _MOST_STREAMS + own_streams or not formula.fits_a_kernel:
        return False
    orders = {access.order for access in (*before.writes, *before.reads) if access.is_injective}
    return all(access.order in orders for access in (*streams, *formula.writes))


def _with_unit_strides(access: Access, old: Operand) -> Access:
    """Families read a layout from all strides, so dimensions of size 1 get theirs back."""
    steps = zip(old.shape, access.operand.strides, old.strides, strict=True)
    strides = tuple(new if size > 1 else kept for size, new, kept in steps)
    return replace(access, operand=replace(access.operand, strides=strides))
