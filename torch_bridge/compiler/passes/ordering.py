"""Chooses the order in which temporaries lie in memory, so that each step walks its operands in one order.

A step that does not is uncoalesced on a GPU, and cannot become an epilogue. A temporary changes its order together with
all that lie like it on either side of element-wise steps, such as a whole residual stream, if the steps gain in sum.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from clgen.ir.layout import Operand, Shape, dense_strides
from clgen.kernels.attention import AttentionProblem
from clgen.kernels.conv import ConvProblem
from clgen.kernels.norm import NormProblem
from clgen.kernels.reduce import ReduceProblem
from torch_bridge.compiler.passes.formulas import Formula, formula_of
from torch_bridge.compiler.passes.index_maps import IndexMap, follow
from torch_bridge.compiler.steps import Access, Buffer, Schedule, Step

_UNCOALESCED = 4  # how much worse another innermost dimension is than another order of the outer ones


@dataclass(frozen=True)
class _Change:
    """All of a buffer, and the strides that this view is to have."""

    view: Access
    strides: Shape

    @classmethod
    def to_order(cls, view: Access, order: Shape) -> "_Change":
        return cls(view, dense_strides(view.operand.shape, order))

    def followed(self, access: Access) -> IndexMap | None:
        return follow(access, self.view, [self.strides])

    def moved(self, index_map: IndexMap) -> Access:
        return self.view.viewed(index_map.shape, index_map.strides[0], index_map.offsets[0])


def unify(schedule: Schedule) -> None:
    refused: set[tuple[Buffer, int]] = set()  # with the old stride of the dimension that was to be innermost
    for step in schedule:
        streams = _streams(step)
        # Results first, so that a copy takes the order of its source.
        for view, order in dict.fromkeys((view, other.order) for view in streams[::-1] for other in streams):
            if order == view.order or (view.buffer, view.operand.strides[order[-1]]) in refused:
                continue
            changes = _spread(schedule, _Change.to_order(view, order))
            if _apply_if_better(schedule, changes):
                break
            refused.update((buffer, _innermost_stride(change)) for buffer, change in changes.items())


def _spread(schedule: Schedule, first: _Change) -> dict[Buffer, _Change]:
    """The change, and those that keep element-wise steps in one order, as far as they are possible."""
    changes: dict[Buffer, _Change] = {}
    pending = [first]
    while pending:
        change = pending.pop()
        buffer = change.view.buffer
        if buffer in changes or buffer in schedule.visible or not change.view.is_whole:
            continue
        users = schedule.users(buffer)
        if not all(_changed(user, {buffer: change}) for user in users):
            continue
        changes[buffer] = change
        for formula in filter(None, map(formula_of, users)):
            split = _split_for(formula, {buffer: change})
            streams = _among(split.reads + split.writes) if split else []
            for own in streams:
                if own.buffer is buffer and (index_map := change.followed(own)):
                    order = change.moved(index_map).order
                    pending += (_Change.to_order(each, order) for each in streams if each.order == own.order != order)
    return changes


def _apply_if_better(schedule: Schedule, changes: Mapping[Buffer, _Change]) -> bool:
    old = list(dict.fromkeys(user for buffer in changes for user in schedule.users(buffer)))
    new = [changed for step in old if (changed := _changed(step, changes))]
    if len(new) < len(old) or sum(map(_cost, new)) >= sum(map(_cost, old)):
        return False
    for step, changed in zip(old, new, strict=True):
        schedule.replace([step], changed, step.position)
    return True


def _changed(step: Step, changes: Mapping[Buffer, _Change]) -> Step | None:
    """None if the step cannot follow, or might be slower for it."""
    problem: Any = step.problem
    if formula := formula_of(step):
        if formula.draws or not (split := _split_for(formula, changes)):
            return None
        if (accesses := _moved(split.reads + split.writes, changes)) is None:
            return None
        count = len(split.reads)
        return replace(split, reads=accesses[:count], writes=accesses[count:]).as_step(step.origins)
    if isinstance(problem, ConvProblem):
        return _convolving_in_order(step, problem, changes)
    if not isinstance(problem, AttentionProblem | NormProblem | ReduceProblem):
        return None
    if (accesses := _moved(step.accesses, changes)) is None:
        return None
    reads, writes = accesses[: len(step.reads)], accesses[len(step.reads) :]
    moves = [(old, new) for old, new in zip(step.accesses, accesses, strict=True) if old != new]
    if not all(_among(pair) == list(pair) for pair in moves):
        return None
    if isinstance(problem, ReduceProblem):
        if writes != step.writes or any(new.operand.shape != problem.shape for _, new in moves):
            return None
        if any(new.order[-1] not in (old.order[-1], *problem.dimensions) for old, new in moves):
            return None
        return replace(step, problem=replace(problem, inputs=tuple(read.operand for read in reads)), reads=reads)
    if isinstance(problem, AttentionProblem):
        names, free = [*problem.read, *problem.written], {"query", "key", "value", "output"}
        if any(old.order[-1] != new.order[-1] for old, new in moves):
            return None
    else:
        names, free = list(problem.operands), {"input"}
    triples = zip(names, step.accesses, accesses, strict=True)
    fields: Any = {name: new.operand for name, old, new in triples if old != new}
    if not free.issuperset(fields):
        return None
    return replace(step, problem=replace(problem, **fields), reads=reads, writes=writes)


def _convolving_in_order(step: Step, problem: ConvProblem, changes: Mapping[Buffer, _Change]) -> Step | None:
    """Only a response may change, and only to the order of its image."""
    if problem.direction != "forward" or any(read.buffer in changes for read in step.reads):
        return None
    response = Operand.dense(problem.response.dtype, problem.response.shape, problem.image.order)
    wanted = replace(step.writes[0], operand=response)
    if _moved(step.writes, changes) != (wanted.viewed(response.shape, response.strides),):
        return None
    return replace(step, problem=replace(problem, response=response), writes=(wanted,))


def _split_for(formula: Formula, changes: Mapping[Buffer, _Change]) -> Formula | None:
    """With its dimensions split until strides can express the changes."""
    for access in formula.reads + formula.writes:
        if change := changes.get(access.buffer):
            if not (index_map := change.followed(access)):
                return None
            if index_map.is_split:
                return _split_for(formula.split(index_map), changes)
    return formula


def _moved(accesses: Sequence[Access], changes: Mapping[Buffer, _Change]) -> tuple[Access, ...] | None:
    moved = []
    for access in accesses:
        if change := changes.get(access.buffer):
            if not (index_map := change.followed(access)) or index_map.is_split:
                return None
            access = change.moved(index_map)
        moved.append(access)
    return tuple(moved)


def _cost(step: Step) -> int:
    """The bytes that it moves out of order, if it takes the best."""
    streams = [(view.order, view.operand.bytes) for view in _streams(step)]
    costs = (
        sum(size * (_UNCOALESCED if own[-1] != order[-1] else own != order) for own, size in streams)
        for order, _ in streams
    )
    return min(costs, default=0)


def _streams(step: Step) -> list[Access]:
    """The operands that a step walks side by side."""
    if formula := formula_of(step):
        return _among(formula.reads + formula.writes)
    if isinstance(step.problem, NormProblem):
        return _among(access for access in step.accesses if access.operand.shape == step.problem.shape)
    return []


def _among(accesses: Iterable[Access]) -> list[Access]:
    return [access for access in accesses if access.operand.size > 1 and access.is_injective]


def _innermost_stride(change: _Change) -> int:
    steps = zip(change.view.operand.shape, change.strides, change.view.operand.strides, strict=True)
    return next(old for size, new, old in steps if size > 1 and new == 1)
