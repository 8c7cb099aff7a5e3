"""Kernels for torchvision's detection operators, and their rules under autocast."""

from types import ModuleType
from typing import Any

import torch
from torch import Tensor

from torch_bridge.compat import library, private
from torch_bridge.compat.private import OpOverload
from torch_bridge.dispatch import registry
from torch_bridge.integrations.torchvision import deformable, regions

_IN_FLOAT32 = ("deform_conv2d", "nms", "ps_roi_align", "ps_roi_pool", "roi_align", "roi_pool")


def adapt(module: ModuleType) -> None:
    for name in _IN_FLOAT32:
        _autocast(getattr(torch.ops.torchvision, name).default)
    registry.serve_library("torchvision", regions.KERNELS | deformable.KERNELS)


def _autocast(operator: OpOverload) -> None:
    """As on CUDA: coordinates need float32, and the result has the input's dtype."""

    def widened(tensor: Tensor) -> Tensor:
        return tensor.float() if tensor.dtype in (torch.float16, torch.bfloat16) else tensor

    def kernel(*arguments: Any) -> Any:
        with private.without_autocast():
            results = operator(*private.tree_map_only(Tensor, widened, arguments))
        return private.tree_map_only(
            Tensor, lambda it: it.to(arguments[0].dtype) if it.is_floating_point() else it, results
        )

    library.register(operator, kernel, library.AUTOCAST)
