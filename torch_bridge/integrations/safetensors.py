"""`safetensors` loads onto "ocl".

It checks a device's name against a fixed list, but hands a bare index to torch, where it means the accelerator.
"""

from types import ModuleType
from typing import Any

from torch_bridge.compat.stand_in import stand_in
from torch_bridge.device import state
from torch_bridge.device.aliases import is_ours, translated
from torch_bridge.integrations.disguise import rebind


def _as_index(device: Any) -> Any:
    return state.index_of(translated(device)) if is_ours(device) else device


def adapt(safetensors: ModuleType) -> None:
    original = safetensors.safe_open

    def safe_open(filename: Any, framework: str, device: Any = "cpu", *args: Any, **kwargs: Any) -> Any:
        return original(filename, framework, _as_index(device), *args, **kwargs)

    rebind(("safetensors", "accelerate", "transformers"), "safe_open", original, stand_in(original, safe_open))
