"""A matrix times a few vectors, as in token-by-token generation: the matrix is read once, straight into registers."""

from typing import Any

from clgen.ir.device_info import DeviceInfo
from clgen.ir.layout import ALIGNMENT, ceil_div
from clgen.ir.plan import Plan
from clgen.kernels import sub_groups
from clgen.kernels.builder import KernelBuilder
from clgen.kernels.product import results, tiles
from clgen.kernels.product.contraction import Contraction
from clgen.kernels.product.factor import factor_walks
from clgen.kernels.product.loader import Access
from clgen.kernels.space import Grid, Settings, powers_of_two

MOST_VECTORS = 8
_LOADS_IN_FLIGHT = 4


def _sides(product: Contraction) -> tuple[str, str, int]:
    """The factor that is the matrix, the other one, and how many vectors that has."""
    _, rows, columns, _ = product.sizes
    if rows <= columns:
        return product.column_factor, product.row_factor, rows
    return product.row_factor, product.column_factor, columns


def serves(product: Contraction) -> bool:
    return 0 < min(product.sizes[1:3]) <= MOST_VECTORS and not product.windows


def grids(product: Contraction, device: DeviceInfo) -> list[Grid]:
    if not serves(product):
        return []
    # Each work-item passes all its sums through local memory.
    item_bytes = _sides(product)[2] * _access(product).width * product.accumulator.itemsize
    largest = min(device.max_group_size, 512, device.local_memory // item_bytes)
    knobs: dict[str, tuple[int | str, ...]] = {
        "algorithm": ("matrix_vector",),
        "group_size": powers_of_two(16, largest),
        "depth_lanes": powers_of_two(1, 256),
        "groups_per_unit": (0, 2, 8),
    }
    grid = Grid(knobs, lambda settings: int(settings["depth_lanes"]) <= int(settings["group_size"]))
    return sub_groups.with_variants([grid], device, "matrix_vector")


def default(product: Contraction, device: DeviceInfo) -> Settings | None:
    """None where the tiled product is the better guess. On a CPU, small products share its one build."""
    batch, rows, columns, depth = product.sizes
    if not serves(product) or depth < 64 or (device.is_cpu and rows * columns * depth < 2**18):
        return None
    access, largest = _access(product), int(grids(product, device)[0].knobs["group_size"][-1])
    if device.is_cpu:
        group_size, depth_lanes = min(largest, 16), 1
    else:
        group_size = min(largest, 256)
        depth_lanes = min(group_size, 32) if access.along_depth else max(group_size // 8, 1)
    # A split costs a second launch, which only a long wait for few groups makes up for.
    extent = group_size // depth_lanes * (1 if access.along_depth else access.width)
    groups = batch * ceil_div(max(rows, columns), extent)
    splits = groups < device.compute_units and depth > 256 * depth_lanes
    knobs = {"group_size": group_size, "depth_lanes": depth_lanes, "groups_per_unit": 2 * splits}
    return {"algorithm": "matrix_vector", **knobs}


def _access(product: Contraction) -> Access:
    product = product.for_tiles()
    matrix = _sides(product)[0]
    return Access.of(product, matrix, min(ALIGNMENT // product.operands[matrix].dtype.itemsize, 8))


def plan(product: Contraction, settings: Settings, device: DeviceInfo) -> Plan:
    turned = product.for_tiles()
    (matrix, vector, count), access = _sides(turned), _access(product)
    group_size, depth_lanes = int(settings["group_size"]), int(settings["depth_lanes"])
    outer_width, depth_width = (1, access.width) if access.along_depth else (access.width, 1)
    extents = {matrix: group_size // depth_lanes * outer_width, vector: count}
    tile = tiles.Tile(
        extents[turned.row_factor],
        extents[turned.column_factor],
        depth_lanes * depth_width * _LOADS_IN_FLIGHT,
        group_size,
        int(settings["groups_per_unit"]),
    )

    def context_of(kernel: KernelBuilder, product: Contraction) -> dict[str, Any]:
        walks = {factor: factor_walks(kernel, product, factor) for factor in extents}
        return {
            "matrix": matrix,
            "vector": vector,
            "count": count,
            "stored": product.operands[matrix].dtype,
            "side": "row" if matrix == product.row_factor else "column",
            "outer": {factor: outer for factor, (outer, _) in walks.items()},
            "deep": {factor: depth for factor, (_, depth) in walks.items()},
            "access": access,
            "depth_lanes": depth_lanes,
            "in_flight": _LOADS_IN_FLIGHT,
            "multiply_add": results.multiply_add,
            **sub_groups.context(settings, device, [product.accumulator]),
        }

    return tiles.plan("matrix_vector", product, tile, 1, device, context_of)
