"""The fused attention operator that torch leaves to a backend, and its gradient."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from clgen.ir import dtypes
from clgen.ir.layout import dense_strides
from clgen.kernels.attention import AttentionBackwardProblem, AttentionProblem
from clgen.kernels.attention.problem import dropout_positions, dropout_scalars, is_kept
from clgen.kernels.random import DRAW
from clgen.runtime.commands import HostScalar, evaluate
from torch_bridge.compat import library, private
from torch_bridge.dispatch import Planner, Scalar, aten, operand, planned
from torch_bridge.dispatch.scalars import computed, example_of, source_of
from torch_bridge.operators.checks import check_dropout
from torch_bridge.operators.factories import zero
from torch_bridge.operators.random import leaves_after

FORWARD = aten._scaled_dot_product_fused_attention_overrideable.default
BACKWARD = aten._scaled_dot_product_fused_attention_overrideable_backward.default


Numbers = Sequence[Any]  # the scalars of an attention problem


@planned(FORWARD, scalars=("dropout_p", "scale"))
def fused_attention(
    plan: Planner,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    mask: Tensor | None = None,
    dropout_p: Scalar | float = 0.0,
    is_causal: bool = False,
    return_debug_mask: bool = False,
    *,
    scale: Scalar | None = None,
) -> tuple[Any, ...]:
    """The two results meant for packed sequences, which autograd saves, carry the terms of the log-sum-exp."""
    if return_debug_mask:
        raise NotImplementedError("fused attention does not keep its weights, so it has no debug mask to return")
    draw = plan.draw() if example_of(dropout_p) else (0, 0)
    numbers = _numbers(query, scale, dropout_p, draw)
    output, peak, excess, logsumexp = _forward(plan, query, key, value, mask, is_causal, numbers)
    return output, logsumexp, peak, excess, query.shape[2], key.shape[2], *map(HostScalar, draw), None


def _backward_otherwise(*arguments: Any, scale: float | None = None, differentiable: bool = False) -> Any:
    gradient, query, key, value, mask, wanted, *_, dropout_p, is_causal, seed, offset = arguments
    if not (differentiable or wanted[3]):
        # Before 2.13, torch traces this operator by running it, with every tensor on the device.
        is_on_host = seed.is_cpu and offset.is_cpu
        return NotImplemented if is_on_host else BACKWARD(*arguments[:-2], seed.cpu(), offset.cpu(), scale=scale)
    draw = (int(seed) % 2**64, int(offset) % 2**64) if dropout_p else (0, 0)
    numbers = [evaluate(source_of(number), ()) for number in _numbers(query, scale, dropout_p, draw)]
    return _unfused_backward(gradient, query, key, value, mask, is_causal, numbers, wanted[3])


@planned(BACKWARD, scalars=("dropout_p", "scale"), words=("seed", "offset"), before=_backward_otherwise)
def fused_attention_backward(
    plan: Planner,
    gradient: Tensor,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    mask: Tensor | None,
    wanted: Sequence[bool],
    output: Tensor,
    logsumexp: Tensor,
    peak: Tensor | None,
    excess: Tensor | None,
    query_count: int,
    key_count: int,
    dropout_p: Scalar,
    is_causal: bool,
    seed: Scalar,
    offset: Scalar,
    *,
    scale: Scalar | None = None,
) -> tuple[Tensor | None, ...]:
    numbers = _numbers(query, scale, dropout_p, (seed, offset))
    if peak is None or excess is None:  # a traced graph drops them
        if mask is not None and mask.is_floating_point():
            _, peak, excess, _ = _forward(plan, query, key, value, mask, is_causal, numbers)
        else:
            peak, excess = logsumexp, zero.planner(plan, plan.empty_like(logsumexp))
    return *_backward(plan, query, key, value, mask, is_causal, numbers, output, peak, excess, gradient), None


def _backward_under_autograd(*arguments: Any, scale: float | None = None) -> Any:
    """torch has no derivative of the backward operator, so where one may be asked for it is taken apart."""
    if torch.is_grad_enabled() and any(tensor is not None and tensor.requires_grad for tensor in arguments[:5]):
        return _backward_otherwise(*arguments, scale=scale, differentiable=True)
    with private.below_autograd():
        return BACKWARD(*arguments, scale=scale)


library.register(BACKWARD, _backward_under_autograd, library.AUTOGRAD)


def _numbers(query: Tensor, scale: Any, dropout_p: Any, draw: Sequence[Any]) -> Numbers:
    check_dropout(example_of(dropout_p))
    scale = 1 / math.sqrt(max(query.shape[-1], 1)) if scale is None else scale
    if not example_of(dropout_p):
        return (scale,)
    return scale, *draw, *(computed(lambda p, at: dropout_scalars(p)[at], dropout_p, at) for at in range(2))


def _inputs(query: Tensor, key: Tensor, value: Tensor, mask: Tensor | None) -> list[Tensor]:
    if not query.dim() == key.dim() == value.dim() == 4:
        raise RuntimeError("fused attention needs a query, key and value of [batch, heads, positions, features]")
    return [query, key, value] + ([] if mask is None else [mask.expand(*query.shape[:3], key.shape[2])])


def _fields(inputs: Sequence[Tensor], output: Tensor, is_causal: bool, numbers: Numbers) -> list[Any]:
    mask = operand(inputs[3]) if len(inputs) > 3 else None
    return [*map(operand, (*inputs[:3], output)), mask, is_causal, len(numbers) > 1]


def _forward(
    plan: Planner, query: Tensor, key: Tensor, value: Tensor, mask: Tensor | None, is_causal: bool, numbers: Numbers
) -> tuple[Tensor, ...]:
    inputs = _inputs(query, key, value, mask)
    # In the query's order, as torch's meta function promises: undoing the split into heads is then a view.
    shape = (*query.shape[:3], value.shape[3])
    if shape == query.shape:
        output = plan.empty_like(query)
    else:
        order = [*sorted(range(3), key=query.stride, reverse=True), 3]
        output = plan.empty(shape, query.dtype, dense_strides(shape, order))
    real = torch.promote_types(query.dtype, torch.float32)
    outputs = output, *(plan.empty(shape[:3], real) for _ in range(3))
    plan.run(AttentionProblem(*_fields(inputs, output, is_causal, numbers)), inputs, outputs, numbers)
    return outputs


def _backward(
    plan: Planner,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    mask: Tensor | None,
    is_causal: bool,
    numbers: Numbers,
    output: Tensor,
    peak: Tensor,
    excess: Tensor,
    gradient: Tensor,
) -> tuple[Tensor, ...]:
    inputs, real = _inputs(query, key, value, mask), torch.promote_types(query.dtype, torch.float32)
    if any(statistic.shape != query.shape[:3] or statistic.dtype != real for statistic in (peak, excess)):
        raise RuntimeError(f"expected the forward pass's statistics, of {real} and shape {list(query.shape[:3])}")
    results = tuple(plan.empty_like(tensor) for tensor in inputs[:3])
    problem = AttentionBackwardProblem(
        *_fields(inputs, output, is_causal, numbers), gradient=operand(gradient), results=tuple(map(operand, results))
    )
    plan.run(problem, [*inputs, output, plan.contiguous(peak), plan.contiguous(excess), gradient], results, numbers)
    return results


@planned(words=("draw", "threshold"))
def _kept(plan: Planner, weights: Tensor, draw: Sequence[Scalar], threshold: Scalar) -> Tensor:
    kept, leaves = plan.empty(weights.shape, torch.bool), leaves_after(draw)
    expression = is_kept(DRAW, leaves.read(threshold, dtypes.uint32))
    plan.broadcast([kept], [expression], leaves, [dropout_positions(tuple(weights.shape))])
    return kept


def _unfused_backward(
    gradient: Tensor,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    mask: Tensor | None,
    is_causal: bool,
    numbers: Numbers,
    of_mask: bool,
) -> tuple[Tensor | None, ...]:
    """The same gradients from differentiable operators, with all the weights in memory."""
    dtype, real = query.dtype, torch.promote_types(query.dtype, torch.float32)
    key_heads, sharing = key.shape[1], query.shape[1] // key.shape[1]
    gradient, query = gradient.to(real), query.to(real) * numbers[0]
    key, value = (tensor.to(real).unsqueeze(2).expand(-1, -1, sharing, -1, -1).flatten(1, 2) for tensor in (key, value))
    scores = query @ key.mT
    if mask is not None:
        scores = scores + mask.to(real) if mask.is_floating_point() else scores.where(mask, -math.inf)
    if is_causal:
        scores = scores.where(scores.new_ones(scores.shape[2:], dtype=torch.bool).tril(), -math.inf)
    weights = dropped = aten._safe_softmax.default(scores, -1)
    if len(numbers) > 1:
        dropped = weights * _kept(weights.detach(), numbers[1:3], numbers[3]) * numbers[4]
    slopes = dropped * (gradient @ value.mT)
    slopes = slopes - weights * slopes.sum(-1, keepdim=True)
    shared = (part.unflatten(1, (key_heads, sharing)).sum(2) for part in (slopes.mT @ query, dropped.mT @ gradient))
    results = [result.to(dtype) for result in (slopes @ key * numbers[0], *shared)]
    return *results, slopes.sum_to_size(mask.shape).to(mask.dtype) if of_mask and mask is not None else None
