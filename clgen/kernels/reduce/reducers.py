"""What each reduction keeps while it runs, and how two such states combine. The order of combining is free."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

from clgen.errors import ProblemError
from clgen.ir import dtypes
from clgen.ir.dtypes import DType, Number
from clgen.ir.expressions import Expression, accumulated, apply, constant, counter, scalar, where

State = tuple[Expression, ...]


@dataclass(frozen=True)
class Reducer:
    """`single` is the state of one element and `identity` that of none. `finish` takes a state and a divisor."""

    single: State
    identity: tuple[Number, ...]
    combine: Callable[[State, State], State]
    finish: Callable[[State, Expression], State] = lambda state, divisor: state


def _scaled(value: Expression, scale: Callable[[Expression], Expression]) -> Expression:
    """Part by part, because complex arithmetic would turn an infinity times the zero imaginary part into NaN."""
    if value.dtype.kind != "complex":
        return scale(value)
    return apply("complex", scale(apply("real", value)), scale(apply("imaginary", value)))


def _plain(operator: str, value: Expression, identity: Number) -> Reducer:
    return Reducer((value,), (identity,), lambda a, b: (apply(operator, a[0], b[0]),))


def _mean(value: Expression) -> Reducer:
    def finish(state: State, divisor: Expression) -> State:
        return (_scaled(state[0], lambda part: part / divisor),)

    return replace(_plain("add", value, 0), finish=finish)


def _beats(a: Expression, b: Expression, largest: bool) -> Expression:
    """False where either is NaN. Complex numbers are ordered as in numpy, by real and then by imaginary part."""
    if a.dtype.kind != "complex":
        return a > b if largest else a < b
    real, imaginary = ((apply(part, a), apply(part, b)) for part in ("real", "imaginary"))
    ordered = ~apply("isnan", a) & ~apply("isnan", b)
    return ordered & (_beats(*real, largest) | (real[0].equals(real[1]) & _beats(*imaginary, largest)))


def _extreme(value: Expression, largest: bool) -> Reducer:
    def combine(a: State, b: State) -> State:
        return (where(_beats(b[0], a[0], largest) | apply("isnan", b[0]), b[0], a[0]),)

    return Reducer((value,), (value.dtype.limits[not largest],), combine)


def _extreme_with_index(value: Expression, index: Expression, largest: bool) -> Reducer:
    def combine(a: State, b: State) -> State:
        earlier, a_is_nan, b_is_nan = b[1] < a[1], apply("isnan", a[0]), apply("isnan", b[0])
        wins = _beats(b[0], a[0], largest) | (b[0].equals(a[0]) & earlier) | (b_is_nan & (earlier | ~a_is_nan))
        return where(wins, b[0], a[0]), where(wins, b[1], a[1])

    # The identity's index loses every tie, so data that sit at the limit still name a real element.
    identity = value.dtype.limits[not largest], index.dtype.limits[1]
    return Reducer((value, index), identity, combine, lambda state, _: (state[0], state[1].cast(dtypes.int64)))


def _real_dot(a: Expression, b: Expression) -> Expression:
    if a.dtype.kind != "complex":
        return a * b
    return apply("real", a) * apply("real", b) + apply("imaginary", a) * apply("imaginary", b)


def _variance(value: Expression) -> Reducer:
    """Chan's update of (count, mean, residue, squares).

    The residue holds what rounding took from the mean, so a mean far above the deviation costs no digits.
    """

    def combine(a: State, b: State) -> State:
        count = a[0] + b[0]
        share = b[0] / apply("maximum", count, 1)
        gap, residue_gap = b[1] - a[1], b[2] - a[2]
        step = _scaled(gap, lambda part: part * share)
        mean = a[1] + step
        residue = a[2] + _scaled(residue_gap, lambda part: part * share) + (step - (mean - a[1]))
        whole_gap = gap + residue_gap
        # The weight comes first: beside an empty state it is 0, while the gap's square may overflow.
        between = _real_dot(_scaled(whole_gap, lambda part: part * (a[0] * share)), whole_gap)
        return count, mean, residue, a[3] + b[3] + between

    def finish(state: State, divisor: Expression) -> State:
        count, mean, residue, squares = state
        mean = where(apply("isnan", residue), mean, mean + residue)
        return squares / divisor, _scaled(mean, lambda part: where(count > 0, part, float("nan")))

    real = value.dtype.real
    return Reducer((constant(1, real), value, constant(0, value.dtype), constant(0, real)), (0,) * 4, combine, finish)


_OF_VALUE: dict[str, Callable[[Expression], Reducer]] = {
    "sum": lambda value: _plain("add", value.cast(value.dtype.accumulator), 0),
    "product": lambda value: _plain("multiply", value.cast(value.dtype.accumulator), 1),
    "mean": _mean,
    "min": partial(_extreme, largest=False),
    "max": partial(_extreme, largest=True),
    "any": lambda value: _plain("bitwise_or", value.cast(dtypes.bool_), False),
    "all": lambda value: _plain("bitwise_and", value.cast(dtypes.bool_), True),
    "variance": _variance,
}
WITH_INDEX = ("argmin", "argmax")
OPERATORS = (*_OF_VALUE, *WITH_INDEX)


def _reducer(operator: str, value: Expression, index: Expression) -> Reducer:
    if operator not in OPERATORS:
        raise ProblemError(f"unknown reduction {operator!r}; choose from {', '.join(OPERATORS)}")
    if operator in ("mean", "variance") and not value.dtype.is_inexact:
        raise ProblemError(f"{operator} is not defined for {value.dtype}; cast to a float in the prologue")
    if operator in WITH_INDEX:
        return _extreme_with_index(value, index, operator == "argmax")
    return _OF_VALUE[operator](value)


class Accumulator:
    """The states of several reductions side by side, as one list of fields.

    In `combined` and `results`, `accumulated(i)` is field i; the second state's fields follow the first's.
    In `results`, `scalar(k)` is the divisor of reduction k.
    """

    def __init__(self, operators: Sequence[str], values: Sequence[Expression], index: Expression) -> None:
        reducers = [_reducer(operator, value, index) for operator, value in zip(operators, values, strict=True)]
        self.single = tuple(field for reducer in reducers for field in reducer.single)
        self.fields: tuple[DType, ...] = tuple(field.dtype for field in self.single)
        self.identity = tuple(value for reducer in reducers for value in reducer.identity)
        self.stored = tuple(accumulated(dtype, at) for at, dtype in enumerate(self.fields))
        second = tuple(accumulated(dtype, at) for at, dtype in enumerate(self.fields, len(self.fields)))
        self.combined: State = ()
        self.results: State = ()
        for number, (reducer, value) in enumerate(zip(reducers, values, strict=True)):
            own = slice(len(self.combined), len(self.combined) + len(reducer.single))
            self.combined += reducer.combine(self.stored[own], second[own])
            self.results += reducer.finish(self.stored[own], scalar(number, value.dtype.real))

    @property
    def bytes(self) -> int:
        return sum(dtype.itemsize for dtype in self.fields)

    def leaves(self, *states: str) -> dict[str, str]:
        """The C for the `accumulated` leaves, given a pattern such as "total{}[lane]" for each state's fields."""
        values = (state.format(field) for state in states for field in range(len(self.fields)))
        return {f"accumulated{at}": value for at, value in enumerate(values)}


def results_of(operators: Sequence[str], prologues: Sequence[Expression]) -> tuple[Expression, ...]:
    """The leaves by which epilogues read the results of these reductions."""
    results = Accumulator(operators, prologues, counter(0)).results
    return tuple(accumulated(result.dtype, number) for number, result in enumerate(results))
