"""Entries, and the launches of a merge sort.

An entry is an element's key, an unsigned integer that orders as the element does, followed by its index. No two are
equal, so every way of sorting them is stable. Each stage turns the chunks of a row into sorted runs, and keeps only
as much of each as can reach the output.
"""

from dataclasses import dataclass

import numpy as np

from clgen.ir import dtypes
from clgen.ir.dtypes import DType
from clgen.ir.layout import ceil_div, next_power_of_two
from clgen.kernels.space import Settings

_INSERTED_RUN = 16
_MOST_INSERTED = 128  # up to this many winners, most elements of a long chunk are turned away by one comparison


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


@dataclass(frozen=True)
class Stage:
    """Rows of `length` entries go in. Each `chunk` of them becomes a sorted run of at most `kept`."""

    kernel: str
    length: int
    chunk: int
    kept: int

    @property
    def runs(self) -> int:
        return ceil_div(self.length, self.chunk)

    @property
    def result_length(self) -> int:
        whole = self.runs - 1
        return whole * self.kept + min(self.kept, self.length - whole * self.chunk)


def stages_for(length: int, wanted: int, settings: Settings) -> list[Stage]:
    """The stages that find the first `wanted` of `length` entries. The last one can write the outputs."""

    def stage(kernel: str, entries: int, chunk: int) -> Stage:
        return Stage(kernel, entries, chunk, min(wanted, chunk))

    if settings["algorithm"] == "insertion":
        chunk = int(settings["chunk"]) if wanted <= _MOST_INSERTED and 4 * wanted <= length else _INSERTED_RUN
        stages = [stage("insertion", length, chunk)]
    else:
        tile = int(settings["tile"])
        stages = [stage("bitonic", length, min(tile, max(next_power_of_two(length), 2)))]
        while stages[-1].runs > 1 and 4 * wanted <= tile:
            remaining = stages[-1].result_length
            stages.append(stage("bitonic", remaining, min(tile, next_power_of_two(remaining))))
    while stages[-1].runs > 1 or stages[-1].kernel == "insertion":
        stages.append(stage("merge", stages[-1].result_length, 2 * stages[-1].kept))
    return stages
