"""The private parts of `flex_attention`. Importing them takes seconds."""

from collections.abc import Callable
from types import ModuleType
from typing import Any

import torch
from torch._dynamo._trace_wrapped_higher_order_op import TransformGetItemToIndex
from torch._higher_order_ops.flex_attention import (
    flex_attention,
    flex_attention_backward,
    sdpa_dense,
    sdpa_dense_backward,
)
from torch.utils._python_dispatch import TorchDispatchMode

from torch_bridge.device.state import DEVICE_TYPE

__all__ = ["TorchDispatchMode", "TransformGetItemToIndex", "flex_attention", "sdpa_dense", "sdpa_dense_backward"]

Kernel = Callable[..., Any]


def serve(module: ModuleType, forward: Kernel, backward: Kernel, under_autocast: Kernel) -> None:
    keys: Any = torch._C.DispatchKey
    flex_attention.py_impl(keys.PrivateUse1)(forward)
    flex_attention.py_impl(keys.AutocastPrivateUse1)(under_autocast)
    flex_attention_backward.py_impl(keys.PrivateUse1)(backward)
    check = module._validate_device

    def validate_device(query: torch.Tensor, key: torch.Tensor, value: torch.Tensor) -> None:
        if query.device.type != DEVICE_TYPE:
            check(query, key, value)

    vars(module)["_validate_device"] = validate_device
