"""While CUDA is emulated, its devices are other names of ours."""

import functools
from collections.abc import Callable
from typing import Any

import torch

from torch_bridge.device.state import DEVICE_TYPE

is_emulating_cuda = False


def translated(value: Any) -> Any:
    """Our device for one of CUDA's, in the same form. Anything else is returned as it is."""
    if is_emulating_cuda:
        if isinstance(value, str):
            if value == "cuda" or value.startswith("cuda:"):
                return DEVICE_TYPE + value[4:]
        elif isinstance(value, torch.device) and value.type == "cuda":
            return torch.device(DEVICE_TYPE, value.index)
    return value


def translating(function: Callable[..., Any]) -> Callable[..., Any]:
    """`function`, with each argument that is one of CUDA's devices translated."""

    @functools.wraps(function)
    def call(*arguments: Any, **keywords: Any) -> Any:
        return function(*map(translated, arguments), **{name: translated(each) for name, each in keywords.items()})

    return call


def is_ours(place: Any) -> bool:
    """For a library's `device` or an entry of its device map, where a bare index means the accelerator."""
    if isinstance(place, int):
        return place >= 0
    return str(translated(place)).partition(":")[0] == DEVICE_TYPE
