"""Loads and stores of several neighbouring elements in one instruction.

They go through aligned vector pointers, because `vload4` promises no alignment and GPUs split it into scalars.
"""

from collections.abc import Iterable, Iterator, Sequence

from clgen.ir.dtypes import DType
from clgen.ir.layout import ALIGNMENT, Axis, Operand, dividing_width

# By size in bytes, the type that moves them unchanged. A GPU's compiler would split a vector of short elements.
RAW_TYPES = {1: "uchar", 2: "ushort", 4: "uint", 8: "uint2", 16: "uint4"}


def usable_width(operand: Operand, view: str, along: Axis, others: Iterable[Axis], limit: int) -> int:
    """The widest vector, up to `limit`, that is aligned wherever a walk over the `others` axes starts `along`."""
    if not operand.aligned or along.stride(view) != 1:
        return 1
    return dividing_width(limit, *(axis.stride(view) for axis in others))


def lanes(array: str, width: int) -> list[str]:
    return [f"{array}[{lane}]" for lane in range(width)]


def load(dtype: DType, address: str, targets: Sequence[str]) -> str:
    """A statement that reads consecutive elements at `address`, a multiple of their number, into `targets`."""
    if len(targets) == 1:
        return f"{targets[0]} = {dtype.decode(f'*({address})')};"
    blocks = []
    for index, (vector_type, piece) in enumerate(_pieces(dtype, targets)):
        source = f"(__global const {vector_type} *)({address}) + {index}"
        value = f"{dtype.function('load_eight')}({source})" if vector_type == "ushort8" else f"*({source})"
        lines = [f"const {vector_type} piece = {value};"]
        for lane, target in enumerate(piece):
            parts = 2 if dtype.kind == "complex" else 1
            selector = "".join(f"{lane * parts + part:x}" for part in range(parts))
            lines.append(f"{target} = {dtype.decode(f'piece.s{selector}')};")
        blocks.append(_as_one(lines))
    return _as_one(blocks)


def store(dtype: DType, address: str, values: Sequence[str]) -> str:
    """A statement that writes `values` to consecutive elements at `address`, a multiple of their number."""
    if len(values) == 1:
        return f"*({address}) = {dtype.encode(values[0])};"
    statements = []
    for index, (vector_type, piece) in enumerate(_pieces(dtype, values)):
        target = f"(__global {vector_type} *)({address}) + {index}"
        value = f"({vector_type})({', '.join(map(dtype.encode, piece))})"
        is_eight = vector_type == "ushort8"
        statements.append(
            f"{dtype.function('store_eight')}({target}, {value});" if is_eight else f"*({target}) = {value};"
        )
    return _as_one(statements)


def _as_one(statements: Sequence[str]) -> str:
    """Their number depends on the dtype, and an `if` before them must guard them all."""
    return statements[0] if len(statements) == 1 else "\n".join(["{", *statements, "}"])


def _pieces(dtype: DType, values: Sequence[str]) -> Iterator[tuple[str, Sequence[str]]]:
    width = min(len(values), ALIGNMENT // dtype.itemsize)
    vector_type = f"{dtype.real.storage_type}{width * dtype.itemsize // dtype.real.itemsize}"
    for start in range(0, len(values), width):
        yield vector_type, values[start : start + width]
