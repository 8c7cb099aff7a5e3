"""nf4 and fp4: a nibble picks one of 16 fractions of its block's largest magnitude.

The blocks run through the flattened weight, so one may straddle rows. A byte's high nibble comes first.
"""

import itertools
import math
import struct
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from clgen.ir import dtypes
from clgen.ir.expressions import Expression, constant, where
from clgen.ir.layout import ceil_div
from torch_bridge.dispatch import Planner, planned
from torch_bridge.integrations.bitsandbytes import blockwise
from torch_bridge.integrations.bitsandbytes.arguments import flat, vector, with_out
from torch_bridge.operators import precision
from torch_bridge.operators.checks import check_tensor
from torch_bridge.operators.quantized_products import FLOATS, check_float, linear, nibble
from torch_bridge.operators.unpacking import Unpacked

_BLOCK_SIZES = (32, 64, 128, 256, 512, 1024, 2048, 4096)
_NESTED_SHIFT = 8  # 256 blocks share an absmax of their own

_FP4_MAGNITUDES = (0, 1 / 16, 8, 12, 4, 6, 2, 3)
_TABLES = {
    "nf4": (  # quantiles of the normal distribution, from the QLoRA paper
        *(-1.0, -0.6961928009986877, -0.5250730514526367, -0.39491748809814453),
        *(-0.28444138169288635, -0.18477343022823334, -0.09105003625154495, 0.0),
        *(0.07958029955625534, 0.16093020141124725, 0.24611230194568634, 0.33791524171829224),
        *(0.44070982933044434, 0.5626170039176941, 0.7229568362236023, 1.0),
    ),
    "fp4": tuple(sign * magnitude / 12 for sign in (1, -1) for magnitude in _FP4_MAGNITUDES),
}


class _Nested(NamedTuple):
    """The blocks' absmax, less `offset`, quantised blockwise in turn."""

    codes: Tensor
    table: Tensor
    offset: Tensor


def _table(name: str) -> tuple[float, ...]:
    if name not in _TABLES:
        raise ValueError(f"quant_type must be 'nf4' or 'fp4', got {name!r}")
    return struct.unpack("16f", struct.pack("16f", *_TABLES[name]))


def _block_count(count: int, size: int) -> int:
    if size not in _BLOCK_SIZES:
        raise ValueError(f"blocksize must be one of {_BLOCK_SIZES}, got {size}")
    return ceil_div(count, size)


def _bytes(plan: Planner, packed: Tensor, count: int) -> Tensor:
    """Those that hold `count` nibbles, whatever dtype they are stored as."""
    pairs, needed = flat(plan, packed).view(torch.uint8), ceil_div(count, 2)
    if pairs.size(0) < needed:
        raise ValueError(f"{count} weights in 4 bits take {needed} bytes, but the packed tensor has {pairs.size(0)}")
    return pairs if pairs.size(0) == needed else pairs[:needed]


