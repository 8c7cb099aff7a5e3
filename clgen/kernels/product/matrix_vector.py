"""A matrix times a few vectors, as in token-by-token generation: the matrix is read once, straight into registers."""

import math
from dataclasses import replace
from functools import partial
from typing import Any

from clgen.ir.device_info import DeviceInfo
from clgen.ir.layout import ALIGNMENT, Axis, ceil_div, dividing_width
from clgen.ir.plan import Plan
from clgen.kernels import sub_groups
from clgen.kernels.builder import KernelBuilder
from clgen.kernels.matrix_units import uses_matrix_units
from clgen.kernels.product import pairs, results, tiles
from clgen.kernels.product.contraction import Contraction
from clgen.kernels.product.factor import Factor
from clgen.kernels.product.loader import Access
from clgen.kernels.product.reader import RunWalk, run_width, stride_of
from clgen.kernels.space import Grid, Settings, powers_of_two

MOST_VECTORS = 8
_LOADS_IN_FLIGHT = 4
_PIECE = 8  # the lanes of a vector that are read at once
_MOST_LINES, _LONGEST_RUN = 4, 32
_ITEMS_PER_UNIT = 384  # that keep a GPU's compute unit busy with unpacking
_MOST_SUMS = 32  # that a work-item keeps, where a knob decides it


def _sides(product: Contraction) -> tuple[str, str, int]:
    """The factor that is the matrix, the other one, and how many vectors that has."""
    _, rows, columns, _ = product.sizes
    vectors_are_rows = product.row_factor == "left" if product.needs_few_vectors else rows <= columns
    if vectors_are_rows:
        return product.column_factor, product.row_factor, rows
    return product.row_factor, product.column_factor, columns


def serves(product: Contraction) -> bool:
    return 0 < min(product.sizes[1:3]) <= MOST_VECTORS and not product.windows


def grids(product: Contraction, device: DeviceInfo) -> list[Grid]:
    if not serves(product):
        return []
    matrix, _, count = _sides(product.for_tiles())
    knobs: dict[str, tuple[int | str, ...]] = {
        "algorithm": ("matrix_vector",),
        "group_size": powers_of_two(16, min(device.max_group_size, 512)),
        "depth_lanes": powers_of_two(1, 256),
        "groups_per_unit": (0, 2, 8),
    }
    access = _access(product, _LONGEST_RUN)
    if product.prologues:
        knobs["lines"] = powers_of_two(1, _MOST_LINES if access.along_depth else 1)
        knobs["run_width"] = powers_of_two(4, _LONGEST_RUN) if matrix in product.prologues else (_PIECE,)

    def fits(settings: Settings) -> bool:
        """Each work-item passes all its sums through local memory, and its part of a total."""
        width, group_size = min(int(settings.get("run_width", _PIECE)), access.width), int(settings["group_size"])
        sums = count * (int(settings.get("lines", 1)) if access.along_depth else width) * (1 + bool(product.gate))
        local_bytes = (sums + 2 * count * product.has_totals) * group_size * product.accumulator.itemsize
        return (
            int(settings["depth_lanes"]) <= group_size
            and local_bytes + product.table_bytes <= device.local_memory
            and (sums <= _MOST_SUMS or not product.prologues or width <= _PIECE)
        )

    grids = sub_groups.with_variants([Grid(knobs, fits)], device, "matrix_vector")
    if widths := _paired_widths(product, device):
        knobs = knobs | {
            "arithmetic": (pairs.ARITHMETIC[product.dtype],),
            "group_size": powers_of_two(32, min(device.max_group_size, 512)),
            "depth_lanes": powers_of_two(pairs.QUAD, 256),
            "lines": (2, 4, 8),
            "run_width": widths,
        }
        grids.append(Grid(knobs, fits))
    return grids


