"""Drops work whose results nobody reads, and copies that only move a result to where it could have been written."""

from torch_bridge.compiler.passes.formulas import formula_of
from torch_bridge.compiler.steps import Access, Schedule, Step


def drop_dead(schedule: Schedule) -> None:
    live = set(schedule.visible)
    for step in reversed(list(schedule)):
        wanted = [index for index, write in enumerate(step.writes) if write.buffer in live and write.operand.size]
        if not wanted:
            schedule.remove(step)
            continue
        if not (formula := formula_of(step)):
            live.update(access.buffer for access in step.accesses)
            continue
        if len(wanted) < len(step.writes):
            step = schedule.replace([step], formula.keeping(wanted).as_step(step.origins), step.position)
        live.difference_update(write.buffer for write in step.writes if write.is_whole)
        live.update(read.buffer for read in step.reads)


def drop_copies(schedule: Schedule) -> None:
    """This is what turns a functional graph's updates of its inputs back into updates in place."""
    for step in schedule:
        formula = formula_of(step)
        if not formula or not formula.is_copy or len(formula.reads) != 1:
            continue
        source, target = formula.reads[0], formula.writes[0]
        if source == target:
            schedule.remove(step)
        elif source.operand == target.operand and source.buffer is not target.buffer and source.is_dense:
            _write_to_target(schedule, step, source, target) or _read_from_source(schedule, step, source, target)


def _write_to_target(schedule: Schedule, copy: Step, source: Access, target: Access) -> bool:
    """Lets the steps that make and use the source have the target's memory."""
    if source.buffer in schedule.visible or not source.is_whole or not target.operand.aligned:
        return False
    users = [step for step in schedule.users(source.buffer) if step is not copy]
    if not users:
        return False
    first, end = users[0], max(users[-1].position, copy.position)
    if any(step.position > copy.position and step.is_writer_of(source.buffer) for step in users):
        return False
    for other in schedule.users(target.buffer):
        if other is copy or not first.position <= other.position <= end:
            continue
        if other.position > copy.position:
            if other.is_writer_of(target.buffer):
                return False
        elif other is not first or not _works_in_place(first.moved(source.buffer, target)):
            return False
    schedule.remove(copy)
    for step in users:
        moved = schedule.replace([step], step.moved(source.buffer, target), step.position)
        if (formula := formula_of(moved)) and formula.is_copy and formula.reads == formula.writes:
            schedule.remove(moved)
    return True


def _read_from_source(schedule: Schedule, copy: Step, source: Access, target: Access) -> bool:
    """Lets the steps that read the copy read the original."""
    if target.buffer in schedule.visible or not target.is_whole or not source.operand.aligned:
        return False
    users = [step for step in schedule.users(target.buffer) if step is not copy]
    if not users or any(step.position < copy.position or step.is_writer_of(target.buffer) for step in users):
        return False
    if not schedule.is_free([source], (), copy.position, users[-1].position + 1):
        return False
    schedule.remove(copy)
    for step in users:
        schedule.replace([step], step.moved(target.buffer, source), step.position)
    return True


def _works_in_place(step: Step) -> bool:
    formula = formula_of(step)
    return formula is not None and formula.is_free_of_races
