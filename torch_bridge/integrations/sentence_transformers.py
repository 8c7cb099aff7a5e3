"""sentence-transformers takes its default device from a fixed list."""

import os
from types import ModuleType

from torch_bridge.device.state import DEVICE_TYPE
from torch_bridge.integrations.disguise import rebind
from torch_bridge.ocl import devices


def adapt(library: ModuleType) -> None:
    original = library.util.get_device_name

    def get_device_name() -> str:
        if not devices.is_available():
            return str(original())
        is_free = "LOCAL_RANK" in os.environ and not devices.is_initialized()
        index = int(os.environ["LOCAL_RANK"]) % devices.peer_count() if is_free else devices.current_device()
        return f"{DEVICE_TYPE}:{index}"

    rebind([library.__name__], "get_device_name", original, get_device_name)
