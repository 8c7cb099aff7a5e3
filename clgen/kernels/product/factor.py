"""One factor of a product, as kernels find its elements."""

from dataclasses import dataclass
from typing import Any, Self

from clgen.ir.device_info import DeviceInfo
from clgen.ir.dtypes import DType
from clgen.ir.layout import Axis
from clgen.kernels.axes import as_seen_by
from clgen.kernels.builder import KernelBuilder, Walk
from clgen.kernels.product.contraction import Contraction, Window
from clgen.kernels.product.reader import Reader, RunWalk


@dataclass(frozen=True)
class Factor:
    """The outer index is the product's rows for one factor, and its columns for the other."""

    name: str
    dtype: DType
    windows: list[Window]
    outer: Walk
    depth: Walk
    along_depth: bool  # the direction in which it is read
    reader: Reader | None

    @classmethod
    def named(
        cls,
        kernel: KernelBuilder,
        product: Contraction,
        name: str,
        along_depth: bool,
        runs: tuple[int, int] | None = None,
        **fields: Any,
    ) -> Self:
        """Given the widths of `runs` along the outer index and the depth, it has a reader. A subclass adds `fields`."""
        (outer, depth), (outer_width, depth_width) = product.factor_axes(name), runs or (1, 1)
        walks = (
            RunWalk(kernel, f"{name}_outer", outer, outer_width),
            RunWalk(kernel, f"{name}_depth", depth, depth_width),
        )
        reader = None
        if runs:
            along, across = (outer, depth) if outer_width > 1 else (depth, outer)
            start = Axis(2, product.starts)  # counts against alignment as a stride would
            others = [*across, *as_seen_by(product.views_of(name), product.batch), start]
            reader = Reader.of(kernel, name, product.factor(name), along, others, outer_width * depth_width)
        return cls(name, product.dtype, product.windows_of(name), *walks, along_depth, reader, **fields)

    @property
    def tracked(self) -> list[str]:
        """The views whose offsets locate an element."""
        return self.reader.views if self.reader else [self.name]

    def outer_offset(self, view: str, tiles: Walk) -> str:
        """C for where one of them is, at the positions of the tile and of the outer index."""
        if view == self.name:
            return f"{view}_start + {tiles.offset(view)} + {self.outer.offset(view)}"
        # A prologue has many views, which seldom move along a batch, and parameters are few.
        is_batched = any(axis.stride(view) for axis in tiles.axes)
        return f"{tiles.offset(view)} + {self.outer.offset(view)}" if is_batched else self.outer.offset(view)


def depth_reader(product: Contraction, name: str, width: int, device: DeviceInfo) -> Reader:
    """How a kernel would read runs of the factor along the depth."""
    reader = Factor.named(product.builder("", device, []), product, name, True, (1, width)).reader
    assert reader
    return reader
