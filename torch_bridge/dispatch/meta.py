"""Tensors without data, which planners reason with."""

from collections.abc import Callable, Hashable, Sequence
from typing import Any

import torch
from torch import Tensor

from clgen.ir.cache import BoundedCache
from clgen.ir.layout import ALIGNMENT, Operand
from torch_bridge.compat import private
from torch_bridge.device.tensors import dtype_of, span
from torch_bridge.dispatch.scalars import Scalar

MakeTensor = Callable[..., Tensor]  # as `meta_tensor`

_answers: BoundedCache[Hashable, Any] = BoundedCache(1024)


def meta_tensor(shape: Sequence[int], strides: Sequence[int], dtype: torch.dtype, misalignment: int = 0) -> Tensor:
    """A meta tensor with a storage of its own. Its offset keeps the real address's distance from alignment."""
    if not misalignment:
        return torch.empty_strided(shape, strides, dtype=dtype, device="meta")
    offset = misalignment // dtype.itemsize
    return meta_tensor((offset + span(shape, strides),), (1,), dtype).as_strided(shape, strides, offset)


def byte_offset(view: Tensor) -> int:
    return view.storage_offset() * view.element_size()  # type: ignore[return-value]


def operand(view: Tensor) -> Operand:
    """A meta tensor, or a view of one, as clgen's problems take it."""
    return Operand(dtype_of(view.dtype), tuple(view.shape), view.stride(), byte_offset(view) % ALIGNMENT == 0)


def on_cpu(function: Callable[..., Any], *arguments: Any, **keywords: Any) -> Any:
    """Calls `function` with each tensor replaced by a single 1 on the CPU, of the same dtype and rank.

    The answer does not depend on sizes, so it is kept. Nobody may write to it.
    """
    key = function, torch.get_default_dtype(), _outline(arguments), *keywords, _outline(tuple(keywords.values()))
    if (answer := _answers.get(key)) is None:
        with private.without_autocast(), torch.no_grad():
            named = {name: _miniature(value) for name, value in keywords.items()}
            answer = _answers.keep(key, function(*map(_miniature, arguments), **named))
    return answer


def _outline(value: Any) -> Hashable:
    if isinstance(value, Tensor):
        return value.dtype, value.dim()
    if isinstance(value, Scalar):
        return repr(value.example), value.dtype
    if isinstance(value, list | tuple):
        return tuple(map(_outline, value))
    return repr(value) if isinstance(value, int | float | complex) else value


def _miniature(value: Any) -> Any:
    if isinstance(value, Tensor):
        return torch.ones((1,) * value.dim(), dtype=value.dtype, device="cpu")
    if isinstance(value, Scalar):
        return value.example if value.dtype is None else torch.tensor(value.example, dtype=value.dtype, device="cpu")
    return [_miniature(item) for item in value] if isinstance(value, list | tuple) else value
