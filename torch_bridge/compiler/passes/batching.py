"""Gives small element-wise steps with the same expressions a common launch: casts of weights, counters, updates."""

from collections import defaultdict
from collections.abc import Hashable, Sequence

from clgen.kernels.foreach import ListMapProblem
from torch_bridge.compiler.passes.formulas import Formula, formula_of
from torch_bridge.compiler.steps import Schedule, Step
from torch_bridge.dispatch.merging import lie_alike, origin_of

_LARGEST = 2**22  # elements; a larger step takes longer than a launch does
_MOST_BYTES = 2**28  # in a batch, whose results are all alive at once
_FEWEST = 3


def batch(schedule: Schedule) -> None:
    kinds: defaultdict[Hashable, list[Step]] = defaultdict(list)
    formulas = {step: formula for step in schedule if (formula := formula_of(step))}
    for step, formula in formulas.items():
        if (origins := _origins(formula)) is not None:
            dtypes = tuple(access.operand.dtype for access in formula.reads + formula.writes)
            kinds[formula.roots, origins, dtypes, len(formula.scalars)].append(step)
    for steps in kinds.values():
        # First those that can be done early, and then of the rest those that can wait.
        for _ in range(2):
            alone: list[Step] = []
            while steps:
                group, steps = _gather(schedule, steps)
                if len(group) < _FEWEST:
                    alone += group
                else:
                    schedule.replace(group, _as_one([formulas[step] for step in group], group), group[0].position)
            steps = sorted(alone, key=lambda step: -step.position)


def _origins(formula: Formula) -> tuple[str, ...] | None:
    """Where each read comes from, in the terms of ListMapProblem. None if that cannot do the formula."""
    first = formula.writes[0].operand
    writes_lie_alike = all(lie_alike(first, write.operand) for write in formula.writes)
    if formula.counters or formula.size > _LARGEST or not writes_lie_alike:
        return None
    origins = []
    for read in formula.reads:
        updated = formula.writes.index(read) if read in formula.writes else None
        if not (origin := origin_of(read.without_repeats().operand, first, updated)):
            return None
        origins.append(origin)
    return tuple(origins)


def _gather(schedule: Schedule, steps: Sequence[Step]) -> tuple[list[Step], list[Step]]:
    """The first step with those that can move to it, and the rest."""
    group, rest, total = [steps[0]], [], 0
    for step in steps[1:]:
        # Just past the first step, so that it counts among those in the way.
        beyond = steps[0].position + (1 if step.position < steps[0].position else -1)
        if total < _MOST_BYTES and schedule.can_move(step, beyond):
            group.append(step)
            total += sum(write.operand.bytes for write in step.writes)
        else:
            rest.append(step)
    return group, rest


def _as_one(formulas: Sequence[Formula], steps: Sequence[Step]) -> Step:
    first = formulas[0]
    origins = _origins(first) or ()
    sources, results = (tuple(access.operand.dtype for access in each) for each in (first.reads, first.writes))
    sizes = tuple(formula.size for formula in formulas)
    problem = ListMapProblem(first.roots, sizes, sources, origins, results, lists_scalars=bool(first.scalars))
    listed = [at for at, origin in enumerate(origins) if not origin.startswith("output")]
    reads = tuple(formula.reads[at] for at in listed for formula in formulas)
    writes = tuple(formula.writes[at] for at in range(len(results)) for formula in formulas)
    scalars = tuple(formula.scalars[at] for at in range(len(problem.scalars) // len(sizes)) for formula in formulas)
    return Step(problem, reads, writes, scalars, tuple(origin for step in steps for origin in step.origins))
