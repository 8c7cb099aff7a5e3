"""Random bits as element operators: Philox4x32-10, from Salmon et al., "Parallel Random Numbers" (2011).

The key is the seed. The counter is a block's number in its low half and the offset in its high half.
"""

import numpy as np

from clgen.ir import dtypes
from clgen.ir.expressions.operator import CALL, Operator
from clgen.ir.layout import Array

WORDS_PER_BLOCK = 4

_HALF, _LOW_HALF = np.uint64(32), np.uint64(2**32 - 1)


def _halves(value: Array) -> tuple[Array, Array]:
    return value & _LOW_HALF, value >> _HALF


def philox(seed: Array, offset: Array, block: Array, word: Array) -> Array:
    (first, second), (third, fourth), (low_key, high_key) = _halves(block), _halves(offset), _halves(seed)
    for _ in range(10):
        first_low, first_high = _halves(first * np.uint64(0xD2511F53))
        third_low, third_high = _halves(third * np.uint64(0xCD9E8D57))
        first, second, third, fourth = (
            third_high ^ second ^ low_key,
            third_low,
            first_high ^ fourth ^ high_key,
            first_low,
        )
        low_key = (low_key + np.uint64(0x9E3779B9)) & _LOW_HALF
        high_key = (high_key + np.uint64(0xBB67AE85)) & _LOW_HALF
    return np.asarray(np.choose(word.astype(np.intp), (first, second, third, fourth), mode="wrap"))


def _multiply_high(a: Array, b: Array) -> Array:
    return np.asarray(a.astype(object) * b.astype(object) >> 8 * a.itemsize, dtype=a.dtype)


ROWS = [
    # One word of one block. The operands are the seed, the offset, the block and the word, as uint64.
    Operator("philox", 4, {"u": CALL}, philox, lambda dtype: dtypes.uint32),
    Operator("multiply_high", 2, {"u": "mul_hi({0}, {1})"}, _multiply_high),
    Operator("cospi", 1, {"f": "cospi({0})"}, lambda x: np.cos(np.pi * x)),
]
