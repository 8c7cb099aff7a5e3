"""A byte for each element: its place in a sorted table of 256 fractions of its block's largest magnitude."""

from collections.abc import Iterator

import torch
from torch import Tensor

from clgen.ir import dtypes
from clgen.ir.expressions import Expression, accumulated, apply, constant, element, where
from clgen.ir.layout import ceil_div
from clgen.kernels.reduce import ReduceProblem
from torch_bridge.device.tensors import dtype_of
from torch_bridge.dispatch import Planner, operand, planned
from torch_bridge.integrations.bitsandbytes.arguments import flat, vector, with_out
from torch_bridge.operators.quantized_products import FLOATS, check_float
from torch_bridge.operators.unpacking import Unpacked

_CODES = 256


def in_blocks(values: Tensor, absmax: Tensor, size: int) -> Iterator[tuple[int, Tensor, Tensor]]:
    """The whole blocks of a vector as rows, and then a shorter one. Each comes with its start and its absmax."""
    whole, rest = divmod(values.size(0), size)
    if whole:
        yield 0, values[: whole * size].view(whole, size), absmax[:whole, None]
    if rest:
        yield whole * size, values[None, whole * size :], absmax[whole:, None]


def find_absmax(plan: Planner, values: Tensor, absmax: Tensor, size: int) -> None:
    magnitude, largest = abs(element(0, dtype_of(values.dtype))), accumulated(dtypes.float32)
    for _, blocks, out in in_blocks(values, absmax, size):
        plan.run(
            ReduceProblem(("max",), (magnitude,), (largest,), (operand(blocks),), (operand(out),), (1,)),
            [blocks],
            [out],
        )


def fraction(value: Expression, absmax: Expression) -> Expression:
    """A block of zeros stays zero."""
    return value * (1 / apply("maximum", absmax, torch.finfo(torch.float32).tiny))


def _by_element(
    dtype: torch.dtype, source: Tensor, absmax: Tensor, size: int
) -> tuple[Unpacked, Expression, Expression]:
    """A row as long as `source`, with that vector's element and its block's absmax."""
    row = Unpacked(dtype, rows=(1,), columns=(source.size(0),))
    position = row.counter((0, 1))
    block = position // size if size & (size - 1) else position >> (size.bit_length() - 1)
    return row, row.read(source), row.lookup(absmax, block)


def encode(plan: Planner, values: Tensor, table: Tensor, size: int, codes: Tensor, absmax: Tensor) -> None:
    """Writes `codes` and `absmax`. All four tensors are vectors."""
    find_absmax(plan, values, absmax, size)
    row, value, largest = _by_element(torch.float16, values, absmax, size)  # which holds every code exactly
    wanted, code = fraction(value, largest), constant(0, dtypes.int32)
    for bit in reversed(range(8)):  # a binary search among the midpoints of neighbours
        above = code + 2**bit
        code = where(wanted > (row.lookup(table, above - 1) + row.lookup(table, above)) * 0.5, above, code)
    row.value = code.cast(dtypes.float32)
    row.store(plan, found := plan.empty((1, values.size(0)), torch.float16))
    plan.copy(codes, found[0])


def decode(plan: Planner, codes: Tensor, absmax: Tensor, table: Tensor, size: int, values: Tensor) -> None:
    row, code, largest = _by_element(values.dtype, codes, absmax, size)
    row.value = row.lookup(table, code) * largest
    row.store(plan, values[None])


def table_of(plan: Planner, name: str, table: Tensor) -> Tensor:
    return vector(plan, name, table, _CODES, torch.float32)


def _block_count(tensor: Tensor, size: int) -> int:
    if size <= 0:
        raise ValueError(f"blocksize must be positive, got {size}")
    return ceil_div(tensor.numel(), size)


@planned()
def quantize(plan: Planner, x: Tensor, table: Tensor, size: int) -> tuple[Tensor, Tensor]:
    check_float("A", x)
    codes, absmax = plan.empty(x.shape, torch.uint8), plan.empty((_block_count(x, size),), torch.float32)
    if x.numel():
        encode(plan, flat(plan, x), table_of(plan, "code", table), size, flat(plan, codes), absmax)
    return codes, absmax


@planned()
def dequantize(plan: Planner, codes: Tensor, absmax: Tensor, table: Tensor, size: int, dtype: torch.dtype) -> Tensor:
    if codes.dtype is not torch.uint8 or dtype not in FLOATS:
        raise ValueError(
            f"blockwise dequantization goes from uint8 to 16- or 32-bit floats, not {codes.dtype} to {dtype}"
        )
    absmax, out = (
        vector(plan, "absmax", absmax, _block_count(codes, size), torch.float32),
        plan.empty(codes.shape, dtype),
    )
    if codes.numel():
        decode(plan, flat(plan, codes), absmax, table_of(plan, "code", table), size, flat(plan, out))
    return out


dequantize_into = with_out(dequantize)
