"""Products of 8-bit floats with scales. The factors are widened as they are loaded."""

import math
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import torch
from torch import Tensor

from clgen.ir import dtypes
from clgen.ir.expressions import accumulated
from clgen.ir.layout import ceil_div
from torch_bridge.device.tensors import FLOAT8S
from torch_bridge.dispatch import Leaves, Planner, aten, planned
from torch_bridge.operators import precision
from torch_bridge.operators.matrix_products import check_depths, multiply
from torch_bridge.operators.quantized_products import widened
from torch_bridge.operators.unpacking import Unpacked

_BLOCK = 128
_TENSOR_WISE, _ROW_WISE, _BLOCKS_IN_A_ROW, _SQUARE_BLOCKS = 0, 1, 4, 5  # as torch.nn.functional.ScalingType
_RESULTS = FLOAT8S | {torch.float16, torch.bfloat16, torch.float32}
_product = partial(planned, setting=precision.of_products, takes_float8=True)


class _Scaled(NamedTuple):
    """A factor whose rows run along the depth. Each scale serves a `block` of it, or without one, whole rows."""

    codes: Tensor
    scales: Tensor
    block: tuple[int, int] | None = None

    def unpacked(self, plan: Planner, dtype: torch.dtype) -> Unpacked:
        if not self.block:
            return widened(self.codes, dtype)
        rows, depth = self.codes.shape
        # Where the last block is cut short, smaller ones fit, among which the scales are repeated.
        height, width = math.gcd(rows, self.block[0]), math.gcd(depth, self.block[1])
        down, across, scales = rows // height, depth // width, self.scales
        if (height, width) != self.block:
            shape = scales.size(0), self.block[0] // height, scales.size(1), self.block[1] // width
            repeated = plan.copy(plan.empty(shape, scales.dtype), scales[:, None, :, None])
            scales = repeated.view(shape[0] * shape[1], shape[2] * shape[3])[:down, :across]
        factor = Unpacked(dtype, rows=(down, height), columns=(across, width))
        codes = self.codes.unflatten(1, (across, width)).unflatten(0, (down, height))
        factor.value = factor.read(codes) * factor.read(scales[:, None, :, None]).cast(dtypes.float32)
        return factor


def _check_factors(left: Tensor, right: Tensor) -> None:
    for name, factor in (("mat1", left), ("mat2", right)):
        if factor.dim() != 2:
            raise RuntimeError(f"{name} must be a matrix")
        if factor.dtype not in FLOAT8S:
            raise ValueError(f"Expected {name} to be Float8 matrix got {factor.dtype}")
    check_depths(left, right)


def _multiply_scaled(
    plan: Planner,
    left: _Scaled,
    right: _Scaled,
    bias: Tensor | None,
    result_scale: Tensor | None,
    out_dtype: torch.dtype | None,
) -> Tensor:
    out_dtype, columns = out_dtype or left.codes.dtype, right.codes.size(0)
    if out_dtype not in _RESULTS:
        raise RuntimeError(f"out_dtype must be a float of 8, 16 or 32 bits, but got {out_dtype}")
    if not (left.scales.is_floating_point() and right.scales.is_floating_point()):
        raise ValueError(
            f"Invalid scaling configuration. Scales are floats, not {left.scales.dtype}, {right.scales.dtype}"
        )
    if bias is not None and bias.numel() != columns:
        raise RuntimeError(f"Bias must be size {columns} but got {bias.numel()}")
    if result_scale is not None and (result_scale.numel() != 1 or result_scale.dtype != torch.float32):
        raise RuntimeError("scale_result must be a float scalar")

    leaves, value = Leaves(), accumulated(dtypes.float32)
    if not left.block:
        value = value * leaves.read(left.scales, dtypes.float32)
    if not right.block:
        value = value * leaves.read(right.scales.t(), dtypes.float32)
    if bias is not None:
        value = value + leaves.read(plan.reshape(bias, (columns,)), dtypes.float32)
    if result_scale is not None and out_dtype in FLOAT8S:
        value = value / leaves.read(result_scale.view(()))
    # bfloat16 holds every float8 exactly, but not its product with a block's scale.
    dtype = torch.float32 if left.block or right.block else torch.bfloat16
    out = plan.empty((left.codes.size(0), columns), out_dtype)
    return multiply(plan, out, left.unpacked(plan, dtype), right.unpacked(plan, dtype).t(), value, leaves)


