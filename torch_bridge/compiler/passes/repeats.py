"""Common subexpressions: drops the small element-wise steps that repeat earlier ones, as each layer's mask may."""

from collections.abc import Hashable

from torch_bridge.compiler.passes.formulas import formula_of
from torch_bridge.compiler.steps import Schedule, Step

_LARGEST = 2**24  # bytes, which then stay alive until the last use


def drop(schedule: Schedule) -> None:
    seen: dict[Hashable, Step] = {}
    for step in schedule:
        if not formula_of(step) or not _owns_its_results(schedule, step):
            continue
        key = step.problem, step.reads, repr(step.scalars)  # repr tells -0.0 from 0.0
        earlier = seen.get(key)
        if not earlier or not schedule.is_free(step.reads, (), earlier.position, step.position):
            seen[key] = step
            continue
        schedule.remove(step)
        for own, kept in zip(step.writes, earlier.writes, strict=True):
            for user in schedule.users(own.buffer):
                schedule.replace([user], user.moved(own.buffer, kept), user.position)


def _owns_its_results(schedule: Schedule, step: Step) -> bool:
    """Whether they are small temporaries that no other step writes."""
    return sum(write.buffer.nbytes for write in step.writes) <= _LARGEST and all(
        write.is_whole
        and write.buffer not in schedule.visible
        and not step.is_reader_of(write.buffer)
        and not any(user.is_writer_of(write.buffer) for user in schedule.users(write.buffer) if user is not step)
        for write in step.writes
    )
