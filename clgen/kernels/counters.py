"""Counters: views without memory, whose strides are weights and whose value at an element is its offset."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from clgen.errors import ProblemError
from clgen.ir.layout import Shape


def check(counters: Sequence[Shape], shape: Shape) -> None:
    if any(len(weights) != len(shape) for weights in counters):
        raise ProblemError(f"a counter needs a weight for each of the {len(shape)} dimensions")


def strides(counters: Sequence[Shape]) -> dict[str, Shape]:
    """By the names of the leaves that read them."""
    return {f"counter{index}": weights for index, weights in enumerate(counters)}


def coordinate_strides(shape: Shape, rank: int) -> dict[str, Shape]:
    """For the last `rank` dimensions: the counter `along1` is the coordinate in the last, and so on."""
    return {f"along{-at}": tuple(int(at == other) for other in range(-len(shape), 0)) for at in range(-rank, 0)}


def reaches(counters: Sequence[Shape], shape: Shape) -> list[int]:
    """A bound on the magnitude of each, which the kernel's index type must hold."""
    return [sum(abs(weight) * size for weight, size in zip(weights, shape, strict=True)) for weights in counters]


def leaves(counters: Sequence[Shape], shape: Shape) -> dict[str, Any]:
    """For references: their values, which extend only along the dimensions that have a weight."""
    values = {}
    for name, weights in strides(counters).items():
        sizes = [size if weight else 1 for size, weight in zip(shape, weights, strict=True)]
        coordinates = np.indices(sizes, sparse=True)
        values[name] = sum(weight * along for weight, along in zip(weights, coordinates, strict=True))
    return values
