"""Strided layouts: where the elements of a view lie, and the fewest axes that walk several views together."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from clgen.errors import ProblemError
from clgen.ir.dtypes import DType
from clgen.ir.symbolic import opaque, smallest

Shape = tuple[int, ...]
Array = np.ndarray[Any, Any]

ALIGNMENT = 16  # bytes in the widest load that GPUs have


def dense_strides(shape: Sequence[int], order: Sequence[int] | None = None) -> Shape:
    """Strides without gaps. `order` lists the dimensions from the outermost to the innermost."""
    strides, step = [0] * len(shape), 1
    for dimension in reversed(range(len(shape)) if order is None else order):
        strides[dimension] = step
        step *= max(shape[dimension], 1)
    return tuple(strides)


def span_of(shape: Sequence[int], strides: Sequence[int]) -> int:
    """The number of elements from a view's first to its last, gaps included."""
    if 0 in shape:
        return 0
    return 1 + sum((size - 1) * stride for size, stride in zip(shape, strides, strict=True))


def broadcast_shape(*shapes: Sequence[int]) -> Shape:
    """numpy's own stops at 32 dimensions. The message is torch's."""
    result: list[int] = []
    for shape in shapes:
        result = [1] * (len(shape) - len(result)) + result
        for dim in range(-1, -len(shape) - 1, -1):
            if result[dim] == 1:
                result[dim] = shape[dim]
            elif shape[dim] not in (1, result[dim]):
                raise ProblemError(
                    f"The size of tensor a ({result[dim]}) must match the size of tensor b ({shape[dim]}) "
                    f"at non-singleton dimension {len(result) + dim}"
                )
    return tuple(result)


def reduced_shape(shape: Sequence[int], dimensions: Sequence[int]) -> Shape:
    return tuple(1 if dimension in dimensions else size for dimension, size in enumerate(shape))


def related_shape(shape: Shape, sizes: Sequence[int], order: Sequence[int] | None = None) -> Shape:
    """The dimensions above size 1 get `sizes`, from the innermost in `order` on. All others have size 1."""
    long = [dimension for dimension in (range(len(shape)) if order is None else order) if shape[dimension] > 1]
    chosen = dict(zip(reversed(long), sizes, strict=False))
    return tuple(chosen.get(dimension, 1) for dimension in range(len(shape)))


def fitted_shape(shape: Shape, whole: Shape) -> Shape:
    """The shape that broadcasts to `whole` along the dimensions that `shape` broadcasts along."""
    return tuple(new if old > 1 else 1 for old, new in zip(shape, whole[len(whole) - len(shape) :], strict=True))


@dataclass(frozen=True)
class Operand:
    """A view, without its address. Strides count elements. `aligned` promises an address that 16 bytes divide."""

    dtype: DType
    shape: Shape
    strides: Shape
    aligned: bool = True

    def __post_init__(self) -> None:
        if len(self.shape) != len(self.strides):
            raise ProblemError(f"shape {self.shape} and strides {self.strides} differ in length")
        for number in self.shape + self.strides:
            if number < 0:
                raise ProblemError(f"shape {self.shape} and strides {self.strides} must not be negative")

    @classmethod
    def dense(cls, dtype: DType, shape: Sequence[int], order: Sequence[int] | None = None) -> "Operand":
        return cls(dtype, tuple(shape), dense_strides(shape, order))

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def span(self) -> int:
        return span_of(self.shape, self.strides)

    @property
    def bytes(self) -> int:
        """The bytes that reading every distinct element moves."""
        return smallest(self.size, self.span) * self.dtype.itemsize

    @property
    def order(self) -> Shape:
        """The dimensions from the outermost in memory to the innermost."""
        return tuple(sorted(range(len(self.shape)), key=lambda dimension: -self.strides[dimension]))

    def broadcast_to(self, shape: Sequence[int]) -> "Operand":
        if self.shape == tuple(shape) and 1 not in shape:
            return self
        added = len(shape) - len(self.shape)
        if added < 0 or any(own not in (1, wanted) for own, wanted in zip(self.shape, shape[added:], strict=True)):
            raise ProblemError(f"shape {self.shape} does not broadcast to {tuple(shape)}")
        kept = (0 if size == 1 else stride for size, stride in zip(self.shape, self.strides, strict=True))
        return Operand(self.dtype, tuple(shape), (0,) * added + tuple(kept), self.aligned)

    def permute(self, order: Sequence[int]) -> "Operand":
        shape, strides = (tuple(values[dimension] for dimension in order) for values in (self.shape, self.strides))
        return replace(self, shape=shape, strides=strides)

    def resized(self, shape: Sequence[int], aligned: bool = True) -> "Operand":
        """An operand of another shape that lies in memory in the same order, and is broadcast the same way."""
        stored = [size if stride else 1 for size, stride in zip(shape, self.strides, strict=True)]
        strides = (new if old else 0 for new, old in zip(dense_strides(stored, self.order), self.strides, strict=True))
        return Operand(self.dtype, tuple(shape), tuple(strides), aligned)

    def view(self, storage: Array) -> Array:
        """This view of a flat host array that starts at the view's first element."""
        strides = [stride * storage.itemsize for stride in self.strides]
        return np.ndarray(self.shape, storage.dtype, storage, strides=strides if self.size else None)


@dataclass(frozen=True)
class Axis:
    """One loop over several named views at once. A view that `strides` leaves out does not move along it."""

    size: int
    strides: Mapping[str, int]

    def stride(self, name: str) -> int:
        return self.strides.get(name, 0)

    def in_steps_of(self, width: int) -> "Axis":
        """The axis of whole vectors of `width` elements."""
        return Axis(self.size // width, {name: stride * width for name, stride in self.strides.items()})


def axes_of(shape: Sequence[int], strides: Mapping[str, Sequence[int]]) -> list[Axis]:
    """An axis for each dimension, given each view's strides."""
    return [Axis(size, {name: steps[at] for name, steps in strides.items()}) for at, size in enumerate(shape)]


def merge_axes(axes: Iterable[Axis], order_by: str | None = None) -> list[Axis]:
    """The same walk in the fewest axes, and at least one. With `order_by`, in that view's memory order."""
    kept = [axis for axis in axes if axis.size != 1]
    if any(axis.size == 0 for axis in kept):
        return [Axis(0, {})]
    if order_by is not None:
        kept.sort(key=lambda axis: -abs(axis.stride(order_by)))
    merged: list[Axis] = []
    for axis in kept:
        outer = merged[-1] if merged else None
        if outer and all(
            outer.stride(name) == axis.stride(name) * axis.size for name in {*outer.strides, *axis.strides}
        ):
            merged[-1] = Axis(outer.size * axis.size, axis.strides)
        else:
            merged.append(axis)
    return merged or [Axis(1, {})]


def count(axes: Iterable[Axis]) -> int:
    return math.prod(axis.size for axis in axes)


@opaque
def dividing_width(limit: int, *values: int) -> int:
    """The largest power of two up to `limit`, itself a power of two, that divides all the values."""
    return math.gcd(limit, *values)


def ceil_div(numerator: int, denominator: int) -> int:
    return -(-numerator // denominator)


def round_up(value: int, step: int) -> int:
    return ceil_div(value, step) * step


def next_power_of_two(value: int) -> int:
    return 1 << max(value - 1, 0).bit_length()


def previous_power_of_two(value: int) -> int:
    """The largest that is at most `value`, which must be positive."""
    return 1 << value.bit_length() - 1
