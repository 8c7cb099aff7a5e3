"""The methods of tensors and storages that name CUDA."""

import functools
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from torch_bridge.compat import builtins, cuda
from torch_bridge.device.aliases import translated, translating
from torch_bridge.device.state import DEVICE_TYPE
from torch_bridge.emulation.callers import is_program, is_program_calling
from torch_bridge.integrations.importing import when_imported

_to, _is_cuda = Tensor.to, vars(Tensor.__mro__[1])["is_cuda"]
_dtype = torch.dtype


def cuda_place(device: Any) -> torch.device:
    """What the argument of `.cuda()` means."""
    place = torch.device(DEVICE_TYPE if device is None else translated(device))
    if place.type != DEVICE_TYPE:
        raise RuntimeError(f"Invalid device, must be cuda device, but got {device}")
    return place


def to(self: Tensor, *arguments: Any, **keywords: Any) -> Any:
    """Models call it in every layer, mostly with a dtype, so that case does the least."""
    if arguments and type(arguments[0]) is not _dtype:
        arguments = translated(arguments[0]), *arguments[1:]
    elif keywords and "device" in keywords:
        keywords["device"] = translated(keywords["device"])
    return _to(self, *arguments, **keywords)


def _cuda(
    self: Tensor, device: Any = None, non_blocking: bool = False, memory_format: Any = torch.preserve_format
) -> Tensor:
    return self.to(cuda_place(device), non_blocking=non_blocking, memory_format=memory_format)


def _passes_for_cuda(self: Tensor) -> bool:
    return bool(_is_cuda.__get__(self)) or (self.device.type == DEVICE_TYPE and is_program_calling())


def _traced_passes_for_cuda(device: torch.device, module: str) -> bool:
    return device.type == "cuda" or (device.type == DEVICE_TYPE and is_program(module))


def _storage_cuda(self: torch.UntypedStorage, device: Any = None, non_blocking: bool = False) -> Any:
    return self.to(device=cuda_place(device))


def install() -> None:
    methods: dict[str, Callable[..., Any]] = {"to": to, "cuda": _cuda}
    for name, method in methods.items():
        setattr(Tensor, name, functools.wraps(getattr(Tensor, name))(method))
    for name in builtins.FACTORY_METHODS:
        setattr(Tensor, name, translating(getattr(Tensor, name)))
    Tensor.is_cuda = property(_passes_for_cuda)  # type: ignore[assignment]
    torch.UntypedStorage.cuda = _storage_cuda  # type: ignore[assignment]
    when_imported(cuda.TRACED_TENSORS, lambda module: cuda.answer_is_cuda_in_dynamo(module, _traced_passes_for_cuda))
