"""Expressions as OpenCL C."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from clgen.ir.expressions.fields import Field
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
        if field := Field.converted_by(node):
            value = _float_by_bits(field, names, leaves, large) if large else f"(float)({operands[0]})"
        else:
            value = _spell(node, operands, leaves)
        statements.append(f"const {node.dtype.c_type} {names[node]} = {value};")
    return Code("\n".join(statements), tuple(names[root] for root in roots))


def _float_by_bits(field: Field, names: Mapping[Expression, str], leaves: Mapping[str, str], large: str) -> str:
    """A field that a shift and a mask cut out may stay where it was, under an exponent that suits that place.

    Once the shift is a constant, a compiler then merges the two with the insertion, into one instruction.
    """
    value = f"(uint){'(uchar)' * (field.mask == 255)}{names[field.bits]}"
    shift = 0 if field.shift is None else names[field.shift]
    place = f"((uint)({leaves.get(f'{field.source.leaf_name}_place', 0)} + {shift}) & 15)"
    base = f"({large} - ({place} << 23))"
    landed = f"as_float({value} << {place} ^ ({base} + ({field.flipped}U << {place})))"
    return f"{landed} - (as_float({base}) + {field.zero_point}.0f)"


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
