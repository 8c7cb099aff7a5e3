"""A tensor for planners whose sizes are symbols. It knows the common views; asking torch about it raises TypeError."""

import math
from collections.abc import Sequence
from typing import Any, NoReturn

import torch
from torch import Tensor

from clgen.ir.layout import dense_strides
from torch_bridge.compat.private import OpaqueTensor
from torch_bridge.dispatch.shapes import format_strides


def _flat(values: Sequence[Any]) -> tuple[Any, ...]:
    return tuple(values[0]) if len(values) == 1 and isinstance(values[0], Sequence) else tuple(values)


def _require(condition: bool) -> None:
    """Whatever is wrong or unusual is left to real meta tensors, and so to torch's own rules and messages."""
    if not condition:
        raise TypeError("this view has no symbolic form")


class SymbolicTensor(OpaqueTensor):
    shape: Any = None  # torch's own is a property
    strides: tuple[Any, ...]
    offset: Any
    memory: object  # shared by its views

    @classmethod
    def of(cls, shape: Sequence[Any], strides: Sequence[Any], dtype: torch.dtype, offset: Any = 0) -> Any:
        tensor = cls.with_dtype(dtype)
        tensor.shape, tensor.strides, tensor.offset, tensor.memory = tuple(shape), tuple(strides), offset, object()
        _require(0 not in tensor.shape and all(size > 0 for size in shape))
        return tensor

    def viewed(self, shape: Sequence[Any], strides: Sequence[Any], offset: Any = 0) -> Any:
        view = self.of(shape, strides, self.dtype, self.offset + offset)
        view.memory = self.memory
        return view

    def dim(self) -> int:
        return len(self.shape)

    def size(self, dim: int | None = None) -> Any:
        return self.shape if dim is None else self.shape[dim]

    def stride(self, dim: int | None = None) -> Any:
        return self.strides if dim is None else self.strides[dim]

    def numel(self) -> Any:
        return math.prod(self.shape)

    def storage_offset(self) -> Any:
        return self.offset

    @property
    def nbytes(self) -> Any:  # type: ignore[override]
        return self.numel() * self.itemsize

    def __len__(self) -> NoReturn:
        raise TypeError("len() must give an int; use size(0)")

    def is_contiguous(self, memory_format: torch.memory_format = torch.contiguous_format) -> bool:
        if self.dim() != {torch.channels_last: 4, torch.channels_last_3d: 5}.get(memory_format, self.dim()):
            return False
        dense = format_strides(self.shape, memory_format)
        return all(
            size == 1 or own == wanted for size, own, wanted in zip(self.shape, self.strides, dense, strict=True)
        )

    def as_strided(self, size: Sequence[Any], stride: Sequence[Any]) -> Any:  # type: ignore[override]
        return self.viewed(size, stride)

    def permute(self, *dims: Any) -> Any:  # type: ignore[override]
        order = _flat(dims)
        return self.viewed([self.shape[dim] for dim in order], [self.strides[dim] for dim in order])

    def unsqueeze(self, dim: int) -> Any:
        dim %= self.dim() + 1
        stride = self.shape[dim] * self.strides[dim] if dim < self.dim() else 1
        return self.viewed(
            (*self.shape[:dim], 1, *self.shape[dim:]), (*self.strides[:dim], stride, *self.strides[dim:])
        )

    def expand(self, *sizes: Any) -> Any:  # type: ignore[override]
        shape = _flat(sizes)
        added, strides = len(shape) - self.dim(), list[Any]()
        _require(added >= 0)
        for dim in reversed(range(len(shape))):
            following = shape[dim + 1] * strides[0] if strides else 0
            size, stride = (self.shape[dim - added], self.strides[dim - added]) if dim >= added else (1, following)
            _require(size == 1 or size == shape[dim])
            strides.insert(0, stride if size == shape[dim] else 0)
        return self.viewed(shape, strides)

    def view(self, *sizes: Any) -> Any:  # type: ignore[override]
        if sizes and isinstance(dtype := sizes[0], torch.dtype):
            _require(dtype.itemsize == self.itemsize)
            bits = self.of(self.shape, self.strides, dtype, self.offset)
            bits.memory = self.memory
            return bits
        shape = _flat(sizes)
        _require(self.is_contiguous() and math.prod(shape) == self.numel())
        return self.viewed(shape, dense_strides(shape))

    def split(self, sizes: Sequence[Any], dim: int) -> list[Any]:  # type: ignore[override]
        _require(sum(sizes) == self.shape[dim])
        shapes = ((*self.shape[:dim], size, *self.shape[dim + 1 :]) for size in sizes)
        return [
            self.viewed(shape, self.strides, sum(sizes[:at]) * self.strides[dim]) for at, shape in enumerate(shapes)
        ]

    def __getitem__(self, index: Any) -> Tensor:
        """Takes None, `...`, `:` and 0."""
        parts, view, dim = index if isinstance(index, tuple) else (index,), self, 0
        for at, part in enumerate(parts):
            if part is None:
                view, dim = view.unsqueeze(dim), dim + 1
            elif part is ...:
                dim = view.dim() - sum(later is not None for later in parts[at + 1 :])
            elif part == slice(None):
                dim += 1
            else:
                _require(type(part) is int and not part)
                view = view.viewed(*((*each[:dim], *each[dim + 1 :]) for each in (view.shape, view.strides)))
        return view
