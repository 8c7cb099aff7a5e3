"""Batch norm, which instance norm also reaches."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from clgen.ir.layout import Shape
from clgen.kernels.norm import NormBackwardProblem, NormProblem
from torch_bridge.dispatch import (
    Planner,
    Scalar,
    aten,
    composite,
    declare_out,
    planned,
    suggested_format,
)
from torch_bridge.operators.checks import check_gradient
from torch_bridge.operators.normalization_plans import parameter_dtype, run, shaped

Maybe = Tensor | None
Results = tuple[Tensor, ...]


def channel_layout(x: Tensor) -> tuple[Shape, Shape]:
    """The shape of one value for each channel, and the other dimensions."""
    return (1, x.size(1), *[1] * (x.dim() - 2)), (0, *range(2, x.dim()))


def _require_running_statistics(mean: Maybe, variance: Maybe) -> None:
    if mean is None or variance is None:
        raise RuntimeError("running_mean and running_var must be defined in evaluation mode")


@planned(aten.native_batch_norm.default, aten._native_batch_norm_legit.default, scalars=("momentum", "eps"))
def batch_norm(
    plan: Planner,
    x: Tensor,
    weight: Maybe,
    bias: Maybe,
    running_mean: Maybe,
    running_var: Maybe,
    training: bool,
    momentum: Scalar,
    eps: Scalar,
) -> Results:
    dtype = parameter_dtype("batch_norm", x, weight, bias, running_mean, running_var)
    shape, dims = channel_layout(x)
    if (running_mean is None) != (running_var is None):
        raise ValueError("running_mean and running_var must either both be None or neither be None")
    if not training:
        _require_running_statistics(running_mean, running_var)
    elif not x.numel():
        raise RuntimeError(f"input tensor must have at least one element, but got input_sizes = {list(x.shape)}")
    output = plan.empty_like(x, memory_format=suggested_format(x))
    mean, inverse = (plan.empty((x.size(1) if training else 0,), dtype) for _ in range(2))
    tensors = shaped(plan, shape, weight=weight, bias=bias, running_mean=running_mean, running_variance=running_var)
    if training:
        tensors |= shaped(plan, shape, mean=mean, inverse_deviation=inverse)
    run(plan, NormProblem, {"input": x, "output": output, **tensors}, (eps, momentum), dims=dims, training=training)
    return output, mean, inverse


@composite(aten._native_batch_norm_legit.no_stats)
def without_statistics(x: Tensor, weight: Maybe, bias: Maybe, training: bool, momentum: float, eps: float) -> Results:
    return batch_norm(x, weight, bias, None, None, training, momentum, eps)


@composite(aten._native_batch_norm_legit_no_training.default)
def without_training(
    x: Tensor, weight: Maybe, bias: Maybe, mean: Maybe, variance: Maybe, momentum: float, eps: float
) -> Results:
    return batch_norm(x, weight, bias, mean, variance, False, momentum, eps)


@composite(aten._batch_norm_with_update.default)
def with_update(
    x: Tensor, weight: Maybe, bias: Maybe, mean: Tensor, variance: Tensor, momentum: float, eps: float
) -> Results:
    return *batch_norm(x, weight, bias, mean, variance, True, momentum, eps), _reserve(x)


@composite(aten._batch_norm_no_update.default)
def without_update(x: Tensor, *arguments: Any) -> Results:
    return *without_training(x, *arguments), _reserve(x)


def _reserve(x: Tensor) -> Tensor:
    """The workspace that cuDNN would hand to its backward pass."""
    return x.new_empty(0, dtype=torch.uint8)


# No out= form is derived for an operator that also writes to its arguments.
declare_out(aten._native_batch_norm_legit.out, batch_norm)
declare_out(aten._batch_norm_with_update.out, with_update)


@planned(aten.native_batch_norm_backward.default, scalars=("eps",))
def batch_norm_backward(
    plan: Planner,
    gradient: Tensor,
    x: Tensor,
    weight: Maybe,
    running_mean: Maybe,
    running_var: Maybe,
    saved_mean: Maybe,
    saved_inverse: Maybe,
    training: bool,
    eps: Scalar,
    wanted: Sequence[bool],
) -> tuple[Maybe, ...]:
    if not training:
        _require_running_statistics(running_mean, running_var)
        statistics = {"mean": running_mean, "variance": running_var}
    elif saved_mean is None or saved_inverse is None:
        raise RuntimeError("save_mean and save_invstd must be defined in training mode")
    else:
        statistics = {"mean": saved_mean, "inverse_deviation": saved_inverse}
    dtype = parameter_dtype("batch_norm_backward", x, weight, *statistics.values())
    check_gradient(gradient, x)
    shape, dims = channel_layout(x)
    of_input = plan.empty_like(x, memory_format=suggested_format(x)) if wanted[0] else None
    of_weight, of_bias = (plan.empty((x.size(1),), dtype) if needed else None for needed in wanted[1:])
    if any(wanted):
        tensors = shaped(plan, shape, weight=weight, weight_gradient=of_weight, bias_gradient=of_bias, **statistics)
        tensors |= {"input": x, "output_gradient": gradient, "input_gradient": of_input}
        run(plan, NormBackwardProblem, tensors, (eps,), dims=dims)
    return of_input, of_weight, of_bias


@composite(aten.batch_norm_backward.default)
def backward_with_reserve(*arguments: Any) -> tuple[Maybe, ...]:
    return batch_norm_backward(*arguments[:-1])
