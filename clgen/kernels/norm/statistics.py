"""What is gathered along a row.

A statistic is exact, in one or two passes, over values that lie in registers: a whole row, or a chunk of it.
The states of chunks merge, so that a long row is read from memory only once.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass

from clgen.ir.expressions import Expression, apply, where
from clgen.kernels.norm.terms import named

Values = Sequence[Expression]


@dataclass(frozen=True)
class Total:
    """The sum, or the largest, of `term` over the values at hand. Later passes read it as `value`."""

    name: str
    term: Expression
    is_largest: bool = False

    @property
    def value(self) -> Expression:
        return named(self.name, self.term.dtype)

    @property
    def neutral(self) -> float:
        return -math.inf if self.is_largest else 0.0

    def joined(self, other: Expression) -> Expression:
        return _larger(self.value, other) if self.is_largest else self.value + other


class Statistic(ABC):
    passes: Sequence[Sequence[Total]]
    from_totals: Values  # the state of `count` values
    empty: Sequence[float]  # the state of none

    @property
    def state(self) -> Values:
        return [named(f"state{index}", part.dtype) for index, part in enumerate(self.from_totals)]

    @abstractmethod
    def merged(self, other: Values) -> Values:
        """The state of the values of both `state` and `other`."""


class Sums(Statistic):
    def __init__(self, *terms: Expression) -> None:
        totals = [Total(f"total{index}", term) for index, term in enumerate(terms)]
        self.passes, self.from_totals, self.empty = [totals], [total.value for total in totals], [0.0] * len(terms)

    def merged(self, other: Values) -> Values:
        return [own + added for own, added in zip(self.state, other, strict=True)]


class Moments(Statistic):
    """The count, the mean, and the sum of squared deviations from it.

    The mean is kept in two parts, a rough one and a correction, since at 1e4 a float32 resolves only 1e-3.
    """

    def __init__(self, value: Expression) -> None:
        count, total = named("count", value.dtype), Total("total", value)
        rough = total.value * (1 / count)
        residue, squares = Total("residue", value - rough), Total("squares", (value - rough) * (value - rough))
        correction = residue.value * (1 / count)
        self.passes, self.empty = [[total], [residue, squares]], [0.0] * 4
        self.from_totals = [count, rough, correction, apply("maximum", squares.value - residue.value * correction, 0)]

    def merged(self, other: Values) -> Values:
        count, rough, correction, squares = self.state
        other_count, other_rough, other_correction, other_squares = other
        rough = where(count.equals(0), other_rough, rough)
        gap = (other_rough - rough) + (other_correction - correction)
        shift = gap * (other_count / apply("maximum", count + other_count, 1))
        return [count + other_count, rough, correction + shift, squares + other_squares + shift * count * gap]


class Exponentials(Statistic):
    """The largest value, and the sum of the exponentials of the differences from it. A NaN spoils the sum."""

    def __init__(self, value: Expression) -> None:
        peak = Total("peak", value, is_largest=True)
        total = Total("total", apply("exp", value - self.origin(peak.value)))
        self.passes, self.from_totals, self.empty = [[peak], [total]], [peak.value, total.value], [-math.inf, 0.0]

    @staticmethod
    def origin(peak: Expression) -> Expression:
        """What to subtract. Values that are all -inf must sum to zero: the rest of their row may be finite."""
        return where(peak.equals(-math.inf), 0, peak)

    def merged(self, other: Values) -> Values:
        peak = _larger(self.state[0], other[0])
        own, added = (total * apply("exp", top - self.origin(peak)) for top, total in (self.state, other))
        return [peak, own + added]


def _larger(kept: Expression, other: Expression) -> Expression:
    return where(other > kept, other, kept)
