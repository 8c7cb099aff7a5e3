"""The operators that give a tensor its memory: `empty`, `resize_`, `set_` and assignment to `data`."""

import functools
from collections.abc import Sequence

import torch

from clgen.ir.layout import ceil_div, dense_strides
from torch_bridge.compat import library, private
from torch_bridge.device import state, storages, tensors
from torch_bridge.native.library import front


@functools.lru_cache(maxsize=4096)
def _strides_in_format(shape: tuple[int, ...], memory_format: torch.memory_format | None) -> tuple[int, ...]:
    return torch.empty(shape, dtype=torch.uint8, device="meta", memory_format=memory_format).stride()


def _empty(
    size: Sequence[int],
    stride: Sequence[int] | None = None,
    *,
    dtype: torch.dtype | None = None,
    layout: torch.layout | None = None,
    device: torch.device | None = None,
    pin_memory: bool | None = None,
    memory_format: torch.memory_format | None = None,
) -> torch.Tensor:
    """Both `empty` and `empty_strided`."""
    if pin_memory:
        raise RuntimeError("Only dense CPU tensors can be pinned")
    shape = tuple(size)
    strides = _strides_in_format(shape, memory_format) if stride is None else tuple(stride)
    state.use(device)
    tensor = tensors.empty_strided(shape, strides, dtype or torch.get_default_dtype())
    if _fills_new_memory():
        _fill_new_memory(tensor, 0)
    return tensor


def _fills_new_memory() -> bool:
    return private.is_deterministic() and private.fills_uninitialized_memory()


def _fill_new_memory(tensor: torch.Tensor, old_bytes: int) -> None:
    """Puts NaN, or the largest integer, in the storage after its first `old_bytes`, as torch does on any device."""
    dtype, storage = tensor.dtype, tensor.untyped_storage()
    start, end = ceil_div(old_bytes, dtype.itemsize), storage.nbytes() // dtype.itemsize
    if start < end:
        # One element from the CPU is the pattern, also for dtypes that kernels can only copy.
        pattern = torch.empty(1, dtype=dtype, device="cpu").view(torch.uint8)
        words = pattern.view(tensors.INTEGER_OF_SIZE[min(dtype.itemsize, 8)])
        memory = tensors.empty_strided((0,), (1,), words.dtype)
        for at, word in enumerate(words.tolist()):
            tensors.place(memory, storage, start * len(words) + at, (end - start,), (len(words),)).fill_(word)


def _resize(
    tensor: torch.Tensor, size: Sequence[int], *, memory_format: torch.memory_format | None = None
) -> torch.Tensor:
    strides = None if memory_format is None else _strides_in_format(tuple(size), memory_format)
    old_bytes = tensor.untyped_storage().nbytes()
    tensors.resize(tensor, size, strides)
    if _fills_new_memory():
        _fill_new_memory(tensor, old_bytes)
    return tensor


def _set_view(
    tensor: torch.Tensor, source: torch.UntypedStorage, offset: int, size: Sequence[int], stride: Sequence[int] = ()
) -> torch.Tensor:
    return tensors.place(tensor, source, offset, size, stride or dense_strides(size))


def _set_empty(tensor: torch.Tensor) -> torch.Tensor:
    return tensors.place(tensor, storages.new_storage(0), 0, (0,), (1,))


def _can_take_data(tensor: torch.Tensor, source: torch.Tensor) -> bool:
    """Whether `tensor.data = source` is allowed. ATen lists the devices between which it is, and ours is not there.

    Without it `Module.to` makes new parameters, which unties shared weights and leaves an optimizer with the old ones.
    """
    return all(
        (each.is_cpu or each.device.type == state.DEVICE_TYPE)
        and each.layout is torch.strided
        and not each.is_quantized
        for each in (tensor, source)
    )


def register() -> None:
    library.register("_has_compatible_shallow_copy_type", _can_take_data)
    for name in ("empty.memory_format", "empty_strided"):
        library.register(name, _empty, library.BEHIND_NATIVE if front else library.DEVICE)
    library.register("resize_", _resize)
    library.register("set_", _set_empty)
    library.register("set_.source_Storage_storage_offset", _set_view)
    for name in ("set_.source_Storage", "set_.source_Tensor"):  # ATen turns these into the form above
        library.register(name, library.cpu_kernel(name))
    # ATen's forms of these two need an allocator whose addresses the host can use.
    # Doing the work at once gives the same values.
    library.register("_lazy_clone", torch.clone)
    library.register("_efficientzerotensor", torch.zeros)
    # With one queue, memory is never reused ahead of the work that needs it.
    library.register("record_stream", lambda tensor, stream: None)
