"""Making tensors through DLPack: the fastest way from Python, and the only one that sets the device index."""

import ctypes
import struct
from collections.abc import Callable, Sequence
from typing import Any

import torch

_EXTENSION_DEVICE = 12  # kDLExtDev, which torch reads as PrivateUse1
TYPE_CODES = {
    **dict.fromkeys((torch.int8, torch.int16, torch.int32, torch.int64), 0),
    **dict.fromkeys((torch.uint8, torch.uint16, torch.uint32, torch.uint64), 1),
    **dict.fromkeys((torch.float16, torch.float32, torch.float64), 2),
    torch.bfloat16: 4,
    **dict.fromkeys((torch.complex32, torch.complex64, torch.complex128), 5),
    torch.bool: 6,
}

# A DLTensor after its data pointer: device type and index, rank, type code, bits, lanes, shape and strides pointers.
_DESCRIPTION = struct.Struct("=iiiBBHQQ")
_fill_header = struct.Struct(f"=Q{_DESCRIPTION.size}s").pack_into
_Header = ctypes.c_uint64 * 8  # a DLManagedTensor; the byte offset, context and deleter at its end stay zero
_CAPSULE_NAME = ctypes.c_char_p(b"dltensor")
_new_capsule = ctypes.pythonapi["PyCapsule_New"]
_new_capsule.restype = ctypes.py_object

# torch copies the description at once, but looks for a deleter in the header when the storage dies. So headers are
# never freed; each call borrows one, and there are only as many as there have been calls at the same moment.
_idle_headers: list[Any] = []


def _new_header() -> Any:
    header = _Header()
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(header))
    return header


def tensor_maker(
    index: int, shape: Sequence[int], strides: Sequence[int], dtype: torch.dtype, allocate: Callable[[], Any]
) -> Callable[[], torch.Tensor]:
    """A function that gives a new tensor on new memory. Checks nothing."""
    rank = len(shape)
    dimensions = (ctypes.c_int64 * (2 * rank))(*shape, *strides)
    start = ctypes.addressof(dimensions)
    description = _DESCRIPTION.pack(
        _EXTENSION_DEVICE, index, rank, TYPE_CODES[dtype], 8 * dtype.itemsize, 1, start, start + 8 * rank
    )
    from_dlpack = torch._C._from_dlpack

    def make() -> torch.Tensor:
        allocation = allocate()
        try:
            header = _idle_headers.pop()
        except IndexError:
            header = _new_header()
        _fill_header(header, 0, allocation.address, description)
        tensor: Any = from_dlpack(_new_capsule(header, _CAPSULE_NAME, None))
        _idle_headers.append(header)
        tensor.untyped_storage().allocation = allocation
        return tensor

    make.dimensions = dimensions  # type: ignore[attr-defined]  # the description points into it
    return make
