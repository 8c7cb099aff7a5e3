"""torch's products with a weight in 8 or 4 bits, and its packing of the latter."""

import functools
import operator

import torch
from torch import Tensor

from clgen.ir import dtypes
from clgen.ir.expressions import Expression
from torch_bridge.dispatch import Planner, aten, planned
from torch_bridge.operators import precision
from torch_bridge.operators.quantized_products import FLOATS, grouped_nibbles, linear, widened
from torch_bridge.operators.unpacking import Unpacked

_GROUP_SIZES = (32, 64, 128, 256)
_TILE_ROWS, _TILE_COLUMNS = 8, 16  # torch's unit of packing; `inner_k_tiles` of them lie side by side


def _expect(name: str, condition: bool, what: str) -> None:
    if not condition:
        raise RuntimeError(f"{name} : expect {what}")


def _check_input(name: str, x: Tensor) -> None:
    _expect(name, x.dtype in FLOATS, "A to be either 32-bit or 16-bit float tensor.")
    _expect(name, x.dim() == 2, "A to be 2D tensor.")


def _check_groups(name: str, group_size: int, depth: int) -> None:
    _expect(name, group_size in _GROUP_SIZES, f"qGroupSize to be 32, 64, 128 or 256, got {group_size}")
    _expect(name, depth % group_size == 0, f"K to be a multiple of qGroupSize, got {depth} and {group_size}")


@planned(aten._weight_int8pack_mm.default, setting=precision.of_products)
def int8_product(plan: Planner, x: Tensor, weight: Tensor, scales: Tensor) -> Tensor:
    name = "_weight_int8pack_mm"
    _check_input(name, x)
    _expect(name, weight.dtype is torch.int8, "B to be int8 tensor.")
    _expect(name, weight.dim() == 2 and weight.size(1) == x.size(1), f"B.size(1) == {x.size(1)}")
    _expect(name, scales.shape == weight.shape[:1], f"scales to be 1d tensor with size {weight.size(0)}")
    _expect(name, scales.dtype in FLOATS, "scales to be either 32-bit or 16-bit float tensor.")
    return linear(plan, x, widened(weight, x.dtype), lambda total, read: total * read(scales))


@planned(aten._convert_weight_to_int4pack.default)
def pack_int4(plan: Planner, pairs: Tensor, inner_k_tiles: int) -> Tensor:
    """The layout is that of NVIDIA's cards, in which people publish weights.

    Of 32 neighbours in a row, word `q` holds those at `16 h + 8 e + 2 q + b`, from bit `16 b + 8 h + 4 e` on.
    """
    name, width = "_convert_weight_to_int4pack", inner_k_tiles * _TILE_COLUMNS
    _expect(name, pairs.dim() == 2, "weight to be 2D tensor.")
    _expect(name, pairs.dtype is torch.uint8, "weight to be kByte.")
    _expect(name, inner_k_tiles in (2, 4, 8), f"innerKTiles to be 2, 4, or 8, got {inner_k_tiles}")
    _expect(name, pairs.size(0) % _TILE_ROWS == 0, f"N to be dividable by {_TILE_ROWS}")
    _expect(name, 2 * pairs.size(1) % width == 0, f"K to be dividable by {width}")
    down, across = pairs.size(0) // _TILE_ROWS, 2 * pairs.size(1) // width
    packed = plan.empty((down, across, 32, inner_k_tiles // 2), torch.int32)
    quarters = plan.reshape(pairs, (down, _TILE_ROWS, across, width // 32, 4, 4)).unbind(4)

    def word(*bytes_: Expression) -> Expression:
        spread = ((byte >> 4).cast(dtypes.int32) | (byte & 15).cast(dtypes.int32) << 16 for byte in bytes_)
        return functools.reduce(operator.or_, (each << 4 * at for at, each in enumerate(spread)))

    plan.map(word, _words(packed), *quarters)
    return packed


def _words(packed: Tensor) -> Tensor:
    """By tile and row of the outputs, by tile and 32 of the inputs, and by `q`."""
    return packed.unflatten(2, (_TILE_ROWS, 4)).permute(0, 2, 1, 4, 3)


@planned(aten._weight_int4pack_mm.default, setting=precision.of_products)
def int4_product(plan: Planner, x: Tensor, packed: Tensor, group_size: int, scales_and_zeros: Tensor) -> Tensor:
    name = "_weight_int4pack_mm"
    _check_input(name, x)
    _expect(name, packed.dtype is torch.int32, "B to be int32 tensor.")
    is_packed = packed.dim() == 4 and packed.size(2) == 32 and packed.size(3) in (1, 2, 4)
    _expect(name, is_packed, "B to be a 4D tensor from _convert_weight_to_int4pack.")
    down, across, width = packed.size(0), packed.size(1), 2 * packed.size(3) * _TILE_COLUMNS
    outputs, depth = down * _TILE_ROWS, across * width
    _expect(name, x.size(1) == depth, f"A.size(1) == {depth}")
    _check_groups(name, group_size, depth)
    sizes = depth // group_size, outputs, 2
    _expect(
        name, scales_and_zeros.shape == sizes, "qScaleAndZeros to be 3d tensor with sizes [{}, {}, {}]".format(*sizes)
    )
    _expect(name, scales_and_zeros.dtype in FLOATS, "qScaleAndZeros to be either 32-bit or 16-bit float tensor.")

    short, long = sorted((width, group_size))

    def in_steps(step: int, tensor: Tensor) -> Tensor:
        """From a dimension with one entry for each `step` of the depth, to the two outer parts of the columns."""
        return tensor.unflatten(2, (depth // long, long // step))

    weight = Unpacked(x.dtype, (down, _TILE_ROWS), (depth // long, long // short, short // 32, 4, 4, 2))
    words = in_steps(width, _words(packed)).unflatten(4, (width // short, short // 32)).flatten(3, 4)
    groups = in_steps(group_size, scales_and_zeros.permute(1, 0, 2).unflatten(0, (down, _TILE_ROWS)))
    scale, zero = (weight.read(groups[..., at, None, None, None, None]).cast(dtypes.float32) for at in (0, 1))
    first_bit = weight.counter((0, 0, 0, 0, 0, 4, 0, 16)).cast(dtypes.int32)
    code = (weight.read(words[..., None, :, None]) >> first_bit & 15).cast(dtypes.int8)
    weight.value = (code - 8).cast(dtypes.float32) * scale + zero
    return linear(plan, x, weight)


@planned(aten._weight_int4pack_mm_with_scales_and_zeros.default, setting=precision.of_products)
def int4_product_with_zero_points(
    plan: Planner, x: Tensor, packed: Tensor, group_size: int, scales: Tensor, zeros: Tensor
) -> Tensor:
    """As on Intel's GPUs: each word of a row holds eight codes, the first in its lowest bits."""
    name = "_weight_int4pack_mm_with_scales_and_zeros"
    _check_input(name, x)
    _expect(name, packed.dtype is torch.int32 and packed.dim() == 2, "B to be 2D int32 tensor.")
    _check_groups(name, group_size, depth := 8 * packed.size(1))
    _expect(name, scales.shape[:1] == (depth // group_size,), f"qScale.size(0) == {depth // group_size}")
    weight, code, scale, zero = grouped_nibbles(plan, x.dtype, plan.contiguous(packed).view(torch.uint8), scales, zeros)
    weight.value = (code.cast(dtypes.float32) - zero) * scale
    return linear(plan, x, weight)
