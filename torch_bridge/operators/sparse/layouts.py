"""Between the layouts: to COO and back, and from a result into the tensor that is to hold it."""

from typing import Any

import torch
from torch import Tensor

from torch_bridge.compat.library import Kernel


def is_dense(value: Any) -> bool:
    return not isinstance(value, Tensor) or value.layout is torch.strided


def has_blocks_or_batch(value: Any) -> bool:
    """COO keeps neither, so no result comes back from it to such a layout."""
    return not (is_dense(value) or value.is_sparse) and (
        value.layout in (torch.sparse_bsr, torch.sparse_bsc) or value.dim() - value.dense_dim() > 2
    )


def as_coo(tensor: Tensor) -> Tensor:
    return tensor if tensor.is_sparse else tensor.to_sparse()


def in_layout_of(model: Tensor, tensor: Tensor) -> Tensor:
    return tensor if model.is_sparse else tensor.coalesce().to_sparse(layout=model.layout)


def deliver(result: Tensor, out: Tensor) -> Tensor:
    if not torch.can_cast(result.dtype, out.dtype):
        raise RuntimeError(f"Can't convert result type {result.dtype} to output {out.dtype}")
    if is_dense(out):
        return out.resize_(result.shape).copy_(result.to_dense())
    if out.layout != result.layout:
        raise RuntimeError(f"expected an output with layout {result.layout}, but got {out.layout}")
    return out.zero_().resize_as_sparse_(result).copy_(result)


def with_out(function: Kernel) -> Kernel:
    return lambda *arguments, out, **keywords: deliver(function(*arguments, **keywords), out)


def in_place(function: Kernel) -> Kernel:
    return lambda target, *arguments, **keywords: deliver(function(target, *arguments, **keywords), target)
