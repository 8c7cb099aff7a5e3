"""Numbers whose values are known only when a plan runs.

A signature holds a number's type and its class: the landmark that it equals, or the two that it lies between. The
landmarks are the values at which operators begin to refuse a number, or get a kernel of their own. So a warm call
raises what a cold one would, with no check of its own.
"""

import math
from bisect import bisect
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import Any

import torch

from clgen.runtime.commands import Computed

NUMBERS = frozenset((bool, int, float, complex))

_MAGNITUDES = (
    *(0.5, 1, 2, math.inf),
    *(2**bits - less for bits in (7, 8, 15, 16, 31, 32, 63, 64) for less in (0, 1)),
    *(torch.finfo(dtype).max for dtype in (torch.float16, torch.bfloat16, torch.float32)),
    *(torch.finfo(dtype).max for dtype in (torch.float8_e4m3fn, torch.float8_e4m3fnuz, torch.float8_e5m2)),
)
_LANDMARKS = sorted({0, 3, *_MAGNITUDES, *(-magnitude for magnitude in _MAGNITUDES)})
_AT_LANDMARK = {landmark: -1 - at for at, landmark in enumerate(_LANDMARKS)}


def class_of(number: Any) -> Hashable:
    """NaN comes after infinity."""
    if type(number) is complex:
        return class_of(number.real), class_of(number.imag)
    return _AT_LANDMARK.get(number) or bisect(_LANDMARKS, number)


def bounds_of(number: Any) -> tuple[Any, Any] | None:
    """The lowest and the highest real number of its class, if there is more than one."""
    if type(number) not in (int, float) or number in _AT_LANDMARK or math.isnan(number):
        return None
    at = bisect(_LANDMARKS, number)
    below, above = _LANDMARKS[at - 1 : at + 1]
    if type(number) is int:
        return math.floor(max(below, -(2**64))) + 1, math.ceil(min(above, 2**64)) - 1
    return math.nextafter(below, math.inf), math.nextafter(above, -math.inf)


@dataclass(frozen=True, eq=False)
class Scalar:
    """A planner's view of a run-time number. A plan may depend on the type and class of `example`, not on its value."""

    source: Any  # a Variable or a Computed
    example: Any = None  # the value in the call that is being planned, unless it is computed
    dtype: torch.dtype | None = None  # set when the number came as a 0-dim CPU tensor

    def __bool__(self) -> bool:
        raise TypeError("a run-time scalar has no value while planning; use computed() or plan.check()")


def source_of(value: Any) -> Any:
    return value.source if isinstance(value, Scalar) else value


def example_of(value: Any) -> Any:
    return value.example if isinstance(value, Scalar) else value


def computed(function: Callable[..., Any], *values: Any) -> Scalar:
    """`function` of run-time scalars and constants, evaluated at each call."""
    return Scalar(Computed(function, tuple(map(source_of, values))))
