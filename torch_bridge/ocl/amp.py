"""`torch.ocl.amp`, which has the names of `torch.cuda.amp`."""

import functools
from typing import Any

import torch

from torch_bridge.device.state import DEVICE_TYPE

__all__ = ["GradScaler", "autocast", "custom_bwd", "custom_fwd"]

custom_fwd = functools.partial(torch.amp.custom_fwd, device_type=DEVICE_TYPE)
custom_bwd = functools.partial(torch.amp.custom_bwd, device_type=DEVICE_TYPE)


def autocast(enabled: bool = True, dtype: torch.dtype = torch.float16, cache_enabled: bool = True) -> torch.autocast:
    """A function, because `torch.compile` breaks its graph at a subclass of `torch.autocast`."""
    return torch.autocast(DEVICE_TYPE, dtype, enabled, cache_enabled)


class GradScaler(torch.amp.GradScaler):
    def __init__(self, *arguments: Any, **keywords: Any) -> None:
        super().__init__(DEVICE_TYPE, *arguments, **keywords)
