"""Finds the steps that can share launches: those with the same expressions, over tensors without gaps."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from clgen.ir.dtypes import DType
from clgen.ir.expressions import Expression
from clgen.ir.layout import Operand, dense_strides
from clgen.kernels.broadcast import BroadcastProblem
from clgen.kernels.foreach import ListMapProblem
from torch_bridge.dispatch.planner import Planner


@dataclass(frozen=True)
class Form:
    """What a plan for one row of some lists does, whatever the size of its tensors."""

    expressions: tuple[Expression, ...]
    sources: tuple[DType, ...]
    origins: tuple[str, ...]
    results: tuple[DType, ...]
    slots: tuple[tuple[int, bool], ...]  # for each list of addresses: its slot in the plan, and whether it is shared

    def problem(self, sizes: Sequence[int], lists_scalars: bool) -> ListMapProblem:
        return ListMapProblem(self.expressions, tuple(sizes), self.sources, self.origins, self.results, lists_scalars)


def form_of(plan: Planner, shared_slots: Collection[int]) -> Form | None:
    """None unless the plan is one broadcast whose operands are single elements, or all lie in memory alike."""
    if len(plan.steps) != 1:
        return None
    problem, places = plan.steps[0].problem, plan.steps[0].places
    if not isinstance(problem, BroadcastProblem) or problem.counters or any(offset for _, offset in places):
        return None
    first, output_slots = problem.outputs[0], [slot for slot, _ in places[len(problem.inputs) :]]
    if not all(lie_alike(first, output) for output in problem.outputs):
        return None
    origins, slots = [], []
    for source, (slot, _) in zip(problem.inputs, places, strict=False):
        updated = output_slots.index(slot) if slot in output_slots else None
        if not (origin := origin_of(source, first, updated, slot in shared_slots)):
            return None
        origins.append(origin)
        if not origin.startswith("output"):
            slots.append((slot, slot in shared_slots))
    slots += [(slot, False) for slot in output_slots]
    sources, results = (tuple(item.dtype for item in operands) for operands in (problem.inputs, problem.outputs))
    return Form(problem.expressions, sources, tuple(origins), results, tuple(slots))


def origin_of(source: Operand, output: Operand, updated: int | None, is_shared: bool = False) -> str | None:
    """What ListMapProblem calls such a source, if it can read it. `updated` is the output that has its memory."""
    if lie_alike(output, source) and not is_shared:
        return "each" if updated is None else f"output{updated}"
    if source.size == 1:
        return "shared" if is_shared else "own"
    return None


def lie_alike(first: Operand, second: Operand) -> bool:
    """Whether both fill a range of memory, with their elements in the same order."""
    dense = dense_strides(first.shape, first.order)
    return first.shape == second.shape and all(
        size == 1 or len({*strides}) == 1
        for size, *strides in zip(first.shape, dense, first.strides, second.strides, strict=True)
    )