def _weight(
    plan: Planner,
    dtype: torch.dtype,
    packed: Tensor,
    shape: Sequence[int],
    absmax: Tensor,
    size: int,
    table: Tensor | tuple[float, ...],
    nested: _Nested | None = None,
) -> Unpacked:
    if len(shape) != 2 or min(shape) < 1:
        raise ValueError(f"shapeB must be two positive sizes, got {list(shape)}")
    rows, depth = shape
    blocks, pairs = _block_count(rows * depth, size), _bytes(plan, packed, rows * depth)
    unit = math.gcd(depth, size)  # so many neighbours in a row always share a block
    if unit > 1:
        weight = Unpacked(dtype, rows=(rows,), columns=(depth // unit, unit // 2, 2))
        byte, half = weight.read(pairs.view(rows, depth // unit, unit // 2, 1)), weight.counter((0, 0, 0, 1))
    else:  # even bytes straddle rows
        weight = Unpacked(dtype, rows=(rows,), columns=(depth, 1, 1))
        position = weight.counter((depth, 1, 0, 0))
        byte, half = weight.lookup(pairs, position >> 1), position & 1

    def block() -> Expression:
        width = dtypes.uint32 if rows * depth < 2**32 else dtypes.int64  # GPUs emulate 64-bit integers
        return weight.counter((depth // unit, 1, 0, 0)).cast(width) >> ((size // unit).bit_length() - 1)

    def of_block(name: str, tensor: Tensor, stored: torch.dtype) -> Expression:
        tensor = vector(plan, name, tensor, blocks, stored)
        return weight.read(tensor.view(rows, depth // unit, 1, 1)) if unit == size else weight.lookup(tensor, block())

    if nested:
        outer = vector(plan, "absmax", absmax, ceil_div(blocks, 1 << _NESTED_SHIFT), torch.float32)
        code = of_block("absmax_8bit", nested.codes, torch.uint8)
        scale = weight.lookup(blockwise.table_of(plan, "absmax_code", nested.table), code)
        scale *= weight.lookup(outer, block() >> _NESTED_SHIFT)
        scale += weight.read(vector(plan, "absmax_offset", nested.offset, 1, torch.float32))
    else:
        scale = of_block("absmax", absmax, torch.float32)
    weight.value = weight.lookup(table, nibble(byte, half, high_first=True)) * scale
    return weight


@planned(setting=precision.of_products)
def product(
    plan: Planner,
    x: Tensor,
    packed: Tensor,
    shape: Sequence[int],
    absmax: Tensor,
    size: int,
    quant_type: str,
    bias: Tensor | None = None,
    nested_codes: Tensor | None = None,
    nested_table: Tensor | None = None,
    nested_offset: Tensor | None = None,
) -> Tensor:
    check_float("A", x)
    nested = None
    if nested_codes is not None:
        if nested_table is None or nested_offset is None:
            raise ValueError("absmax_8bit needs absmax_code and absmax_offset")
        nested = _Nested(nested_codes, nested_table, nested_offset)
    weight = _weight(plan, x.dtype, packed, shape, absmax, size, _table(quant_type), nested)
    if bias is None:
        return linear(plan, x, weight)
    check_tensor("bias", bias, shape[:1], x.dtype)
    return linear(plan, x, weight, lambda total, read: total + read(bias))


@planned(setting=precision.of_products)
def product_by_table(
    plan: Planner, x: Tensor, packed: Tensor, shape: Sequence[int], absmax: Tensor, table: Tensor, size: int
) -> Tensor:
    check_float("A", x)
    table = vector(plan, "code", table, 16, torch.float32)
    return linear(plan, x, _weight(plan, x.dtype, packed, shape, absmax, size, table))


@planned()
def dequantize(
    plan: Planner, packed: Tensor, absmax: Tensor, size: int, quant_type: str, shape: Sequence[int], dtype: torch.dtype
) -> Tensor:
    if dtype not in FLOATS:
        raise ValueError(f"4-bit dequantization gives 16- or 32-bit floats, not {dtype}")
    out = plan.empty(shape, dtype)
    if out.numel():
        matrix = math.prod(shape[:-1]), math.prod(shape[-1:])
        _weight(plan, dtype, packed, matrix, absmax, size, _table(quant_type)).store(plan, out.view(matrix))
    return out


def _nearest(table: Sequence[float], wanted: Expression) -> Expression:
    order = sorted(range(len(table)), key=table.__getitem__)
    code = constant(order[0], dtypes.uint8)
    for below, above in itertools.pairwise(order):
        code = where(wanted <= (table[below] + table[above]) / 2, code, above)
    return code


@planned()
def quantize(plan: Planner, x: Tensor, size: int, quant_type: str, storage: torch.dtype) -> tuple[Tensor, Tensor]:
    check_float("A", x)
    table, values, used = _table(quant_type), flat(plan, x), ceil_div(x.numel(), 2)
    absmax = plan.empty((_block_count(x.numel(), size),), torch.float32)
    packed = plan.empty((ceil_div(used, storage.itemsize), 1), storage)
    pairs = flat(plan, packed).view(torch.uint8)

    def pair(largest: Expression, first: Expression, second: Expression) -> Expression:
        high, low = (_nearest(table, blockwise.fraction(each, largest)) for each in (first, second))
        return high << 4 | low

    blockwise.find_absmax(plan, values, absmax, size)
    for start, blocks, largest in blockwise.in_blocks(values, absmax, size):
        count, length = blocks.size(0), blocks.size(1) // 2
        out = pairs[start // 2 :][: count * length].view(count, length)
        plan.map(pair, out, largest, blocks[:, : 2 * length : 2], blocks[:, 1::2])
    if x.numel() % 2:
        zero = constant(0, dtypes.float32)
        plan.map(lambda largest, last: pair(largest, last, zero), pairs[used - 1 : used], absmax[-1:], values[-1:])
    if used < pairs.size(0):
        plan.fill(pairs[used:], 0)
    return packed, absmax


product_by_table_into, dequantize_into = with_out(product_by_table), with_out(dequantize)
