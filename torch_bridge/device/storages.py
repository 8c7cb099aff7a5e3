"""Storages on the device. A storage's data pointer is a runtime address.

The native front has an allocator for them. On the Python front a storage holds its `Allocation` as an attribute:
torch keeps a storage's Python object, attributes included, for as long as any tensor uses the storage.
"""

from typing import Any

import torch

from clgen import errors
from clgen.runtime import Allocation
from clgen.runtime.driver import errors as driver_errors
from clgen.runtime.memory import RELEASED
from torch_bridge.compat import private
from torch_bridge.compat.storage_pointer import repoint
from torch_bridge.device import state
from torch_bridge.native.library import front


class OutOfMemoryError(errors.OutOfMemoryError, torch.OutOfMemoryError):
    pass


class BufferTooLargeError(errors.DeviceLimitError, torch.OutOfMemoryError):
    pass


def raise_torchs_errors() -> None:
    driver_errors.out_of_memory, driver_errors.buffer_too_large = OutOfMemoryError, BufferTooLargeError


def allocate(nbytes: int) -> Allocation:
    """On the Python front. A thread that collects a graph's launches gets an address with no memory."""
    allocation: Allocation = (state.collector() or state.device()).allocate(nbytes)
    return allocation


def new_storage(nbytes: int) -> torch.UntypedStorage:
    if front:
        return private.new_storage(torch.UntypedStorage, nbytes, device=state.torch_device())
    allocation = allocate(nbytes)
    storage = private.storage_at(allocation.address, state.torch_device(), nbytes)
    storage.allocation = allocation
    return storage


def resize_storage(storage: Any, nbytes: int) -> None:
    """Moves the storage, and so every tensor on it, to memory of another size. Keeps the bytes that fit."""
    if nbytes == storage.nbytes():
        return
    # A slice of a storage is not resizable, nor is memory that came through DLPack.
    if not (storage.resizable() if front else hasattr(storage, "allocation")):
        raise RuntimeError("Trying to resize storage that is not resizable: its memory belongs to another object")
    if front:
        private.resize_storage(storage, nbytes)
        return
    allocation = allocate(nbytes)
    state.device().copy(allocation.address, storage.data_ptr(), min(nbytes, storage.nbytes()))
    storage.allocation = storage.allocation, allocation  # after Ctrl-C it may point at either
    repoint(storage, allocation.address or RELEASED, nbytes)
    storage.allocation = allocation
