"""Unpacks two weights at a time, in the halves of a register, for a product of a few rows on NVIDIA's matrix units.

One weight at a time in float32, such a product is limited by its instructions. In pairs it waits for memory.
An expression qualifies if it is sums and products of bit fields and of scales, each of which 16 bits hold exactly.
"""

import itertools
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from clgen import rendering
from clgen.ir import dtypes
from clgen.ir.device_info import DeviceInfo
from clgen.ir.dtypes import DType, bfloat16, float16
from clgen.ir.expressions import Expression, constant, evaluate, walk
from clgen.ir.expressions.fields import Field
from clgen.kernels import matrix_units
from clgen.kernels.product.contraction import Contraction
from clgen.kernels.product.factor import depth_reader
from clgen.kernels.product.on_units import FLOAT_ARITHMETICS
from clgen.kernels.product.reader import PIECE, Reader

QUAD = 4  # the neighbouring lanes whose products the instruction adds up
_BOTH = 0x10001
_INTEGERS_FROM = {float16: 1024, bfloat16: 128}  # from here, a step of the last bit is 1


class _Unpaired(Exception):
    pass


def are_multiplied_by(device: DeviceInfo, dtype: DType) -> bool:
    unit = matrix_units.unit_of(device)
    return bool(unit and unit.has_pairs and dtype in FLOAT_ARITHMETICS)


def lies_in_order(product: Contraction, matrix: str) -> bool:
    """Whether the order of the depth is that of the matrix's memory."""
    lead = product.prologues[matrix].leading_view(matrix)
    strides = [axis.stride(lead) for axis in product.depth if axis.size > 1 and axis.stride(lead)]
    return all(outer >= inner for outer, inner in itertools.pairwise(strides))


def arranged(product: Contraction, matrix: str, width: int, device: DeviceInfo) -> Contraction | None:
    """The product with an order of the depth in which runs of `width` can be read in pairs, if there is one.

    The order of memory comes first: a run that gathers its words takes half as long again.
    """
    lead, orders = product.prologues[matrix].leading_view(matrix), [product]
    if not lies_in_order(product, matrix):
        orders.insert(0, replace(product, depth=sorted(product.depth, key=lambda axis: -axis.stride(lead))))
    for each in orders:
        reader = depth_reader(each, matrix, width, device)
        if reader.width == width and Pairs.of(reader, product.dtype):
            return each
    return None


@dataclass(frozen=True)
class Pairs:
    """A pair is two lanes of a run, `apart` from each other, whose fields lie in the two halves of one word."""

    reader: Reader
    dtype: DType
    apart: int

    @classmethod
    def of(cls, reader: Reader, dtype: DType) -> Self | None:
        if reader.width < PIECE or reader.is_uniform(reader.value):
            return None
        for apart in (1, 2, 4):
            pairs = cls(reader, dtype, apart)
            try:
                for start in range(0, reader.width, PIECE):
                    pairs.compute("", "", start)
            except _Unpaired:
                continue
            return pairs
        return None

    def of_vector(self, values: str, are_exact: bool) -> list[str]:
        """C for the pairs of a piece of the other factor, which the array `values` holds as floats."""
        halves = [(f"{values}[{low}]", f"{values}[{high}]") for low, high in self._lanes]
        return [_joined(*each, self.dtype) if are_exact else "clgen_pack({}, {})".format(*each) for each in halves]

    @property
    def _lanes(self) -> list[tuple[int, int]]:
        """Within a piece."""
        return [(low, low + self.apart) for low in range(PIECE) if not low & self.apart]

    def context(self, device: DeviceInfo) -> dict[str, Any]:
        unit = matrix_units.UNITS[device.matrix_unit]
        own = rendering.render("product/pairs.mako", arithmetics=FLOAT_ARITHMETICS.values())
        return {"sub_group": unit.lanes, "preamble": unit.functions(FLOAT_ARITHMETICS[self.dtype], self.dtype) + own}

    def compute(self, target: str, index: str, start: int) -> str:
        """Fills the array `target` with the pairs of the piece that begins at lane `start`."""
        shared: dict[Expression, str] = {}
        spellings = [_Spelling(self.reader, (start + low, start + high), index, shared) for low, high in self._lanes]
        values = [each.rounded(self.reader.value, self.dtype, may_fuse=True) for each in spellings]
        lines = [
            f"{node.dtype.c_type} {name}[1];\n{self.reader.compute(name, node.dtype, index, range(1), node)}"
            for node, name in shared.items()
        ]
        return "\n".join(["{", *lines, *(f"{target}[{at}] = {value};" for at, value in enumerate(values)), "}"])


