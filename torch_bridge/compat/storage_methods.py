"""The methods of `UntypedStorage` that would use the device's C++ allocator, or read its addresses as host memory.

The Python front has no such allocator, so they would crash, and with them `deepcopy`, `pickle` and `torch.load`.
"""

import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any

import torch

from torch_bridge.device import state, storages
from torch_bridge.device.storages import new_storage

Storage = torch.UntypedStorage


def _construct(cls: type[Storage], *args: Any, **kwargs: Any) -> Storage:
    device = kwargs.get("device")
    if device is None or torch.device(device).type != state.DEVICE_TYPE:
        return torch._C.StorageBase.__new__(cls, *args, **kwargs)
    state.use(kwargs.pop("device"))
    return _construct_on_device(*args, **kwargs)


def _construct_on_device(size: int | Sequence[int] = 0, sequence: Sequence[int] | None = None) -> Storage:
    if sequence is None and not isinstance(size, Sequence):
        return new_storage(operator.index(size))
    host = Storage(size if sequence is None else sequence)
    return new_storage(host.nbytes()).copy_(host)  # type: ignore[return-value]


def _resize(storage: Storage, nbytes: int) -> Storage:
    storages.resize_storage(storage, operator.index(nbytes))
    return storage


def _byteswap(storage: Storage, element_size: int) -> None:
    host: Any = storage.cpu()
    host._byteswap(element_size)
    storage.copy_(host)


def _move(storage: Storage, *, device: torch.device | str, non_blocking: bool = False) -> Storage:
    """Always waits: torch wants pinned memory for a copy to the host that does not."""
    return torch._utils._to(storage, torch.device(device))


def _refuse_sharing(storage: Storage, *args: Any, **kwargs: Any) -> None:
    raise RuntimeError("A tensor on ocl cannot be shared with another process; send tensor.cpu() instead")


def _replace_on_device(name: str, replacement: Callable[..., Any]) -> None:
    original = getattr(Storage, name)

    @functools.wraps(original)
    def method(storage: Storage, *args: Any, **kwargs: Any) -> Any:
        return (replacement if storage.device.type == state.DEVICE_TYPE else original)(storage, *args, **kwargs)

    setattr(Storage, name, method)


def install() -> None:
    Storage.__new__ = staticmethod(_construct)  # type: ignore[assignment,method-assign]
    _replace_on_device("new", lambda storage: new_storage(0))
    _replace_on_device("resize_", _resize)
    _replace_on_device("to", _move)
    _replace_on_device("_byteswap", _byteswap)
    _replace_on_device("_share_fd_cpu_", _refuse_sharing)
    _replace_on_device("_share_filename_cpu_", _refuse_sharing)
