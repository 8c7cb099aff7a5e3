"""Attention on jagged tensors. torch's own knows CUDA's kernels, and otherwise needs the strided nested layout."""

from collections.abc import Callable
from types import ModuleType
from typing import Any

import torch
from torch import Tensor

from torch_bridge.device.state import DEVICE_TYPE

OPERATORS = "torch.nested._internal.ops"


def serve_attention(operators: ModuleType, attend: Callable[..., Tensor]) -> None:
    from torch.nested._internal.sdpa import _validate_sdpa_input

    original = operators.jagged_scaled_dot_product_attention

    def attention(
        query: Tensor, key: Tensor, value: Tensor, attn_mask: Any = None, *others: Any, **options: Any
    ) -> Any:
        if query.device.type != DEVICE_TYPE:
            return original(query, key, value, attn_mask, *others, **options)
        _validate_sdpa_input(query, key, value, attn_mask)
        return attend(query, key, value, *others, **options)

    vars(operators)["jagged_scaled_dot_product_attention"] = attention


def longest(tensor: Any) -> int:
    """Waits for the device, unless the tensor knows."""
    return tensor._get_max_seqlen()  # type: ignore[no-any-return]


def jagged_dimension(tensor: Any) -> int:
    return int(tensor._ragged_idx)


def with_values(tensor: Any, values: Tensor) -> Tensor:
    """Other packed rows, in the same sequences."""
    lengths = {"min_seqlen": tensor._maybe_min_seqlen, "max_seqlen": tensor._maybe_max_seqlen}
    return torch.nested.nested_tensor_from_jagged(values, tensor.offsets(), **lengths)
