"""torch's rules for the shapes and strides of results. torch's own Python versions would import sympy."""

from collections.abc import Sequence

import torch
from torch import Tensor

from clgen.ir.layout import Shape, dense_strides

_CHANNELS_LAST = {4: torch.channels_last, 5: torch.channels_last_3d}


def wrap_dim(dim: int, rank: int) -> int:
    """`dim` counted from the front. A 0-dim tensor takes 0 and -1."""
    rank = max(rank, 1)
    if not -rank <= dim < rank:
        raise IndexError(f"Dimension out of range (expected to be in range of [{-rank}, {rank - 1}], but got {dim})")
    return dim % rank


def at_least_1d(x: Tensor) -> Tensor:
    return x if x.dim() else x.view(1)


def format_strides(shape: Sequence[int], memory_format: torch.memory_format | None) -> Shape:
    """The strides of a new tensor in a memory format."""
    if memory_format in (None, torch.contiguous_format):
        return dense_strides(shape)
    if _CHANNELS_LAST.get(len(shape)) == memory_format and 0 not in shape:
        return dense_strides(shape, (0, *range(2, len(shape)), 1))
    return torch.empty(shape, device="meta", memory_format=memory_format).stride()


def suggested_format(tensor: Tensor) -> torch.memory_format:
    """ATen's `suggest_memory_format`: channels-last where the strides are in that order, gaps or not."""
    shape, strides, rank = tensor.shape, tensor.stride(), tensor.dim()
    if rank not in _CHANNELS_LAST or strides[1] == 0:
        return torch.contiguous_format
    least = strides[1]
    for dim in (1, *range(rank - 1, 1, -1), 0):
        if shape[dim] == 0 or strides[dim] < least or (dim == 0 and least == strides[1]):
            return torch.contiguous_format
        least = strides[dim] * shape[dim]
    return _CHANNELS_LAST[rank]


def is_dense(tensor: Tensor) -> bool:
    """Whether the elements fill a range of memory, each place once, in any order."""
    step = 1
    for stride, size in sorted(zip(tensor.stride(), tensor.shape, strict=True)):
        if size > 1 and stride != step:
            return tensor.numel() == 0
        step *= size
    return True


def strides_like(tensor: Tensor, memory_format: torch.memory_format | None = None) -> Shape:
    """The strides that `empty_like` gives."""
    if memory_format not in (None, torch.preserve_format):
        return format_strides(tensor.shape, memory_format)
    if is_dense(tensor):
        return tensor.stride()
    return dense_strides(tensor.shape, _memory_order(tensor.shape, [tensor.stride()]))


def elementwise_strides(shape: Sequence[int], inputs: Sequence[Tensor]) -> Shape:
    """The strides that TensorIterator gives to the result of `inputs`, which broadcast to `shape`."""
    if all(tensor.shape == tuple(shape) for tensor in inputs):
        for memory_format in (torch.contiguous_format, torch.channels_last):
            if all(tensor.is_contiguous(memory_format=memory_format) for tensor in inputs):
                return format_strides(shape, memory_format)
        if all(is_dense(tensor) and tensor.stride() == inputs[0].stride() for tensor in inputs):
            return inputs[0].stride()
    broadcast = []
    for tensor in inputs:
        added = len(shape) - tensor.dim()
        steps = zip(tensor.shape, shape[added:], tensor.stride(), strict=True)
        broadcast.append([0] * added + [stride if own == size else 0 for own, size, stride in steps])
    return dense_strides(shape, _memory_order(shape, broadcast))


def _memory_order(shape: Sequence[int], all_strides: Sequence[Sequence[int]]) -> list[int]:
    """The dimensions, outermost first. The order is only partial, so this must be ATen's very insertion sort."""

    def compare(inner: int, outer: int) -> int:
        for strides in all_strides:
            if strides[inner] and strides[outer]:
                if strides[inner] != strides[outer]:
                    return strides[inner] - strides[outer]
                if shape[inner] > shape[outer]:
                    return 1
        return 0

    order = list(range(len(shape)))[::-1]
    for start in range(1, len(order)):
        moving = start
        for other in range(start - 1, -1, -1):
            comparison = compare(order[other], order[moving])
            if comparison < 0:
                break
            if comparison > 0:
                order[other], order[moving] = order[moving], order[other]
                moving = other
    return order[::-1]
