"""NCCL's name leads to Gloo, which serves the device."""

from typing import Any

import torch.distributed as dist
from torch.distributed import device_mesh, distributed_c10d

from torch_bridge.device.aliases import translating
from torch_bridge.device.state import DEVICE_TYPE
from torch_bridge.emulation.callers import for_programs


def install() -> None:
    construct = dist.Backend.__new__

    def backend(cls: type[dist.Backend], name: Any) -> Any:
        if isinstance(name, str) and "nccl" in name.lower():
            name = name.lower().replace("nccl", "gloo").replace("cuda:", f"{DEVICE_TYPE}:")
        return construct(cls, name)

    dist.Backend.__new__ = staticmethod(backend)  # type: ignore[assignment]
    for module, name in (
        (distributed_c10d, "init_process_group"),
        (distributed_c10d, "new_group"),
        (device_mesh, "init_device_mesh"),
    ):
        vars(module)[name] = vars(dist)[name] = translating(getattr(module, name))
    device_mesh.DeviceMesh.__init__ = translating(device_mesh.DeviceMesh.__init__)  # type: ignore[method-assign]
    vars(dist)["is_nccl_available"] = for_programs(dist.is_gloo_available, dist.is_nccl_available)
