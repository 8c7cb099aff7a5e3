"""How a work-group fills one factor's tile for a matrix unit.

A tile is lines of 128 bytes, each of eight chunks, and chunk `c` of line `l` lies at `c ^ l % 8` so that the chunks
of neighbouring lines fall in different banks. A line runs along the depth. Only a 16-bit factor that is read in
vectors along its outer index keeps that direction, in slabs of 64 lines, because units can transpose those.
"""

from dataclasses import dataclass

from clgen.kernels.builder import KernelBuilder
from clgen.kernels.product.contraction import Contraction
from clgen.kernels.product.loader import Access, Loader
from clgen.kernels.sizing import WARP

LINE_BYTES = 128
CHUNK_BYTES = 16
SLAB = 64


@dataclass(frozen=True)
class MatrixLoader(Loader):
    """Each step of the grid of work-items moves one piece, of at most a chunk, that is contiguous in the tile."""

    @classmethod
    def for_unit(
        cls, kernel: KernelBuilder, product: Contraction, factor: str, extent: int, group_size: int
    ) -> "MatrixLoader":
        dtype = product.operands[factor].dtype
        chunk, tile_depth = CHUNK_BYTES // dtype.itemsize, LINE_BYTES // dtype.itemsize
        access = Access.of(product, factor, chunk)
        if access.along_depth:
            outer_width, depth_width = 1, access.width
            outer_lanes = group_size // min(WARP, tile_depth // depth_width)
        else:
            is_kept = dtype.itemsize == 2 and access.width > 1
            outer_width, depth_width = (access.width, 1) if is_kept else (1, chunk)
            outer_lanes = min(WARP, extent // outer_width)
        widths = outer_width, depth_width
        return cls.covering(kernel, product, factor, access, (extent, tile_depth), widths, outer_lanes, group_size)

    @property
    def is_transposed(self) -> bool:
        """Whether lines run along the outer index."""
        return self.outer_width > 1

    @property
    def is_gathered(self) -> bool:
        """Whether a piece is put together from single elements, while neighbouring work-items read neighbours."""
        return not self.along_depth and not self.is_transposed

    @property
    def piece_bytes(self) -> int:
        return self.width * self.dtype.itemsize

    @property
    def is_copied(self) -> bool:
        """Whether pieces go straight to local memory. The others pass through registers."""
        return self.dtype.itemsize == 2 and not self.is_gathered and self.width > 1

    @property
    def words(self) -> int:
        """The registers that hold a piece on its way."""
        return self.width if self.is_gathered else max(self.piece_bytes // 4, 1)

    @property
    def tile_bytes(self) -> int:
        return self.extent * LINE_BYTES

    def place(self, outer: str, k: str) -> str:
        """C for an element's byte offset in the tile."""
        line, within = (f"{outer} / {SLAB} * {SLAB} + {k}", f"{outer} % {SLAB}") if self.is_transposed else (outer, k)
        return f"(({line}) * {LINE_BYTES} + ({within} * {self.dtype.itemsize} ^ ({line}) % 8 * {CHUNK_BYTES}))"
