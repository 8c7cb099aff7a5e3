"""The settings that a matrix times a few vectors gets when it has no winner of its own."""

import math
from collections.abc import Iterator

from clgen.ir.device_info import DeviceInfo
from clgen.ir.layout import ceil_div
from clgen.kernels.matrix_units import uses_matrix_units
from clgen.kernels.product import pairs
from clgen.kernels.product.contraction import Contraction
from clgen.kernels.product.matrix_vector import LONGEST_RUN, MOST_LINES, access_of, grids, has_lines, serves, sides
from clgen.kernels.product.reader import PIECE
from clgen.kernels.product.staged_vectors import STAGED, is_staged
from clgen.kernels.space import Settings, Space

_ITEMS_PER_UNIT = 384  # that keep a GPU's compute unit busy with unpacking
_SHARING_A_STAGE = 4  # work-items that must read each of its runs, to make up for the barriers


def default(product: Contraction, device: DeviceInfo) -> Settings | None:
    """None where the tiled product is the better guess. On a CPU, small products share its one build."""
    batch, rows, columns, depth = product.sizes
    is_small = depth < 64 or (device.is_cpu and rows * columns * depth < 2**18)
    if not serves(product) or (is_small and not product.prologues and not product.gate):
        return None
    plain, *others = grids(product, device)
    variants = Space(*others)
    for by_bytes in _by_bytes(product, device):
        if by_bytes in variants:
            return by_bytes
    matrix, _, count = sides(product.for_tiles())
    grid = next((each for each in others if "arithmetic" in each.knobs), plain)
    fewest_lanes = int(grid.knobs["depth_lanes"][0])
    length, in_lines = rows * columns // count, has_lines(product, device)
    access = access_of(product, LONGEST_RUN if in_lines else PIECE)
    unpacks = matrix in product.prologues and access.along_depth
    shares_widely = unpacks and _is_like_those_timed(product, device)
    settings: dict[str, int | str] = {"algorithm": "matrix_vector", "depth_lanes": fewest_lanes, "groups_per_unit": 0}
    most_lines, first_lanes = _lines_and_lanes(product, grid is not plain, device) if unpacks else (MOST_LINES, 32)
    if in_lines:
        # Lines share the loads of the vectors, but leave fewer work-groups. Intel's GPUs have few registers.
        # A CPU's compiler finds the vectors in a single line more surely.
        room = 1 if device.is_cpu else 2 if device.vendor == "intel" else 8
        runs_held = min(room // count, 8 if device.vendor == "nvidia" else MOST_LINES)  # RDNA 3 spills with 8
        runs_held = max(runs_held, MOST_LINES * shares_widely)
        most = min(runs_held // (1 + bool(product.gate)), most_lines)
        fewest, *more = map(int, grid.knobs["lines"])
        filling = (2 if unpacks else 8) * device.compute_units
        settings["lines"] = max([fewest, *(each for each in more if each <= most and batch * length >= each * filling)])
        has_long_runs = access.along_depth and (count <= 2 or shares_widely)
        settings["run_width"] = grid.knobs["run_width"][-1] if has_long_runs else PIECE
        if grid is not plain:
            settings |= {knob: grid.knobs[knob][-1] for knob in ("arithmetic", "run_width")}
        access = access_of(product, int(settings["run_width"]))
    largest = 16 if device.is_cpu else 128 if in_lines else 256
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
        while depth_lanes > max(runs, fewest_lanes) and (in_lines or product.gate):
            depth_lanes //= 2
    # A split costs a second launch, which only a long wait for few groups makes up for.
    extent = group_size // depth_lanes * (int(settings.get("lines", 1)) if access.along_depth else access.width)
    splits = batch * ceil_div(length, extent) < device.compute_units and depth > 256 * depth_lanes
    settings |= {"group_size": group_size, "depth_lanes": depth_lanes, "groups_per_unit": 2 * splits}
    is_staged_well = shares_widely and group_size >= _SHARING_A_STAGE * depth_lanes and _has_costly_vectors(product)
    return settings | STAGED if is_staged_well and settings | STAGED in variants else settings


def _is_like_those_timed(product: Contraction, device: DeviceInfo) -> bool:
    """Tables of bytes, stages, and long runs for many vectors are defaults only in 16 bits on cards with pairs."""
    return pairs.are_multiplied_by(device, product.dtype)


def _has_costly_vectors(product: Contraction) -> bool:
    """Whether they are several, have a prologue, or are gathered because the matrix has its own order of the depth."""
    product = product.for_tiles()
    matrix, vector, count = sides(product)
    return count > 1 or vector in product.prologues or not pairs.lies_in_order(product, matrix)


def _by_bytes(product: Contraction, device: DeviceInfo) -> Iterator[Settings]:
    """Each group fills a table of its own, which pays if it has many weights, and if the groups fill the device.

    So large groups come first, and few lanes along the depth, while they leave three groups for two compute units.
    """
    count = sides(product.for_tiles())[2]
    if count > 2 or not _is_like_those_timed(product, device):
        return
    lines = MOST_LINES // 2 if count > 1 or product.gate else MOST_LINES
    line_groups = math.prod(product.sizes[:3]) // count // lines
    for group_size in 512, 256:
        filling = group_size * device.compute_units
        depth_lanes = next((lanes for lanes in (8, 16) if 2 * lanes * line_groups >= 3 * filling), 32)
        if not _is_worth_a_table(product, depth_lanes) or depth_lanes * line_groups < filling:
            return
        knobs = {"group_size": group_size, "depth_lanes": depth_lanes, "lines": lines, "run_width": LONGEST_RUN}
        yield {"algorithm": "matrix_vector", "lookup": "bytes", "groups_per_unit": 0, **knobs, **STAGED}


def _is_worth_a_table(product: Contraction, depth_lanes: int) -> bool:
    return product.sizes[3] >= 2 * depth_lanes * LONGEST_RUN


def _lines_and_lanes(product: Contraction, is_paired: bool, device: DeviceInfo) -> tuple[int, int]:
    """For a matrix that is unpacked: the most lines of a work-item, and the lanes along the depth of a long matrix."""
    product = product.for_tiles()
    matrix, vector, count = sides(product)
    if _is_like_those_timed(product, device) and (count > 2 or (product.gate and vector in product.prologues)):
        return MOST_LINES // (1 + bool(product.gate)), 16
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
    The lanes of a short matrix fill the device, and those of pairs suit the way in which the scales lie. Whether a
    stage pays depends on the format.
    """
    if device.is_cpu or not (usual := default(product, device)):
        return settings
    if "lines" in usual and "lines" not in settings:  # it is for a plain matrix, and says nothing of these knobs
        return None
    matrix, _, count = sides(product.for_tiles())
    if matrix in product.prologues:
        lanes, lines = int(usual["depth_lanes"]), int(usual["lines"])
        own_lanes, own_lines = int(settings["depth_lanes"]), int(settings["lines"])
        items = math.prod(product.sizes[:3]) // count // own_lines * own_lanes
        keeps_pairs = uses_matrix_units(settings) and own_lines >= lines and own_lanes == lanes
        if (
            (uses_matrix_units(usual) and not keeps_pairs)
            or ("lookup" in usual and "lookup" not in settings)
            or (_is_like_those_timed(product, device) and is_staged(settings) != is_staged(usual))
            or ("lookup" in settings and not _is_worth_a_table(product, own_lanes))
            or settings["run_width"] != usual["run_width"]
            or own_lanes > 2 * lanes
            or (own_lanes * lines < lanes * own_lines and items < _ITEMS_PER_UNIT * device.compute_units)
        ):
            return None
    return settings if usual["groups_per_unit"] else {**settings, "groups_per_unit": 0}
