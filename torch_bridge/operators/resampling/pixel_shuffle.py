"""Trading channels for resolution, in one copy that keeps the channels-last format."""

import torch
from torch import Tensor

from torch_bridge.dispatch import Planner, aten, format_strides, planned, suggested_format


def _check(name: str, x: Tensor, factor_name: str, factor: int) -> None:
    if x.dim() < 3:
        raise RuntimeError(
            f"{name} expects input to have at least 3 dimensions, but got input with {x.dim()} dimension(s)"
        )
    if factor <= 0:
        raise RuntimeError(f"{name} expects a positive {factor_name}, but got {factor}")


def _empty(plan: Planner, x: Tensor, *sizes: int) -> Tensor:
    shape = (*x.shape[:-3], *sizes)
    memory_format = suggested_format(x) if x.dim() == 4 else torch.contiguous_format
    return plan.empty(shape, x.dtype, format_strides(shape, memory_format))


def _aligned(coarse: Tensor, fine: Tensor, factor: int) -> tuple[Tensor, Tensor]:
    """Views of one shape, (..., channel, row, row within, column, column within), of the same pixels."""
    height, width = coarse.shape[-2:]
    coarse = coarse.unflatten(-3, (fine.size(-3), factor, factor)).movedim((-4, -3), (-3, -1))
    return coarse, fine.unflatten(-2, (height, factor)).unflatten(-1, (width, factor))


@planned(aten.pixel_shuffle.default)
def pixel_shuffle(plan: Planner, x: Tensor, factor: int) -> Tensor:
    _check("pixel_shuffle", x, "upscale_factor", factor)
    channels, height, width = x.shape[-3:]
    if channels % factor**2:
        raise RuntimeError(
            "pixel_shuffle expects its input's 'channel' dimension to be divisible by the square of upscale_factor, "
            f"but input.size(-3)={channels} is not divisible by {factor**2}"
        )
    result = _empty(plan, x, channels // factor**2, height * factor, width * factor)
    coarse, fine = _aligned(x, result, factor)
    plan.copy(fine, coarse)
    return result


@planned(aten.pixel_unshuffle.default)
def pixel_unshuffle(plan: Planner, x: Tensor, factor: int) -> Tensor:
    _check("pixel_unshuffle", x, "downscale_factor", factor)
    channels, height, width = x.shape[-3:]
    for dim, name in ((-2, "height"), (-1, "width")):
        if x.size(dim) % factor:
            raise RuntimeError(
                f"pixel_unshuffle expects {name} to be divisible by downscale_factor, "
                f"but input.size({dim})={x.size(dim)} is not divisible by {factor}"
            )
    result = _empty(plan, x, channels * factor**2, height // factor, width // factor)
    plan.copy(*_aligned(result, x, factor))
    return result
