"""The same positions, regrouped: a dimension in parts, the axes that some views need, and runs over several axes."""

import math
from collections.abc import Iterable, Sequence

from clgen.ir.layout import Axis, dense_strides, dividing_width, merge_axes


def refined(parts: Sequence[Axis], whole: Axis) -> list[Axis]:
    """The parts of one dimension, along which the views of `whole` now move too."""
    steps = dense_strides([part.size for part in parts])
    return [
        Axis(part.size, {**part.strides, **{name: stride * step for name, stride in whole.strides.items()}})
        for part, step in zip(parts, steps, strict=True)
    ]


def as_seen_by(views: Iterable[str], axes: Iterable[Axis], order_by: str | None = None) -> list[Axis]:
    """The same positions in the fewest axes that these views need. Other views may keep more axes apart."""
    names = list(views)
    return merge_axes((Axis(axis.size, {name: axis.stride(name) for name in names}) for axis in axes), order_by)


def split_runs(axes: Sequence[Axis], limit: int) -> tuple[list[Axis], list[Axis]]:
    """The axes from one run to the next, and those within the longest run of up to `limit`, a power of two."""
    between, within = list(axes), list[Axis]()
    while between and limit > 1:
        axis = between.pop()
        taken = int(dividing_width(limit, axis.size))
        within.insert(0, Axis(taken, axis.strides))
        limit //= taken
        if taken != axis.size:
            between.append(axis.in_steps_of(taken))
            break
    return between or [Axis(1, {})], within


def run_width(axes: Sequence[Axis], limit: int) -> int:
    return math.prod(axis.size for axis in split_runs(axes, limit)[1])
