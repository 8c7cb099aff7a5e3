"""Layer, RMS and group norm."""

from collections.abc import Sequence

import torch
from torch import Tensor

from clgen.ir.layout import Shape
from clgen.kernels.norm import NormBackwardProblem, NormProblem
from clgen.kernels.sizing import SMALL
from torch_bridge.dispatch import Planner, Scalar, aten, planned, suggested_format
from torch_bridge.operators.checks import check_floating, check_gradient
from torch_bridge.operators.normalization_plans import parameter_dtype, run, shaped

Maybe = Tensor | None


def _trailing(x: Tensor, normalized_shape: Sequence[int], **parameters: Maybe) -> tuple[Shape, Shape, Shape]:
    """The normalised dimensions, and the shapes of a statistic and of a parameter in the input's rank."""
    normalized, leading = list(normalized_shape), x.dim() - len(normalized_shape)
    if not normalized:
        raise RuntimeError(
            "Expected normalized_shape to be at least 1-dimensional, i.e., containing at least one element, "
            "but got normalized_shape = []"
        )
    for name, parameter in parameters.items():
        if parameter is not None and list(parameter.shape) != normalized:
            raise RuntimeError(
                f"Expected {name} to be of same shape as normalized_shape, "
                f"but got {name} of shape {list(parameter.shape)} and normalized_shape = {normalized}"
            )
    if leading < 0 or list(x.shape[leading:]) != normalized:
        raise RuntimeError(
            f"Given normalized_shape={normalized}, expected input with shape [*, {', '.join(map(str, normalized))}], "
            f"but got input of size{list(x.shape)}"
        )
    return tuple(range(leading, x.dim())), (*x.shape[:leading], *[1] * len(normalized)), (*[1] * leading, *normalized)


@planned(aten.native_layer_norm.default, scalars=("eps",))
def layer_norm(
    plan: Planner, x: Tensor, normalized_shape: Sequence[int], weight: Maybe, bias: Maybe, eps: Scalar
) -> tuple[Tensor, ...]:
    dims, statistic_shape, parameter_shape = _trailing(x, normalized_shape, weight=weight, bias=bias)
    dtype = parameter_dtype("layer_norm", x, weight, bias)
    output, mean, inverse = (
        plan.empty(x.shape, x.dtype),
        plan.empty(statistic_shape, dtype),
        plan.empty(statistic_shape, dtype),
    )
    tensors = shaped(plan, parameter_shape, weight=weight, bias=bias)
    if x.numel() >= SMALL and x.stride(-1) > 1 and x.size(-1) > 1:
        x = plan.contiguous(x)  # a norm that reads down the columns and writes along the rows would not coalesce
    tensors |= {"input": x, "output": output, "mean": mean, "inverse_deviation": inverse}
    run(plan, NormProblem, tensors, (eps, 0), dims=dims)
    return output, mean, inverse


@planned(aten.native_layer_norm_backward.default)
def layer_norm_backward(
    plan: Planner,
    gradient: Tensor,
    x: Tensor,
    normalized_shape: Sequence[int],
    mean: Maybe,
    inverse: Tensor,
    weight: Maybe,
    bias: Maybe,
    wanted: Sequence[bool],
) -> tuple[Maybe, ...]:
    dims, statistic_shape, parameter_shape = _trailing(x, normalized_shape, weight=weight, bias=bias)
    check_floating("layer_norm_backward", x)
    check_gradient(gradient, x)
    of_input = plan.empty(x.shape, x.dtype) if wanted[0] else None
    of_weight, of_bias = (
        plan.empty(normalized_shape, (x if parameter is None else parameter).dtype) if needed else None
        for parameter, needed in zip((weight, bias), wanted[1:], strict=True)
    )
    if any(wanted):
        tensors = shaped(plan, parameter_shape, weight=weight, weight_gradient=of_weight, bias_gradient=of_bias)
        tensors |= shaped(plan, statistic_shape, mean=mean, inverse_deviation=inverse)
        tensors |= {"input": x, "output_gradient": gradient, "input_gradient": of_input}
        run(plan, NormBackwardProblem, tensors, (0,), dims=dims)
    return of_input, of_weight, of_bias


