"""A matrix times a few vectors, as in token-by-token generation: the matrix is read once, straight into registers."""

from dataclasses import replace
from functools import partial
from typing import Any

from clgen.ir.device_info import DeviceInfo
from clgen.ir.layout import ALIGNMENT, Axis, dividing_width
from clgen.ir.plan import Plan
from clgen.kernels import sub_groups
from clgen.kernels.axes import run_width
from clgen.kernels.builder import KernelBuilder
from clgen.kernels.matrix_units import uses_matrix_units
from clgen.kernels.product import launching, pairs, tiles
from clgen.kernels.product.byte_table import ByteTable
from clgen.kernels.product.contraction import Contraction
from clgen.kernels.product.factor import Factor, depth_reader
from clgen.kernels.product.loader import Access
from clgen.kernels.product.on_units import FLOAT_ARITHMETICS
from clgen.kernels.product.reader import PIECE, RunWalk, stride_of
from clgen.kernels.product.staged_vectors import Stage, is_staged
from clgen.kernels.sizing import group_sizes
from clgen.kernels.space import Grid, Settings, powers_of_two

MOST_VECTORS = 8
LOADS_IN_FLIGHT = 4
GROUPS_PER_UNIT = (0, 2, 8)
MOST_LINES, LONGEST_RUN = 4, 32
_MOST_SUMS = 32  # that a work-item keeps, where a knob decides it
_BANDS = 16  # the most subtotals on the way to a vector's total


def sides(product: Contraction) -> tuple[str, str, int]:
    """The factor that is the matrix, the other one, and how many vectors that has."""
    _, rows, columns, _ = product.sizes
    vectors_are_rows = product.row_factor == "left" if product.needs_few_vectors else rows <= columns
    if vectors_are_rows:
        return product.column_factor, product.row_factor, rows
    return product.row_factor, product.column_factor, columns


def serves(product: Contraction) -> bool:
    return 0 < min(product.sizes[1:3]) <= MOST_VECTORS and not product.windows


def has_lines(product: Contraction, device: DeviceInfo) -> bool:
    """Whether elements take so many instructions for their bytes that several lines should share the vectors' work."""
    return bool(product.prologues) or (
        product.dtype.itemsize == 1 and not device.is_cpu and access_of(product, PIECE).along_depth
    )


def lane_knobs(device: DeviceInfo) -> dict[str, tuple[int | str, ...]]:
    """The work-items in a group, and those of them that share a result."""
    return {"group_size": powers_of_two(16, min(device.max_group_size, 512)), "depth_lanes": powers_of_two(1, 256)}


def grids(product: Contraction, device: DeviceInfo) -> list[Grid]:
    if not serves(product):
        return []
    matrix, _, count = sides(product.for_tiles())
    knobs = {"algorithm": ("matrix_vector",), **lane_knobs(device), "groups_per_unit": GROUPS_PER_UNIT}
    access = access_of(product, LONGEST_RUN)
    if has_lines(product, device):
        knobs["lines"] = powers_of_two(1, MOST_LINES if access.along_depth else 1)
        knobs["run_width"] = powers_of_two(4, LONGEST_RUN) if _has_long_runs(product, matrix) else (PIECE,)

    def fits(settings: Settings) -> bool:
        """Each work-item passes all its sums through local memory, and its part of a total."""
        width, group_size = min(int(settings.get("run_width", PIECE)), access.width), int(settings["group_size"])
        sums = count * (int(settings.get("lines", 1)) if access.along_depth else width) * (1 + bool(product.gate))
        local_bytes = sums * group_size * product.accumulator.itemsize
        if is_staged(settings):
            stage = Stage(product.dtype, count, int(width))
            if width < PIECE or int(settings["depth_lanes"]) * width > stage.depth:
                return False
            local_bytes = max(local_bytes, stage.local_bytes)
        local_bytes += product.has_totals * count * (group_size + _BANDS) * product.accumulator.itemsize
        local_bytes += ByteTable.local_bytes * ("lookup" in settings)
        return (
            int(settings["depth_lanes"]) <= group_size
            and local_bytes + product.table_bytes <= device.local_memory
            and (sums <= _MOST_SUMS or "lines" not in settings or width <= PIECE)
        )

    grids = [Grid(knobs, fits)]
    if _looks_bytes_up(product, device):
        sizes = {"group_size": group_sizes(device), "lines": (2, 4, 8), "run_width": (LONGEST_RUN,)}
        grids.append(Grid({**knobs, **sizes, "lookup": ("bytes",)}, fits))
    grids = sub_groups.with_variants(grids, device, "matrix_vector")
    if widths := _paired_widths(product, device):
        knobs = knobs | {
            "arithmetic": (FLOAT_ARITHMETICS[product.dtype],),
            "group_size": group_sizes(device),
            "depth_lanes": powers_of_two(pairs.QUAD, 256),
            "lines": (2, 4, 8),
            "run_width": widths,
        }
        grids.append(Grid(knobs, fits))
    can_stage = product.prologues and product.dtype in FLOAT_ARITHMETICS and access.along_depth and not device.is_cpu
    if can_stage and access.width >= PIECE:
        grids += [grid.with_knobs(vectors=("staged",)) for grid in grids]
    return grids


def _looks_bytes_up(product: Contraction, device: DeviceInfo) -> bool:
    product = product.for_tiles()
    matrix, access = sides(product)[0], access_of(product, LONGEST_RUN)
    if device.is_cpu or matrix not in product.prologues or not product.table_bytes or not access.along_depth:
        return False
    return bool(ByteTable.of(depth_reader(product, matrix, int(access.width), device)))


