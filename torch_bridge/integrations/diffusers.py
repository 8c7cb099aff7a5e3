"""diffusers offloads to the device that it finds on a fixed list, and loads a model as transformers does."""

from types import ModuleType

from torch_bridge.device.state import DEVICE_TYPE
from torch_bridge.integrations.disguise import rebind
from torch_bridge.integrations.loading import without_warm_up
from torch_bridge.ocl import devices

_WARM_UP = "_caching_allocator_warmup"


def adapt_device(utilities: ModuleType) -> None:
    original = utilities.get_device
    rebind(["diffusers"], "get_device", original, lambda: DEVICE_TYPE if devices.is_available() else original())


def adapt_loading(loading: ModuleType) -> None:
    original = getattr(loading, _WARM_UP)
    rebind(["diffusers"], _WARM_UP, original, without_warm_up(original))