@dataclass(frozen=True)
class _Spelling:
    """C for one pair. What is the same all along a run is computed apart, under its name in `shared`."""

    reader: Reader
    lanes: tuple[int, int]
    index: str
    shared: dict[Expression, str]

    def rounded(self, node: Expression, dtype: DType, may_fuse: bool = False) -> str:
        """A sum or a product of two such numbers comes out as it would by way of float32. A fused one need not."""
        if self.reader.is_uniform(node):
            if bits := self._stored_bits(node, dtype):
                return f"({_BOTH}U * {bits})"
            value = self._shared(node)
            return _joined(value, value, dtype) if dtype is bfloat16 else f"({_BOTH}U * {dtype.encode(value)})"
        if field := Field.converted_by(node):
            return self._field(field, dtype)
        if node.operator == "cast" and node.value in FLOAT_ARITHMETICS and node.operands[0].dtype is dtypes.float32:
            inner = self.rounded(node.operands[0], node.value)
            if node.value is dtype:
                return inner
            if dtype is self.reader.prologue.dtype:  # type: ignore[union-attr]
                halves = (node.value.decode_in(inner, place) for place in (0, 16))
                return "clgen_pack({}, {})".format(*halves)
        if node.operator == "add" and may_fuse and node.operands[0].operator == "multiply":
            return _fma(dtype, *(self._exact(each, dtype) for each in (*node.operands[0].operands, node.operands[1])))
        if node.operator in ("multiply", "add", "subtract"):
            first, second = (self._exact(each, dtype) for each in node.operands)
            if node.operator == "multiply":
                return _fma(dtype, first, second, _twice(-0.0, dtype))
            return _fma(dtype, second, _twice(1 if node.operator == "add" else -1, dtype), first)
        raise _Unpaired

    def _exact(self, node: Expression, dtype: DType) -> str:
        is_stored = self.reader.lanes.get(node.leaf_name or "", (None,))[0] is dtype
        if not (is_stored or (node.operator == "cast" and node.value is dtype) or Field.converted_by(node)):
            raise _Unpaired
        return self.rounded(node, dtype)

    def _stored_bits(self, node: Expression, dtype: DType) -> str:
        """C for a scale as it was loaded, if it has this dtype."""
        stored, lanes = self.reader.lanes.get(node.leaf_name or "", (None, []))
        return lanes[0].stored.format(self.index) if stored is dtype else ""

    def _field(self, field: Field, dtype: DType) -> str:
        """The bits land in the last places of a float, which is then taken away again."""
        base, minus_one = _INTEGERS_FROM[dtype], _twice(-1, dtype)
        bits, mask, step = self._cut(field, base)
        if field.mask < base:
            landed = f"clgen_ptx_and_xor({bits}, {mask}, {_twice(base + field.flipped * step, dtype)})"
            return _fma(dtype, landed, _twice(1 / step, dtype), _twice(-(base // step + field.zero_point), dtype))
        if not field.flipped:
            raise _Unpaired
        # A byte's sign does not fit. It lands in the exponent of the float that is taken away, and doubles that.
        sign, rest = (f"clgen_ptx_and_xor({bits}, {part * _BOTH}U, {_twice(base, dtype)})" for part in (128, 127))
        return _fma(dtype, sign, minus_one, rest)

    def _cut(self, field: Field, base: int) -> tuple[str, str, int]:
        """A word with the two fields below `base` in its halves, the mask for them, and the value of their last bit.

        Where they fit, they keep their places in a byte, so that all its fields share one shift.
        """
        if field.source.operator != "element":
            raise _Unpaired
        stored, lanes = self.reader.lanes[field.source.leaf_name or ""]
        low, high = (lanes[lane] for lane in self.lanes)
        if not low.word or low.word != high.word:
            raise _Unpaired
        word, shift = f"(uint){low.word.format(self.index)}", field.shift
        if shift is not None and stored is dtypes.uint8 and self.reader.is_uniform(shift):
            if high.place - low.place != 16:
                raise _Unpaired
            mask = self._shared(constant(255, stored) >> shift & field.mask)
            return f"({word} >> {low.place} >> ({self._shared(shift)} & 7))", f"{_BOTH}U * {mask}", 1
        shifts = [self._constant(shift, lane) if shift is not None else 0 for lane in self.lanes]
        is_inside = min(shifts) >= 0 and max(shifts) + field.mask.bit_length() <= 8 * stored.itemsize
        if not is_inside or high.place + shifts[1] - low.place - shifts[0] != 16:
            raise _Unpaired
        place = low.place + shifts[0]
        kept = place % 8 if field.mask << place % 8 < base else 0
        return f"({word} >> {place - kept})", f"{(field.mask << kept) * _BOTH}U", 1 << kept

    def _constant(self, node: Expression, lane: int) -> int:
        names = [each.leaf_name for each in walk([node]) if each.leaf_name]
        known = {name: self.reader.lanes[name][1][lane].constant for name in names if name in self.reader.lanes}
        if any(known.get(name) is None for name in names):
            raise _Unpaired
        return int(evaluate([node], known)[0])

    def _shared(self, node: Expression) -> str:
        return self.shared.setdefault(node, f"shared{len(self.shared)}") + "[0]"


def _joined(low: str, high: str, dtype: DType) -> str:
    """C for the pair of two floats that `dtype` holds exactly."""
    return f"(as_uint({low}) >> 16 | as_uint({high}))" if dtype is bfloat16 else f"clgen_pack({low}, {high})"


def _fma(dtype: DType, *operands: str) -> str:
    return f"clgen_ptx_fma_{FLOAT_ARITHMETICS[dtype]}({', '.join(operands)})"


def _twice(value: float, dtype: DType) -> str:
    return f"{int(np.array(value, dtype.numpy).view(np.uint16)) * _BOTH:#x}U"
