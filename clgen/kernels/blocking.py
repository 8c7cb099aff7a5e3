"""The order of a walk that transposes: in blocks, so that neighbouring work-items share cache lines on both sides."""

from collections.abc import Iterable, Sequence

from clgen.ir.layout import Axis
from clgen.ir.symbolic import opaque


def crossing_axis(axes: Sequence[Axis], views: Iterable[str]) -> int | None:
    """The outer axis along which a view is contiguous that the last axis strides through.

    A view that is broadcast does not count: it is small, and stays in the cache.
    """
    *outer, inner = axes
    for view in views:
        if inner.stride(view) > 1 and all(axis.stride(view) for axis in outer):
            for index, axis in enumerate(outer):
                if axis.stride(view) == 1:
                    return index
    return None


def in_blocks(axes: Sequence[Axis], crossing: int, length: int) -> list[Axis]:
    """The same positions: about `length` along the last axis, then along the crossing one, then the next block."""
    *outer, inner = axes
    across, length = outer.pop(crossing), _dividing_length(inner.size, length)
    return [*outer, inner.in_steps_of(length), across, Axis(length, inner.strides)]


@opaque
def _dividing_length(size: int, wanted: int) -> int:
    """Blocks are whole, so a size with no divisor near the wanted one stays in one piece."""
    return next((length for length in range(wanted, 4 * wanted + 1) if size % length == 0), size)
