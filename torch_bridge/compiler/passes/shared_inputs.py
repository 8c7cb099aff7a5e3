"""Gives one launch to products of the same few vectors, each of which takes less time than a launch does."""

from collections import defaultdict
from collections.abc import Hashable
from dataclasses import replace
from typing import Any

from clgen.ir.expressions import accumulated, substitute
from clgen.kernels.gemm import GatedProblem, GemmProblem, SideBySideProblem
from clgen.kernels.product.prologue import Prologue
from torch_bridge.compiler.passes.anchors import anchor_of
from torch_bridge.compiler.passes.product_parts import factor_reads, left_reads
from torch_bridge.compiler.steps import Schedule, Step, any_overlap

_MOST_SIDE_BY_SIDE = 4


def pair_gates(schedule: Schedule) -> None:
    """Where one product's epilogue reads all of another, as in a gated activation, both sums stay in one kernel."""
    for step in _products(schedule):
        if step in schedule:
            any(_pair(schedule, gate, step) for gate in schedule.producers(step.reads, step))


def run_side_by_side(schedule: Schedule) -> None:
    kinds: defaultdict[Hashable, list[Step]] = defaultdict(list)
    for step in _products(schedule):
        problem: Any = step.problem
        form = problem.right.value if isinstance(problem.right, Prologue) else problem.right.order
        kinds[left_reads(step), problem.left, form, problem.epilogue].append(step)
    for steps in kinds.values():
        while steps:
            first, group = steps[0], steps[:1]
            for step in steps[1:]:
                # Just before the first, so that it counts among the steps in the way.
                if len(group) < _MOST_SIDE_BY_SIDE and schedule.can_move(step, first.position - 1e-6):
                    group.append(step)
            steps = [step for step in steps if step not in group]
            if len(group) > 1:
                schedule.replace(group, _as_one(sorted(group, key=lambda step: -step.problem.flops)), first.position)


def _products(schedule: Schedule) -> list[Step]:
    return [step for step in schedule if type(step.problem) is GemmProblem and step.problem.has_few_vectors]


def _as_one(steps: list[Step]) -> Step:
    products: Any = tuple(step.problem for step in steps)
    reads, writes = sum((step.reads for step in steps), ()), sum((step.writes for step in steps), ())
    scalars = sum((step.scalars[: len(step.problem.scalars)] for step in steps), ())
    return Step(SideBySideProblem(products), reads, writes, scalars, sum((step.origins for step in steps), ()))


def _pair(schedule: Schedule, gate: Step, step: Step) -> bool:
    first: Any = gate.problem
    second: Any = step.problem
    if type(first) is not GemmProblem or not GatedProblem.serves(second):
        return False
    if (first.factors, first.precision, first.output.shape) != (second.factors, second.precision, second.output.shape):
        return False
    before, after = anchor_of(gate), anchor_of(step)
    if not before or not after or left_reads(gate) != left_reads(step):
        return False
    source, formula, stored = before.formula, after.formula, gate.writes[0].buffer
    factors = factor_reads(step)
    scalars = step.scalars[len(formula.scalars) :]
    links = [at for at, read in enumerate(formula.reads) if read.buffer is stored]
    if (
        any(formula.reads[at] != source.writes[0] for at in links)
        or any(access.buffer is stored for access in (*factors, *step.writes))
        or gate.scalars[len(source.scalars) :] != scalars
        or schedule.is_needed(stored, (gate, step))
        or any_overlap(step.writes + gate.writes, gate.reads)
        or not schedule.can_move(gate, step.position)
    ):
        return False
    total = second.main_dtype.accumulator
    source = replace(source, roots=tuple(substitute(source.roots, {accumulated(total): accumulated(total, 1)})))
    both = formula.after(source, dict.fromkeys(links, source.stored(0))).keeping([1])
    extras = tuple(read.operand for read in both.reads)
    problem = GatedProblem(second.left, second.right, second.output, extras, both.roots[0], second.precision)
    reads = *factors, *gate.reads[len(left_reads(gate)) : len(factors)], *both.reads
    joined = Step(problem, reads, step.writes, both.scalars + scalars, gate.origins + step.origins)
    schedule.replace([gate, step], joined, step.position)
    return True
