"""The steps of `SyncBatchNorm`, between which the processes exchange their statistics."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from clgen.ir.expressions import Expression
from torch_bridge.device.tensors import dtype_of
from torch_bridge.dispatch import Leaves, Planner, aten, composite, planned, suggested_format
from torch_bridge.operators.checks import check_floating, check_gradient
from torch_bridge.operators.normalization_batch import batch_norm_backward, channel_layout
from torch_bridge.operators.normalization_plans import shaped

Maybe = Tensor | None


def _real(x: Tensor) -> torch.dtype:
    check_floating("batch_norm", x)
    return torch.promote_types(x.dtype, torch.float32)


@composite(aten.batch_norm_stats.default)
def statistics(x: Tensor, eps: float) -> tuple[Tensor, Tensor]:
    variance, mean = torch.var_mean(x.to(_real(x)), channel_layout(x)[1], correction=0)
    return mean, (variance + eps).rsqrt()


@composite(aten.batch_norm_gather_stats_with_counts.default)
def gather_statistics(
    x: Tensor,
    means: Tensor,
    inverses: Tensor,
    running_mean: Maybe,
    running_var: Maybe,
    momentum: float,
    eps: float,
    counts: Tensor,
) -> tuple[Tensor, Tensor]:
    """There is a row for each process. One with no elements counts for nothing."""
    counts = counts.to(means.dtype).view(-1, 1)
    total, has_any = counts.sum(), counts > 0
    mean = (means * counts).where(has_any, 0).sum(0) / total
    squares = ((inverses**-2 - eps + (means - mean) ** 2) * counts).where(has_any, 0).sum(0)
    for running, value in ((running_mean, mean), (running_var, squares / (total - 1))):
        if running is not None:
            running.copy_(running.to(value.dtype).lerp(value, momentum))
    return mean, (squares / total + eps).rsqrt()


@composite(aten.batch_norm_gather_stats.default)
def gather_equal_statistics(x: Tensor, means: Tensor, *others: Any) -> tuple[Tensor, Tensor]:
    return gather_statistics(x, means, *others[:-1], means.new_full(means.shape[:1], others[-1]))  # type: ignore[call-arg, arg-type]


def _by_channel(plan: Planner, function: Callable[..., Expression], *whole: Tensor, **channels: Maybe) -> Tensor:
    """`function` gets the elements, and by name the channel's values, but for those that are None."""
    x, leaves = whole[0], Leaves()
    real, result = dtype_of(_real(x)), plan.empty_like(x, memory_format=suggested_format(x))
    values = shaped(plan, channel_layout(x)[0], **channels)
    elements = [leaves.read(each, real) for each in whole]
    named = {name: leaves.read(each, real) for name, each in values.items() if each is not None}
    plan.broadcast([result], [function(*elements, **named)], leaves)
    return result


@planned(aten.batch_norm_elemt.default)
def normalize(
    plan: Planner, x: Tensor, weight: Maybe, bias: Maybe, mean: Tensor, inverse: Tensor, eps: float
) -> Tensor:
    def normalized(x: Expression, mean: Expression, inverse: Expression, weight: Any = 1, bias: Any = 0) -> Any:
        return (x - mean) * inverse * weight + bias

    return _by_channel(plan, normalized, x, mean=mean, inverse=inverse, weight=weight, bias=bias)


@composite(aten.batch_norm_backward_reduce.default)
def backward_sums(
    gradient: Tensor, x: Tensor, mean: Tensor, inverse: Tensor, weight: Maybe, *wanted: bool
) -> tuple[Maybe, ...]:
    """With a deviation of 1, batch norm's gradients of its weight and its bias are the two sums."""
    ones = torch.ones_like(inverse)
    _, moment, total = batch_norm_backward(gradient, x, None, None, None, mean, ones, True, 0.0, (False, True, True))
    dtype = mean.dtype if weight is None else weight.dtype
    return (
        *((total, moment) if wanted[0] else (None, None)),
        (moment * inverse).to(dtype) if wanted[1] else None,
        total.to(dtype, copy=True) if wanted[2] else None,
    )


@composite(aten.batch_norm_backward_elemt.default)
def backward(
    gradient: Tensor,
    x: Tensor,
    mean: Tensor,
    inverse: Tensor,
    weight: Maybe,
    total: Tensor,
    moment: Tensor,
    counts: Tensor,
) -> Tensor:
    count = counts.sum()
    return _input_gradient(gradient, x, mean, inverse, weight, total / count, moment / count)  # type: ignore[no-any-return]


@planned()
def _input_gradient(
    plan: Planner,
    gradient: Tensor,
    x: Tensor,
    mean: Tensor,
    inverse: Tensor,
    weight: Maybe,
    drift: Tensor,
    tilt: Tensor,
) -> Tensor:
    def of_input(x: Any, gradient: Any, mean: Any, inverse: Any, drift: Any, tilt: Any, weight: Any = 1) -> Any:
        return (gradient - drift - (x - mean) * inverse * inverse * tilt) * inverse * weight

    check_gradient(gradient, x)
    return _by_channel(plan, of_input, x, gradient, mean=mean, inverse=inverse, weight=weight, drift=drift, tilt=tilt)
