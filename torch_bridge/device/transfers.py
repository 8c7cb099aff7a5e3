"""Moving a tensor's bytes to and from the host, just as they lie."""

from typing import Any

import numpy as np
import torch

from torch_bridge.device import state
from torch_bridge.device.tensors import copy_bits, span_bytes


def to_host(tensor: torch.Tensor) -> torch.Tensor:
    """A CPU copy with the same strides and the same conjugate and negative bits. Waits for the device."""
    host = torch.empty_strided(tensor.shape, tensor.stride(), dtype=tensor.dtype, device="cpu")
    state.device().read(tensor.data_ptr(), host_bytes(host))
    return copy_bits(host, tensor)


def from_host(device_tensor: torch.Tensor, host_tensor: torch.Tensor) -> None:
    """Copies bytes, gaps included, between tensors of one dtype, shape and strides. Ignores their bits."""
    source = host_bytes(host_tensor)
    if source.nbytes != span_bytes(device_tensor):
        raise ValueError(f"Cannot copy {source.nbytes} bytes into a tensor that spans {span_bytes(device_tensor)}")
    state.device().write(device_tensor.data_ptr(), source)


def host_bytes(host: torch.Tensor) -> np.ndarray:
    """The memory that a CPU tensor spans. Unlike `.numpy()`, takes any dtype and leaves the tensor resizable."""
    nbytes = span_bytes(host)
    if nbytes == 0:
        return np.empty(0, np.uint8)
    if not host.is_cpu or int(host.storage_offset()) * host.itemsize + nbytes > host.untyped_storage().nbytes():
        raise RuntimeError(f"The data of this tensor on {host.device} is not in host memory")
    return np.asarray(_HostMemory(host, nbytes))


class _HostMemory:
    """Shows numpy a tensor's bytes, and keeps them alive for as long as the array lives."""

    def __init__(self, owner: torch.Tensor, nbytes: int) -> None:
        self.owner = owner
        self.__array_interface__: dict[str, Any] = {
            "version": 3,
            "shape": (nbytes,),
            "typestr": "|u1",
            "data": (owner.data_ptr(), False),
        }
