"""Tensors without data, which planners reason with."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from clgen.ir.layout import ALIGNMENT, Operand
from torch_bridge.compat import private
from torch_bridge.device.tensors import dtype_of, span
from torch_bridge.dispatch.scalars import Scalar


def meta_tensor(shape: Sequence[int], strides: Sequence[int], dtype: torch.dtype, misalignment: int = 0) -> Tensor:
    """A meta tensor with a storage of its own. Its offset keeps the real address's distance from alignment."""
    if not misalignment:
        return torch.empty_strided(shape, strides, dtype=dtype, device="meta")
    offset = misalignment // dtype.itemsize
    return meta_tensor((offset + span(shape, strides),), (1,), dtype).as_strided(shape, strides, offset)


def byte_offset(view: Tensor) -> int:
    return int(view.storage_offset()) * view.element_size()


def operand(view: Tensor) -> Operand:
    """A meta tensor, or a view of one, as clgen's problems take it."""
    return Operand(dtype_of(view.dtype), tuple(view.shape), view.stride(), byte_offset(view) % ALIGNMENT == 0)


def on_cpu(function: Callable[..., Any], *arguments: Any, **keywords: Any) -> Any:
    """Calls `function` with each tensor replaced by a single 1 on the CPU, of the same dtype and rank."""
    with private.without_autocast(), torch.no_grad():
        return function(*map(_miniature, arguments), **{name: _miniature(value) for name, value in keywords.items()})


def _miniature(value: Any) -> Any:
    if isinstance(value, Tensor):
        return torch.ones((1,) * value.dim(), dtype=value.dtype, device="cpu")
    if isinstance(value, Scalar):
        return value.example if value.dtype is None else torch.tensor(value.example, dtype=value.dtype, device="cpu")
    return [_miniature(item) for item in value] if isinstance(value, list | tuple) else value