def _by_shape(codes: Tensor, scales: Tensor) -> _Scaled | None:
    """The scaling that `scales`, a matrix, has the shape of."""
    rows, blocks = codes.size(0), ceil_div(codes.size(1), _BLOCK)
    if scales.shape == (rows, 1):
        return _Scaled(codes, scales)
    if scales.shape == (rows, blocks):
        return _Scaled(codes, scales, (1, _BLOCK))
    return _Scaled(codes, scales, (_BLOCK, _BLOCK)) if scales.shape == (ceil_div(rows, _BLOCK), blocks) else None


@_product(aten._scaled_mm.default)
def scaled_mm(
    plan: Planner,
    left: Tensor,
    right: Tensor,
    scale_a: Tensor,
    scale_b: Tensor,
    bias: Tensor | None = None,
    scale_result: Tensor | None = None,
    out_dtype: torch.dtype | None = None,
    use_fast_accum: bool = False,
) -> Tensor:
    _check_factors(left, right)
    first = second = None
    if scale_a.numel() == scale_b.numel() == 1:
        first, second = _Scaled(left, scale_a.view(1, 1)), _Scaled(right.t(), scale_b.view(1, 1))
    elif scale_a.dim() == scale_b.dim() == 2:
        first, second = _by_shape(left, scale_a), _by_shape(right.t(), scale_b.t())
    if not (first and second):
        rows, columns, blocks = left.size(0), right.size(1), ceil_div(left.size(1), _BLOCK)
        raise ValueError(
            "Invalid scaling configuration.\n"
            "Tensor-wise scales have one element each. "
            f"Row-wise ones have shapes ({rows}, 1) and (1, {columns}). Block-wise ones have ({rows}, {blocks}) and "
            f"({blocks}, {columns}), or one for each {_BLOCK} of those rows or columns. "
            f"Got {tuple(scale_a.shape)} and {tuple(scale_b.shape)}"
        )
    return _multiply_scaled(plan, first, second, bias, scale_result, out_dtype)


def _by_recipe(
    name: str, codes: Tensor, scales: Sequence[Tensor], recipes: Sequence[int], swizzles: Sequence[int]
) -> _Scaled:
    known = _TENSOR_WISE, _ROW_WISE, _BLOCKS_IN_A_ROW, _SQUARE_BLOCKS
    if len(scales) != 1 or len(recipes) != 1 or recipes[0] not in known or any(swizzles):
        raise NotImplementedError(
            f"{name} must be one tensor with no swizzle, by TensorWise, RowWise, BlockWise1x128 or BlockWise128x128"
        )
    (scale,), (recipe,) = scales, recipes
    if recipe == _TENSOR_WISE:
        if scale.numel() != 1:
            raise ValueError(f"{name} must have 1 Float element")
        return _Scaled(codes, scale.view(1, 1))
    rows, blocks = codes.size(0), ceil_div(codes.size(1), _BLOCK)
    shapes = {
        _ROW_WISE: (rows, 1) if name == "scale_a" else (1, rows),
        _BLOCKS_IN_A_ROW: (rows, blocks),
        _SQUARE_BLOCKS: (4 * ceil_div(blocks, 4), ceil_div(rows, _BLOCK)),  # padded for cuBLAS
    }
    if scale.shape != shapes[recipe]:
        raise ValueError(f"{name} must have shape {shapes[recipe]} for its recipe, but got {tuple(scale.shape)}")
    if recipe == _SQUARE_BLOCKS:
        return _Scaled(codes, scale[:blocks].t(), (_BLOCK, _BLOCK))
    return _Scaled(codes, scale.view(rows, 1)) if recipe == _ROW_WISE else _Scaled(codes, scale, (1, _BLOCK))


@_product(*([aten._scaled_mm_v2.default] if hasattr(aten, "_scaled_mm_v2") else []))
def scaled_mm_v2(
    plan: Planner,
    left: Tensor,
    right: Tensor,
    scale_a: Sequence[Tensor],
    recipe_a: Sequence[int],
    swizzle_a: Sequence[int],
    scale_b: Sequence[Tensor],
    recipe_b: Sequence[int],
    swizzle_b: Sequence[int],
    bias: Tensor | None,
    out_dtype: torch.dtype | None,
    contraction_dim: Sequence[int] = (),
    use_fast_accum: bool = False,
) -> Tensor:
    _check_factors(left, right)
    if contraction_dim and [dim % 2 for dim in contraction_dim] != [1, 0]:
        raise NotImplementedError(f"contraction_dim must be (1, 0), but got {tuple(contraction_dim)}")
    first = _by_recipe("scale_a", left, scale_a, recipe_a, swizzle_a)
    second = _by_recipe("scale_b", right.t(), scale_b, recipe_b, swizzle_b)
    return _multiply_scaled(plan, first, second, bias, None, out_dtype)
