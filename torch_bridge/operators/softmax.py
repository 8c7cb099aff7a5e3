"""Softmax and log-softmax."""

import torch
from torch import Tensor

from clgen.ir.layout import Shape
from clgen.kernels.norm import SoftmaxBackwardProblem, SoftmaxProblem
from torch_bridge.dispatch import Planner, aten, planned, wrap_dim
from torch_bridge.operators.checks import check_floating, check_gradient
from torch_bridge.operators.normalization_plans import run


def _dims(x: Tensor, dim: int) -> Shape:
    return (wrap_dim(dim, x.dim()),)[: x.dim()]


def _forward(plan: Planner, kind: str, x: Tensor, dim: int, widens: bool) -> Tensor:
    dims = _dims(x, dim)
    if widens and x.dtype not in (torch.float16, torch.bfloat16):
        raise RuntimeError(f"half_to_float needs a 16-bit floating-point input, but got {x.dtype}")
    output = plan.empty(x.shape, torch.float32 if widens else x.dtype)
    if x.numel():
        check_floating(kind, x)
        run(plan, SoftmaxProblem, {"input": x, "output": output}, dims=dims, kind=kind)
    return output


def _backward(
    plan: Planner, gradient: Tensor, output: Tensor, dim: int, input_dtype: torch.dtype, logarithmic: bool
) -> Tensor:
    dims = _dims(output, dim)
    check_gradient(gradient, output)
    was_widened = output.dtype == torch.float32 and input_dtype in (torch.float16, torch.bfloat16)
    result = plan.empty(output.shape, input_dtype if was_widened else output.dtype)
    if output.numel():
        check_floating("softmax_backward", output)
        tensors = {"output": output, "output_gradient": gradient, "input_gradient": result}
        run(plan, SoftmaxBackwardProblem, tensors, dims=dims, logarithmic=logarithmic)
    return result


@planned(aten._softmax.default)
def softmax(plan: Planner, x: Tensor, dim: int, half_to_float: bool) -> Tensor:
    return _forward(plan, "softmax", x, dim, half_to_float)


@planned(aten._log_softmax.default)
def log_softmax(plan: Planner, x: Tensor, dim: int, half_to_float: bool) -> Tensor:
    return _forward(plan, "log_softmax", x, dim, half_to_float)


@planned(aten._safe_softmax.default)
def safe_softmax(plan: Planner, x: Tensor, dim: int, dtype: torch.dtype | None = None) -> Tensor:
    return _forward(plan, "safe_softmax", plan.cast(x, dtype or x.dtype), dim, False)


@planned(aten._softmax_backward_data.default)
def softmax_backward(plan: Planner, gradient: Tensor, output: Tensor, dim: int, input_dtype: torch.dtype) -> Tensor:
    return _backward(plan, gradient, output, dim, input_dtype, logarithmic=False)


@planned(aten._log_softmax_backward_data.default)
def log_softmax_backward(plan: Planner, gradient: Tensor, output: Tensor, dim: int, input_dtype: torch.dtype) -> Tensor:
    return _backward(plan, gradient, output, dim, input_dtype, logarithmic=True)
