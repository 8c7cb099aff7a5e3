"""Tells torch about the device."""

import torch

from torch_bridge import integrations, ocl
from torch_bridge.compat import (
    accelerator,
    backend,
    backward,
    chunked_loss,
    compile_backend,
    data_parallel,
    float64,
    generator,
    library,
    pinned_memory,
    profiler,
    storage_methods,
    streams,
)
from torch_bridge.device import allocation, generators, state, storages, views
from torch_bridge.dispatch import autocast, fallback
from torch_bridge.native import host
from torch_bridge.native.library import front


def register_device() -> None:
    backend.install(state.DEVICE_TYPE, ocl, has_native_hooks=bool(front))
    if front:
        host.register()
    else:
        views.register()
        generator.install()
        pinned_memory.install()
    generators.create_default()
    storages.raise_torchs_errors()
    allocation.register()
    library.register_fallback(fallback.run_on_cpu)
    autocast.register()
    if torch.distributed.is_available():  # some builds of torch have none
        from torch_bridge import distributed

        distributed.register()
    for part in (
        accelerator,
        backward,
        chunked_loss,
        compile_backend,
        data_parallel,
        float64,
        profiler,
        storage_methods,
        streams,
        integrations,  # last, because for a library that is already imported it loads the operators
    ):
        part.install()
