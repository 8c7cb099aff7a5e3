"""The parts of a COO tensor that need not be coalesced."""

from collections.abc import Sequence

import torch
from torch import Tensor

indices_of, values_of = Tensor._indices, Tensor._values


def coo(indices: Tensor, values: Tensor, shape: Sequence[int], is_coalesced: bool | None = None) -> Tensor:
    """With no check of the indices, which would wait for the device."""
    return torch.ops.aten._sparse_coo_tensor_unsafe.default(  # type: ignore[no-any-return]
        indices,
        values,
        shape,
        dtype=values.dtype,
        layout=torch.sparse_coo,
        device=values.device,
        is_coalesced=is_coalesced,
    )
