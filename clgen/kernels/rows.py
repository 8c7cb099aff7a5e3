"""Operands seen as rows along one dimension, which is how scans and sorts see them."""

from collections.abc import Mapping

from clgen.errors import ProblemError
from clgen.ir.layout import Axis, Operand, Shape, axes_of, merge_axes, related_shape


def check_dimension(shape: Shape, dimension: int) -> None:
    if not 0 <= dimension < len(shape):
        raise ProblemError(f"shape {shape} has no dimension {dimension}")


def with_length(shape: Shape, dimension: int, length: int) -> Shape:
    return (*shape[:dimension], length, *shape[dimension + 1 :])


def row_axes(operands: Mapping[str, Operand], dimension: int) -> tuple[list[Axis], Axis]:
    """The axes that lead from row to row, in the first operand's memory order, and the one along its rows."""
    lead = next(iter(operands))
    axes = axes_of(operands[lead].shape, {name: operand.strides for name, operand in operands.items()})
    along = axes.pop(dimension)
    return merge_axes(axes, order_by=lead), along


def related_shapes(shape: Shape, dimension: int) -> list[tuple[Shape, bool]]:
    """Small shapes of the same rank, and whether each is aligned: short, middling and long rows."""
    others = with_length(shape, dimension, 1)
    cases = [(5, (131, 3), False), (1, (3,), True), (300, (7, 2), False), (33004, (2,), True)]
    return [(with_length(related_shape(others, sizes), dimension, length), aligned) for length, sizes, aligned in cases]