@planned(aten._fused_rms_norm.default, scalars=("eps",))
def rms_norm(
    plan: Planner, x: Tensor, normalized_shape: Sequence[int], weight: Maybe, eps: Scalar | None
) -> tuple[Tensor, Tensor]:
    dims, statistic_shape, parameter_shape = _trailing(x, normalized_shape, weight=weight)
    check_floating("rms_norm", x)
    dtype = torch.float64 if x.dtype == torch.float64 else torch.float32
    # The CPU computes by element and then makes the result dense in the input's memory format.
    output = plan.empty_like(x, memory_format=suggested_format(x))
    inverse = plan.empty(statistic_shape, dtype)
    tensors = {"input": x, "output": output, "inverse_deviation": inverse}
    scalars = (torch.finfo(dtype).eps if eps is None else eps, 0)
    run(plan, NormProblem, tensors | shaped(plan, parameter_shape, weight=weight), scalars, dims=dims, centered=False)
    return output, inverse


@planned(aten._fused_rms_norm_backward.default)
def rms_norm_backward(
    plan: Planner,
    gradient: Tensor,
    x: Tensor,
    normalized_shape: Sequence[int],
    inverse: Tensor,
    weight: Maybe,
    wanted: Sequence[bool],
) -> tuple[Maybe, ...]:
    arguments = (gradient, x, normalized_shape, None, inverse, weight, None, (*wanted, False))
    return layer_norm_backward.planner(plan, *arguments)[:2]


def _in_groups(x: Tensor, samples: int, channels: int, positions: int, groups: int) -> tuple[Shape, Shape, Shape]:
    """The shapes of the input, a statistic and a parameter, as samples × groups × channels × positions..."""
    if groups <= 0:
        raise RuntimeError(f"Expected num groups to be greater than 0, got {groups}")
    if channels % groups:
        raise RuntimeError(
            "Expected number of channels in input to be divisible by num_groups, "
            f"but got input of shape {list(x.shape)} and num_groups={groups}"
        )
    if x.shape[:2] != (samples, channels) or x.numel() != samples * channels * positions:
        raise RuntimeError(f"input of shape {list(x.shape)} does not have N={samples}, C={channels}, HxW={positions}")
    split, ones = (groups, channels // groups), [1] * (x.dim() - 2)
    return (samples, *split, *x.shape[2:]), (samples, groups, 1, *ones), (1, *split, *ones)


@planned(aten.native_group_norm.default, scalars=("eps",))
def group_norm(
    plan: Planner,
    x: Tensor,
    weight: Maybe,
    bias: Maybe,
    samples: int,
    channels: int,
    positions: int,
    groups: int,
    eps: Scalar,
) -> tuple[Tensor, ...]:
    shape, statistic_shape, parameter_shape = _in_groups(x, samples, channels, positions, groups)
    dtype = parameter_dtype("group_norm", x, weight, bias)
    output = plan.empty_like(x, memory_format=suggested_format(x))
    mean, inverse = (plan.empty((samples, groups), dtype) for _ in range(2))
    tensors = shaped(plan, shape, input=x, output=output) | shaped(plan, parameter_shape, weight=weight, bias=bias)
    tensors |= shaped(plan, statistic_shape, mean=mean, inverse_deviation=inverse)
    run(plan, NormProblem, tensors, (eps, 0), dims=tuple(range(2, len(shape))))
    return output, mean, inverse


@planned(aten.native_group_norm_backward.default)
def group_norm_backward(
    plan: Planner,
    gradient: Tensor,
    x: Tensor,
    mean: Tensor,
    inverse: Tensor,
    weight: Maybe,
    samples: int,
    channels: int,
    positions: int,
    groups: int,
    wanted: Sequence[bool],
) -> tuple[Maybe, ...]:
    shape, statistic_shape, parameter_shape = _in_groups(x, samples, channels, positions, groups)
    dtype = parameter_dtype("group_norm_backward", x, weight, mean, inverse)
    check_gradient(gradient, x)
    of_input = plan.empty_like(x, memory_format=suggested_format(x)) if wanted[0] else None
    of_weight, of_bias = (plan.empty((channels,), dtype) if needed else None for needed in wanted[1:])
    if any(wanted):
        tensors = shaped(plan, shape, input=x, output_gradient=gradient, input_gradient=of_input)
        tensors |= shaped(plan, parameter_shape, weight=weight, weight_gradient=of_weight, bias_gradient=of_bias)
        tensors |= shaped(plan, statistic_shape, mean=mean, inverse_deviation=inverse)
        run(plan, NormBackwardProblem, tensors, (0,), dims=tuple(range(2, len(shape))))
    return of_input, of_weight, of_bias
