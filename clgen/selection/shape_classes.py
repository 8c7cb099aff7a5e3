"""Plans once for a class of shapes, and fills in the sizes.

A problem is split into its form and its sizes. What the engine asks of it is traced with symbols for the sizes, and a
later problem of that form takes the answer of the first trace whose guards it passes. So the answer is always the one
that the problem itself would give, whichever shapes came before, and no template is rendered for it.
"""

import dataclasses
import functools
from collections.abc import Callable, Hashable, Iterator
from typing import Any

from clgen.ir.cache import BoundedCache
from clgen.ir.device_info import DeviceInfo
from clgen.ir.layout import Operand
from clgen.ir.plan import Plan
from clgen.ir.symbolic import Symbol, Trace, value_of
from clgen.kernels.contract import Problem, ShapeClass
from clgen.kernels.space import Settings

_TRACES_PER_QUESTION = 24
_SIZE = object()  # stands for one in a form

_forms: BoundedCache[Hashable, dict[Hashable, list[Callable[..., Any]]]] = BoundedCache(1024)


class ByShapeClass:
    """Answers as its problem does."""

    def __init__(self, problem: Problem) -> None:
        self._problem = problem
        self._sizes: list[int] = []
        form = _form(problem, self._sizes)
        self._traces = _forms.get(form) or _forms.keep(form, {})

    def shape_class(self) -> ShapeClass:
        return ShapeClass(*self._ask(_shape_class))

    def default(self, device: DeviceInfo) -> Settings:
        return dict(self._ask(_default, device))

    def allows(self, settings: Settings, device: DeviceInfo) -> bool:
        return bool(self._ask(_allows, tuple(settings.items()), device))

    def borrowed(self, settings: Settings, device: DeviceInfo) -> Settings | None:
        return dict(self._ask(_borrowed, tuple(settings.items()), device)) or None

    def gain_kept(self, settings: Settings, sizes: tuple[int, ...], device: DeviceInfo) -> float:
        return float(self._ask(_gain_kept, tuple(settings.items()), sizes, device))

    def plan(self, settings: Settings, device: DeviceInfo) -> Plan:
        plan: Plan = self._ask(_plan, tuple(settings.items()), device)
        return plan

    def _ask(self, question: Callable[..., Any], *arguments: Hashable) -> Any:
        traces = self._traces.setdefault((question, arguments), [])
        for with_sizes in traces:
            if (answer := with_sizes(*self._sizes)) is not None:
                return answer
        trace = Trace(self._sizes)
        try:
            answer = question(_with_symbols(self._problem, iter(trace.sizes)), *arguments)
        except TypeError:  # a plan that needs the sizes themselves, as for a table from numpy, has no class
            return question(self._problem, *arguments)
        traces[:] = trace.function(answer), *traces[: _TRACES_PER_QUESTION - 1]
        return value_of(answer)


def _shape_class(problem: Problem) -> Any:
    shape_class = problem.shape_class()
    return shape_class.variant, tuple(shape_class.sizes)


def _default(problem: Problem, device: DeviceInfo) -> Any:
    return _pinned(problem.default(device))


def _pinned(settings: Settings) -> Any:
    return tuple((knob, value.pinned() if isinstance(value, Symbol) else value) for knob, value in settings.items())


def _allows(problem: Problem, settings: Any, device: DeviceInfo) -> bool:
    return problem.allows(dict(settings), device)


def _borrowed(problem: Problem, settings: Any, device: DeviceInfo) -> Any:
    return _pinned(problem.borrowed(dict(settings), device) or {})


def _gain_kept(problem: Problem, settings: Any, sizes: tuple[int, ...], device: DeviceInfo) -> float:
    return problem.gain_kept(dict(settings), sizes, device)


def _plan(problem: Problem, settings: Any, device: DeviceInfo) -> Plan:
    return problem.plan(dict(settings), device)


@functools.cache
def _fields(kind: type) -> tuple[str, ...]:
    """Empty for a value that is taken whole. Dtypes are dataclasses that compare by identity."""
    is_record = dataclasses.is_dataclass(kind) and kind.__eq__ is not object.__eq__
    return tuple(field.name for field in dataclasses.fields(kind)) if is_record else ()


def _form(value: Any, sizes: list[int]) -> Hashable:
    """Nearly all code treats 0 and 1 apart, so they belong to the form."""
    kind = type(value)
    if kind is Operand:  # most of any problem, and worth a way of its own
        numbers = value.shape + value.strides
        sizes += [number for number in numbers if number > 1]
        return value.dtype, value.aligned, *[_SIZE if number > 1 else number for number in numbers]
    if kind is tuple:
        return tuple([_form(part, sizes) for part in value])
    if kind is int and not -1 <= value <= 1:
        sizes.append(value)
        return _SIZE
    if names := _fields(kind):  # type: ignore[arg-type]
        return kind, *[_form(getattr(value, name), sizes) for name in names]
    return repr(value) if kind is float else value  # type: ignore[no-any-return]


def _with_symbols(value: Any, symbols: Iterator[Symbol]) -> Any:
    kind = type(value)
    if kind is tuple:
        return tuple(_with_symbols(part, symbols) for part in value)
    if kind is int and not -1 <= value <= 1:
        return next(symbols)
    if not (names := _fields(kind)):  # type: ignore[arg-type]
        return value
    twin = object.__new__(kind)  # its checks have been passed, and would only add guards
    vars(twin).update({name: _with_symbols(getattr(value, name), symbols) for name in names})
    return twin
