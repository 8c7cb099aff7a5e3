"""The few bits that a quantised format cuts out of a byte or a word, as an expression spells them."""

from dataclasses import dataclass
from typing import Self

from clgen.ir.dtypes import bfloat16, float16, float32
from clgen.ir.expressions.nodes import Expression


@dataclass(frozen=True)
class Field:
    """`((source >> shift & mask) ^ flipped) - zero_point`. A whole signed byte has 128 for the last two."""

    source: Expression
    shift: Expression | None
    mask: int
    flipped: int
    zero_point: int
    bits: Expression  # whose low byte is the masked field

    @classmethod
    def converted_by(cls, node: Expression) -> Self | None:
        """None unless `node` casts a byte to a float that needs no rounding for it."""
        if node.operator != "cast" or node.value not in (float16, bfloat16, float32):
            return None
        byte = node.operands[0]
        if not byte.dtype.is_integer or byte.dtype.itemsize != 1:
            return None
        bits, zero_point = _peeled(byte, "subtract") if byte.dtype.kind == "signed" else (byte, 0)
        bits, flipped = _peeled(bits, "bitwise_xor")
        source, mask = _peeled(bits, "bitwise_and")
        if not mask:
            source, bits, mask = byte, byte, 255
            zero_point = flipped = 128 * (byte.dtype.kind == "signed")
        source, shift = source.operands if source.operator == "shift_right" else (source, None)
        return cls(source, shift, mask, flipped, zero_point, bits)


def _peeled(node: Expression, operator: str) -> tuple[Expression, int]:
    """The operands of `node`, if it applies this operator with a constant that every integer dtype holds."""
    inner = node
    while inner.operator == "cast" and inner.operands[0].dtype.is_integer:
        inner = inner.operands[0]
    if inner.operator == operator and inner.operands[1].operator == "constant" and 0 <= inner.operands[1].value < 128:
        return inner.operands[0], inner.operands[1].value
    return node, 0
