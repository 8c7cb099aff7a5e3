"""Numbers whose values are known only when a plan runs."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import torch

NUMBERS = frozenset((bool, int, float, complex))
Reader = Callable[[Sequence[Any]], Any]


@dataclass(frozen=True, eq=False)
class Scalar:
    """A planner's view of a run-time number. Nothing that a plan keeps may depend on `example`'s value."""

    read: Reader  # picks or computes the value from a call's numbers
    example: Any = None  # the value in the call that is being planned; its type holds for all calls
    dtype: torch.dtype | None = None  # set when the number came as a 0-dim CPU tensor

    def __bool__(self) -> bool:
        raise TypeError("a run-time scalar has no value while planning; use computed() or plan.check()")


def reader(value: Any) -> Reader:
    return value.read if isinstance(value, Scalar) else lambda numbers: value


def computed(function: Callable[..., Any], *values: Any) -> Scalar:
    """`function` of run-time scalars and constants, evaluated at each call."""
    readers = [reader(value) for value in values]
    if len(readers) == 1:
        (only,) = readers
        return Scalar(lambda numbers: function(only(numbers)))
    return Scalar(lambda numbers: function(*[read(numbers) for read in readers]))
