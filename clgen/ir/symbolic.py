"""Running a function on symbolic sizes, to get a quick one that gives its result for a whole class of sizes.

A `Symbol` computes like the number that it holds, and notes each step in its `Trace`. It is no `int`, so whatever
depends on its value must ask: a comparison, a branch, an index, a piece of text. Each answer becomes a guard. Sizes
that pass all the guards would take the same path through the function, so the noted steps give just its result.
"""

import dataclasses
import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any, NoReturn, TypeVar

Function = TypeVar("Function", bound=Callable[..., Any])

_NUMBERS = (int, bool, float)


def _arithmetic(sign: str, function: Callable[[Any, Any], Any], neutral: int | None = None) -> tuple[Any, Any]:
    """The method and its reflection."""

    def combine(left: Any, right: Any, trace: "Trace") -> Any:
        if not (isinstance(left, (Symbol, *_NUMBERS)) and isinstance(right, (Symbol, *_NUMBERS))):
            return NotImplemented
        if type(right) is int and right == neutral:
            return left
        return trace.step(f"{trace.text(left)} {sign} {trace.text(right)}", function(value_of(left), value_of(right)))

    return lambda self, other: combine(self, other, self.trace), lambda self, other: combine(other, self, self.trace)


def _comparison(sign: str, function: Callable[[Any, Any], bool]) -> Any:
    def compare(self: "Symbol", other: Any) -> Any:
        if not isinstance(other, (Symbol, bytes, *_NUMBERS)):
            return NotImplemented
        answer = function(self.value, value_of(other))
        return answer if other is self else self.trace.guard(f"{self.name} {sign} {self.trace.text(other)}", answer)

    return compare


class Symbol:
    __slots__ = ("name", "trace", "value")

    def __init__(self, trace: "Trace", name: str, value: Any) -> None:
        self.trace, self.name, self.value = trace, name, value

    def pinned(self) -> Any:
        """The value itself, for which the class then holds only sizes that give this one."""
        self.trace.guard(f"{self.name} == {self.trace.text(self.value)}", True)
        return self.value

    __add__, __radd__ = _arithmetic("+", operator.add, 0)
    __sub__, __rsub__ = _arithmetic("-", operator.sub, 0)
    __mul__, __rmul__ = _arithmetic("*", operator.mul, 1)
    __floordiv__, __rfloordiv__ = _arithmetic("//", operator.floordiv)
    __truediv__, __rtruediv__ = _arithmetic("/", operator.truediv)
    __mod__, __rmod__ = _arithmetic("%", operator.mod)
    __pow__, __rpow__ = _arithmetic("**", operator.pow)
    __lshift__, __rlshift__ = _arithmetic("<<", operator.lshift)
    __rshift__, __rrshift__ = _arithmetic(">>", operator.rshift)
    __and__, __rand__ = _arithmetic("&", operator.and_)
    __or__, __ror__ = _arithmetic("|", operator.or_)
    __eq__, __ne__ = _comparison("==", operator.eq), _comparison("!=", operator.ne)
    __lt__, __le__ = _comparison("<", operator.lt), _comparison("<=", operator.le)
    __gt__, __ge__ = _comparison(">", operator.gt), _comparison(">=", operator.ge)

    def __neg__(self) -> Any:
        return self.trace.step(f"-{self.name}", -self.value)

    def __abs__(self) -> Any:
        return self.trace.step(f"abs({self.name})", abs(self.value))

    def __divmod__(self, other: Any) -> Any:
        return self // other, self % other

    def __rdivmod__(self, other: Any) -> Any:
        return other // self, other % self

    def bit_length(self) -> Any:
        return self.trace.step(f"{self.name}.bit_length()", self.value.bit_length())

    def __bool__(self) -> bool:
        return self.trace.guard(self.name, bool(self.value))

    def __index__(self) -> int:
        return operator.index(self.pinned())

    def __int__(self) -> int:
        return int(self.pinned())

    def __float__(self) -> float:
        return float(self.pinned())

    def __hash__(self) -> int:
        return hash(self.pinned())

    def __repr__(self) -> str:
        return repr(self.pinned())

    def __format__(self, specification: str) -> str:
        return format(self.pinned(), specification)

    def __array__(self, *arguments: Any, **keywords: Any) -> NoReturn:
        raise TypeError("numpy cannot compute with a symbol")

    def __getattr__(self, name: str) -> Any:
        return getattr(self.pinned(), name)


