"""Device tensors: making and resizing them, moving their bytes to and from the host, and describing them to clgen."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch

from clgen import dtypes
from clgen.errors import UnsupportedError
from clgen.layout import ALIGNMENT, Operand, Shape, dense_strides
from torch_bridge import dlpack, library, state, storages

_DTYPES = {getattr(torch, dtype.name): dtype for dtype in dtypes.ALL}
INTEGER_OF_SIZE = {1: torch.int8, 2: torch.int16, 4: torch.int32, 8: torch.int64}
_set_storage = library.cpu_kernel("set_.source_Storage_storage_offset")


def dtype_of(dtype: torch.dtype) -> dtypes.DType:
    try:
        return _DTYPES[dtype]
    except KeyError:
        raise UnsupportedError(f"ocl can store and copy {dtype}, but has no kernels that compute with it") from None


def operand_of(tensor: torch.Tensor) -> Operand:
    return Operand(dtype_of(tensor.dtype), tuple(tensor.shape), tensor.stride(), tensor.data_ptr() % ALIGNMENT == 0)


def span(shape: Sequence[int], strides: Sequence[int]) -> int:
    """The number of elements from a view's first to its last, gaps included. Refuses a view that cannot exist."""
    if len(shape) != len(strides):
        raise RuntimeError(f"dimensionality of sizes ({len(shape)}) must match that of strides ({len(strides)})")
    if min(shape, default=0) < 0:
        raise RuntimeError(f"Trying to create tensor with negative dimension {min(shape)}: {list(shape)}")
    if 0 in shape:
        return 0
    if min(strides, default=0) < 0:
        raise RuntimeError(f"Negative strides are not supported, got strides: {list(strides)}")
    return 1 + sum((size - 1) * stride for size, stride in zip(shape, strides, strict=True))


def span_bytes(tensor: torch.Tensor) -> int:
    return tensor.nbytes if tensor.is_contiguous() else span(tensor.shape, tensor.stride()) * tensor.itemsize


@functools.lru_cache(maxsize=4096)
def factory(shape: Shape, strides: Shape, dtype: torch.dtype) -> Callable[[], torch.Tensor]:
    """A function that gives a new uninitialised tensor at each call, from any thread."""
    device = state.device()
    if dtype in (torch.float64, torch.complex128) and not device.info.has_float64:
        raise UnsupportedError(
            f"{device.info.name} has no float64, so it cannot hold a tensor of {dtype}. "
            "Convert to 32 bits on the CPU first, for example with .float()"
        )
    if dtype not in dlpack.TYPE_CODES:
        make_bits = factory(shape, strides, INTEGER_OF_SIZE[dtype.itemsize])
        return lambda: make_bits().view(dtype).detach()
    return dlpack.tensor_maker(device, shape, strides, dtype, span(shape, strides) * dtype.itemsize)


def empty_strided(shape: Sequence[int], strides: Sequence[int], dtype: torch.dtype) -> torch.Tensor:
    return factory(tuple(shape), tuple(strides), dtype)()


def place(
    tensor: torch.Tensor, storage: torch.UntypedStorage, offset: int, shape: Sequence[int], strides: Sequence[int]
) -> torch.Tensor:
    """Makes `tensor` the given view of `storage`, which grows if it is too small."""
    elements = span(shape, strides)
    nbytes = (offset + elements) * tensor.itemsize
    # ATen refuses a storage of another device, with its usual message.
    if elements and nbytes > storage.nbytes() and storage.device == tensor.device:
        storages.resize_storage(storage, nbytes)
    _set_storage(tensor, storage, offset, shape, strides)
    return tensor


def resize(tensor: torch.Tensor, shape: Sequence[int], strides: Sequence[int] | None = None) -> torch.Tensor:
    """As `resize_`, keeps the storage's bytes. Without `strides`, a tensor that changes shape becomes contiguous."""
    if strides is None:
        if tensor.shape == tuple(shape):
            return tensor
        strides = dense_strides(shape)
    return place(tensor, tensor.untyped_storage(), int(tensor.storage_offset()), shape, strides)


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


def copy_bits(destination: torch.Tensor, source: torch.Tensor) -> torch.Tensor:
    """Gives `destination` the lazy conjugation and negation of `source`."""
    torch._C._set_conj(destination, source.is_conj())
    torch._C._set_neg(destination, source.is_neg())
    return destination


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
