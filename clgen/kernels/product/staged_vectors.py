"""Passes the vectors of a product with a few rows through local memory, in 16 bits.

Otherwise each work-item fetches them for itself, a run apart from its neighbours, and repeats their prologue.
"""

from dataclasses import dataclass

from clgen.ir.dtypes import DType
from clgen.ir.layout import next_power_of_two
from clgen.kernels.product.reader import PIECE
from clgen.kernels.space import Settings

STAGED = {"vectors": "staged"}
_ELEMENTS = 4096  # of all the vectors together
_PIECES_ACROSS_BANKS = 8


def is_staged(settings: Settings) -> bool:
    return "vectors" in settings


@dataclass(frozen=True)
class Stage:
    """A `uint4` holds a piece. The first pieces of all runs come first, so that neighbours read different banks."""

    dtype: DType
    count: int  # of vectors
    width: int  # of a run

    @property
    def depth(self) -> int:
        return _ELEMENTS // next_power_of_two(self.count)

    @property
    def pieces(self) -> int:
        """In a run."""
        return self.width // PIECE

    @property
    def pitch(self) -> int:
        """The gap puts the pieces of a run, which neighbours write, in different banks too."""
        return self.depth // self.width + _PIECES_ACROSS_BANKS // self.pieces

    @property
    def local_bytes(self) -> int:
        return self.count * self.pieces * self.pitch * PIECE * self.dtype.itemsize

    def words_of(self, values: str) -> list[str]:
        """C for the words of the piece that the array `values` holds."""
        halves = [self.dtype.encode(f"{values}[{lane}]") for lane in range(PIECE)]
        return [f"upsample({high}, {low})" for low, high in zip(halves[::2], halves[1::2], strict=True)]

    def values_of(self, words: str) -> list[str]:
        return [self.dtype.decode_in(f"{words}.s{lane // 2}", lane % 2 * 16) for lane in range(PIECE)]
