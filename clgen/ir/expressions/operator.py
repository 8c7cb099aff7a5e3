"""What one row of the operator table holds."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from clgen.ir import dtypes
from clgen.ir.dtypes import DType

# Letters for the kinds of dtype that a piece of code serves.
_LETTERS = {"bool": "b", "signed": "i", "unsigned": "u", "float": "f", "complex": "c"}

CALL = "call"  # as code: call the function in templates/functions that has the operator's name


def same(dtype: DType) -> DType:
    return dtype


def boolean(dtype: DType) -> DType:
    return dtypes.bool_


def real(dtype: DType) -> DType:
    return dtype.real


@dataclass(frozen=True)
class Operator:
    """An element operator: its C for each kind of dtype, and its meaning in numpy.

    In the C, `{0}`, `{1}` are the operands, `{name}` their dtype, `{type}` its C type, `{zero}` a literal, `{bits}` the
    width, and `{wrapping}` an unsigned type in which overflow is defined.
    `reference` gets floats widened to 64 bits, and integers as they are.
    """

    name: str
    arity: int
    code: Mapping[str, str]
    reference: Callable[..., Any]
    result: Callable[[DType], DType] = same

    def code_for(self, dtype: DType) -> str | None:
        return next((code for kinds, code in self.code.items() if _LETTERS[dtype.kind] in kinds), None)

    def spell(self, dtype: DType, *operands: str) -> str:
        code = self.code_for(dtype)
        assert code is not None, f"{self.name} is not defined for {dtype}"
        if code == CALL:
            return f"{dtype.function(self.name)}({', '.join(operands)})"
        return code.format(
            *operands,
            name=dtype.name,
            type=dtype.c_type,
            zero=dtype.zero,
            bits=8 * dtype.itemsize,
            wrapping="ulong" if dtype.itemsize == 8 else "uint",
        )
