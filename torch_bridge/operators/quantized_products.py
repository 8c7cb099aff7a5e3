"""The steps of a product with a quantised weight, which torch's formats and other libraries' share."""

import functools
import math
import operator
from collections.abc import Callable

import torch
from torch import Tensor

from clgen.ir import dtypes
from clgen.ir.expressions import Expression, accumulated
from torch_bridge.device.tensors import dtype_of
from torch_bridge.dispatch import Leaves, Planner
from torch_bridge.operators.matrix_products import multiply
from torch_bridge.operators.unpacking import Unpacked

FLOATS = (torch.float32, torch.float16, torch.bfloat16)

Epilogue = Callable[[Expression, Callable[[Tensor], Expression]], Expression]


def linear(
    plan: Planner,
    x: Tensor,
    weight: Tensor | Unpacked,
    epilogue: Epilogue | None = None,
    dtype: torch.dtype | None = None,
) -> Tensor:
    """`x @ weight.t()`, for `x` of any rank.

    `epilogue` gets the sum in float32, and a function that reads so a tensor which broadcasts to (rows, outputs).
    """
    (outputs, depth), rows = weight.shape, math.prod(x.shape[:-1])
    if not x.dim() or x.size(-1) != depth:
        raise RuntimeError(f"an input of shape {list(x.shape)} cannot be multiplied by a weight of {outputs}x{depth}")
    out, leaves = plan.empty((*x.shape[:-1], outputs), dtype or x.dtype), Leaves()
    total = accumulated(dtype_of(x.dtype).accumulator).cast(dtypes.float32)
    value = epilogue(total, lambda each: leaves.read(each, dtypes.float32)) if epilogue else None
    multiply(plan, out.view(rows, outputs), plan.reshape(x, (rows, depth)), weight.t(), value, leaves)
    return out


def widened(weight: Tensor, dtype: torch.dtype, *scales: Tensor | float) -> Unpacked:
    """A matrix of 8-bit numbers as one of `dtype`, times numbers and tensors that broadcast to it."""
    matrix = Unpacked(dtype, rows=(weight.size(0),), columns=(weight.size(1),))
    matrix.value = functools.reduce(
        operator.mul, (matrix.read(each).cast(dtypes.float32) for each in (weight, *scales))
    )
    return matrix


def nibble(byte: Expression, position: Expression, high_first: bool) -> Expression:
    """The half of an unsigned byte that holds element 0 or 1."""
    return byte >> (4 * (1 - position if high_first else position)).cast(byte.dtype) & 15


def check_float(name: str, tensor: Tensor) -> None:
    if tensor.dtype not in FLOATS:
        raise RuntimeError(f"{name} must be float32, float16 or bfloat16, not {tensor.dtype}")


def grouped_nibbles(
    plan: Planner, dtype: torch.dtype, pairs: Tensor, scales: Tensor, zeros: Tensor
) -> tuple[Unpacked, Expression, Expression, Expression]:
    """A weight without a value yet, its unsigned code, and its scale and zero point in float32.

    `pairs` has a row of bytes for each output, the low nibble first. The other two are (groups, outputs).
    """
    outputs, depth = pairs.size(0), 2 * pairs.size(1)
    if scales.dim() != 2 or scales.shape != zeros.shape or scales.size(1) != outputs:
        raise RuntimeError(
            f"a weight with {outputs} rows needs scales and zero points of shape [groups, {outputs}], "
            f"not {list(scales.shape)} and {list(zeros.shape)}"
        )
    if not (groups := scales.size(0)) or pairs.size(1) % groups:
        raise RuntimeError(f"a row of {depth} weights does not split into {groups} groups of whole bytes")
    weight = Unpacked(dtype, rows=(outputs,), columns=(groups, depth // groups // 2, 2))
    byte = weight.read(plan.reshape(pairs, (outputs, groups, depth // groups // 2, 1)))
    code = nibble(byte, weight.counter((0, 0, 0, 1)), high_first=False)
    scale, zero = (weight.read(each.permute(1, 0)[..., None, None]).cast(dtypes.float32) for each in (scales, zeros))
    return weight, code, scale, zero
