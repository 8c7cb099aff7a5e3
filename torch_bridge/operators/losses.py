"""Elementwise losses. The forward pass is one reduction with the loss as its prologue, the backward one broadcast."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from clgen.ir.expressions import Expression, apply, constant, where
from torch_bridge.device.tensors import dtype_of
from torch_bridge.dispatch import (
    Leaves,
    Planner,
    Scalar,
    aten,
    broadcast_shape,
    composite,
    elementwise_strides,
    example_of,
    on_cpu,
    planned,
    strides_like,
)
from torch_bridge.operators.pointwise.comparisons import clamp
from torch_bridge.operators.reductions.planning import reduce

NONE, MEAN, SUM = range(3)  # ATen's Reduction
Formula = Callable[..., Expression]


def reduction_name(reduction: int) -> str:
    if reduction not in (NONE, MEAN, SUM):
        raise RuntimeError(f"reduction must be 0 (none), 1 (mean) or 2 (sum), but got {reduction}")
    return ("none", "mean", "sum")[reduction]


def _terms(leaves: Leaves, dtype: torch.dtype, values: Sequence[Any]) -> list[Expression]:
    return [leaves.read(value, dtype_of(dtype).compute) for value in values if value is not None]


def _forward(
    plan: Planner, formula: Formula, values: Sequence[Any], reduction: int, dtype: torch.dtype, like_input: bool = False
) -> Tensor:
    """Unreduced losses get the strides of an elementwise result, or with `like_input` those of the first value."""
    leaves = Leaves()
    loss = formula(*_terms(leaves, dtype, values))
    if reduction != NONE:
        return reduce(plan, leaves, [(reduction_name(reduction), loss)], [dtype])[0]
    shape = broadcast_shape(*(tensor.shape for tensor in leaves.tensors))
    like_input &= shape == values[0].shape
    result = plan.empty(
        shape, dtype, strides_like(values[0]) if like_input else elementwise_strides(shape, leaves.tensors)
    )
    plan.broadcast([result], [loss], leaves)
    return result


def _backward(
    plan: Planner, slope: Formula, gradient: Tensor, values: Sequence[Any], reduction: int, like: Tensor | None = None
) -> Tensor:
    """The gradient is contiguous, or lies in memory as `like` does."""
    x, leaves = values[0], Leaves()
    dtype = torch.promote_types(x.dtype, values[1].dtype)
    share = 1 / max(x.numel(), 1) if reduction == MEAN else 1.0
    incoming, scale, *terms = _terms(leaves, dtype, [gradient, share, *values])
    shape = broadcast_shape(*(tensor.shape for tensor in leaves.tensors))
    result = plan.empty(shape, x.dtype, strides_like(like) if like is not None and shape == like.shape else None)
    plan.broadcast([result], [slope(*terms) * scale * incoming], leaves)
    return result


@planned(aten.mse_loss.default, casts=True)
def mse_loss(plan: Planner, x: Tensor, target: Tensor, reduction: int = MEAN) -> Tensor:
    dtype = on_cpu(aten.mse_loss.default, x, target).dtype
    return _forward(plan, lambda x, target: (x - target) * (x - target), [x, target], reduction, dtype)


@planned(aten.mse_loss_backward.default)
def mse_loss_backward(plan: Planner, gradient: Tensor, x: Tensor, target: Tensor, reduction: int) -> Tensor:
    on_cpu(aten.mse_loss_backward.default, gradient, x, target, NONE)
    return _backward(plan, lambda x, target: 2 * (x - target), gradient, [x, target], reduction)


def _check_beta(beta: float) -> None:
    if not beta >= 0:
        raise RuntimeError("smooth_l1_loss does not support negative values for beta.")


@planned(aten.smooth_l1_loss.default, scalars=("beta",), casts=True)
def smooth_l1_loss(
    plan: Planner, x: Tensor, target: Tensor, reduction: int = MEAN, beta: Scalar | float = 1.0
) -> Tensor:
    def loss(x: Expression, target: Expression, beta: Expression) -> Expression:
        gap = abs(x - target)
        return where(gap < beta, 0.5 * gap * gap / beta, gap - 0.5 * beta)

    _check_beta(example_of(beta))
    return _forward(plan, loss, [x, target, beta], reduction, on_cpu(aten.smooth_l1_loss.default, x, target).dtype)


@planned(aten.smooth_l1_loss_backward.default, scalars=("beta",))
def smooth_l1_loss_backward(
    plan: Planner, gradient: Tensor, x: Tensor, target: Tensor, reduction: int, beta: Scalar
) -> Tensor:
    def slope(x: Expression, target: Expression, beta: Expression) -> Expression:
        gap = x - target
        return where(gap <= -beta, -1, where(gap >= beta, 1, gap / beta))

    on_cpu(aten.smooth_l1_loss_backward.default, gradient, x, target, NONE, 1.0)
    return _backward(plan, slope, gradient, [x, target, beta], reduction)


def _check_delta(delta: float) -> None:
    if not delta > 0:
        raise RuntimeError("huber_loss does not support non-positive values for delta.")


@planned(aten.huber_loss.default, scalars=("delta",), casts=True)
def huber_loss(plan: Planner, x: Tensor, target: Tensor, reduction: int = MEAN, delta: Scalar | float = 1.0) -> Tensor:
    def loss(x: Expression, target: Expression, delta: Expression) -> Expression:
        gap = abs(x - target)
        return where(gap < delta, 0.5 * gap * gap, delta * (gap - 0.5 * delta))

    _check_delta(example_of(delta))
    dtype = on_cpu(aten.huber_loss.default, x, target).dtype
    return _forward(plan, loss, [x, target, delta], reduction, dtype, like_input=True)


@planned(aten.huber_loss_backward.default, scalars=("delta",))
def huber_loss_backward(
    plan: Planner, gradient: Tensor, x: Tensor, target: Tensor, reduction: int, delta: Scalar
) -> Tensor:
    def slope(x: Expression, target: Expression, delta: Expression) -> Expression:
        return clamp(x - target, -delta, delta)

    on_cpu(aten.huber_loss_backward.default, gradient, x, target, NONE, 1.0)
    return _backward(plan, slope, gradient, [x, target, delta], reduction)


@planned(aten.soft_margin_loss.default)
def soft_margin_loss(plan: Planner, x: Tensor, target: Tensor, reduction: int = MEAN) -> Tensor:
    def loss(x: Expression, target: Expression) -> Expression:
        return apply("log1p", apply("exp", -x * target))

    dtype = on_cpu(aten.soft_margin_loss.default, x, target).dtype
    return _forward(plan, loss, [x, target.expand(x.shape)], reduction, dtype, like_input=True)


@planned(aten.soft_margin_loss_backward.default)
def soft_margin_loss_backward(plan: Planner, gradient: Tensor, x: Tensor, target: Tensor, reduction: int) -> Tensor:
    def slope(x: Expression, target: Expression) -> Expression:
        return -target / (1 + apply("exp", x * target))

    on_cpu(aten.soft_margin_loss_backward.default, gradient, x, target, NONE)
    return _backward(plan, slope, gradient, [x, target], reduction, like=target)


def _paired(x: Tensor, other: Tensor | None, squeezed: bool = False) -> Tensor | None:
    """`other` in the shape of `x`. With `squeezed`, the two may differ in dimensions of size 1."""
    if other is None:
        return None
    return other.view(x.shape) if squeezed and other.squeeze().shape == x.squeeze().shape else other.expand(x.shape)


@planned()
def _cross_entropy(
    plan: Planner, x: Tensor, target: Tensor, weight: Tensor | None, reduction: int
) -> tuple[Tensor, Tensor]:
    """The loss, and which argument is not a probability: 2 for the input, 1 for the target, 0 for neither."""

    def loss(x: Expression, target: Expression, *weights: Expression) -> Expression:
        log_no, log_yes = (apply("maximum", log, -100) for log in (apply("log1p", -x), apply("log", x)))
        unweighted = (target - 1) * log_no - target * log_yes
        return unweighted * weights[0] if weights else unweighted

    dtype = on_cpu(aten.binary_cross_entropy.default, x, target).dtype
    values, leaves = [x, _paired(x, target, squeezed=True), _paired(x, weight)], Leaves()
    valid_x, valid_target = ((term >= 0) & (term <= 1) for term in _terms(leaves, dtype, values[:2]))
    (culprit,) = reduce(
        plan,
        leaves,
        [("all", valid_x), ("all", valid_target)],
        [torch.int32],
        epilogue=lambda x, target: [where(x, where(target, 0, constant(1, dtype_of(torch.int32))), 2)],
    )
    return _forward(plan, loss, values, reduction, dtype, like_input=True), culprit


@composite(aten.binary_cross_entropy.default)
def binary_cross_entropy(x: Tensor, target: Tensor, weight: Tensor | None = None, reduction: int = MEAN) -> Tensor:
    """Waits for the device, because logits passed by mistake must raise, as they do on the CPU."""
    loss: Tensor
    loss, culprit = _cross_entropy(x, target, weight, reduction)
    if code := culprit.item():
        raise RuntimeError(f"all elements of {'input' if code == 2 else 'target'} should be between 0 and 1")
    return loss


@planned(aten.binary_cross_entropy_backward.default)
def binary_cross_entropy_backward(
    plan: Planner, gradient: Tensor, x: Tensor, target: Tensor, weight: Tensor | None = None, reduction: int = MEAN
) -> Tensor:
    def slope(x: Expression, target: Expression, *weights: Expression) -> Expression:
        unweighted = (x - target) / apply("maximum", (1 - x) * x, 1e-12)
        return unweighted * weights[0] if weights else unweighted

    on_cpu(aten.binary_cross_entropy_backward.default, gradient, x, target)
    values = [x, _paired(x, target, squeezed=True), _paired(x, weight)]
    return _backward(plan, slope, gradient, values, reduction, like=x)
