"""`torch.cuda.FloatTensor` and its like, and the functions that take one."""

import functools
from typing import Any

import torch
from torch import Tensor

from torch_bridge.device.state import DEVICE_TYPE
from torch_bridge.emulation.tensors import cuda_place

_LEGACY_NAMES = ("BFloat16", "Bool", "Byte", "Char", "Double", "Float", "Half", "Int", "Long", "Short")
_type, _set_default_type = Tensor.type, torch.set_default_tensor_type


class _LegacyType(type):
    dtype: torch.dtype
    is_cuda = True

    def __call__(cls, *arguments: Any, device: Any = None) -> Tensor:
        if len(arguments) == 1 and isinstance(arguments[0], Tensor):
            return arguments[0].to(cuda_place(device), cls.dtype)
        made: Tensor = getattr(torch, cls.__name__)(*arguments)
        return made.to(cuda_place(device))

    def __instancecheck__(cls, value: Any) -> bool:
        return isinstance(value, Tensor) and value.dtype == cls.dtype and value.device.type == DEVICE_TYPE


_LEGACY_TYPES = {
    f"torch.cuda.{name}Tensor": _LegacyType(
        f"{name}Tensor", (), {"__module__": "torch.cuda", "dtype": getattr(torch, f"{name}Tensor").dtype}
    )
    for name in _LEGACY_NAMES
}


def _convert(self: Tensor, dtype: Any = None, *arguments: Any, **keywords: Any) -> Any:
    wanted = _LEGACY_TYPES.get(dtype) if isinstance(dtype, str) else dtype
    if isinstance(wanted, _LegacyType):
        return self.to(DEVICE_TYPE, wanted.dtype)
    return _type(self, dtype, *arguments, **keywords)


def _set_default_tensor_type(kind: Any, /) -> None:
    wanted = _LEGACY_TYPES.get(kind) if isinstance(kind, str) else kind
    if isinstance(wanted, _LegacyType):
        torch.set_default_dtype(wanted.dtype)
        torch.set_default_device(DEVICE_TYPE)
    else:
        _set_default_type(kind)
        torch.set_default_device(None)


def install() -> None:
    Tensor.type = functools.wraps(_type)(_convert)  # type: ignore[method-assign, assignment]
    vars(torch.cuda).update({kind.__name__: kind for kind in _LEGACY_TYPES.values()})
    vars(torch)["set_default_tensor_type"] = _set_default_tensor_type
