"""Sparse tensors have dispatch keys of their own."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from torch_bridge.compat import library, private
from torch_bridge.compat.library import COMPRESSED, COO, AnyKernel
from torch_bridge.device import state
from torch_bridge.dispatch import fallback

_ON_CPU = {COO: "SparseCPU", COMPRESSED: "SparseCsrCPU", library.DEVICE: "CPU"}


def sparse(names: str, *keys: str) -> Callable[[AnyKernel], AnyKernel]:
    """Declares the kernel of these overloads, by default for both kinds of layout."""

    def decorate(function: AnyKernel) -> AnyKernel:
        for name in names.split():
            for key in keys or (COO, COMPRESSED):
                library.register(name, function, key)
        return function

    return decorate


def borrow(names: str, key: str) -> None:
    """Takes ATen's kernels, which must be those that CUDA has too: they touch memory only through operators."""
    for name in names.split():
        if private.has_kernel_for(f"aten::{name}", _ON_CPU[key]):
            library.register(name, library.cpu_kernel(name, _ON_CPU[key]), key)


def run_on_cpu(operator: Any, /, *arguments: Any, **keywords: Any) -> Any:
    if operator.is_view:
        raise NotImplementedError(f"{operator} has no kernel for sparse tensors on ocl")
    with fallback.counted(f"{operator} (sparse)"), private.without_autocast():
        originals = {}

        def download(tensor: Tensor) -> Tensor:
            copy = tensor.detach().cpu().requires_grad_(tensor.requires_grad)  # a kernel may save more for a gradient
            originals[id(copy)] = tensor
            return copy

        def upload(result: Tensor) -> Tensor:
            return originals[id(result)].copy_(result) if id(result) in originals else result.to(state.torch_device())

        arguments, keywords = private.tree_map_only(Tensor, download, (arguments, keywords))
        keywords |= {"device": torch.device("cpu")} if "device" in keywords else {}
        return private.tree_map_only(Tensor, upload, operator(*arguments, **keywords))


for _key in (COO, COMPRESSED):
    library.register_fallback(run_on_cpu, _key)
