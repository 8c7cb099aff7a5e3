"""From a call's arguments to its key, and on a miss to its planner."""

import functools
import inspect
from collections.abc import Callable, Collection, Container, Hashable, Iterable, Sequence
from operator import itemgetter
from typing import Any, Protocol

import torch
from torch import Tensor, get_default_dtype
from torch._C import _is_torch_function_mode_enabled
from torch._ops import OpOverload

from clgen.ir.layout import ALIGNMENT
from torch_bridge.compat import library
from torch_bridge.device import state
from torch_bridge.device.tensors import PLAIN_TENSORS
from torch_bridge.dispatch.launching import current_diversion, diversions, programs, remember, shortcuts
from torch_bridge.dispatch.meta import meta_tensor
from torch_bridge.dispatch.outputs import mixed_devices, resize_output
from torch_bridge.dispatch.planner import Planner, ResizeNeeded
from torch_bridge.dispatch.program import Program
from torch_bridge.dispatch.registry import composite
from torch_bridge.dispatch.scalars import NUMBERS, Scalar
from torch_bridge.dispatch.shortcuts import shortcut_to

_LOOKALIKES = 8  # shortcuts for one operator and shape of its first argument
_COMPLEXES = frozenset((torch.complex64, torch.complex128))


class _Overridden(Exception):
    """A `__torch_function__` would see what a kernel asks of its tensors."""


class Planned(Protocol):
    planner: Callable[..., Any]
    run_time: Container[int | str]

    def __call__(self, *arguments: Any, **keywords: Any) -> Any: ...


def planned(
    *overloads: OpOverload,
    scalars: Collection[str] = (),
    casts: bool = False,
    setting: Callable[[], Hashable] = get_default_dtype,
    before: library.Kernel | None = None,
) -> Callable[[Callable[..., Any]], Planned]:
    """Makes a planner the kernel of `overloads`. `scalars` names the arguments that may be run-time numbers.

    `setting` reads the global state that the plan depends on, and so is part of its key.
    `before` serves the calls that the planner cannot, and gives NotImplemented for the rest. It may tell them apart
    by anything but the values in tensors and run-time numbers, and is not asked again about the same kind of call.
    """

    def decorate(planner: Callable[..., Any]) -> Planned:
        parameters = list(inspect.signature(planner).parameters.values())[1:]
        if unknown := set(scalars) - {parameter.name for parameter in parameters}:
            raise TypeError(f"{planner.__name__} has no arguments {sorted(unknown)}")
        positions = [
            at
            for at, parameter in enumerate(parameters)
            if parameter.name in scalars and parameter.kind is not parameter.KEYWORD_ONLY
        ]
        kernel = functools.wraps(planner)(cached(planner, frozenset((*scalars, *positions)), setting, before))
        return composite(*overloads, casts=casts)(kernel)  # type: ignore[return-value]

    return decorate


def cached(
    planner: Callable[..., Any],
    run_time: Container[int | str],
    setting: Callable[[], Hashable] = get_default_dtype,
    before: library.Kernel | None = None,
) -> Planned:
    """`planner` as a function of real tensors. `run_time` holds the positions and keywords of run-time numbers."""
    before = before and library.shielded(before)

    def call(*arguments: Any, **keywords: Any) -> Any:
        outline = None
        if (
            arguments
            and type(arguments[0]) in PLAIN_TENSORS
            and not diversions
            and not _is_torch_function_mode_enabled()
        ):
            outline = planner, setting(), arguments[0].shape
            for shortcut in shortcuts.get(outline, ()):
                if (result := shortcut(arguments, keywords)) is not NotImplemented:
                    return result
        if before and (result := before(*arguments, **keywords)) is not NotImplemented:
            return result
        return look_up(arguments, keywords, outline)

    def look_up(arguments: Sequence[Any], keywords: dict[str, Any], outline: Hashable) -> Any:
        key: list[Any] = [planner, setting()]
        tensors: list[Any] = []
        addresses: list[int] = []
        numbers: list[Any] = []
        try:
            if _is_torch_function_mode_enabled():
                raise _Overridden
            _scan(enumerate(arguments), run_time, key, tensors, addresses, numbers)
            if keywords:
                key += keywords
                _scan(keywords.items(), run_time, key, tensors, addresses, numbers)
        except _Overridden:
            key.clear()  # a new attempt in here would put this exception into its errors
        if not key:
            with torch._C.DisableTorchFunction():
                return call(*arguments, **keywords)
        known = programs
        if diversion := current_diversion():
            diversion.notice(tensors)
            known = diversion.programs
        program = known.get(tuple(key))
        if program is None:
            try:
                program = Program(*trace(planner, run_time, arguments, keywords), diversion)
            except ResizeNeeded as needed:
                program = needed.slot, needed.shape, needed.strides
            remember(known, tuple(key), program)
        if isinstance(program, tuple):
            resize_output(tensors[program[0]], *program[1:])
            return call(*arguments, **keywords)
        result = program.run(tensors, addresses, numbers)
        is_due = outline and program.count_long_way()
        if is_due and (shortcut := shortcut_to(program, arguments, keywords, run_time, tensors, bool(before))):
            remember(shortcuts, outline, (shortcut, *shortcuts.get(outline, ())[: _LOOKALIKES - 1]))
        return result

    call.planner, call.run_time = planner, run_time  # type: ignore[attr-defined]
    return library.needs_no_shield(call)  # type: ignore[return-value]


