"""Gives torch's spare device its name, its module and, on the Python front, its hooks."""

import sys
from types import ModuleType

import torch
from torch.utils.backend_registration import _DummyPrivateUse1Hook

_HOOKS = _DummyPrivateUse1Hook()


def install(name: str, module: ModuleType, has_native_hooks: bool) -> None:
    torch.utils.rename_privateuse1_backend(name)
    torch.utils.generate_methods_for_privateuse1_backend()
    torch._register_device_module(name, module)
    sys.modules[f"torch.{name}.amp"] = module.amp  # or else importing it by that name would make a second one
    if not has_native_hooks:
        torch._C._acc.register_python_privateuseone_hook(_HOOKS)
