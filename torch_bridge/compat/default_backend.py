"""Lets Gloo serve the device, also when `init_process_group` is given no backend.

torch then sets up the accelerator's backend alone, and the device's collectives need the CPU's.
"""

import functools
from typing import Any

import torch
from torch.distributed import Backend, distributed_c10d

from torch_bridge.device.state import DEVICE_TYPE

work_from_future = torch._C._distributed_c10d._create_work_from_future  # type: ignore[attr-defined]


def install() -> None:
    Backend.backend_capability[Backend.GLOO].append(DEVICE_TYPE)
    Backend.default_device_backend_map[DEVICE_TYPE] = Backend.GLOO
    configure = distributed_c10d.BackendConfig.__init__

    @functools.wraps(configure)
    def with_cpu(self: Any, backend: Backend) -> None:
        configure(self, backend)
        if self.device_backend_map.get(DEVICE_TYPE) == Backend.GLOO:
            self.device_backend_map.setdefault("cpu", self.device_backend_map[DEVICE_TYPE])

    distributed_c10d.BackendConfig.__init__ = with_cpu  # type: ignore[method-assign, assignment]
