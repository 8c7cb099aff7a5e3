"""Rounding to a grid and back, for quantisation-aware training. torch derives the gradients from the masks."""

import torch
from torch import Tensor

from torch_bridge.dispatch import aten, composite, on_cpu


def _on_grid(x: Tensor, scale: Tensor, zero: Tensor | int, lowest: int, highest: int) -> tuple[Tensor, Tensor]:
    """The rounded values, and which of them were within the range."""
    steps = x.to(torch.promote_types(x.dtype, torch.float32)) * scale.reciprocal()
    levels = (steps + zero).round() if isinstance(zero, Tensor) and zero.is_floating_point() else steps.round() + zero
    clamped = levels.nan_to_num(lowest).clamp(lowest, highest)
    return ((clamped - zero) * scale).to(x.dtype), clamped == levels


@composite(aten.fake_quantize_per_tensor_affine_cachemask.default)
def per_tensor(x: Tensor, scale: float, zero: int, lowest: int, highest: int) -> tuple[Tensor, Tensor]:
    on_cpu(aten.fake_quantize_per_tensor_affine_cachemask.default, x, scale, zero, lowest, highest)
    return _on_grid(x, x.new_full((), scale, dtype=torch.float32), zero, lowest, highest)


@composite(aten._fake_quantize_per_tensor_affine_cachemask_tensor_qparams.default)
def per_tensor_from_tensors(
    x: Tensor, scale: Tensor, zero: Tensor, enabled: Tensor, lowest: int, highest: int
) -> tuple[Tensor, Tensor]:
    on_cpu(aten.fake_quantize_per_tensor_affine_cachemask.default, x, 1.0, lowest, lowest, highest)
    rounded, mask = _on_grid(x, scale.reshape(()).float(), zero.reshape(()).int(), lowest, highest)
    is_off = enabled.to(x.device).reshape(()) == 0
    return torch.where(is_off, x, rounded), mask | is_off


@composite(aten.fake_quantize_per_channel_affine_cachemask.default)
def per_channel(x: Tensor, scale: Tensor, zero: Tensor, axis: int, lowest: int, highest: int) -> tuple[Tensor, Tensor]:
    on_cpu(aten.fake_quantize_per_channel_affine_cachemask.default, x, scale, zero, axis, min(lowest, 1), 1)
    if not scale.numel() == zero.numel() == x.size(axis):
        raise RuntimeError("dimensions of scale and zero-point are not consistent with input tensor")
    if lowest > highest:
        raise RuntimeError("`quant_min` should be less than or equal to `quant_max`.")
    if not zero.is_floating_point() and ((zero < lowest) | (zero > highest)).any():
        raise RuntimeError("`zero_point` must be between `quant_min` and `quant_max`.")
    shape = [-1 if dim == axis else 1 for dim in range(x.dim())]
    return _on_grid(x, scale.view(shape), zero.view(shape), lowest, highest)
