"""Keys and values that are copies with each head repeated are read in the originals, by the heads that share them."""

from dataclasses import replace

from clgen.kernels.attention import AttentionProblem
from clgen.kernels.gemm import GemmProblem
from torch_bridge.compiler.passes import inlining
from torch_bridge.compiler.passes.formulas import formula_of
from torch_bridge.compiler.steps import Access, Schedule, Step


def share(schedule: Schedule) -> None:
    for step in schedule:
        if shared := _in_attention(schedule, step) or _in_a_product(schedule, step):
            copies = schedule.producers((read for read in step.reads if read not in shared.reads), step)
            schedule.replace([step], shared, step.position)
            for copy in copies:
                inlining.drop_if_unused(schedule, copy)


def _in_attention(schedule: Schedule, step: Step) -> Step | None:
    if not isinstance(step.problem, AttentionProblem):
        return None
    key, value = (_before_repeating(schedule, step, each, 1) for each in step.reads[1:3])
    if not key or not value or key.operand.shape[1] != value.operand.shape[1]:
        return None
    problem = replace(step.problem, key=key.operand, value=value.operand)
    return replace(step, problem=problem, reads=(step.reads[0], key, value, *step.reads[3:]))


def _in_a_product(schedule: Schedule, step: Step) -> Step | None:
    """Attention that is spelled out. The matrices that share a right factor become the rows of one."""
    problem = step.problem
    if type(problem) is not GemmProblem or problem.prologues or problem.extras:
        return None
    shapes = [access.operand.shape for access in step.accesses]
    if any(len(shape) != 3 or shape[0] != shapes[0][0] or 0 in shape for shape in shapes):
        return None
    if not (right := _before_repeating(schedule, step, step.reads[1], 0)):
        return None
    left, output = (_as_rows(each, right.operand.shape[0]) for each in (step.reads[0], step.writes[0]))
    if not left or not output:
        return None
    problem = replace(problem, left=left.operand, right=right.operand, output=output.operand)
    return replace(step, problem=problem, reads=(left, right), writes=(output,))


def _as_rows(matrices: Access, count: int) -> Access | None:
    (batch, rows, columns), (batch_stride, row_stride, column_stride) = matrices.operand.shape, matrices.operand.strides
    row_stride, sharing = row_stride if rows > 1 else batch_stride, batch // count
    if batch_stride != rows * row_stride:
        return None
    return matrices.viewed((count, sharing * rows, columns), (sharing * batch_stride, row_stride, column_stride))


def _before_repeating(schedule: Schedule, reader: Step, view: Access, dimension: int) -> Access | None:
    """The view's distinct slices in the source of the copy that made it, if runs of neighbouring ones are equal."""
    producer = schedule.producer(view.buffer, reader)
    if not producer or not (copy := formula_of(producer)) or not copy.is_copy:
        return None
    if not inlining.can_repeat(schedule, producer, reader):
        return None
    if not (index_map := copy.followed(view, copy.writes[0])) or not (moved := copy.moved(index_map)):
        return None
    source, parts = moved.reads[copy.roots[0].value], index_map.splits[dimension]
    if len(parts) > 2 or len(index_map.shape) - len(parts) >= len(index_map.splits):
        return None
    shape, strides, repeated = list(source.operand.shape), list(source.operand.strides), dimension + len(parts) - 1
    if shape[repeated] == 1 or strides[repeated]:
        return None
    shape[repeated] = 1
    if len(parts) == 2:
        del shape[repeated], strides[repeated]
    if any(old == 1 != new and size > 1 for size, old, new in zip(shape, view.operand.strides, strides, strict=True)):
        return None  # the copy is what makes the loads coalesce
    return source.viewed(tuple(shape), tuple(strides))