def _scan(
    items: Iterable[tuple[int | str, Any]],
    run_time: Container[int | str],
    key: list[Any],
    tensors: list[Any],
    addresses: list[int],
    numbers: list[Any],
) -> None:
    """Sorts arguments into what decides the plan and what it runs on. `_StandIns` visits them in the same order."""
    for name, value in items:
        kind = type(value)
        if kind in NUMBERS:
            if name in run_time:
                key.append(kind)
                numbers.append(value)
            else:
                key.append((kind, value) if kind is int or kind is bool else repr(value))  # -0.0 is not 0.0
        elif kind in PLAIN_TENSORS or (kind is not list and isinstance(value, Tensor)):
            if kind not in PLAIN_TENSORS and torch._C._is_torch_function_enabled():
                raise _Overridden
            dtype = value.dtype
            if name in run_time and value.is_cpu and not value.dim():
                key.append((Scalar, dtype))
                numbers.append(value.item())
                continue
            if dtype in _COMPLEXES:
                value = value.resolve_conj()  # torch leaves this to the kernels of matrix products
            address = value.data_ptr()
            key += dtype, value.shape, value.stride(), address % ALIGNMENT, value.device
            tensors.append(value)
            addresses.append(address)
        elif isinstance(value, (list, tuple)):
            if value and type(value[0]) is int and name not in run_time:
                key.append(tuple(value))
            else:
                key.append(len(value))
                _scan([(name, item) for item in value], run_time, key, tensors, addresses, numbers)
        else:
            key.append(value)


class _StandIns:
    """Replaces arguments with what a planner sees."""

    def __init__(self) -> None:
        self.tensors: list[Tensor] = []
        self._number_count = 0

    def replace(self, value: Any, is_run_time: bool) -> Any:
        if is_run_time and type(value) in NUMBERS:
            return self._scalar(value, None)
        if isinstance(value, list | tuple):
            return [self.replace(item, is_run_time) for item in value]
        if not isinstance(value, Tensor):
            return value
        if is_run_time and value.is_cpu and not value.dim():
            return self._scalar(value.item(), value.dtype)
        if value.device != state.torch_device():
            raise mixed_devices(state.torch_device(), value.device)
        value = value.resolve_conj()
        self.tensors.append(meta_tensor(value.shape, value.stride(), value.dtype, value.data_ptr() % ALIGNMENT))
        return self.tensors[-1]

    def _scalar(self, example: Any, dtype: torch.dtype | None) -> Scalar:
        self._number_count += 1
        return Scalar(itemgetter(self._number_count - 1), example, dtype)


def trace(
    planner: Callable[..., Any], run_time: Container[int | str], arguments: Sequence[Any], keywords: dict[str, Any]
) -> tuple[Planner, Any]:
    """The steps of a call, and its result as the planner gives it."""
    stand_ins = _StandIns()
    arguments = [stand_ins.replace(value, at in run_time) for at, value in enumerate(arguments)]
    keywords = {name: stand_ins.replace(value, name in run_time) for name, value in keywords.items()}
    plan = Planner(stand_ins.tensors)
    return plan, planner(plan, *arguments, **keywords)
