"""`nn.DataParallel` runs its module on the one device that the process uses, as it does with one CUDA device.

torch's own way of spreading the inputs serves only CUDA, even when there is nothing to spread them over.
"""

import functools
import itertools
from typing import Any

import torch
from torch.nn import DataParallel
from torch.utils._pytree import tree_map_only

from torch_bridge.device import state


def install() -> None:
    original = DataParallel.forward

    @functools.wraps(original)
    def forward(self: DataParallel[Any], *inputs: Any, **keywords: Any) -> Any:
        first = next(itertools.chain(self.module.parameters(), self.module.buffers()), None)
        if first is None or first.device.type != state.DEVICE_TYPE:
            return original(self, *inputs, **keywords)
        inputs, keywords = tree_map_only(torch.Tensor, lambda tensor: tensor.to(first.device), (inputs, keywords))
        return self.module(*inputs, **keywords)

    DataParallel.forward = forward  # type: ignore[method-assign]
