"""Attention whose keys and values are copies with each head repeated reads the originals, as grouped queries."""

from dataclasses import replace

from clgen.kernels.attention import AttentionProblem
from torch_bridge.compiler.passes import pointwise
from torch_bridge.compiler.passes.formulas import formula_of
from torch_bridge.compiler.steps import Access, Schedule, Step


def share(schedule: Schedule) -> None:
    for step in schedule:
        if not isinstance(step.problem, AttentionProblem):
            continue
        query, *repeated = step.reads[:3]
        key, value = (_before_repeating(schedule, step, each) for each in repeated)
        if key and value and key.operand.shape[1] == value.operand.shape[1]:
            problem = replace(step.problem, key=key.operand, value=value.operand)
            copies = schedule.producers(repeated, step)
            shared = replace(step, problem=problem, reads=(query, key, value, *step.reads[3:]))
            schedule.replace([step], shared, step.position)
            for copy in copies:
                pointwise.drop_if_unused(schedule, copy)


def _before_repeating(schedule: Schedule, attention: Step, view: Access) -> Access | None:
    """The view's distinct heads in the source of the copy that made it, if neighbouring heads are equal."""
    producer = schedule.producer(view.buffer, attention)
    if not producer or not (copy := formula_of(producer)) or not copy.is_copy:
        return None
    if not pointwise.can_repeat(schedule, producer, attention):
        return None
    if not (index_map := copy.followed(view, copy.writes[0])) or not (moved := copy.moved(index_map)):
        return None
    source, (batch, heads, positions, features) = moved.reads[copy.roots[0].value], index_map.splits
    if len(batch + positions + features) > 3 or len(heads) > 2 or source.operand.strides[len(heads)]:
        return None
    shape, strides = list(source.operand.shape), list(source.operand.strides)
    if shape[len(heads)] == 1 or (strides[-1] != 1 and shape[-1] > 1):  # the copy is then what makes loads coalesce
        return None
    if len(heads) == 1:
        shape[1] = 1
    else:
        del shape[2], strides[2]
    return source.viewed(tuple(shape), tuple(strides))
