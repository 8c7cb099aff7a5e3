"""Sorts a call's arguments into what decides its plan, and what that runs on."""

import functools
import itertools
import operator
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor

from clgen.ir.cache import BoundedCache
from clgen.ir.layout import ALIGNMENT
from clgen.runtime.commands import Variable
from torch_bridge.compat import private
from torch_bridge.device import state
from torch_bridge.device.tensors import PLAIN_TENSORS
from torch_bridge.dispatch.meta import MakeTensor
from torch_bridge.dispatch.outputs import mixed_devices
from torch_bridge.dispatch.scalars import NUMBERS, Scalar

Name = int | str  # an argument's position or keyword
# The arguments that may be run-time numbers, each with the function that gives a number's class.
RunTime = Mapping[Name, Callable[[Any], Hashable]]

# Asking a value whether it is a tensor or a generator takes longer than all the rest of a scan.
_TENSOR, _OPTION, _NUMBER, _LIST = (object() for _ in range(4))
_ROLES: dict[type, object] = {
    **dict.fromkeys(PLAIN_TENSORS, _TENSOR),
    **dict.fromkeys((type(None), str, torch.dtype, torch.device, torch.layout, torch.memory_format), _OPTION),
    **dict.fromkeys(NUMBERS, _NUMBER),
    list: _LIST,
}
_ABSENT = object()
SHORT_SECONDS = PLAIN_TENSORS | NUMBERS  # the types that `scan_short` takes after its tensor
_COMPLEXES = frozenset((torch.complex32, torch.complex64, torch.complex128))
_LONG = 6  # from this length on, a list of tensors is recognised in one step
_LOOKALIKES = 6  # torch's test also tells apart what no plan depends on, such as parameters from their gradients

_tokens: BoundedCache[Hashable, object] = BoundedCache(512)  # by a list's description
_tests: BoundedCache[Hashable, list[tuple[Callable[..., bool], object]]] = BoundedCache(256)  # with their tokens


class Overridden(Exception):
    """A `__torch_function__` would see what a kernel asks of its tensors."""


def as_word(number: Any) -> None:
    """The class of a seed or an offset, which may be any."""


def scan(
    items: Iterable[tuple[Name, Any]],
    run_time: RunTime,
    key: list[Any],
    tensors: list[Any],
    addresses: list[int],
    numbers: list[Any],
) -> None:
    """Adds to the four lists. `MetaArguments` visits the items in the same order."""
    for name, value in items:
        kind = type(value)
        role = _ROLES.get(kind) or _role_of(value)
        if role is _TENSOR:
            if name in run_time and value.is_cpu and not value.dim():
                numbers.append(number := value.item())
                key += Scalar, value.dtype, run_time[name](number)
                continue
            dtype, address = value.dtype, value.data_ptr()
            key += dtype, value.size(), value.stride(), address % ALIGNMENT, value.device  # a lazy one has no `shape`
            if dtype in _COMPLEXES:
                key.append(value.is_conj())
            tensors.append(value)
            addresses.append(address)
        elif role is _OPTION:
            key.append(value)
        elif role is _NUMBER:
            if name in run_time:
                key += kind, run_time[name](value)
                numbers.append(value)
            else:
                key += kind, value if kind is int or kind is bool else repr(value)  # -0.0 is not 0.0
        elif role is _LIST:
            if value and type(value[0]) is int and name not in run_time:
                key.append(tuple(value))
            elif len(value) < _LONG or not _scan_long(value, run_time.get(name), key, tensors, addresses, numbers):
                key.append(len(value))
                scan(zip(itertools.repeat(name), value), run_time, key, tensors, addresses, numbers)
        else:
            key.append(private.Generator)
            numbers.append(value)


