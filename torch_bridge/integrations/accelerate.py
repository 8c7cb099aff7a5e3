"""Accelerate finds the device by itself, but has no kind of distributed job for it, so each rank would train alone."""

import functools
import os
from types import ModuleType
from typing import Any

import torch

from torch_bridge.device import state
from torch_bridge.ocl import devices

_CHOICE = "_prepare_backend"


def adapt(library: ModuleType) -> None:
    process, kinds = library.PartialState, library.DistributedType
    choose, set_device = getattr(process, _CHOICE), process.set_device

    @functools.wraps(choose)
    def choose_backend(self: Any, cpu: bool = False, *arguments: Any, **keywords: Any) -> tuple[Any, Any]:
        backend, kind = choose(self, cpu, *arguments, **keywords)
        if kind == kinds.NO and not cpu and int(os.environ.get("LOCAL_RANK", -1)) != -1 and devices.is_available():
            return backend or "gloo", kinds.MULTI_GPU
        return backend, kind

    @functools.wraps(set_device)
    def set_our_device(self: Any) -> None:
        if self.device is None and self.distributed_type == kinds.MULTI_GPU and devices.is_available():
            self.device = torch.device(state.DEVICE_TYPE, self.local_process_index % devices.peer_count())
            devices.set_device(self.device)
        set_device(self)

    setattr(process, _CHOICE, choose_backend)
    process.set_device = set_our_device
