"""The launch that every tiled product shares: a work-group for each tile and split, and the kernel's common names."""

import math
from collections.abc import Callable, Mapping
from typing import Any

from clgen.ir.device_info import DeviceInfo
from clgen.ir.layout import Axis, ceil_div, dividing_width
from clgen.ir.plan import Plan
from clgen.ir.symbolic import opaque
from clgen.kernels.axes import as_seen_by
from clgen.kernels.builder import KernelBuilder
from clgen.kernels.product import results
from clgen.kernels.product.contraction import Contraction, inside
from clgen.kernels.product.segments import Segmented
from clgen.kernels.product.tiles import Tile, Work

_splits = opaque(Tile.splits)


def plan(
    name: str,
    product: Contraction,
    tile: Tile,
    longest_run: int,
    device: DeviceInfo,
    context_of: Callable[[KernelBuilder, Contraction], Mapping[str, Any]],
) -> Plan:
    """Launches the template `name`, which stores runs of up to `longest_run` results, once for each tile and split."""
    product = results.with_partials(product.for_tiles())
    batch, rows, columns, depth = product.sizes
    if not batch * rows * columns:
        return Plan()
    splits, split_depth = _splits(tile, Work.of(product, device), device)
    written = [results.PARTIALS] if splits > 1 else product.results
    views = ["left", "right", *(product.results if splits == 1 else ())]
    kernel = product.builder(name, device, views, batch * rows * columns * splits)
    for size in {"row_count": rows, "column_count": columns, "depth": depth, "split_depth": split_depth}.items():
        kernel.size(*size)

    # The side with fewer tiles varies fastest, so that groups which run together share the larger factor's tiles.
    tiles = [
        Axis(ceil_div(rows, tile.rows), {"row": tile.rows}),
        Axis(ceil_div(columns, tile.columns), {"column": tile.columns}),
    ]
    if segmented := product if isinstance(product, Segmented) else None:
        tiles[0] = segmented.row_tiles(kernel, tile.rows, tiles[0])
    batch_axes = as_seen_by([*product.views_of("left"), *product.views_of("right"), *written], product.batch)
    split_axis = Axis(splits, {"split": 1, results.PARTIALS: batch * rows * columns})
    group_axes = [*batch_axes, split_axis, *sorted(tiles, key=lambda axis: -axis.size)]

    row_axes, column_axes = as_seen_by(written, product.rows), as_seen_by(written, product.columns)
    # Where the output has gaps, runs would gain nothing, and cost a build for each width.
    run = 1 if column_axes[-1].stride(written[-1]) > 1 else dividing_width(longest_run, column_axes[-1].size)
    launch = kernel.launch(
        f"product/{name}.mako",
        math.prod(axis.size for axis in group_axes),
        tile.group_size,
        dtype=product.accumulator,
        tiles=kernel.walk("group", group_axes, generic=True),
        rows=kernel.walk("row", row_axes),
        columns=kernel.walk("column", column_axes),
        results=results.Results.along(
            kernel, product, splits > 1, column_axes[-1], [*group_axes, *row_axes, *column_axes[:-1]], run
        ),
        inside=inside,
        multiply_add=results.multiply_add,
        segmented=segmented,
        prologues=product.prologues,
        **context_of(kernel, product),
    )
    return results.finished(launch, product, splits, device) if splits > 1 else Plan((launch,))
