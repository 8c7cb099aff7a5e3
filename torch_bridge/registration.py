"""Tells torch about the device."""

import torch
from torch.utils.backend_registration import _setup_privateuseone_for_python_backend

from torch_bridge import ocl
from torch_bridge.compat import (
    accelerator,
    backward,
    chunked_loss,
    compile_backend,
    data_parallel,
    generator,
    library,
    pinned_memory,
    storage_methods,
    streams,
)
from torch_bridge.device import allocation, state, storages, views
from torch_bridge.dispatch import autocast, fallback
from torch_bridge.integrations import safetensors


def register_device() -> None:
    _setup_privateuseone_for_python_backend(state.DEVICE_TYPE, ocl, device_guard=backward.GUARD)
    storages.raise_torchs_errors()
    allocation.register()
    views.register()
    library.register_fallback(fallback.run_on_cpu)
    autocast.register()
    if torch.distributed.is_available():  # some builds of torch have none
        from torch_bridge import distributed

        distributed.register()
    for patch in (
        accelerator,
        backward,
        chunked_loss,
        compile_backend,
        data_parallel,
        generator,
        pinned_memory,
        safetensors,
        storage_methods,
        streams,
    ):
        patch.install()
