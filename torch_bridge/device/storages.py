"""Storages on the device. A storage's data pointer is a runtime address, and it holds the `Allocation`.

torch keeps a storage's Python object, attributes included, for as long as any tensor uses the storage.
"""

from typing import Any

import torch

from clgen import errors
from clgen.runtime.driver import exhaustion
from torch_bridge.compat.storage_pointer import repoint
from torch_bridge.device import state

# In no buffer, so that a tensor whose storage was resized to nothing gets an error from the runtime, not a crash.
RELEASED = 1 << 62


class OutOfMemoryError(errors.OutOfMemoryError, torch.OutOfMemoryError):
    pass


class BufferTooLargeError(errors.DeviceLimitError, torch.OutOfMemoryError):
    pass


def raise_torchs_errors() -> None:
    exhaustion.out_of_memory, exhaustion.buffer_too_large = OutOfMemoryError, BufferTooLargeError


def new_storage(nbytes: int) -> torch.UntypedStorage:
    allocation = state.device().allocate(nbytes)
    storage: Any = torch._C._construct_storage_from_data_pointer(allocation.address, state.torch_device(), nbytes)
    storage.allocation = allocation
    return storage


def resize_storage(storage: Any, nbytes: int) -> None:
    """Moves the storage, and so every tensor on it, to memory of another size. Keeps the bytes that fit."""
    if nbytes == storage.nbytes():
        return
    if not hasattr(storage, "allocation"):  # a slice of a storage, or memory that came through DLPack
        raise RuntimeError("Trying to resize storage that is not resizable: its memory belongs to another object")
    allocation = state.device().allocate(nbytes)
    state.device().copy(allocation.address, storage.data_ptr(), min(nbytes, storage.nbytes()))
    repoint(storage, allocation.address or RELEASED, nbytes)
    storage.allocation = allocation
