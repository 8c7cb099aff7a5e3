"""`linear_cross_entropy` in chunks adds 16-bit inputs in float32 on the CPU and CUDA, but not on other devices."""

from typing import Any

import torch

from torch_bridge.device.state import DEVICE_TYPE


def install() -> None:
    options: Any = getattr(torch.nn, "LinearCrossEntropyOptions", None)  # new in torch 2.13
    if not hasattr(options, "_adjust"):
        return
    adjust = options._adjust

    def as_on_the_cpu(value: Any) -> Any:
        return torch.device("cpu") if isinstance(value, torch.device) and value.type == DEVICE_TYPE else value

    def adjust_as_on_the_cpu(*arguments: Any, **keywords: Any) -> Any:
        return adjust(
            *map(as_on_the_cpu, arguments), **{name: as_on_the_cpu(value) for name, value in keywords.items()}
        )

    options._adjust = adjust_as_on_the_cpu
