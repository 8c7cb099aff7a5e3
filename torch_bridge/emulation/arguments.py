"""torch's functions and classes that take a device accept CUDA's."""

from typing import Any

import torch

from torch_bridge.compat import builtins, cuda, generator
from torch_bridge.compat.builtins import Replacement
from torch_bridge.device.aliases import translated, translating
from torch_bridge.device.state import DEVICE_TYPE

_BEFORE_CUDAS_LOADER = 19  # in the order in which torch.load asks


class _Factory(Replacement):
    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        if "device" in keywords:
            keywords["device"] = translated(keywords["device"])
        return self.original(*arguments, **keywords)


class _AsTensor(Replacement):
    """The one factory whose device may come by position."""

    def __call__(self, data: Any, dtype: Any = None, device: Any = None) -> Any:
        return self.original(data, dtype=dtype, device=translated(device))


class _AutocastQuestion(Replacement):
    def __call__(self, device_type: str = "cuda") -> Any:
        return self.original(translated(device_type))


def _restore(storage: Any, location: str) -> Any:
    """Serves `map_location="cuda"`, and files that were saved from CUDA."""
    place = translated(location)
    return None if place == location else torch.serialization.default_restore_location(storage, place)


def _scaler_of_the_device(construct: Any) -> Any:
    def init(self: Any, device: str = "cuda", *arguments: Any, **keywords: Any) -> None:
        construct(self, translated(device), *arguments, **keywords)

    return init


def install() -> None:
    for path in builtins.FACTORIES:
        builtins.replace(path, _AsTensor if path == "as_tensor" else _Factory)
    for path in ("is_autocast_enabled", "get_autocast_dtype"):
        builtins.replace(path, _AutocastQuestion)
    vars(torch)["get_autocast_gpu_dtype"] = lambda: torch.get_autocast_dtype(DEVICE_TYPE)
    for owner, name in (
        (cuda.DeviceContext, "__init__"),
        (torch.autocast, "__init__"),
        (torch.amp, "custom_bwd"),
        (torch.amp, "custom_fwd"),
        (torch.jit, "load"),
    ):
        setattr(owner, name, translating(getattr(owner, name)))
    torch.GradScaler.__init__ = _scaler_of_the_device(torch.GradScaler.__init__)  # type: ignore[method-assign]
    torch.serialization.register_package(_BEFORE_CUDAS_LOADER, lambda storage: None, _restore)
    generator.install()
