"""How a work-group copies one factor's tile from global to local memory."""

from dataclasses import dataclass, replace
from typing import Any, Self

from clgen.ir.layout import Axis
from clgen.kernels.axes import as_seen_by, run_width
from clgen.kernels.builder import KernelBuilder
from clgen.kernels.product.contraction import Contraction
from clgen.kernels.product.factor import Factor

_SECTOR = 8  # elements that memory delivers at once


@dataclass(frozen=True)
class Access:
    """The direction in which a factor is read, and how much at once."""

    along_depth: bool
    width: int  # elements in one load

    @classmethod
    def of(cls, product: Contraction, factor: str, width_limit: int) -> "Access":
        outer, depth = product.factor_axes(factor)
        if prologue := product.prologues.get(factor):
            view = prologue.leading_view(factor)
            steps = [[abs(axis.stride(view)) for axis in axes if axis.stride(view)] for axes in (outer, depth)]
            along_depth = not steps[0] or (bool(steps[1]) and min(steps[1]) <= min(steps[0]))
            return cls(along_depth, run_width(depth if along_depth else outer, width_limit))

        def useful_share(axis: Axis) -> float:
            return min(axis.size, _SECTOR) / min(abs(axis.stride(factor)) or _SECTOR, _SECTOR)

        along_depth = useful_share(depth[-1]) > useful_share(outer[-1])
        *others, along = [*outer, *depth] if along_depth else [*depth, *outer]
        others += as_seen_by(product.with_windows(factor), product.batch)
        return cls(along_depth, product.vector_width(factor, along, others, width_limit))

    @property
    def widths(self) -> tuple[int, int]:
        """Of one load, along the outer index and along the depth."""
        return (1, self.width) if self.along_depth else (self.width, 1)


@dataclass(frozen=True)
class Loader(Factor):
    """Work-items form a grid of `outer_lanes` by `depth_lanes` loads, which steps across the tile.

    The grid is as deep as the tile where the group is large enough. Then each work-item needs the depth's
    coordinates once a tile, and the outer coordinates once in all.
    """

    extent: int  # of the tile, along the outer index
    outer_width: int
    depth_width: int
    outer_lanes: int
    depth_lanes: int
    outer_steps: int
    depth_steps: int

    @classmethod
    def of(
        cls,
        kernel: KernelBuilder,
        product: Contraction,
        factor: str,
        extent: int,
        tile_depth: int,
        group_size: int,
        width_limit: int,
    ) -> "Loader":
        # Narrower loads that keep every work-item busy beat wide ones that leave half of them idle.
        limit = min(width_limit, max(extent * tile_depth // group_size, 1))
        access = Access.of(product, factor, limit)
        widths = replace(access, width=min(access.width, tile_depth if access.along_depth else extent)).widths
        outer_lanes = group_size // min(group_size, tile_depth // widths[1])
        return cls.covering(kernel, product, factor, access, (extent, tile_depth), widths, outer_lanes, group_size)

    @classmethod
    def covering(
        cls,
        kernel: KernelBuilder,
        product: Contraction,
        factor: str,
        access: Access,
        tile: tuple[int, int],
        widths: tuple[int, int],
        outer_lanes: int,
        group_size: int,
        **fields: Any,
    ) -> Self:
        """`tile` and a load's `widths` are along the outer index and along the depth."""
        depth_lanes = group_size // outer_lanes
        return cls.named(
            kernel,
            product,
            factor,
            access.along_depth,
            widths if factor in product.prologues else None,
            extent=tile[0],
            outer_width=widths[0],
            depth_width=widths[1],
            outer_lanes=outer_lanes,
            depth_lanes=depth_lanes,
            outer_steps=max(tile[0] // (outer_lanes * widths[0]), 1),
            depth_steps=tile[1] // (depth_lanes * widths[1]),
            **fields,
        )

    @property
    def width(self) -> int:
        return self.outer_width * self.depth_width

    @property
    def has_spare_lanes(self) -> bool:
        return self.outer_lanes * self.outer_width > self.extent

    def outer_lane(self, item: str) -> str:
        lane = f"{item} / {self.depth_lanes}" if self.along_depth else f"{item} % {self.outer_lanes}"
        return f"{lane} * {self.outer_width}"

    def depth_lane(self, item: str) -> str:
        lane = f"{item} % {self.depth_lanes}" if self.along_depth else f"{item} / {self.outer_lanes}"
        return f"{lane} * {self.depth_width}"
