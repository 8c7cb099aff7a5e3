"""Plans and command lists as the bytes that the native front reads. src/queue.h and src/commands.h read them."""

import functools
import math
import struct
from array import array
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import torch

from clgen.ir import dtypes
from clgen.ir.dtypes import DType
from clgen.ir.plan import Constant, Launch, Pointer, Scalar
from clgen.runtime.commands import Command, CommandList, HostScalar, Variable, View, Whole, evaluate, variables_in
from clgen.runtime.driver.builder import Builder
from clgen.runtime.driver.handles import Kernel
from clgen.runtime.faults import FaultWord
from torch_bridge.compat import private
from torch_bridge.native.library import front

VALUE_BYTES = 16

_CONSTANT, _BUFFER, _SCALAR, _FAULT, _OFFSET = range(5)
_FIXED, _DRAW, _AS_INTEGER, _AS_FLOAT, _AS_DOUBLE = range(5)
_NONE, _UNDEFINED, _WHOLE, _VIEW, _HOST_SCALAR, _INTEGER, _REAL, _TRUTH, _LIST, _TENSOR_LIST = range(10)
_OF_INTEGERS, _OF_REALS, _EXACT = range(3)


class NotEncodable(Exception):
    """The list stays with Python."""


class Origin(NamedTuple):
    """Where one of a call's numbers stood, and the lowest and highest that would have had the same plan."""

    argument: int
    item: int
    bounds: tuple[Any, Any] | None


def _words(*words: int) -> bytes:
    return array("q", words).tobytes()


def _counted(*lists: Sequence[int]) -> bytes:
    words = array("q")
    for each in lists:
        words.append(len(each))
        words.extend(each)
    return words.tobytes()


def _text(text: bytes) -> bytes:
    return _words(len(text)) + text


def _listed(parts: Iterable[bytes]) -> bytes:
    items = list(parts)
    return _words(len(items)) + b"".join(items)


def _bits(number: float) -> int:
    return int.from_bytes(struct.pack("<d", number), "little", signed=True)


@functools.cache
def _dtype_code(dtype: torch.dtype) -> int:
    return int(private.native_call("dtype_code")(dtype))


def _layout(view: View) -> bytes:
    return _words(_dtype_code(view.dtype), len(view.shape), *view.shape, len(view.strides), *view.strides)


class PlanEncoder:
    def __init__(self, builder: Builder, faults: FaultWord) -> None:
        self._builder, self._faults = builder, faults
        self._kernels: dict[str, tuple[int, Kernel]] = {}  # by source: the front's object, and what it holds

    def encode(self, command: Command) -> bytes:
        if command.encoded is None:
            constants = bytearray()
            launches = _listed([self._launch(launch, constants) for launch in command.launches])
            command.encoded = _text(command.operator.encode()) + _text(bytes(constants)) + launches
        return command.encoded

    def _launch(self, launch: Launch, constants: bytearray) -> bytes:
        if (found := self._kernels.get(launch.source.text)) is None:
            kernel = self._builder.kernel(launch)
            made = front.kernel(kernel.int_ptr, launch.source.kernel_name.encode()), kernel
            found = self._kernels.setdefault(launch.source.text, made)
        words: list[int] = []
        for argument, buffer, place in launch.places():
            if isinstance(argument, Pointer):
                words += (_BUFFER, buffer, argument.slot, 0) if buffer is not None else ()
                words += _OFFSET, place, argument.slot, argument.itemsize
            elif isinstance(argument, Scalar):
                words += _SCALAR, place, argument.index, argument.value_bytes
            else:
                value = argument.value if isinstance(argument, Constant) else self._faults.code(argument)
                words += (_FAULT, buffer, 0, 0) if buffer is not None else ()
                words += _CONSTANT, place, len(constants), len(value)
                constants += value
        return _words(
            found[0],
            len(launch.groups),
            *launch.groups,
            launch.group_size,
            launch.milliseconds,
            launch.struct_bytes,
            len(words) // 4,
            *words,
        )


