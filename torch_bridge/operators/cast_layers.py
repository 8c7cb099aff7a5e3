"""Linear layers and convolutions together with autocast's casts, as one program for each pass.

Values are rounded where the separate operators would round them, but a bias is always added first. A forward pass gives
the result, and the input and the weight as it read them. A backward pass takes those two, and the dtype of each
gradient that is wanted. Either gives None for a call that is best left to torch, such as one with an error.
"""

import functools
import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from clgen.errors import ProblemError
from clgen.expressions import accumulated
from clgen.kernels.conv import Geometry
from torch_bridge.operators import convolution
from torch_bridge.operators.convolution import Sizes
from torch_bridge.operators.machinery import Leaves, Planner, planned
from torch_bridge.operators.matrix_products import multiply
from torch_bridge.operators.reductions.totals import bias_gradient
from torch_bridge.tensors import PLAIN_TENSORS, dtype_of

Wanted = Sequence[torch.dtype | None]

_DTYPES = frozenset((torch.float16, torch.bfloat16, torch.float32))
_ORDINARY_KEYS = functools.reduce(
    torch._C.DispatchKeySet.add,
    (getattr(torch._C.DispatchKey, f"{kind}PrivateUse1") for kind in ("", "Autograd", "Autocast")),
    torch._C.DispatchKeySet(torch._C.DispatchKey.ADInplaceOrView),
).raw_repr()


def _decline_unusual(*arguments: Any) -> Any:
    """These programs do not pass through the dispatcher, which would see to wrappers and lazy negations."""
    is_usual = all(
        type(value) in PLAIN_TENSORS
        and not torch._C._dispatch_keys(value).raw_repr() & ~_ORDINARY_KEYS
        and value.dtype in _DTYPES
        and value.numel()
        for value in arguments
        if isinstance(value, Tensor)
    )
    return NotImplemented if is_usual else None


_pass = planned(before=_decline_unusual)


def _rows(plan: Planner, tensor: Tensor) -> Tensor:
    return plan.reshape(tensor, (math.prod(tensor.shape[:-1]), tensor.size(-1)))


@_pass
def linear(plan: Planner, x: Tensor, weight: Tensor, bias: Tensor | None, dtype: torch.dtype, is_addmm: bool) -> Any:
    """`addmm` has its weight as [inputs, outputs], and `linear` the other way round."""
    if weight.dim() != 2 or not x.dim() or (is_addmm and x.dim() != 2):
        return None
    inputs, outputs = weight.shape if is_addmm else weight.shape[::-1]
    if x.size(-1) != inputs or (bias is not None and bias.shape != (outputs,)):
        return None
    if x.dtype != dtype or not (x.dim() == 2 or x.is_contiguous()):
        x = plan.copy(plan.empty(x.shape, dtype), x)
    weight, result = plan.cast(weight, dtype), plan.empty((*x.shape[:-1], outputs), dtype)
    rows, leaves, epilogue = _rows(plan, result), Leaves(), None
    if bias is not None:
        total = dtype_of(dtype).accumulator
        epilogue = accumulated(total) + leaves.read(bias.expand(rows.shape), dtype_of(dtype)).cast(total)
    multiply(plan, rows, _rows(plan, x), weight if is_addmm else weight.T, epilogue, leaves)
    return result, x, weight


@_pass
def linear_backward(plan: Planner, gradient: Tensor, x: Tensor, weight: Tensor, wanted: Wanted, is_addmm: bool) -> Any:
    rows, stored = _rows(plan, gradient), dtype_of(x.dtype)
    rounded = accumulated(stored.accumulator).cast(stored)
    for_input = for_weight = for_bias = None
    if wanted[0]:
        for_input = plan.empty(x.shape, wanted[0])
        multiply(plan, _rows(plan, for_input), rows, weight.T if is_addmm else weight, rounded)
    if wanted[1]:
        left, right = (_rows(plan, x), rows) if is_addmm else (rows, _rows(plan, x))
        for_weight = multiply(plan, plan.empty_like(weight, wanted[1]), left.T, right, rounded)
    if wanted[2]:
        for_bias = bias_gradient(plan, rows, wanted[2])
    return for_input, for_weight, for_bias


def convolution_arguments(
    stride: Sizes = (1, 1), padding: Sizes = (0, 0), dilation: Sizes = (1, 1), groups: int = 1
) -> Any:
    """What follows the tensors in `aten.convolution`, given what does in `conv2d`."""
    return stride, padding, dilation, False, (0, 0), groups


@_pass
def conv2d(plan: Planner, x: Tensor, weight: Tensor, bias: Tensor | None, dtype: torch.dtype, *options: Any) -> Any:
    stride, padding, dilation, _, _, groups = arguments = convolution_arguments(*options)
    try:
        geometry = Geometry(tuple(stride), tuple(padding), tuple(dilation), groups)
    except ProblemError:
        return None
    if not x.dim() == weight.dim() == 4 or len(stride) != 2 or weight.size(0) % groups:
        return None
    if x.size(1) != weight.size(1) * groups or (bias is not None and bias.shape != weight.shape[:1]):
        return None
    if min(geometry.response_sizes(x.shape[2:], weight.shape[2:])) < 1:
        return None
    x, weight, bias = plan.cast(x, dtype), plan.cast(weight, dtype), None if bias is None else plan.cast(bias, dtype)
    return convolution.convolution.planner(plan, x, weight, bias, *arguments), x, weight


@_pass
def conv2d_backward(plan: Planner, gradient: Tensor, x: Tensor, weight: Tensor, wanted: Wanted, *options: Any) -> Any:
    return convolution.gradients(plan, wanted, gradient, x, weight, *convolution_arguments(*options))
