"""The methods of tensors and storages that name CUDA, and the legacy types such as `torch.cuda.FloatTensor`."""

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

_LEGACY_NAMES = ("BFloat16", "Bool", "Byte", "Char", "Double", "Float", "Half", "Int", "Long", "Short")
_to, _type, _is_cuda = Tensor.to, Tensor.type, vars(Tensor.__mro__[1])["is_cuda"]
_set_default_type = torch.set_default_tensor_type
_dtype = torch.dtype


class _LegacyType(type):
    dtype: torch.dtype
    is_cuda = True

    def __call__(cls, *arguments: Any, device: Any = None) -> Tensor:
        if len(arguments) == 1 and isinstance(arguments[0], Tensor):
            return arguments[0].to(_place(device), cls.dtype)
        made: Tensor = getattr(torch, cls.__name__)(*arguments)
        return made.to(_place(device))

    def __instancecheck__(cls, value: Any) -> bool:
        return isinstance(value, Tensor) and value.dtype == cls.dtype and value.device.type == DEVICE_TYPE


_LEGACY_TYPES = {
    f"torch.cuda.{name}Tensor": _LegacyType(
        f"{name}Tensor", (), {"__module__": "torch.cuda", "dtype": getattr(torch, f"{name}Tensor").dtype}
    )
    for name in _LEGACY_NAMES
}


def _place(device: Any) -> torch.device:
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
    return self.to(_place(device), non_blocking=non_blocking, memory_format=memory_format)


def _convert(self: Tensor, dtype: Any = None, *arguments: Any, **keywords: Any) -> Any:
    wanted = _LEGACY_TYPES.get(dtype) if isinstance(dtype, str) else dtype
    if isinstance(wanted, _LegacyType):
        return self.to(DEVICE_TYPE, wanted.dtype)
    return _type(self, dtype, *arguments, **keywords)


def _passes_for_cuda(self: Tensor) -> bool:
    return bool(_is_cuda.__get__(self)) or (self.device.type == DEVICE_TYPE and is_program_calling())


def _traced_passes_for_cuda(device: torch.device, module: str) -> bool:
    return device.type == "cuda" or (device.type == DEVICE_TYPE and is_program(module))


def _set_default_tensor_type(kind: Any, /) -> None:
    wanted = _LEGACY_TYPES.get(kind) if isinstance(kind, str) else kind
    if isinstance(wanted, _LegacyType):
        torch.set_default_dtype(wanted.dtype)
        torch.set_default_device(DEVICE_TYPE)
    else:
        _set_default_type(kind)
        torch.set_default_device(None)


def _storage_cuda(self: torch.UntypedStorage, device: Any = None, non_blocking: bool = False) -> Any:
    return self.to(device=_place(device))


def install() -> None:
    methods: dict[str, Callable[..., Any]] = {"to": to, "cuda": _cuda, "type": _convert}
    for name, method in methods.items():
        setattr(Tensor, name, functools.wraps(getattr(Tensor, name))(method))
    for name in builtins.FACTORY_METHODS:
        setattr(Tensor, name, translating(getattr(Tensor, name)))
    Tensor.is_cuda = property(_passes_for_cuda)  # type: ignore[assignment]
    torch.UntypedStorage.cuda = _storage_cuda  # type: ignore[assignment]
    vars(torch.cuda).update({kind.__name__: kind for kind in _LEGACY_TYPES.values()})
    vars(torch)["set_default_tensor_type"] = _set_default_tensor_type
    when_imported(cuda.TRACED_TENSORS, lambda module: cuda.answer_is_cuda_in_dynamo(module, _traced_passes_for_cuda))
