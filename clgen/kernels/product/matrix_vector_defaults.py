"""The settings that a matrix times a few vectors gets when it has no winner of its own."""

import math

from clgen.ir.device_info import DeviceInfo
from clgen.ir.layout import ceil_div
from clgen.kernels.matrix_units import uses_matrix_units
from clgen.kernels.product.contraction import Contraction
from clgen.kernels.product.matrix_vector import LONGEST_RUN, MOST_LINES, access_of, grids, serves, sides
from clgen.kernels.product.reader import PIECE
from clgen.kernels.space import Settings

_ITEMS_PER_UNIT = 384  # that keep a GPU's compute unit busy with unpacking


def default(product: Contraction, device: DeviceInfo) -> Settings | None:
    """None where the tiled product is the better guess. On a CPU, small products share its one build."""
    batch, rows, columns, depth = product.sizes
    is_small = depth < 64 or (device.is_cpu and rows * columns * depth < 2**18)
    if not serves(product) or (is_small and not product.prologues and not product.gate):
        return None
    plain, *others = grids(product, device)
    matrix, _, count = sides(product.for_tiles())
    # More than two vectors are limited by their own loads, which the shorter runs of single weights make cheaper.
    grid = next((each for each in others if "arithmetic" in each.knobs and count <= 2), plain)
    fewest_lanes = int(grid.knobs["depth_lanes"][0])
    length, access = rows * columns // count, access_of(product, LONGEST_RUN)
    unpacks = matrix in product.prologues and access.along_depth
    settings: dict[str, int | str] = {"algorithm": "matrix_vector", "depth_lanes": fewest_lanes, "groups_per_unit": 0}
    most_lines, first_lanes = _lines_and_lanes(product, grid is not plain, device) if unpacks else (MOST_LINES, 32)
    if product.prologues:
        # Lines share the loads of the vectors, but leave fewer work-groups. Intel's GPUs have few registers.
        # A CPU's compiler finds the vectors in a single line more surely.
        room = 1 if device.is_cpu else 2 if device.vendor == "intel" else 8
        runs_held = min(room // count, 8 if device.vendor == "nvidia" else MOST_LINES)  # RDNA 3 spills with 8
        most = min(runs_held // (1 + bool(product.gate)), most_lines)
        fewest, *more = map(int, grid.knobs["lines"])
        filling = (2 if unpacks else 8) * device.compute_units
        settings["lines"] = max([fewest, *(each for each in more if each <= most and batch * length >= each * filling)])
        settings["run_width"] = grid.knobs["run_width"][-1] if access.along_depth and count <= 2 else PIECE
        if grid is not plain:
            settings |= {knob: grid.knobs[knob][-1] for knob in ("arithmetic", "run_width")}
        access = access_of(product, int(settings["run_width"]))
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
    matrix, _, count = sides(product)
    if not is_paired:
        return (MOST_LINES // 2, 32) if product.prologues[matrix].bits > 4 else (MOST_LINES, 16)
    # Where scales lie by groups, each lane along the depth reads a cache line of its own, which more lines share.
    views, along = product.views_of(matrix), product.factor_axes(matrix)[1]
    lead = product.prologues[matrix].leading_view(matrix)
    if not any(axis.size > 1 and axis.stride(view) > LONGEST_RUN for axis in along for view in views if view != lead):
        return MOST_LINES, 32
    is_long = math.prod(product.sizes[:3]) // count >= _ITEMS_PER_UNIT * device.compute_units
    return 2 * MOST_LINES if is_long else MOST_LINES, 16


def borrowed(product: Contraction, settings: Settings, device: DeviceInfo) -> Settings | None:
    """A winner of another shape, or of another format with as many bits, if it may take the default's place.

    Pairs need their lines to share the vectors' loads. A run that is cut short wastes most of some formats' loads, more
    lanes spend their time on adding up, and a split costs a launch that the winner may never have made.
    """
    if device.is_cpu or not (usual := default(product, device)):
        return settings
    if product.prologues and "lines" not in settings:  # it unpacks the matrix first, and says nothing of these knobs
        return None
    if sides(product.for_tiles())[0] in product.prologues and (
        (
            uses_matrix_units(usual)
            and not (uses_matrix_units(settings) and int(settings["lines"]) >= int(usual["lines"]))
        )
        or settings["run_width"] != usual["run_width"]
        or int(settings["depth_lanes"]) > 2 * int(usual["depth_lanes"])
    ):
        return None
    return settings if usual["groups_per_unit"] else {**settings, "groups_per_unit": 0}