class Trace:
    def __init__(self, sizes: Sequence[int]) -> None:
        self.sizes = [Symbol(self, f"size{at}", size) for at, size in enumerate(sizes)]
        self._lines: dict[str, Symbol | None] = {}  # steps by their text, and guards, in order
        self._constants: dict[str, Any] = {}

    def step(self, text: str, value: Any) -> Any:
        if (symbol := self._lines.get(text)) is None:
            symbol = self._lines[text] = Symbol(self, f"step{len(self._lines)}", value)
        return symbol

    def guard(self, text: str, answer: bool) -> bool:
        self._lines.setdefault(f"if {'not ' * answer}({text}): return None")
        return answer

    def text(self, value: Any) -> str:
        """An expression for a symbol, a constant, or tuples, lists and dataclasses of these."""
        if type(value) is Symbol:
            assert value.trace is self, "a symbol has outlived its trace"
            return value.name
        if type(value) is int:
            return f"({value})"
        if _trace_of(value) is None:
            self._constants[name := f"constant{id(value)}"] = value
            return name
        kind, parts = type(value), [f"{self.text(part)}, " for part in _parts(value)]
        if kind is tuple or kind is list:
            return ("({})" if kind is tuple else "[{}]").format("".join(parts))
        if isinstance(value, tuple):
            return f"{self.text(kind)}({''.join(parts)})"
        fields = "".join(f"{name!r}: {part}" for name, part in zip(_field_names(kind), parts, strict=True))  # type: ignore[arg-type]
        return f"{self.text(_record)}({self.text(kind)}, {{{fields}}})"

    def function(self, result: Any) -> Callable[..., Any]:
        """Takes sizes, and gives what `result` stands for with them, or None if they are of another class."""
        lines = [f"return {self.text(result)}"]
        needed = set(_words(lines[0]))
        for text, symbol in reversed(self._lines.items()):
            if symbol is None or symbol.name in needed:
                lines.append(text if symbol is None else f"{symbol.name} = {text}")
                needed.update(_words(text))
        lines.append(f"def with_sizes({', '.join(size.name for size in self.sizes)}):")
        names = {name: value for name, value in self._constants.items() if name in needed}
        exec("\n    ".join(reversed(lines)), names)
        return names.pop("with_sizes")  # type: ignore[no-any-return]


@functools.cache
def opaque(function: Function) -> Function:
    """Makes a pure function one step of a trace, so that its own branches and loops add no guards."""

    @functools.wraps(function)
    def call(*arguments: Any) -> Any:
        if (trace := _trace_of(arguments)) is None:
            return function(*arguments)
        text = f"{trace.text(function)}({', '.join(map(trace.text, arguments))})"
        whole = trace.step(text, function(*value_of(arguments)))
        if type(whole.value) is not tuple:
            return whole
        return tuple(trace.step(f"{whole.name}[{at}]", part) for at, part in enumerate(whole.value))

    return call  # type: ignore[return-value]


# Python's own compare each pair, and a class would then hold only sizes in one order.
largest: Callable[..., int] = opaque(lambda *values: max(values))
smallest: Callable[..., int] = opaque(lambda *values: min(values))


def value_of(value: Any) -> Any:
    """With each symbol's value in its place. Adds no guard."""
    if type(value) is Symbol:
        return value.value
    if _trace_of(value) is None:
        return value
    kind, parts = type(value), list(map(value_of, _parts(value)))
    if isinstance(value, tuple | list):
        return kind(parts) if kind in (tuple, list) else kind(*parts)
    return _record(kind, dict(zip(_field_names(kind), parts, strict=True)))  # type: ignore[arg-type]


def _record(kind: Any, fields: dict[str, Any]) -> Any:
    """A dataclass that is spared its checks, which the guards include."""
    record = object.__new__(kind)
    record.__dict__.update(fields)
    return record


def _parts(value: Any) -> Sequence[Any]:
    if isinstance(value, tuple | list):
        return value
    return [getattr(value, name) for name in _field_names(type(value))]  # type: ignore[arg-type]


@functools.cache
def _field_names(kind: type) -> list[str]:
    return [field.name for field in dataclasses.fields(kind)] if dataclasses.is_dataclass(kind) else []


def _trace_of(value: Any) -> Trace | None:
    if type(value) is Symbol:
        return value.trace
    for part in () if type(value) is int else _parts(value):
        if (trace := _trace_of(part)) is not None:
            return trace
    return None


_SEPARATORS = str.maketrans("()[]{},.:-", " " * 10)


def _words(text: str) -> list[str]:
    return text.translate(_SEPARATORS).split()
