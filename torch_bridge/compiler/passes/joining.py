"""Joins element-wise steps to products, convolutions, norms and reductions, as epilogues and prologues."""

from dataclasses import replace

from clgen.ir.expressions import element, substitute, walk
from clgen.kernels.reduce import ReduceProblem
from torch_bridge.compiler.passes import inlining
from torch_bridge.compiler.passes.anchors import Anchor, anchor_of
from torch_bridge.compiler.passes.formulas import Formula, formula_of
from torch_bridge.compiler.steps import Schedule, Step, any_overlap


def part_outputs(schedule: Schedule) -> None:
    """Takes from a step the result that a reduction can compute from another of them, such as a residual's squares.

    That result then needs no memory, and what is left of the step may become an epilogue.
    """
    for step in schedule:
        if not (formula := formula_of(step)) or formula.draws or len(formula.writes) != 2:
            continue
        for kept, parted in (0, 1), (1, 0):
            source, target = formula.writes[kept], formula.writes[parted]
            users = [user for user in schedule.users(target.buffer) if user is not step]
            if target.buffer in schedule.visible or len(users) != 1 or not isinstance(users[0].problem, ReduceProblem):
                continue
            stored = {formula.stored(kept): element(len(formula.reads), source.operand.dtype)}
            roots = tuple(substitute(formula.roots, stored))
            rest = replace(formula, roots=roots, reads=(*formula.reads, source)).keeping([parted])
            if rest.reads == (source,) and source not in formula.reads and source.buffer is not target.buffer:
                schedule.replace([step], rest.as_step(()), step.position)
                schedule.insert_before(formula.keeping([kept]).as_step(step.origins), step.position)
                break


def add_epilogues(schedule: Schedule) -> None:
    for consumer in schedule:
        if not (formula := formula_of(consumer)):
            continue
        for producer in schedule.producers(formula.reads, consumer):
            if (anchor := anchor_of(producer)) and _add_epilogue(schedule, anchor, consumer, formula):
                break


def add_prologues(schedule: Schedule) -> None:
    for step in schedule:
        joined: Step | None = step
        while joined:
            joined = _add_prologue(schedule, joined, only_cheap=False)


def add_cheap_prologues(schedule: Schedule) -> None:
    """A cast to a wider dtype moves fewer bytes as its reader's prologue than as its writer's epilogue."""
    for step in schedule:
        _add_prologue(schedule, step, only_cheap=True)


def _add_epilogue(schedule: Schedule, anchor: Anchor, consumer: Step, formula: Formula) -> bool:
    producer, base, first = anchor.step, anchor.formula, anchor.prologue_count
    moves, links = set(), {}
    for read, view in enumerate(formula.reads):
        for write, own in enumerate(base.writes):
            if view.buffer is own.buffer and schedule.producer(view.buffer, consumer) is producer:
                is_all = formula.size == own.without_repeats().operand.size  # a reduction's outputs are broadcast
                moves.add(formula.followed(own, view) if is_all else None)
                links[read] = base.stored(write, first)
    index_map = moves.pop() if len(moves) == 1 else None
    if not index_map or index_map.is_split or not (moved := formula.moved(index_map)):
        return False
    if any(producer.is_writer_of(view.buffer) for read, view in enumerate(formula.reads) if read not in links):
        return False
    both, count = moved.after(base, links), len(base.writes)
    needed = [at for at, write in enumerate(base.writes) if schedule.is_needed(write.buffer, (producer, consumer))]
    written = [*range(count, len(both.writes)), *needed]
    position = schedule.meeting_place(producer, consumer)
    joined = anchor.rebuilt(both.keeping(written, first)) if position is not None else None
    if position is None or joined is None or not _is_free_of_races(joined, consumer):
        return False
    schedule.replace([producer, consumer], replace(joined, origins=producer.origins + consumer.origins), position)
    return True


def _add_prologue(schedule: Schedule, step: Step, only_cheap: bool) -> Step | None:
    anchor = anchor_of(step)
    if not anchor or not anchor.prologue_count:
        return None
    base, count = anchor.formula, anchor.prologue_count
    read = [base.reads[node.value] for node in walk(base.roots[:count]) if node.operator == "element"]
    for producer in dict.fromkeys(schedule.producer(view.buffer, step) for view in read):
        if not producer or not (source := formula_of(producer)) or not inlining.can_repeat(schedule, producer, step):
            continue
        if only_cheap and not _widens(source):
            continue
        for _, both in inlining.inlinings(schedule, producer, source, step, base):
            own = replace(both, roots=both.roots[len(source.roots) :], writes=both.writes[len(source.writes) :])
            joined = anchor.rebuilt(own.keeping(range(len(own.writes)), count))
            if joined and not any_overlap(joined.writes, producer.reads):
                joined = schedule.replace(
                    [step], replace(joined, origins=producer.origins + step.origins), step.position
                )
                inlining.drop_if_unused(schedule, producer)
                return joined
    return None


def _widens(source: Formula) -> bool:
    return sum(read.operand.bytes for read in source.reads) < source.writes[0].operand.bytes


def _is_free_of_races(joined: Step, consumer: Step) -> bool:
    """These kernels read an operand many times, or in several launches, so nothing may change under them."""
    is_apart = sum(consumer.is_writer_of(write.buffer) for write in joined.writes) == len(consumer.writes)
    return is_apart and not any_overlap(consumer.writes, joined.reads)
