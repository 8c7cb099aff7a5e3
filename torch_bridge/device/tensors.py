"""Device tensors: making and resizing them, and describing them to clgen."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import torch

from clgen.errors import UnsupportedError
from clgen.ir import dtypes
from clgen.ir.layout import Shape, dense_strides, span_of
from clgen.selection.support import supports
from torch_bridge.compat import dlpack, library, private
from torch_bridge.device import state, storages
from torch_bridge.native.library import front

DTYPES = {getattr(torch, dtype.name): dtype for dtype in dtypes.ALL + dtypes.FLOAT8S}
# Older versions of torch overflow to NaN, and the device follows the one that is installed.
if torch.tensor(1e3, dtype=torch.float32, device="cpu").to(torch.float8_e4m3fn).float().isnan():
    DTYPES[torch.float8_e4m3fn] = dtypes.float8_e4m3fn_unsaturated
FLOAT8S = frozenset(key for key, dtype in DTYPES.items() if dtype.is_float8)
PLAIN_TENSORS = frozenset((torch.Tensor, torch.nn.Parameter))
INTEGER_OF_SIZE = {1: torch.int8, 2: torch.int16, 4: torch.int32, 8: torch.int64}
_set_storage = library.cpu_kernel("set_.source_Storage_storage_offset")


def dtype_of(dtype: torch.dtype) -> dtypes.DType:
    try:
        return DTYPES[dtype]
    except KeyError:
        raise UnsupportedError(f"ocl can store and copy {dtype}, but has no kernels that compute with it") from None


def tensors_in(value: object) -> list[torch.Tensor]:
    return [leaf for leaf in private.tree_leaves(value) if isinstance(leaf, torch.Tensor)]


def span(shape: Sequence[int], strides: Sequence[int]) -> int:
    """Refuses a view that cannot exist, in torch's words."""
    if len(shape) != len(strides):
        raise RuntimeError(f"dimensionality of sizes ({len(shape)}) must match that of strides ({len(strides)})")
    if any(size < 0 for size in shape):
        raise RuntimeError(f"Trying to create tensor with negative dimension {min(shape)}: {list(shape)}")
    if 0 not in shape and any(stride < 0 for stride in strides):
        raise RuntimeError(f"Negative strides are not supported, got strides: {list(strides)}")
    return span_of(shape, strides)


def span_bytes(tensor: torch.Tensor) -> int:
    return tensor.nbytes if tensor.is_contiguous() else span(tensor.shape, tensor.stride()) * tensor.itemsize


def factory(shape: Shape, strides: Shape, dtype: torch.dtype) -> Callable[[], torch.Tensor]:
    """A function that gives a new uninitialised tensor at each call, from any thread."""
    return _factory(state.device().memory.allocator, shape, strides, dtype)


_recent_factory = functools.lru_cache(maxsize=4096)(factory)


def _factory(
    allocator: Callable[[int], Callable[[], Any]], shape: Sequence[int], strides: Sequence[int], dtype: torch.dtype
) -> Callable[[], torch.Tensor]:
    info, nbytes = state.device().info, span(shape, strides) * dtype.itemsize
    if dtype in DTYPES and not supports(info, DTYPES[dtype]):
        raise UnsupportedError(
            f"{info.name} has no float64, so it cannot hold a tensor of {dtype}. "
            "Convert to 32 bits on the CPU first, for example with .float()"
        )
    if front:
        return functools.partial(private.native_call("empty"), shape, strides, dtype)
    # A tensor of a dtype that DLPack lacks starts out as integers.
    made_as = dtype if dtype in dlpack.TYPE_CODES else INTEGER_OF_SIZE[dtype.itemsize]
    make = dlpack.tensor_maker(info.index, shape, strides, made_as, allocator(nbytes))
    return make if made_as is dtype else lambda: make().view(dtype).detach()


def empty_strided(shape: Sequence[int], strides: Sequence[int], dtype: torch.dtype) -> torch.Tensor:
    if state.collectors:
        return _factory(lambda nbytes: lambda: storages.allocate(nbytes), shape, strides, dtype)()
    return _recent_factory(tuple(shape), tuple(strides), dtype)()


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


def copy_bits(destination: torch.Tensor, source: torch.Tensor) -> torch.Tensor:
    """Gives `destination` the lazy conjugation and negation of `source`."""
    private.set_conj(destination, source.is_conj())
    private.set_neg(destination, source.is_neg())
    return destination
