"""`tensor.to("ocl")` means the current device.

C++ fills in a missing index from the guard, which always says 0 for a Python device. The cure puts Python in the
way of every `to(device)`, so it is installed only once another device is chosen.
"""

import functools
from collections.abc import Callable
from typing import Any

import torch
from torch._ops import OpOverload

from torch_bridge.compat import library, private


@functools.cache
def install(current_device: Callable[[], torch.device]) -> None:
    def with_index(value: Any) -> Any:
        is_bare = isinstance(value, torch.device) and value.index is None and value.type == current_device().type
        return current_device() if is_bare else value

    def convert(op: OpOverload, /, *args: Any, **kwargs: Any) -> Any:
        kwargs = {name: with_index(value) for name, value in kwargs.items()}
        return private.call_composite(op, *map(with_index, args), **kwargs)

    for op in (torch.ops.aten.to.device, torch.ops.aten.to.dtype_layout):
        for key in ("CPU", "AutogradCPU", "PrivateUse1", "AutogradPrivateUse1"):
            library.register(op, functools.partial(convert, op), key)