def _paired_widths(product: Contraction, device: DeviceInfo) -> tuple[int, ...]:
    """The runs in which the matrix can be unpacked in pairs."""
    product = product.for_tiles()
    matrix = _sides(product)[0]
    if matrix not in product.prologues or not pairs.are_multiplied_by(device, product.dtype):
        return ()
    accesses = {limit: _access(product, limit) for limit in (_LONGEST_RUN // 2, _LONGEST_RUN)}
    return tuple(
        limit
        for limit, access in accesses.items()
        if access.along_depth and pairs.arranged(product, matrix, int(access.width), device)
    )


def default(product: Contraction, device: DeviceInfo) -> Settings | None:
    """None where the tiled product is the better guess. On a CPU, small products share its one build."""
    batch, rows, columns, depth = product.sizes
    is_small = depth < 64 or (device.is_cpu and rows * columns * depth < 2**18)
    if not serves(product) or (is_small and not product.prologues and not product.gate):
        return None
    plain, *others = grids(product, device)
    matrix, _, count = _sides(product.for_tiles())
    # More than two vectors are limited by their own loads, which the shorter runs of single weights make cheaper.
    grid = next((each for each in others if "arithmetic" in each.knobs and count <= 2), plain)
    fewest_lanes = int(grid.knobs["depth_lanes"][0])
    length, access = rows * columns // count, _access(product, _LONGEST_RUN)
    unpacks = matrix in product.prologues and access.along_depth
    settings: dict[str, int | str] = {"algorithm": "matrix_vector", "depth_lanes": fewest_lanes, "groups_per_unit": 0}
    most_lines, first_lanes = _lines_and_lanes(product, grid is not plain, device) if unpacks else (_MOST_LINES, 32)
    if product.prologues:
        # Lines share the loads of the vectors, but leave fewer work-groups. Intel's GPUs have few registers.
        # A CPU's compiler finds the vectors in a single line more surely.
        room = 1 if device.is_cpu else 2 if device.vendor == "intel" else 8
        runs_held = min(room // count, 8 if device.vendor == "nvidia" else _MOST_LINES)  # RDNA 3 spills with 8
        most = min(runs_held // (1 + bool(product.gate)), most_lines)
        fewest, *more = map(int, grid.knobs["lines"])
        filling = (2 if unpacks else 8) * device.compute_units
        settings["lines"] = max([fewest, *(each for each in more if each <= most and batch * length >= each * filling)])
        settings["run_width"] = grid.knobs["run_width"][-1] if access.along_depth and count <= 2 else _PIECE
        if grid is not plain:
            settings |= {knob: grid.knobs[knob][-1] for knob in ("arithmetic", "run_width")}
        access = _access(product, int(settings["run_width"]))
    largest = 16 if device.is_cpu else 128 if product.prologues else 256
    sizes = [size for size in map(int, grid.knobs["group_size"]) if size <= largest]
    if not (fitting := [size for size in sizes if {**settings, "group_size": size} in grid]):
        return None if grid is plain else default(product, device.portable())
    group_size, depth_lanes = fitting[-1], 1
    if not device.is_cpu:
        depth_lanes = min(group_size, first_lanes) if access.along_depth else max(group_size // 8, 1)
        if unpacks:  # few lanes waste least on their sums, but a short matrix needs more to fill the device
            line_groups = batch * length // int(settings["lines"])
            while depth_lanes < group_size and line_groups * depth_lanes < _ITEMS_PER_UNIT * device.compute_units:
                depth_lanes *= 2
        # A plain product that is this shallow runs in tiles.
        runs = depth // access.width if access.along_depth else depth
        while depth_lanes > max(runs, fewest_lanes) and (product.prologues or product.gate):
            depth_lanes //= 2
    # A split costs a second launch, which only a long wait for few groups makes up for.
    extent = group_size // depth_lanes * (int(settings.get("lines", 1)) if access.along_depth else access.width)
    splits = batch * ceil_div(length, extent) < device.compute_units and depth > 256 * depth_lanes
    return settings | {"group_size": group_size, "depth_lanes": depth_lanes, "groups_per_unit": 2 * splits}


def _lines_and_lanes(product: Contraction, is_paired: bool, device: DeviceInfo) -> tuple[int, int]:
    """For a matrix that is unpacked: the most lines of a work-item, and the lanes along the depth of a long matrix."""
    product = product.for_tiles()
    matrix, _, count = _sides(product)
    if not is_paired:
        return (_MOST_LINES // 2, 32) if product.prologues[matrix].bits > 4 else (_MOST_LINES, 16)
    # Where scales lie by groups, each lane along the depth reads a cache line of its own, which more lines share.
    views, along = product.views_of(matrix), product.factor_axes(matrix)[1]
    lead = product.prologues[matrix].leading_view(matrix)
    if not any(axis.size > 1 and axis.stride(view) > _LONGEST_RUN for axis in along for view in views if view != lead):
        return _MOST_LINES, 32
    is_long = math.prod(product.sizes[:3]) // count >= _ITEMS_PER_UNIT * device.compute_units
    return 2 * _MOST_LINES if is_long else _MOST_LINES, 16


def _access(product: Contraction, longest_run: int) -> Access:
    product = product.for_tiles()
    matrix = _sides(product)[0]
    limit = longest_run if matrix in product.prologues else min(ALIGNMENT // product.dtype.itemsize, _PIECE)
    return Access.of(product, matrix, limit)


def borrowed(product: Contraction, settings: Settings, device: DeviceInfo) -> Settings | None:
    """A winner of another shape, or of another format with as many bits, if it may take the default's place.

    Pairs need their lines to share the vectors' loads. A run that is cut short wastes most of some formats' loads, more
    lanes spend their time on adding up, and a split costs a launch that the winner may never have made.
    """
    if device.is_cpu or not (usual := default(product, device)):
        return settings
    if _sides(product.for_tiles())[0] in product.prologues and (
        (
            uses_matrix_units(usual)
            and not (uses_matrix_units(settings) and int(settings["lines"]) >= int(usual["lines"]))
        )
        or settings["run_width"] != usual["run_width"]
        or int(settings["depth_lanes"]) > 2 * int(usual["depth_lanes"])
    ):
        return None
    return settings if usual["groups_per_unit"] else {**settings, "groups_per_unit": 0}


def _in_flight(product: Contraction, settings: Settings, device: DeviceInfo) -> int:
    return 1 if device.is_cpu and product.prologues else max(_LOADS_IN_FLIGHT // int(settings.get("lines", 1)), 1)


def _widths(product: Contraction, settings: Settings) -> tuple[int, int]:
    """Of a run of the matrix, along its outer index and along the depth."""
    access = _access(product, int(settings.get("run_width", _PIECE)))
    return (1, int(access.width)) if access.along_depth else (int(access.width), 1)


def _tile(product: Contraction, settings: Settings, device: DeviceInfo) -> tiles.Tile:
    turned = product.for_tiles()
    (matrix, vector, count), (outer_width, depth_width) = _sides(turned), _widths(product, settings)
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
    (matrix, vector, count), access = _sides(product), _access(product, int(settings.get("run_width", _PIECE)))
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
        vector_width = run_width(product.factor_axes(vector)[1], min(depth_width, _PIECE))
        paired = pairs.Pairs.of(factor.reader, product.dtype) if factor.reader and uses_matrix_units(settings) else None
        return {
            "matrix": factor,
            "pairs": paired,
            "has_tail": bool(paired and product.sizes[3] % (int(settings["depth_lanes"]) * depth_width)),
            "vector": Factor.named(kernel, product, vector, True, (1, vector_width)),
            "gate": {name: (other, product.operands[name].dtype) for name, other in product.gate.items()},
            "count": count,
            "lines": lines,
            "sharing": sharing,
            "sharing_strides": strides,
            # Sums that are kept apart along a run fill a CPU's vector registers. On a GPU, several lines do as well.
            "ways": min(depth_width, _PIECE) if device.is_cpu or not product.prologues else 1,
            "side": "row" if matrix == product.row_factor else "column",
            "depth_lanes": int(settings["depth_lanes"]),
            "in_flight": _in_flight(product, settings, device),
            "multiply_add": results.multiply_add,
            **(paired.context(device) if paired else sub_groups.context(settings, device, [product.accumulator])),
        }

    return tiles.plan("matrix_vector", product, _tile(product, settings, device), 1, device, context_of)
