"""Layers that are random in training: dropout and the randomised leaky ReLU."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Generator, Tensor

from clgen.ir import dtypes
from clgen.ir.expressions import random_distributions as distributions
from clgen.ir.expressions import where
from clgen.kernels.random import DRAW
from torch_bridge.device.generators import next_draw
from torch_bridge.device.tensors import dtype_of
from torch_bridge.dispatch import (
    Leaves,
    Planner,
    Scalar,
    aten,
    broadcast_shape,
    composite,
    computed,
    declare_out,
    deliver,
    elementwise_strides,
    on_cpu,
    planned,
)
from torch_bridge.operators.checks import check_dropout, check_floating
from torch_bridge.operators.random import leaves_after, store


def _without_dropout(x: Tensor, p: float, train: bool | None) -> Any:
    return (x.clone(), torch.ones_like(x, dtype=torch.bool)) if train is False else NotImplemented


@planned(aten.native_dropout.default, scalars=("p",), before=_without_dropout)
def native_dropout(plan: Planner, x: Tensor, p: Scalar, train: bool | None) -> tuple[Tensor, Tensor]:
    check_dropout(p.example)
    keep, scale = computed(lambda p: 1.0 - p, p), computed(lambda p: 0.0 if p == 1 else 1 / (1 - p), p)
    leaves, dtype = leaves_after(plan.draw()), dtype_of(x.dtype)
    if not dtype.is_inexact:
        raise RuntimeError(f"result type Float can't be cast to the desired output type {x.dtype}")
    # The mask lies in memory as the input does, as on CUDA, so that both passes move whole vectors.
    outputs = plan.empty_like(x), plan.empty_like(x, torch.bool)
    terms = leaves.read(x), leaves.read(keep, dtypes.float32), leaves.read(scale, distributions.precision(dtype))
    store(plan, outputs, distributions.dropout(DRAW, *terms), leaves)
    return outputs


@planned(aten.native_dropout_backward.default, scalars=("scale",))
def native_dropout_backward(plan: Planner, gradient: Tensor, mask: Tensor, scale: Scalar) -> Tensor:
    dtype = on_cpu(aten.native_dropout_backward.default, gradient, mask, scale).dtype
    shape = broadcast_shape(gradient.shape, mask.shape)
    result = plan.empty(shape, dtype, elementwise_strides(shape, [gradient, mask]))
    leaves, stored = Leaves(), dtype_of(dtype)
    terms = leaves.read(gradient, stored), leaves.read(mask), leaves.read(scale, distributions.precision(stored))
    plan.broadcast([result], [distributions.masked(*terms)], leaves)
    return result


@composite(aten.rrelu_with_noise.default)
def rrelu_with_noise(
    x: Tensor,
    noise: Tensor,
    lower: float = 1 / 8,
    upper: float = 1 / 3,
    training: bool = False,
    generator: Generator | None = None,
) -> Any:
    if noise.shape != x.shape:
        raise RuntimeError(
            "noise tensor shape must match self tensor shape. "
            f"Got self.shape = {list(x.shape)} noise.shape = {list(noise.shape)}"
        )
    if not training:
        return aten.leaky_relu.default(x, (lower + upper) / 2).contiguous()
    check_floating("rrelu_with_noise", x)
    if noise.dtype != x.dtype:
        raise RuntimeError(f"expected noise of scalar type {x.dtype} but found {noise.dtype}")
    if not lower <= upper:
        raise RuntimeError("Lower bound should be less than or equal to the upper bound")
    return _rrelu(x, noise, (lower, upper), next_draw(generator))


declare_out(aten.rrelu_with_noise.out, rrelu_with_noise)


@composite(aten.rrelu_with_noise_.default)
def rrelu_with_noise_(x: Tensor, *arguments: Any) -> Tensor:
    return deliver(rrelu_with_noise(x, *arguments), x)


@planned(scalars=("bounds",), words=("draw",))
def _rrelu(plan: Planner, x: Tensor, noise: Tensor, bounds: Sequence[Scalar], draw: Sequence[Scalar]) -> Tensor:
    result, leaves, dtype = plan.empty(x.shape, x.dtype), leaves_after(draw), dtype_of(x.dtype)
    value = leaves.read(x)
    slope = where(value <= 0, distributions.uniform(DRAW, dtype, *(leaves.read(end, dtype) for end in bounds)), 1)
    store(plan, [result, noise], [value * slope, slope], leaves)
    return result
