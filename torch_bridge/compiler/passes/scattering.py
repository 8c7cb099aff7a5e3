"""Small scatters compute their own values, and share a launch with each other and with element-wise steps near them.

So a decoding step's rotary embeddings and its writes to both caches are one launch.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from clgen.ir.expressions import element, scalar
from clgen.kernels.index import ScatterProblem
from clgen.kernels.index.stores import MOST_TURNS, Store, StoresProblem
from torch_bridge.compiler.passes import inlining
from torch_bridge.compiler.passes.formulas import Formula, formula_of
from torch_bridge.compiler.steps import Access, Schedule, Step, any_overlap
from torch_bridge.device import state

_LARGEST = 2**18  # elements; the kernel has no vectors, so its work must count for less than a launch
_MOST_STORES = 4
_NEAR = 12  # steps


@dataclass(frozen=True)
class _Part:
    """What becomes one Store. The formula writes the table as if all indices were zero."""

    formula: Formula
    indices: tuple[Access, ...] = ()
    scatter: ScatterProblem | None = None


def fuse(schedule: Schedule) -> None:
    order = list(schedule)
    parts: dict[Step, list[_Part]] = {}
    for at, step in enumerate(order):
        if part := _as_scatter(step):
            while joined := _add_prologue(schedule, step, part):
                step, part = joined
            order[at], parts[step] = step, [part]
    for at in [at for at, step in enumerate(order) if step in parts]:
        # The largest first: if there is no room for a counter's update, it is batched with those of other layers.
        for other in sorted(order[max(at - _NEAR, 0) : at + _NEAR], key=lambda other: -other.problem.bytes):
            step = order[at]
            if other is step or step not in schedule or other not in schedule:
                continue
            if not (more := parts.get(other) or _as_map(other)):
                continue
            if shared := _share_a_launch(schedule, step, other, parts[step] + more):
                order[at], parts[shared] = shared, parts[step] + more


def _as_scatter(step: Step) -> _Part | None:
    problem = step.problem
    if not isinstance(problem, ScatterProblem) or problem.reduction != "store" or not 0 < problem.flops <= _LARGEST:
        return None
    shape, dtype, count = problem.shape, problem.table.dtype, len(problem.indices)
    table = step.writes[0].viewed(problem.table.shape[count:], problem.table.strides[count:]).broadcast_to(shape)
    if (
        problem.scaled
        or problem.skipped is not None
        or table.without_repeats().operand.size * MOST_TURNS < problem.flops
    ):
        return None
    if any_overlap(step.reads, step.writes[:1]):
        return None
    reads = tuple(read.broadcast_to(shape) for read in step.reads)
    value = element(0, dtype) if problem.source else scalar(0, dtype)
    return _Part(Formula(shape, (value,), reads[count:], step.scalars, (), (table,)), reads[:count], problem)


def _as_map(step: Step) -> list[_Part]:
    formula = formula_of(step)
    if not formula or formula.draws or len(formula.writes) != 1 or not 0 < formula.size <= _LARGEST:
        return []
    return [_Part(formula)]


def _add_prologue(schedule: Schedule, step: Step, part: _Part) -> tuple[Step, _Part] | None:
    base = part.formula
    for producer in schedule.producers(base.reads, step):
        if not (source := formula_of(producer)) or source.draws or not inlining.can_repeat(schedule, producer, step):
            continue
        if any_overlap(producer.reads, step.writes[:1]):
            continue
        for index_map, both in inlining.inlinings(schedule, producer, source, step, base):
            indices = tuple(map(index_map.split_view, part.indices))
            joined = replace(part, formula=both.keeping([len(source.roots)]), indices=indices)
            if new := _as_step([joined], producer.origins + step.origins):
                schedule.replace([step], new, step.position)
                inlining.drop_if_unused(schedule, producer)
                return new, joined
    return None


def _share_a_launch(schedule: Schedule, step: Step, other: Step, parts: Sequence[_Part]) -> Step | None:
    if any(one.is_writer_of(access.buffer) for one, two in ((step, other), (other, step)) for access in two.accesses):
        return None
    if (position := schedule.meeting_place(other, step)) is None:
        return None
    shared = _as_step(parts, step.origins + other.origins)
    return shared and schedule.replace([step, other], shared, position)


def _as_step(parts: Sequence[_Part], origins: tuple[str, ...]) -> Step | None:
    """None if they do not fit a kernel."""
    stores, tables = [], []
    reads: list[Access] = []
    scalars: list[object] = []
    for part in parts:
        formula, scatter = part.formula.keeping([0]), part.scatter
        formula = formula.moving_bits_as(formula.writes[0].operand.dtype.as_bits) or formula
        if not formula.fits_a_kernel:
            return None
        table = formula.writes[0]
        inputs, indices = (tuple(access.operand for access in each) for each in (formula.reads, part.indices))
        if scatter:
            count, rest = len(indices), table.without_repeats().operand
            table = table.viewed(scatter.table.shape[:count] + rest.shape, scatter.table.strides[:count] + rest.strides)
        indexing = (indices, scatter.operator, scatter.wraps) if scatter else ()
        stores.append(Store(formula.roots[0], inputs, formula.shape, table.operand, formula.counters, *indexing))
        tables.append(table)
        reads += *part.indices, *formula.reads
        scalars += formula.scalars
    problem = StoresProblem(tuple(stores))
    if len(stores) > _MOST_STORES or problem.parameter_bytes > state.device().info.parameter_bytes:
        return None
    return Step(problem, tuple(reads), tuple(tables), tuple(scalars), origins)
