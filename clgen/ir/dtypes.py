"""The dtype table: how each element type is stored, computed with, accumulated and spelled in OpenCL C."""

import math
import struct
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import ml_dtypes
import numpy as np

from clgen.errors import ProblemError

Number = bool | int | float | complex


@dataclass(frozen=True, eq=False, repr=False)
class DType:
    """An element type. There is one object for each, so `is` compares them."""

    name: str  # torch's name, but for `float8_e4m3fn_unsaturated`
    kind: str  # "bool", "signed", "unsigned", "float" or "complex"
    storage_type: str  # the C type in memory
    c_type: str  # the C type that values are computed in
    saturates: bool = False  # a float that is too large, even an infinite one, is stored as the largest number

    def __repr__(self) -> str:
        return self.name

    def __reduce__(self) -> tuple[Any, ...]:
        return by_name, (self.name,)

    @cached_property
    def numpy(self) -> np.dtype[Any]:
        name = self.name.removesuffix("_unsaturated")
        return np.dtype(getattr(ml_dtypes, name) if self.is_float8 or name == "bfloat16" else name)

    @cached_property
    def itemsize(self) -> int:
        return self.numpy.itemsize

    @property
    def is_integer(self) -> bool:
        return self.kind in ("signed", "unsigned")

    @property
    def is_inexact(self) -> bool:
        return self.kind in ("float", "complex")

    @property
    def is_float8(self) -> bool:
        return self.kind == "float" and self.storage_type == "uchar"

    @cached_property
    def compute(self) -> "DType":
        """The dtype of a loaded value. Narrower floats are computed in float32, which every device has."""
        return float32 if self.kind == "float" and self.itemsize < 4 else self

    @property
    def accumulator(self) -> "DType":
        """The dtype that sums and products of many elements are kept in."""
        if self.is_inexact:
            return self.compute
        return uint64 if self is uint64 else int64

    @property
    def real(self) -> "DType":
        return {complex64: float32, complex128: float64}.get(self, self)

    @property
    def paired(self) -> "DType":
        """The complex dtype whose parts have the precision that this one is computed in."""
        return complex128 if self.real is float64 else complex64

    @property
    def as_bits(self) -> "DType":
        """The dtype to move elements as, unchanged. Dtypes of one size then share a build."""
        return {1: uint8, 2: uint16, 4: uint32}.get(self.itemsize, self)

    @property
    def epsilon(self) -> float:
        """The gap between one and the next larger value; 0 for exact types."""
        return float(ml_dtypes.finfo(self.real.numpy).eps) if self.is_inexact else 0.0

    @cached_property
    def limits(self) -> tuple[Number, Number]:
        """The lowest and the highest value. Floats reach to infinity, so `min` is right on all-infinite data."""
        if self.kind == "bool":
            return False, True
        if self.is_integer:
            return int(np.iinfo(self.numpy).min), int(np.iinfo(self.numpy).max)
        if self.kind == "complex":
            return complex(-math.inf, -math.inf), complex(math.inf, math.inf)
        return -math.inf, math.inf

    @property
    def zero(self) -> str:
        return self.literal(0)

    @property
    def one(self) -> str:
        return self.literal(1)

    @property
    def lowest(self) -> str:
        return self.literal(self.limits[0])

    @property
    def highest(self) -> str:
        return self.literal(self.limits[1])

    def convert(self, value: Any) -> Number:
        """`value` as the compute type holds it: integers wrap, floats round and overflow to infinity."""
        if self.kind == "bool":
            return bool(value)
        if self.kind == "complex":
            return complex(self.real.convert(value.real), self.real.convert(value.imag))
        if self.kind == "float":
            if self is float64:
                return float(value.real)
            try:
                return struct.unpack("=f", struct.pack("=f", value.real))[0]
            except OverflowError:
                return math.copysign(math.inf, value.real)
        if not math.isfinite(value.real):
            raise ProblemError(f"{value} cannot be converted to {self.name}")
        lowest = int(self.limits[0].real)
        return (int(value.real) - lowest) % 256**self.itemsize + lowest

    def literal(self, value: Number) -> str:
        """`value` as a C expression of exactly the compute type."""
        value = self.convert(value)
        if isinstance(value, complex):
            return f"(({self.c_type})({self.real.literal(value.real)}, {self.real.literal(value.imag)}))"
        if isinstance(value, float):
            if not math.isfinite(value):
                name = "NAN" if math.isnan(value) else "INFINITY" if value > 0 else "-INFINITY"
                return f"(({self.c_type}){name})"
            digits = repr(value) if self is float64 else f"{np.float32(value)!s}f"
            return f"({digits})" if digits.startswith("-") else digits
        suffix = ("U" if self.kind == "unsigned" else "") + ("L" if self.itemsize == 8 else "")
        if self.kind == "signed" and value == self.limits[0]:
            # C has no negative literals, and this one's magnitude does not fit its own type.
            return f"(({self.c_type})({value + 1}{suffix} - 1))"
        return f"(({self.c_type}){int(value)}{suffix})"

    def pack(self, value: Any) -> bytes:
        """`value` as the bytes of a kernel argument of the compute type."""
        try:
            return self._argument_format.pack(value)
        except (struct.error, OverflowError, TypeError):
            value = self.convert(value)
            parts = (value.real, value.imag) if self.kind == "complex" else (value,)
            return self._argument_format.pack(*parts)

    @cached_property
    def _argument_format(self) -> struct.Struct:
        codes = {"char": "b", "short": "h", "int": "i", "long": "q", "float": "f", "double": "d"}
        codes |= {"uchar": "B", "ushort": "H", "uint": "I", "ulong": "Q", "float2": "ff", "double2": "dd"}
        return struct.Struct("=" + ("?" if self.kind == "bool" else codes[self.c_type]))

    def decode(self, stored: str) -> str:
        """C that turns a value of the storage type into one of the compute type."""
        if self.kind == "bool":
            return f"(uchar)({stored} != 0)"
        if self.is_float8:
            return f"{self.function('widen_byte')}({stored})"
        return stored if self.compute is self else f"{self.function('decode')}({stored})"

    def decode_in(self, word: str, place: int | str) -> str:
        """The same for the element that starts at bit `place` of a `uint`."""
        if self is float16:
            return f"{self.function('decode_in_word')}({word}, {place})"
        if self.numpy == float8_e4m3fn.numpy:
            return f"{self.function('widen_in_word')}({word}, {place})"
        return self.decode(f"({self.storage_type})({word} >> {place})")

    def encode(self, value: str) -> str:
        """C that turns a value of the compute type into one of the storage type."""
        if self.is_float8:
            return f"{self.function('round_to_byte')}({value})"
        return value if self.compute is self else f"{self.function('encode')}({value})"

    def rounded(self, value: str) -> str:
        """C for a value of the compute type as it would be once stored and loaded."""
        if self.compute is self:
            return value
        return self.decode(self.encode(value)) if self.is_float8 else f"{self.function('rounded')}({value})"

    def load(self, pointer: str, offset: str = "0") -> str:
        return self.decode(f"{pointer}[{offset}]")

    def store(self, pointer: str, offset: str, value: str) -> str:
        return f"{pointer}[{offset}] = {self.encode(value)};"

    def cast(self, value: str, source: "DType") -> str:
        """C that converts `value`, of `source`'s compute type, to this dtype's compute type, as torch does."""
        if source.compute is self.compute:
            return value
        if source.kind == "complex":
            if self.kind == "complex":
                return f"convert_{self.c_type}({value})"
            if self.kind == "bool":
                return f"(uchar)(({value}).x != 0 || ({value}).y != 0)"
            return self.cast(f"({value}).x", source.real)
        if self.kind == "complex":
            return f"({self.c_type})({self.real.cast(value, source)}, {self.real.zero})"
        if self.kind == "bool":
            return f"(uchar)(({value}) != 0)"
        if source.kind == "float" and self.is_integer and self.itemsize < 8 and self is not int32:
            # Out-of-range floats saturate on some devices and wrap on others; through long they always wrap.
            return f"({self.c_type})(long)({value})"
        if source is int32 and self is int64:
            return f"{source.function('widen')}({value})"
        return f"({self.c_type})({value})"

    def function(self, name: str) -> str:
        """The C name of a function in templates/functions, for this dtype. Calling it brings in its definition."""
        return f"clgen_{name}_{self.name}"


