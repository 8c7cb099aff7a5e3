"""Convolutions and their gradients. ATen has checked the shapes, and turned 1-D into 2-D, before they arrive."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from clgen.ir.expressions import accumulated
from clgen.kernels.conv import ConvProblem, Geometry
from clgen.kernels.conv.problem import ROLES
from torch_bridge.device import state
from torch_bridge.device.tensors import dtype_of
from torch_bridge.dispatch import (
    Leaves,
    Planner,
    aten,
    format_strides,
    operand,
    planned,
    suggested_format,
)
from torch_bridge.operators import precision
from torch_bridge.operators.reductions.planning import reduce_tensor

Sizes = Sequence[int]

_FEWEST_CHANNELS, _FEWEST_POSITIONS = 32, 512


def prefers_channels_last(image: Tensor) -> bool:
    """Matrix units load runs of channels, and in that layout a run never meets the padding."""
    is_16_bit = image.dtype in (torch.float16, torch.bfloat16)
    return is_16_bit and image.dim() == 4 and bool(state.device().info.matrix_unit)


def has_wide_windows(weight: Tensor, groups: int) -> bool:
    """Whether a convolution has several taps and many channels. The others are as fast in either layout."""
    channels = weight.size(0) // groups, weight.size(1)
    has_taps = weight.size(2) * weight.size(3) > 1
    return has_taps and all(count % 8 == 0 and count >= _FEWEST_CHANNELS for count in channels)


def _arranger(plan: Planner, groups: int, x: Tensor, weight: Tensor) -> Callable[[Tensor], Tensor]:
    """Gives a factor as a channels-last copy, if the convolution reads each element often enough to pay for that."""
    pays = prefers_channels_last(x) and has_wide_windows(weight, groups) and x.numel() >= _FEWEST_POSITIONS * x.size(1)
    return lambda factor: plan.contiguous(factor, torch.channels_last) if pays else factor


def _run(plan: Planner, direction: str, geometry: Geometry, bias: Tensor | None = None, **tensors: Tensor) -> Tensor:
    left, right, out = (tensors[role] for role in ROLES[direction])
    leaves, total = Leaves(), dtype_of(left.dtype).accumulator
    epilogue = None
    if bias is not None:
        epilogue = accumulated(total) + leaves.read(bias[(slice(None), *[None] * (out.dim() - 2))], total)
    image, weight, response = (operand(tensors[role]) for role in ("image", "weight", "response"))
    allowed = precision.of_convolutions() if left.dtype is torch.float32 else "full"
    extras = tuple(map(operand, leaves.tensors))
    problem = ConvProblem(direction, image, weight, response, geometry, extras, epilogue, allowed)
    plan.run(problem, [left, right, *leaves.tensors], [out])
    return out


def _empty(plan: Planner, shape: Sizes, x: Tensor, weight: Tensor) -> Tensor:
    """Results are channels-last if either the input or the weight is."""
    formats = {suggested_format(x), suggested_format(weight)} - {torch.contiguous_format}
    return plan.empty(shape, x.dtype, format_strides(shape, formats.pop() if formats else None))


@planned(aten.convolution_overrideable.default, setting=precision.of_convolutions)
def convolution(
    plan: Planner,
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    stride: Sizes,
    padding: Sizes,
    dilation: Sizes,
    transposed: bool,
    output_padding: Sizes,
    groups: int,
) -> Tensor:
    for name, parameter in (("weight", weight), ("bias", bias)):
        if parameter is not None and parameter.dtype != x.dtype:
            raise RuntimeError(f"Input type ({x.dtype}) and {name} type ({parameter.dtype}) should be the same")
    geometry = Geometry(tuple(stride), tuple(padding), tuple(dilation), groups)
    source, factor = map(_arranger(plan, groups, x, weight), (x, weight))
    if not transposed:
        shape = (x.size(0), weight.size(0), *geometry.response_sizes(x.shape[2:], weight.shape[2:]))
        out = _empty(plan, shape, x, weight)
        return _run(plan, "forward", geometry, bias, image=source, weight=factor, response=out)
    if any(extra >= max(steps) for extra, *steps in zip(output_padding, stride, dilation, strict=True)):
        raise RuntimeError(f"output padding must be smaller than either stride or dilation, but got {output_padding}")
    smallest = geometry.image_sizes(x.shape[2:], weight.shape[2:])
    sizes = [size + extra for size, extra in zip(smallest, output_padding, strict=True)]
    if min(sizes) < 1:
        raise RuntimeError(f"Calculated output size per channel: {sizes}. Output size is too small")
    out = _empty(plan, (x.size(0), weight.size(1) * groups, *sizes), x, weight)
    return _run(plan, "data", geometry, bias, image=out, weight=factor, response=source)


@planned(aten.convolution_backward_overrideable.default, setting=precision.of_convolutions)
def convolution_backward(
    plan: Planner,
    gradient: Tensor,
    x: Tensor,
    weight: Tensor,
    stride: Sizes,
    padding: Sizes,
    dilation: Sizes,
    transposed: bool,
    output_padding: Sizes,
    groups: int,
    wanted: Sequence[bool],
) -> tuple[Tensor | None, ...]:
    geometry = Geometry(tuple(stride), tuple(padding), tuple(dilation), groups)
    input_role, gradient_role = ("response", "image") if transposed else ("image", "response")
    arrange = _arranger(plan, groups, x, weight)
    upstream = {gradient_role: arrange(gradient) if wanted[0] or wanted[1] else gradient}
    for_input = for_weight = for_bias = None
    if wanted[0]:
        others = {input_role: _empty(plan, x.shape, x, weight), "weight": arrange(weight)}
        for_input = _run(plan, "forward" if transposed else "data", geometry, None, **upstream | others)
    if wanted[1]:
        others = {input_role: arrange(x), "weight": _empty(plan, weight.shape, x, weight)}
        for_weight = _run(plan, "weight", geometry, None, **upstream | others)
    if wanted[2]:
        for_bias = reduce_tensor(plan, "sum", gradient, gradient.dtype, (0, *range(2, gradient.dim())))
    return for_input, for_weight, for_bias
