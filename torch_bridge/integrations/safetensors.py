"""`safetensors` loads onto "ocl".

It checks a device's name against a fixed list, but hands a bare index to torch, where it means the accelerator.
"""

import sys
from types import ModuleType
from typing import Any

import torch

from torch_bridge.compat.stand_in import stand_in
from torch_bridge.device import state


def _as_index(device: Any) -> Any:
    is_ours = isinstance(device, str | torch.device) and str(device).partition(":")[0] == state.DEVICE_TYPE
    return state.index_of(device) if is_ours else device


def adapt(safetensors: ModuleType) -> None:
    original = safetensors.safe_open

    def safe_open(filename: Any, framework: str, device: Any = "cpu", *args: Any, **kwargs: Any) -> Any:
        return original(filename, framework, _as_index(device), *args, **kwargs)

    replacement = stand_in(original, safe_open)
    for name, module in list(sys.modules.items()):  # these libraries import it by name, and may be loaded already
        if name.partition(".")[0] in ("safetensors", "accelerate", "transformers"):
            namespace = getattr(module, "__dict__", {})
            if namespace.get("safe_open") is original:
                namespace["safe_open"] = replacement
