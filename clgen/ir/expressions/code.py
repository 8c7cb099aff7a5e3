"""Expressions as OpenCL C."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from clgen.ir.dtypes import DType, bfloat16, float16, float32
from clgen.ir.expressions.nodes import Expression, walk
from clgen.ir.expressions.table import OPERATORS


@dataclass(frozen=True)
class Code:
    """Declarations to put in a block of their own, and then the C value of each expression."""

    statements: str
    values: tuple[str, ...]


def generate(
    roots: Sequence[Expression], leaves: Mapping[str, str], prefix: str = "term", converts_slowly: bool = False
) -> Code:
    """`leaves` gives the C value of each leaf by name, and for a table that of its entry at `{0}`.

    A scalar's is by default the kernel parameter of its name.
    Where a device `converts_slowly`, a byte becomes a float by landing in the last bits of a large one.
    """
    names: dict[Expression, str] = {}
    statements: list[str] = []
    for node in walk(roots):
        if node.operator == "constant":
            names[node] = node.dtype.literal(node.value)
            continue
        if node.operator == "table":
            names[node] = leaves[f"table{node.value}"]
            continue
        names[node] = f"{prefix}{len(statements)}"
        operands = [names[operand] for operand in node.operands]
        if node.operator == "cast" and _holds_every_byte(node.value) and _is_byte(node.operands[0].dtype):
            bias = 128 * (node.operands[0].dtype.kind == "signed")
            by_bits = f"as_float({0x4B000000 + bias:#X}U ^ (uchar){operands[0]}) - {2**23 + bias}.0f"
            value = by_bits if converts_slowly else f"(float)({operands[0]})"
        else:
            value = _spell(node, operands, leaves)
        statements.append(f"const {node.dtype.c_type} {names[node]} = {value};")
    return Code("\n".join(statements), tuple(names[root] for root in roots))


def _is_byte(dtype: DType) -> bool:
    return dtype.is_integer and dtype.itemsize == 1


def _holds_every_byte(dtype: DType) -> bool:
    """Whether it is a float that needs no rounding for one."""
    return dtype in (float16, bfloat16, float32)


def _spell(node: Expression, operands: list[str], leaves: Mapping[str, str]) -> str:
    if name := node.leaf_name:
        return leaves.get(name, name) if node.operator == "scalar" else leaves[name]
    if node.operator == "where":
        return "{} ? {} : {}".format(*operands)
    if node.operator == "lookup":
        return operands[0].format(operands[1])
    source = node.operands[0].dtype
    if node.operator == "cast":
        target = node.value
        converted: str = target.cast(operands[0], source)
        return converted if target.compute is target else target.decode(target.encode(converted))
    return OPERATORS[node.operator].spell(source, *operands)
