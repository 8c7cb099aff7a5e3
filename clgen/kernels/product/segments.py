"""A contraction whose rows, or whose depth, offsets on the device cut into one segment for each group.

The host does not know the segments' lengths. It launches as many tiles as any offsets could need, and each work-group
finds its segment, or that it has none. templates/product/segments.mako does that for every algorithm.
"""

from collections.abc import Iterable
from dataclasses import dataclass

from clgen.ir.device_info import DeviceInfo
from clgen.ir.layout import Axis, Operand
from clgen.kernels.builder import KernelBuilder
from clgen.kernels.product.contraction import Contraction

_TALLEST_TILE = 1024  # the search for a segment counts rows up to a spare slot's for each


@dataclass(frozen=True, kw_only=True)
class Segmented(Contraction):
    """The operands are "left", "right", "offsets" and "output". Where the depth is cut, the groups are the batch."""

    matrices: Operand | None  # where the rows are cut: each group's right factor

    @property
    def results(self) -> list[str]:
        return ["output"]

    def for_tiles(self) -> Contraction:
        """Runs of results lie along the columns, and must not cross the end of a segment."""
        return self if self.matrices else super().for_tiles()

    def builder(self, name: str, device: DeviceInfo, views: Iterable[str], *extents: int) -> KernelBuilder:
        if self.matrices:
            extents += self.matrices.span, self.sizes[1] + (self.matrices.shape[0] + 2) * _TALLEST_TILE
        return super().builder(name, device, views, *extents)

    def row_tiles(self, kernel: KernelBuilder, tile_rows: int, dense: Axis) -> Axis:
        """Declares what the template needs. Where the rows are cut, "row" along the axis counts slots.

        The segment of group `g`, from row `first` on, has the slots from `first / slot_rows + g * spare_slots` on.
        Either each row has a slot, or each whole tile has one and each segment one more, whichever makes fewer.
        """
        offsets, rows = self.operands["offsets"], self.sizes[1]
        kernel.input("offsets", list(self.operands).index("offsets"), offsets.dtype)
        kernel.size("offset_count", offsets.size)
        kernel.size("offset_stride", offsets.strides[0])
        if not self.matrices:
            return dense
        by_tile = rows // tile_rows + offsets.size + 1
        slots, slot_rows, spare_slots = (by_tile, tile_rows, 1) if by_tile < rows else (rows, 1, 0)
        sizes = {"tile_rows": tile_rows, "slot_rows": slot_rows, "spare_slots": spare_slots}
        for size in (sizes | {"matrix_stride": self.matrices.strides[0]}).items():
            kernel.size(*size)
        return Axis(slots, {"row": 1})
