"""diffusers goes by fixed lists, of devices and of those without float64, and loads a model as transformers does."""

from types import ModuleType

import torch

from torch_bridge.device.state import DEVICE_TYPE
from torch_bridge.integrations.disguise import rebind
from torch_bridge.integrations.loading import without_warm_up
from torch_bridge.ocl import devices

_WARM_UP = "_caching_allocator_warmup"


class _WithoutFloat64(frozenset[str]):
    """Answers when it is asked, since an import must not start OpenCL."""

    def __contains__(self, kind: object) -> bool:
        return not devices.get_device_properties().has_float64 if kind == DEVICE_TYPE else super().__contains__(kind)


def adapt_device(utilities: ModuleType) -> None:
    original = utilities.get_device
    rebind(["diffusers"], "get_device", original, lambda: DEVICE_TYPE if devices.is_available() else original())
    lacking = vars(utilities)["_DTYPE_UNSUPPORTED_DEVICES"]  # for these, its own tables are made in float32
    lacking[torch.float64] = _WithoutFloat64(lacking[torch.float64])


def adapt_loading(loading: ModuleType) -> None:
    original = getattr(loading, _WARM_UP)
    rebind(["diffusers"], _WARM_UP, original, without_warm_up(original))
