"""Copies: on the device, and between it and the host."""

import warnings
from typing import Any

import torch
from torch import Tensor
from torch.nn.parameter import is_lazy

from clgen.ir.expressions import Expression, apply
from torch_bridge.compat import library, private
from torch_bridge.device import state, transfers
from torch_bridge.dispatch import Planner, aten, broadcast_shape, composite, planned, strides_like
from torch_bridge.dispatch.outputs import check_in_place_shape
from torch_bridge.dispatch.shapes import is_dense
from torch_bridge.native.library import front

# Resolving a lazy conjugation or negation is itself a copy, so the copy must take such tensors as they are.
for _key in ("Conjugate", "Negative"):
    library.register(aten._copy_from.default, torch.library.fallthrough_kernel, _key)


def _stored(tensor: Tensor) -> tuple[Tensor, bool, bool]:
    """The values in memory, and whether they stand for their conjugates and for their negatives."""
    conjugate, negate = tensor.is_conj(), tensor.is_neg()
    tensor = tensor.conj() if conjugate else tensor
    return private.negated_view(tensor) if negate else tensor, conjugate, negate


@planned(takes_float8=True)
def copy_stored(plan: Planner, target: Tensor, source: Tensor, conjugate: bool, negate: bool) -> Tensor:
    check_in_place_shape(target.shape, broadcast_shape(target.shape, source.shape))
    if source.is_complex() and not target.is_complex() and target.dtype != torch.bool:
        plan.check(lambda: warnings.warn("Casting complex values to real discards the imaginary part", stacklevel=2))

    def resolve(value: Expression) -> Expression:
        value = apply("conjugate", value) if conjugate else value
        return -value if negate else value

    return plan.map(resolve, target, source) if conjugate or negate else plan.copy(target, source)


@planned(takes_float8=True)
def _converted(
    plan: Planner, source: Tensor, conjugate: bool, negate: bool, dtype: torch.dtype | None, memory_format: Any
) -> Tensor:
    return copy_stored.planner(plan, plan.empty_like(source, dtype, memory_format), source, conjugate, negate)


def _is_ordinary(tensor: Tensor) -> bool:
    """Whether a planner can take the tensor as it is."""
    return tensor.device == state.torch_device() and not (is_lazy(tensor) or tensor.is_conj() or tensor.is_neg())


def _to_copy_otherwise(
    source: Tensor,
    *,
    dtype: torch.dtype | None = None,
    layout: torch.layout | None = None,
    device: torch.device | None = None,
    memory_format: torch.memory_format | None = None,
    **pinning: bool | None,
) -> Any:
    """ATen's own version wants pinned memory for a non-blocking copy to the host. Here that copy just waits."""
    if layout is not None and layout != source.layout:
        raise RuntimeError(f"to(options) doesn't support converting to a different layout: {source.layout} to {layout}")
    device = device or source.device
    if device == source.device and _is_ordinary(source):
        return NotImplemented
    if is_lazy(source):  # a lazy module's tensors can be moved, but their `shape` raises
        source = source.data
    if device == source.device == state.torch_device():
        return _converted(*_stored(source), dtype, memory_format)
    strides = strides_like(source, memory_format)
    return torch.empty_strided(source.shape, strides, dtype=dtype or source.dtype, device=device).copy_(source)


@planned(aten._to_copy.default, aten.clone.default, before=_to_copy_otherwise, takes_negated=True, takes_float8=True)
def to_copy(
    plan: Planner,
    source: Tensor,
    *,
    dtype: torch.dtype | None = None,
    memory_format: torch.memory_format | None = None,
    **unchanged: Any,
) -> Tensor:
    return _converted.planner(plan, source, False, False, dtype, memory_format)


def _copy_from_otherwise(source: Tensor, target: Tensor, non_blocking: bool = False) -> Any:
    device = state.torch_device()
    if _is_ordinary(source) and _is_ordinary(target):
        return NotImplemented
    if target.device != device:
        _download(target, source)
    elif source.device != device:
        _upload(target, Tensor.cpu(source))  # a subclass's own `cpu` may do more than copy
    else:
        stored_target, target_conjugate, target_negate = _stored(target)
        stored_source, conjugate, negate = _stored(source)
        copy_stored(stored_target, stored_source, conjugate != target_conjugate, negate != target_negate)
    return target


@planned(aten._copy_from.default, before=_copy_from_otherwise, takes_negated=True, takes_float8=True)
def copy_from(plan: Planner, source: Tensor, target: Tensor, non_blocking: bool = False) -> Tensor:
    return copy_stored.planner(plan, target, source, False, False)


@composite(aten._copy_from_and_resize.default)
def copy_from_and_resize(source: Tensor, target: Tensor) -> Tensor:
    return target.resize_(source.shape).copy_(source)


def _is_plain(tensor: Tensor) -> bool:
    """Whether the tensor's values are exactly one range of memory."""
    return (tensor.is_contiguous() or is_dense(tensor)) and not (tensor.is_conj() or tensor.is_neg())


def _upload(target: Tensor, source: Tensor) -> None:
    if not (_is_plain(target) and target.shape == source.shape):
        # Only the source's own elements cross; a kernel spreads them and leaves the target's gaps alone.
        copy_from(to_copy(source, dtype=target.dtype, device=target.device), target)
        return
    if not (source.dtype == target.dtype and source.stride() == target.stride() and _is_plain(source)):
        source = torch.empty_strided(target.shape, target.stride(), dtype=target.dtype, device="cpu").copy_(source)
    transfers.from_host(target, source)


def _download(target: Tensor, source: Tensor) -> None:
    target.copy_(transfers.to_host(source if _is_plain(source) else to_copy(source)))


def item(source: Tensor) -> Any:
    if not source.numel():
        raise RuntimeError("_local_scalar_dense: Empty tensor not supported")
    return transfers.to_host(source if source.numel() == 1 else source.as_strided((), ())).item()


library.register("_local_scalar_dense", item, library.BEHIND_NATIVE if front else library.DEVICE)
