"""A grouped product with a few rows in each segment, as when a mixture of experts generates token by token."""

from typing import Any

from clgen.ir.device_info import DeviceInfo
from clgen.ir.plan import Plan
from clgen.kernels.builder import KernelBuilder
from clgen.kernels.product import launching, tiles
from clgen.kernels.product.contraction import Contraction
from clgen.kernels.product.matrix_vector import GROUPS_PER_UNIT, LOADS_IN_FLIGHT, lane_knobs, matrix_access
from clgen.kernels.product.segments import Segmented
from clgen.kernels.sizing import WARP, group_size_up_to
from clgen.kernels.space import Grid, Settings
from clgen.kernels.views import View

ALGORITHM = "segment_vectors"


def grid(product: Segmented, device: DeviceInfo) -> Grid:
    access = matrix_access(product, "right")
    row_bytes = (1 if access.along_depth else access.width) * product.accumulator.itemsize

    def fits(settings: Settings) -> bool:
        """Each work-item passes all its sums through local memory."""
        group_size = int(settings["group_size"])
        local_bytes = group_size * int(settings["rows"]) * row_bytes
        return int(settings["depth_lanes"]) <= group_size and local_bytes <= device.local_memory

    knobs: dict[str, tuple[int | str, ...]] = {
        "algorithm": (ALGORITHM,),
        **lane_knobs(device),
        "rows": (1, 2, 4, 8),  # of a segment, that share one reading of its matrix
        "groups_per_unit": GROUPS_PER_UNIT,
    }
    return Grid(knobs, fits)


def default(product: Segmented, device: DeviceInfo) -> Settings:
    along_depth, allowed = matrix_access(product, "right").along_depth, grid(product, device)

    def settings(group_size: int, rows: int) -> Settings:
        lanes = 1 if device.is_cpu else min(group_size, WARP) if along_depth else max(group_size // 8, 1)
        knobs = {"group_size": group_size, "depth_lanes": lanes, "rows": rows, "groups_per_unit": 0}
        return {"algorithm": ALGORITHM, **knobs}

    group_size = group_size_up_to(device, 16 if device.is_cpu else 256 if along_depth else 128)
    # Read along the columns, each row takes a GPU a vector of sums, in registers and in local memory.
    choices = (8, 4, 2, 1) if along_depth or device.is_cpu else (4, 2, 1)
    return next(each for rows in choices if (each := settings(group_size, rows)) in allowed)


def plan(product: Segmented, settings: Settings, device: DeviceInfo) -> Plan:
    access, left = matrix_access(product, "right"), product.operands["left"]
    group_size, depth_lanes, most = (int(settings[knob]) for knob in ("group_size", "depth_lanes", "rows"))
    outer_width, depth_width = access.widths
    sides = most, group_size // depth_lanes * outer_width, depth_lanes * depth_width * LOADS_IN_FLIGHT
    (rows,), (columns,), (depth,) = product.rows, product.columns, product.depth

    def context_of(kernel: KernelBuilder, product: Contraction) -> dict[str, Any]:
        strides = {"row": rows.stride("left"), "row_depth": depth.stride("left")}
        strides |= {"column": columns.stride("right"), "depth": depth.stride("right")}
        return {
            "most": most,
            "stored": left.dtype,
            "access": access,
            "steps": {name: 1 if step == 1 else kernel.size(f"{name}_step", step) for name, step in strides.items()},
            "row_view": View.along(kernel, "left", left, depth, [rows], depth_width),
            # A CPU adds whole vectors. A GPU has better uses for its registers.
            "sum_width": access.width if device.is_cpu else outer_width,
            "depth_lanes": depth_lanes,
            "in_flight": LOADS_IN_FLIGHT,
        }

    tile = tiles.Tile(*sides, group_size, int(settings["groups_per_unit"]))
    return launching.plan(ALGORITHM, product, tile, 1, device, context_of)
