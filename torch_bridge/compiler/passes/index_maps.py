"""Follows a view of a buffer back to the elements of the step that has another view of it."""

from collections.abc import Sequence
from dataclasses import dataclass

from clgen.ir.layout import Axis, Shape, axes_of, ceil_div, merge_axes
from torch_bridge.compiler.steps import Access


@dataclass(frozen=True)
class IndexMap:
    """The companions of one view, as seen from the other's shape. Its dimensions may have to be split for that."""

    splits: tuple[Shape, ...]  # for each dimension: the sizes of its parts, the outermost first
    strides: tuple[Shape, ...]  # for each companion: along all the parts
    offsets: tuple[int, ...]  # for each companion: in elements

    @property
    def shape(self) -> Shape:
        return tuple(size for parts in self.splits for size in parts)

    @property
    def is_split(self) -> bool:
        return any(len(parts) > 1 for parts in self.splits)

    def split(self, strides: Shape) -> Shape:
        """Strides along the dimensions, as strides along their parts."""
        result = []
        for parts, stride in zip(reversed(self.splits), reversed(strides), strict=True):
            for size in reversed(parts):
                result.append(stride)
                stride *= size
        return tuple(reversed(result))

    def split_view(self, access: Access) -> Access:
        return access.viewed(self.shape, self.split(access.operand.strides))


def follow(view: Access, target: Access, companions: Sequence[Shape]) -> IndexMap | None:
    """Finds each element of `view` in `target`, beside which walk companions with the given strides.

    None unless all are found, and by a rule that strides can express.
    """
    start, misfit = divmod(view.offset - target.offset, target.operand.dtype.itemsize)
    if view.operand.dtype is not target.operand.dtype or misfit or start < 0 or not target.is_injective:
        return None
    if not view.operand.size or not target.operand.size:
        return None
    names = [str(index) for index in range(len(companions))]
    strides = dict(zip(names, companions, strict=True)) | {"target": target.operand.strides}
    axes = [axis for axis in merge_axes(axes_of(target.operand.shape, strides), "target") if axis.size > 1]
    first = []
    for axis in axes:
        coordinate, start = divmod(start, axis.stride("target"))
        first.append(coordinate)
    last, dimensions = first.copy(), []
    for size, stride in zip(view.operand.shape, view.operand.strides, strict=True):
        if (parts := _parts(size, stride, axes, names, last)) is None:
            return None
        dimensions.append(parts)
    if start or any(coordinate >= axis.size for coordinate, axis in zip(last, axes, strict=True)):
        return None
    return IndexMap(
        tuple(tuple(part.size for part in parts) for parts in dimensions),
        tuple(tuple(part.stride(name) for parts in dimensions for part in parts) for name in names),
        tuple(sum(at * axis.stride(name) for at, axis in zip(first, axes, strict=True)) for name in names),
    )


def _parts(size: int, stride: int, axes: Sequence[Axis], names: Sequence[str], last: list[int]) -> list[Axis] | None:
    """One dimension in parts that each move along a single axis. Adds how far they move to the `last` coordinates."""
    if size == 1 or not stride:
        return [Axis(size, {})]
    parts: list[Axis] = []
    while size > 1:
        index = next((index for index, axis in enumerate(axes) if axis.stride("target") <= stride), None)
        if index is None:
            return None
        step, misfit = divmod(stride, axes[index].stride("target"))
        length = min(size, ceil_div(axes[index].size, step))
        if misfit or length < 2 or size % length:
            return None
        last[index] += step * (length - 1)
        parts.insert(0, Axis(length, {name: step * axes[index].stride(name) for name in names}))
        size, stride = size // length, stride * length
    return parts