bool_ = DType("bool", "bool", "uchar", "uchar")
int8 = DType("int8", "signed", "char", "char")
int16 = DType("int16", "signed", "short", "short")
int32 = DType("int32", "signed", "int", "int")
int64 = DType("int64", "signed", "long", "long")
uint8 = DType("uint8", "unsigned", "uchar", "uchar")
uint16 = DType("uint16", "unsigned", "ushort", "ushort")
uint32 = DType("uint32", "unsigned", "uint", "uint")
uint64 = DType("uint64", "unsigned", "ulong", "ulong")
float8_e4m3fn = DType("float8_e4m3fn", "float", "uchar", "float", saturates=True)
float8_e4m3fn_unsaturated = DType("float8_e4m3fn_unsaturated", "float", "uchar", "float")  # overflows to NaN
float8_e5m2 = DType("float8_e5m2", "float", "uchar", "float")
float8_e4m3fnuz = DType("float8_e4m3fnuz", "float", "uchar", "float")
float8_e5m2fnuz = DType("float8_e5m2fnuz", "float", "uchar", "float")
float16 = DType("float16", "float", "ushort", "float")
bfloat16 = DType("bfloat16", "float", "ushort", "float")
float32 = DType("float32", "float", "float", "float")
float64 = DType("float64", "float", "double", "double")
complex64 = DType("complex64", "complex", "float2", "float2")
complex128 = DType("complex128", "complex", "double2", "double2")

INTEGERS = (int8, int16, int32, int64, uint8, uint16, uint32, uint64)
INDICES = (int32, int64)
FLOATS = (float16, bfloat16, float32, float64)
COMPLEXES = (complex64, complex128)
ALL = (bool_, *INTEGERS, *FLOATS, *COMPLEXES)
# These are only moved and converted. So they are not among ALL, which the families compute in and are tested on.
FLOAT8S = (float8_e4m3fn, float8_e5m2, float8_e4m3fnuz, float8_e5m2fnuz)
STORABLE = (*ALL, *FLOAT8S, float8_e4m3fn_unsaturated)
_BY_NAME = {dtype.name: dtype for dtype in STORABLE}


def by_name(name: str) -> DType:
    if name not in _BY_NAME:
        raise ProblemError(f"unknown dtype {name!r}; choose from {', '.join(_BY_NAME)}")
    return _BY_NAME[name]
