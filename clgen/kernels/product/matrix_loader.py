"""How a work-group fills one factor's tile for a matrix unit.

A tile is lines of up to 128 bytes, which the unit's `clgen_place` lays out. A line runs along the depth. Only a 16-bit
factor that is read in vectors along its outer index keeps that direction, in slabs of 64, where the unit can transpose.
"""

from dataclasses import dataclass

from clgen.ir.layout import dividing_width
from clgen.kernels.axes import run_width
from clgen.kernels.builder import KernelBuilder
from clgen.kernels.matrix_units import CHUNK_BYTES
from clgen.kernels.product.contraction import Contraction
from clgen.kernels.product.loader import Access, Loader
from clgen.kernels.product.tiles import Tile
from clgen.kernels.sizing import WARP

LINE_BYTES = 128
SLAB = 64


@dataclass(frozen=True)
class MatrixLoader(Loader):
    """Each step of the grid of work-items moves one piece, of at most a chunk, that is contiguous in the tile."""

    tile_depth: int
    copies: bool  # whether pieces of this dtype may go straight to local memory

    @classmethod
    def both(
        cls, kernel: KernelBuilder, product: Contraction, tile: Tile, copies: bool, transposes: bool
    ) -> list["MatrixLoader"]:
        """Those of the rows' factor and of the columns'."""
        itemsize, loaders = product.dtype.itemsize, []
        chunk = CHUNK_BYTES // itemsize
        for factor, extent in ((product.row_factor, tile.rows), (product.column_factor, tile.columns)):
            access = Access.of(product, factor, chunk)
            if access.along_depth:
                widths = access.widths
                outer_lanes = tile.group_size // min(WARP, tile.depth // access.width)
            else:
                deep = run_width(product.factor_axes(factor)[1], chunk) if factor in product.prologues else chunk
                widths = access.widths if transposes and itemsize == 2 and access.width > 1 else (1, deep)
                outer_lanes = max(dividing_width(WARP, extent // widths[0]), tile.group_size * widths[1] // tile.depth)
            grid = (extent, tile.depth), widths, outer_lanes, tile.group_size
            loaders.append(cls.covering(kernel, product, factor, access, *grid, tile_depth=tile.depth, copies=copies))
        return loaders

    @property
    def is_transposed(self) -> bool:
        """Whether lines run along the outer index."""
        return self.outer_width > 1

    @property
    def is_gathered(self) -> bool:
        """Whether a piece is put together from single elements, while neighbouring work-items read neighbours."""
        return not (self.along_depth or self.is_transposed or self.reader)

    @property
    def piece_bytes(self) -> int:
        return self.width * self.dtype.itemsize

    @property
    def is_copied(self) -> bool:
        """Whether pieces go straight to local memory. The others pass through registers."""
        return self.copies and not (self.is_gathered or self.reader) and self.piece_bytes >= 4

    @property
    def words(self) -> int:
        """The registers that hold a piece on its way."""
        return self.width if self.is_gathered else max(self.piece_bytes // 4, 1)

    @property
    def tile_bytes(self) -> int:
        return self.extent * self.tile_depth * self.dtype.itemsize

    def place(self, outer: str, k: str) -> str:
        """C for an element's byte offset in the tile."""
        if self.is_transposed:
            line, within, pitch = f"{outer} / {SLAB} * {self.tile_depth} + {k}", f"{outer} % {SLAB}", LINE_BYTES
        else:
            line, within, pitch = outer, k, self.tile_depth * self.dtype.itemsize
        return f"clgen_place({line}, {within} * {self.dtype.itemsize}, {pitch})"
