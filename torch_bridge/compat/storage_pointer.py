"""Pointing a storage at other memory, so that all its views follow a `resize_`.

torch does that through an allocator, which only C++ can supply.
"""

import ctypes
import functools
from typing import Any

import torch

from torch_bridge.compat.private import storage_at

_Fields = ctypes.c_uint64 * 8  # the start of a c10::StorageImpl


def _swap(storage: Any, address: int, nbytes: int) -> None:
    """It swaps unequal sizes only if one of them is 0. Both swaps are one call, which no interrupt can part."""
    list(map(storage._swap_data_ptr_, (storage_at(0, storage.device, 0), storage_at(address, storage.device, nbytes))))


@functools.cache
def _field_positions() -> tuple[int, int]:
    """Where this build of torch keeps a storage's address and size, found in a storage whose values are known."""
    address, nbytes = 0x1234_5678_9AB0, 0x0FED_CBA9
    sample = storage_at(address, torch.device("cpu"), nbytes)
    fields = list(_Fields.from_address(sample._cdata))
    if fields.count(address) != 1 or fields.count(nbytes) != 1:
        raise RuntimeError(f"Storages on ocl cannot be resized with torch {torch.__version__}; use 2.13 or later")
    return fields.index(address), fields.index(nbytes)


def _overwrite(storage: Any, address: int, nbytes: int) -> None:
    """For versions without `_swap_data_ptr_`. Our storages' deleters never look at the address."""
    address_position, size_position = _field_positions()
    fields = _Fields.from_address(storage._cdata)
    fields[address_position], fields[size_position] = address, nbytes


repoint = _swap if hasattr(torch.UntypedStorage, "_swap_data_ptr_") else _overwrite
