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


def generate(roots: Sequence[Expression], leaves: Mapping[str, str], prefix: str = "term", large: str = "") -> Code:
    """`leaves` gives the C value of each leaf by name, and for a table that of its entry at `{0}`.

    A scalar's is by default the kernel parameter of its name.
    Given `large`, C for the bits of the float 2²³, a byte becomes a float by landing in that one's last bits.
    For that, `{leaf}_place` may give the bit at which a leaf starts in the word that it was loaded with.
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
            value = _float_by_bits(node.operands[0], names, leaves, large) if large else f"(float)({operands[0]})"
        else:
            value = _spell(node, operands, leaves)
        statements.append(f"const {node.dtype.c_type} {names[node]} = {value};")
    return Code("\n".join(statements), tuple(names[root] for root in roots))


def _float_by_bits(byte: Expression, names: Mapping[Expression, str], leaves: Mapping[str, str], large: str) -> str:
    """A field that a shift and a mask cut out may stay where it was, under an exponent that suits that place.

    Once the shift is a constant, a compiler then merges the two with the insertion, into one instruction.
    """
    field, zero_point = _peeled(byte, "subtract") if byte.dtype.kind == "signed" else (byte, 0)
    field, flipped = _peeled(field, "bitwise_xor")
    source, mask = _peeled(field, "bitwise_and")
    if mask:
        value = f"(uint){names[field]}"
    else:
        source, value = byte, f"(uint)(uchar){names[byte]}"
        zero_point = flipped = 128 * (byte.dtype.kind == "signed")
    source, shift = (source.operands[0], names[source.operands[1]]) if source.operator == "shift_right" else (source, 0)
    place = f"((uint)({leaves.get(f'{source.leaf_name}_place', 0)} + {shift}) & 15)"
    base = f"({large} - ({place} << 23))"
    return f"as_float({value} << {place} ^ ({base} + ({flipped}U << {place}))) - (as_float({base}) + {zero_point}.0f)"


def _peeled(node: Expression, operator: str) -> tuple[Expression, int]:
    """The operands of `node`, if it applies this operator with a constant that every integer dtype holds."""
    inner = node
    while inner.operator == "cast" and inner.operands[0].dtype.is_integer:
        inner = inner.operands[0]
    if inner.operator == operator and inner.operands[1].operator == "constant" and 0 <= inner.operands[1].value < 128:
        return inner.operands[0], inner.operands[1].value
    return node, 0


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
        return target.rounded(converted)
    return OPERATORS[node.operator].spell(source, *operands)