def scan_short(
    planner: Hashable, setting: Hashable, run_time: RunTime, first: Any, second: Any = _ABSENT
) -> tuple[tuple[Any, ...], list[Any], list[int], list[Any]]:
    """What `scan` gives for a real tensor on the device, alone or with another or a number, in half its time.

    For other values the key is no call's.
    """
    here, kind = first.data_ptr(), type(second)
    key = planner, setting, first.dtype, first.size(), first.stride(), here % ALIGNMENT, first.device
    if second is _ABSENT:
        return key, [first], [here], []
    if kind in NUMBERS:
        return (*key, kind, run_time[1](second)) if 1 in run_time else (), [first], [here], [second]
    there = second.data_ptr()
    both = *key, second.dtype, second.size(), second.stride(), there % ALIGNMENT, second.device
    return both, [first, second], [here, there], []


def _role_of(value: Any) -> object:
    if isinstance(value, Tensor):
        if private.is_torch_function_enabled():
            raise Overridden
        return _TENSOR
    return _LIST if isinstance(value, list | tuple) else None if isinstance(value, private.Generator) else _OPTION


def _scan_long(
    items: Sequence[Any], classify: Any, key: list[Any], tensors: list[Any], addresses: list[int], numbers: list[Any]
) -> bool:
    """An optimizer or a graph passes the same long lists at every step. These take no step of Python for each item."""
    if classify and type(items[0]) in NUMBERS:
        key += tuple(map(type, items)), tuple(map(classify, items))
        numbers += items
        return True
    if not PLAIN_TENSORS.issuperset(map(type, items)) or (token := _token_of(items)) is None:
        return False
    own = list(map(Tensor.data_ptr, items))
    key += token, functools.reduce(operator.or_, own) % ALIGNMENT and tuple(address % ALIGNMENT for address in own)
    tensors += items
    addresses += own
    return True


def _token_of(items: Sequence[Tensor]) -> object:
    """Stands for the dtypes, shapes and strides. None unless all are real and on the device."""
    outline = len(items), items[0].shape, items[-1].shape
    lookalikes = _tests.get(outline) or []
    for are_alike, token in lookalikes:
        if are_alike(*items):
            return token
    if any(item.device != state.torch_device() or item.is_complex() for item in items):
        return None
    description = tuple((item.dtype, item.shape, item.stride()) for item in items)
    token = _tokens.get(description) or _tokens.keep(description, object())
    _tests.keep(outline, [(private.alike_test(items), token), *lookalikes[: _LOOKALIKES - 1]])
    return token


def places_of_numbers(items: Iterable[tuple[Name, Any]], run_time: RunTime) -> Iterator[tuple[Name, int]]:
    """The argument and the item of each of `scan`'s numbers."""
    for name, value in items:
        if isinstance(value, private.Generator):
            yield name, 0
        elif name in run_time:
            parts = value if isinstance(value, list | tuple) else [value]
            yield from ((name, at) for at, part in enumerate(parts) if _is_number(part))


def _is_number(value: Any) -> bool:
    return type(value) in NUMBERS or (isinstance(value, Tensor) and value.is_cpu and not value.dim())


class MetaArguments:
    """Replaces arguments with what a planner sees."""

    def __init__(self, make: MakeTensor) -> None:
        self._make = make
        self.tensors: list[Tensor] = []
        self.number_count = 0

    def replace(self, value: Any, is_run_time: bool) -> Any:
        if isinstance(value, list | tuple):
            return [self.replace(item, is_run_time) for item in value]
        if (is_run_time and _is_number(value)) or isinstance(value, private.Generator):
            self.number_count += 1
            is_tensor = isinstance(value, Tensor)
            return Scalar(Variable(self.number_count - 1), *((value.item(), value.dtype) if is_tensor else (value,)))
        if not isinstance(value, Tensor):
            return value
        if value.device != state.torch_device():
            raise mixed_devices(state.torch_device(), value.device)
        self.tensors.append(self._make(value.shape, value.stride(), value.dtype, value.data_ptr() % ALIGNMENT))
        return self.tensors[-1]