class ListEncoder:
    """What does not depend on a call's numbers is encoded once."""

    def __init__(self, commands: CommandList, returns: Sequence[str] | None, plans: PlanEncoder) -> None:
        """`returns` are the types in the operator's schema. A graph has none, and returns one list."""
        if commands.checks:
            raise NotEncodable
        self._commands = commands
        self._sources: dict[tuple[Any, ...], int] = {}
        if returns is None:
            results = [self._result(commands.results, "")]
        else:
            parts = [commands.results] if len(returns) == 1 else commands.results or ()
            results = [self._result(*pair) for pair in zip(parts, returns, strict=True)]
        self._fixed = b"".join(
            (
                _listed(
                    _words(each) if isinstance(each, int) else _words(-1) + _layout(each) for each in commands.buffers
                ),
                _listed(plans.encode(command) + self._wiring(command) for command in commands.commands),
                _listed(results),
                _counted(commands.bumps, [generator.index if generator else -1 for generator in commands.draws]),
            )
        )

    def encode(self, addresses: Sequence[int], numbers: Sequence[Any], origins: Sequence[Origin]) -> bytes:
        """The list for this call, and for others whose numbers lie within the same bounds."""
        count, sources, exact = len(origins), [], set[int]()
        for source, dtype, _ in self._sources:
            if type(source) is Variable and source.index >= count:
                sources.append(_words(_DRAW, source.index - count, 0))
                continue
            kind = _conversion(numbers[source.index], dtype) if type(source) is Variable else _FIXED
            if kind == _FIXED:
                exact.update(variable.index for variable in variables_in(source))
            sources.append(_words(kind, kind and source.index) + _text(dtype.pack(evaluate(source, numbers))))
        ranges = (_range(origin, numbers[at], at in exact) for at, origin in enumerate(origins))
        checks_aliases = _words(self._commands.allows_aliasing is not None)
        return b"".join((_counted(addresses), checks_aliases, _listed(ranges), self._fixed, _listed(sources)))

    def _source(self, source: Any, dtype: DType) -> int:
        exactly = type(source) is Variable or (
            repr(source) if isinstance(source, int | float | complex) else id(source)
        )
        return self._sources.setdefault((source, dtype, exactly), len(self._sources))

    def _wiring(self, command: Command) -> bytes:
        places = [number for place in command.places for number in place]
        sources = [self._source(*scalar) for scalar in command.scalars]
        return _counted(places, sources, command.allocates, command.frees)

    def _result(self, result: Any, declared: str) -> bytes:
        kind = type(result)
        if result is None:
            return _words(_UNDEFINED if declared == "Tensor" else _NONE, 0)
        if kind is Whole:
            return _words(_WHOLE, result.slot)
        if kind is View:
            return _words(_VIEW, result.slot, result.offset, result.is_conj + 2 * result.is_neg) + _layout(result)
        if kind is HostScalar:
            return _words(_HOST_SCALAR, self._source(result.source, dtypes.uint64))
        if kind is list or kind is tuple:
            items = (self._result(item, "Tensor" if declared else "") for item in result)
            return _words(_TENSOR_LIST if declared else _LIST) + _listed(items)
        if kind is float:
            return _words(_REAL, _bits(result))
        if kind is bool or (kind is int and result.bit_length() < 64):
            return _words(_TRUTH if kind is bool else _INTEGER, result)
        raise NotEncodable


def _conversion(number: Any, dtype: DType) -> int:
    """How the front packs another number of this type, if it can."""
    if type(number) is int and dtype.is_integer:
        return _AS_INTEGER
    if type(number) in (int, float) and dtype.is_inexact:
        return _AS_DOUBLE if dtype.real is dtypes.float64 else _AS_FLOAT
    return _FIXED


def _range(origin: Origin, number: Any, is_exact: bool) -> bytes:
    if type(number) is int and not -(2**63) <= number < 2**63:
        raise NotEncodable
    if is_exact or origin.bounds is None:
        return _words(*origin[:2], _EXACT, 0, 0)
    lowest, highest = origin.bounds
    if type(number) is float:
        return _words(*origin[:2], _OF_REALS, _bits(lowest), _bits(highest))
    return _words(*origin[:2], _OF_INTEGERS, math.ceil(max(lowest, -(2**63))), math.floor(min(highest, 2**63 - 1)))