def _paired_widths(product: Contraction, device: DeviceInfo) -> tuple[int, ...]:
    """The runs in which the matrix can be unpacked in pairs."""
    product = product.for_tiles()
    matrix = sides(product)[0]
    if matrix not in product.prologues or not pairs.are_multiplied_by(device, product.dtype):
        return ()
    accesses = {limit: access_of(product, limit) for limit in (LONGEST_RUN // 2, LONGEST_RUN)}
    return tuple(
        limit
        for limit, access in accesses.items()
        if access.along_depth and pairs.arranged(product, matrix, int(access.width), device)
    )


def access_of(product: Contraction, longest_run: int) -> Access:
    product = product.for_tiles()
    return matrix_access(product, sides(product)[0], longest_run)


def matrix_access(product: Contraction, matrix: str, longest_run: int = PIECE) -> Access:
    limit = longest_run if _has_long_runs(product, matrix) else min(ALIGNMENT // product.dtype.itemsize, PIECE)
    return Access.of(product, matrix, limit)


def _has_long_runs(product: Contraction, matrix: str) -> bool:
    return matrix in product.prologues or product.dtype.itemsize == 1


def _in_flight(product: Contraction, settings: Settings, device: DeviceInfo) -> int:
    return 1 if device.is_cpu and product.prologues else max(LOADS_IN_FLIGHT // int(settings.get("lines", 1)), 1)


def _widths(product: Contraction, settings: Settings) -> tuple[int, int]:
    """Of a run of the matrix, along its outer index and along the depth."""
    access = access_of(product, int(settings.get("run_width", PIECE)))
    return replace(access, width=int(access.width)).widths


def _tile(product: Contraction, settings: Settings, device: DeviceInfo) -> tiles.Tile:
    turned = product.for_tiles()
    (matrix, vector, count), (outer_width, depth_width) = sides(turned), _widths(product, settings)
    group_size, depth_lanes = int(settings["group_size"]), int(settings["depth_lanes"])
    extents = {matrix: group_size // depth_lanes * outer_width * int(settings.get("lines", 1)), vector: count}
    return tiles.Tile(
        extents[turned.row_factor],
        extents[turned.column_factor],
        depth_lanes * depth_width * _in_flight(product, settings, device),
        group_size,
        int(settings["groups_per_unit"]),
    )


def _shares_bytes(product: Contraction, matrix: str, axis: Axis) -> bool:
    prologue = product.prologues.get(matrix)
    return prologue is not None and axis.size > 1 and not axis.stride(prologue.leading_view(matrix))


def plan(product: Contraction, settings: Settings, device: DeviceInfo) -> Plan:
    product = product.for_tiles()
    (matrix, vector, count), access = sides(product), access_of(product, int(settings.get("run_width", PIECE)))
    (outer_width, depth_width), lines = _widths(product, settings), int(settings.get("lines", 1))
    if access.along_depth and matrix == product.column_factor:
        # Some formats pack distant lines into one byte. Taken as neighbours, they fetch it only once.
        together = replace(product, columns=sorted(product.columns, key=partial(_shares_bytes, product, matrix)))
        product = together if together.for_tiles() is together else product
    if uses_matrix_units(settings):
        product = pairs.arranged(product, matrix, depth_width, device) or product

    def context_of(kernel: KernelBuilder, product: Contraction) -> dict[str, Any]:
        factor = Factor.named(kernel, product, matrix, access.along_depth, (outer_width, depth_width))
        outer, sharing, strides = product.factor_axes(matrix)[0], 1, dict.fromkeys(factor.tracked, "0")
        if lines > 1 and _shares_bytes(product, matrix, outer[-1]):
            sharing = int(dividing_width(lines, outer[-1].size))
            factor = replace(factor, outer=RunWalk(kernel, f"{matrix}_outer", outer, sharing))
            strides = {view: stride_of(kernel, f"{view}_line_stride", outer[-1].stride(view)) for view in strides}
        vector_width = run_width(product.factor_axes(vector)[1], min(depth_width, PIECE))
        paired = pairs.Pairs.of(factor.reader, product.dtype) if factor.reader and uses_matrix_units(settings) else None
        return {
            "matrix": factor,
            "pairs": paired,
            "by_bytes": ByteTable.of(factor.reader) if factor.reader and "lookup" in settings else None,
            "has_tail": bool(paired and product.sizes[3] % (int(settings["depth_lanes"]) * depth_width)),
            "vector": Factor.named(kernel, product, vector, True, (1, vector_width)),
            "gate": {name: (other, product.operands[name].dtype) for name, other in product.gate.items()},
            "count": count,
            "bands": min(int(settings["group_size"]), _BANDS),
            "stage": Stage(product.dtype, count, depth_width) if is_staged(settings) else None,
            "lines": lines,
            "sharing": sharing,
            "sharing_strides": strides,
            # Sums that are kept apart along a run fill a CPU's vector registers. On a GPU, several lines do as well.
            "ways": min(depth_width, PIECE) if device.is_cpu or "lines" not in settings else 1,
            "side": "row" if matrix == product.row_factor else "column",
            "depth_lanes": int(settings["depth_lanes"]),
            "in_flight": _in_flight(product, settings, device),
            **(paired.context(device) if paired else sub_groups.context(settings, device, [product.accumulator])),
        }

    return launching.plan("matrix_vector", product, _tile(product, settings, device), 1, device, context_of)
