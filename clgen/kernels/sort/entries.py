"""What is sorted. An entry is an element's key, an unsigned integer that orders as it does, followed by its index.

No two are equal, so every way of sorting them is stable.
"""

from dataclasses import dataclass

import numpy as np

from clgen.ir import dtypes
from clgen.ir.dtypes import DType


@dataclass(frozen=True)
class Entries:
    """How the entries for rows of `length` elements are spelled in C."""

    dtype: DType
    length: int

    @property
    def is_wide(self) -> bool:
        return self.dtype.itemsize == 8 or self.length >= 2**32

    @property
    def itemsize(self) -> int:
        return 16 if self.is_wide else 8

    @property
    def stored(self) -> DType:
        return self.dtype.as_bits

    @property
    def key(self) -> DType:
        return dtypes.uint64 if self.is_wide else dtypes.uint32

    def key_constants(self, descending: bool) -> dict[str, int]:
        """With these as arguments, the dtypes of one size share a build. A bool is like a float whose True is NaN."""
        dtype = self.dtype
        infinity = np.array(np.inf, dtype.numpy).view(f"u{dtype.itemsize}") if dtype.is_inexact else 0
        return {
            "has_magnitude": not dtype.is_integer,
            "sign": 1 << 8 * dtype.itemsize - 1 if dtype.kind in ("signed", "float") else 0,
            "infinite_magnitude": int(infinity),
            "reversal": int(self.key.limits[1].real) if descending else 0,
        }
