"""Sends scaled_dot_product_attention to the fused operator. torch's own choice never considers a Python backend."""

from typing import Any

import torch
from torch import Tensor

from torch_bridge.compat import library, private
from torch_bridge.dispatch import Planner, Scalar, aten, planned, registry
from torch_bridge.operators.attention import FORWARD, fused_attention

_ATTENTION = aten.scaled_dot_product_attention.default
_DTYPES = (torch.float16, torch.bfloat16, torch.float32, torch.float64)
# torch.nn.attention.sdpa_kernel sets these. The one fused kernel stands for them all.
_SWITCHES = (
    torch.backends.cuda.flash_sdp_enabled,
    torch.backends.cuda.mem_efficient_sdp_enabled,
    torch.backends.cuda.cudnn_sdp_enabled,
    private.is_overrideable_attention_enabled,
)


def scaled_dot_product_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    mask: Tensor | None = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    *,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> Tensor:
    leading = _leading_shapes(query, key, value, mask, enable_gqa)
    if leading is None or not 0 <= dropout_p <= 1 or not _can_fuse(query, key, value, mask):
        # torch's own composition, which also raises its errors for bad arguments.
        arguments = query, key, value, mask, dropout_p, is_causal
        return private.call_composite(_ATTENTION, *arguments, scale=scale, enable_gqa=enable_gqa)
    outer, shared = leading
    dtype = query.dtype
    if _needs_float32(query, key, value):
        query, key, value = query.float(), key.float(), value.float()
    query, key, value = _as_four(query, outer), _as_four(key, shared), _as_four(value, shared)
    if mask is not None and len(outer) > 2 and mask.dim() > 3:
        mask = _as_four(mask, (*outer[:-1], mask.shape[-3]))
    output: Tensor = FORWARD(query, key, value, mask, dropout_p, is_causal, scale=scale)[0].to(dtype)
    return output if len(outer) == 2 else output.view(*outer, *output.shape[2:])


def _is_switched_on() -> bool:
    return any(is_enabled() for is_enabled in _SWITCHES)


def _unless_direct(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    mask: Tensor | None = None,
    dropout_p: float = 0.0,
    *others: Any,
    **options: Any,
) -> Any:
    """Leaves to the planner the calls that the fused operator takes as they are."""
    leading = _leading_shapes(query, key, value, mask, options.get("enable_gqa", False))
    is_direct = query.dim() == 4 and leading == (query.shape[:-2], key.shape[:-2]) == (
        query.shape[:-2],
        value.shape[:-2],
    )
    if is_direct and 0 <= dropout_p <= 1 and _can_fuse(query, key, value, mask):
        return NotImplemented
    return scaled_dot_product_attention(query, key, value, mask, dropout_p, *others, **options)


@planned(scalars=("dropout_p", "scale"), setting=_is_switched_on, before=_unless_direct)
def attention(
    plan: Planner,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    mask: Tensor | None = None,
    dropout_p: Scalar | float = 0.0,
    is_causal: bool = False,
    *,
    scale: Scalar | None = None,
    enable_gqa: bool = False,
) -> Any:
    return fused_attention.planner(plan, query, key, value, mask, dropout_p, is_causal, scale=scale)[0]


def _routed(direct: library.Kernel) -> Any:
    """Where nothing records or watches the call, it needs no second trip through the dispatcher."""

    def kernel(*arguments: Any, **keywords: Any) -> Any:
        tensors = [each for each in arguments if isinstance(each, Tensor)]
        is_recorded = torch.is_grad_enabled() and any(each.requires_grad for each in tensors)
        is_seen = is_recorded or private.is_intercepted(tensors) or any(map(private.has_tangent, tensors))
        return (scaled_dot_product_attention if is_seen else direct)(*arguments, **keywords)

    kernel.teaching = lambda overload: _routed(attention.teaching(overload))  # type: ignore[attr-defined]
    return kernel


registry.serve(_ATTENTION, _routed(attention), (library.DEVICE, library.AUTOGRAD))


def _needs_float32(query: Tensor, key: Tensor, value: Tensor) -> bool:
    """A fused gradient reads the output as it was stored, so one in 16 bits costs it precision.

    torch's other devices accept that for inputs of four dimensions, and compute all others in float32.
    """
    if query.itemsize > 2 or query.dim() == key.dim() == value.dim() == 4:
        return False
    return torch.is_grad_enabled() and (query.requires_grad or key.requires_grad)


def _can_fuse(query: Tensor, key: Tensor, value: Tensor, mask: Tensor | None) -> bool:
    """The fused operator has no rule for torch.func or for forward-mode derivatives, and no gradient of the mask."""
    tensors = [query, key, value]
    if query.dtype not in _DTYPES or not query.dtype == key.dtype == value.dtype:
        return False
    if mask is not None:
        if mask.dtype not in (torch.bool, torch.float32, query.dtype):
            return False
        if mask.requires_grad and torch.is_grad_enabled():
            return False
        tensors.append(mask)
    if any(map(private.has_tangent, tensors)):
        return False
    device, is_transformed = query.device, private.is_transformed
    if any(tensor.device != device or tensor.numel() == 0 or is_transformed(tensor) for tensor in tensors):
        return False
    return _is_switched_on()


def _leading_shapes(
    query: Tensor, key: Tensor, value: Tensor, mask: Tensor | None, enable_gqa: bool
) -> tuple[tuple[int, ...], tuple[int, ...]] | None:
    """The dimensions before the positions, of the result and of the key and value. None if the shapes do not fit."""
    shapes = query.shape, key.shape, value.shape
    rank = max(map(len, shapes))
    if min(map(len, shapes)) < 2 + enable_gqa or shapes[0][-1] != shapes[1][-1] or shapes[1][-2] != shapes[2][-2]:
        return None
    outer, shared = [], []
    for at, (own, keys, values) in enumerate(zip(*((1,) * (rank - len(s)) + s[:-2] for s in shapes), strict=True)):
        others, is_heads = values if keys == 1 else keys, at == rank - 3
        if values != 1 and values != others:
            return None
        if is_heads and enable_gqa:
            if others == 0 or own % others != 0:
                return None
        elif own != others and own != 1 and others != 1:
            return None
        outer.append(others if own == 1 else own)
        shared.append(others if is_heads else outer[-1])
    if mask is not None:
        scores = (*outer, shapes[0][-2], shapes[1][-2])
        pairs = zip(mask.shape[::-1], scores[::-1], strict=False)
        if mask.dim() > rank or any(size != 1 and size != wanted for size, wanted in pairs):
            return None
    return tuple(outer), tuple(shared)


def _as_four(tensor: Tensor, leading: tuple[int, ...]) -> Tensor:
    """Broadcast to the `leading` dimensions, which become a batch and heads."""
    leading = (1,) * (2 - len(leading)) + leading
    if tensor.dim() != len(leading) + 2 or tensor.shape[:-2] != leading:
        tensor = tensor.expand(*leading, -1, -1)
    return tensor if len(leading) == 2 else tensor.flatten(0, -4)
