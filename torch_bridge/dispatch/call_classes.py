"""Runs a planner once for a class of shapes, and fills in the sizes of its later calls.

When calls of one form come with other sizes, the planner runs once more, on symbols. The trace is kept only if it
gives what the planner has just given on real meta tensors. Any other planner keeps running for each new shape.
"""

from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from types import FunctionType, ModuleType
from typing import Any

from torch import Size, Tensor

from clgen.ir.cache import BoundedCache
from clgen.ir.symbolic import Symbol, Trace, value_of
from clgen.runtime.commands import Computed
from torch_bridge.dispatch.lowering import Outline
from torch_bridge.dispatch.meta import MakeTensor, meta_tensor
from torch_bridge.dispatch.symbolic_tensor import SymbolicTensor

_MOST_TRACES = 24


@dataclass
class _Form:
    traces: list[Callable[..., Outline | None]] = field(default_factory=list)
    attempts_left: int = _MOST_TRACES


_forms: BoundedCache[Hashable, _Form] = BoundedCache(2048)


def outline_of(
    key: Sequence[Any], tensors: Sequence[Tensor], plan: Callable[[MakeTensor, MakeTensor], Outline]
) -> Outline:
    """`key` is the call's signature. `plan` takes the makers of the planner's arguments and of its new tensors."""
    sizes = [number for tensor in tensors for number in (*tensor.shape, *tensor.stride()) if number > 1]
    parts = list(key)
    for at, part in enumerate(key):
        if type(part) is Size:  # a tensor's strides follow
            parts[at : at + 2] = [tuple([min(number, 2) for number in each]) for each in key[at : at + 2]]
    if (form := _forms.get(tuple(parts))) is None:
        _forms.keep(tuple(parts), _Form())
        return plan(meta_tensor, meta_tensor)
    for with_sizes in form.traces:
        if (outline := with_sizes(*sizes)) is not None:
            return outline
    outline = plan(meta_tensor, meta_tensor)
    if form.attempts_left > 0:
        traced = _trace(sizes, plan, outline)
        form.attempts_left = form.attempts_left - 1 if traced else 0
        form.traces[:0] = [traced] if traced else []
    return outline


def _trace(sizes: Sequence[int], plan: Callable[[MakeTensor, MakeTensor], Outline], real: Outline) -> Any:
    trace = Trace(sizes)
    symbols: Iterator[Symbol] = iter(trace.sizes)

    def argument(shape: Sequence[int], strides: Sequence[int], dtype: Any, misalignment: int = 0) -> Any:
        extents, steps = ([next(symbols) if number > 1 else number for number in each] for each in (shape, strides))
        return SymbolicTensor.of(extents, steps, dtype, misalignment // dtype.itemsize)

    try:
        outline = plan(argument, SymbolicTensor.of)
    except Exception:  # a view or a question that symbols cannot answer
        return None
    if (
        outline.checks
        or outline.allows_aliasing
        or any(_has_closure(each) for step in outline.steps for each in step.scalars)
    ):
        return None
    return trace.function(outline) if _comparable(value_of(outline)) == _comparable(real) else None


def _has_closure(source: Any) -> bool:
    """A function could hold a size that no trace would fill in."""
    if type(source) is not Computed:
        return False
    function: Any = source.function
    if type(function) is FunctionType:
        is_bare = not (function.__closure__ or function.__defaults__ or function.__kwdefaults__)
    else:
        is_bare = isinstance(function, type) or isinstance(getattr(function, "__self__", None), ModuleType)
    return not is_bare or any(map(_has_closure, source.operands))


def _comparable(outline: Outline) -> Any:
    """Each run of a planner makes its functions anew."""
    return outline.buffers, outline.results, outline.overlaps, [(step.problem, step.places) for step in outline.steps]
