"""The variant of reductions, norms and matrix-vector products in which neighbours swap values through registers.

A sub-group (warp, wavefront) needs neither local memory nor a barrier for that. Only the tuner chooses the variant.
"""

from collections.abc import Iterable
from typing import Any

from clgen import rendering
from clgen.ir.device_info import DeviceInfo
from clgen.ir.dtypes import DType
from clgen.kernels.space import Grid, Settings

# By `DeviceInfo.sub_groups`. An AMD wavefront of 64 serves as two.
LANES = {"nvidia": 32, "amd": 32, "intel": 16}


def with_variants(grids: Iterable[Grid], device: DeviceInfo, *algorithms: str) -> list[Grid]:
    """The grids, and for those of these algorithms a twin with one more knob."""
    grids = list(grids)
    if not device.sub_groups:
        return grids

    def twin(grid: Grid) -> Grid:
        sizes = tuple(size for size in grid.knobs["group_size"] if int(size) >= LANES[device.sub_groups])
        return grid.with_knobs(group_size=sizes, exchange=("sub_group",))

    return grids + [twin(grid) for grid in grids if set(grid.knobs["algorithm"]) & set(algorithms)]


def uses_sub_groups(settings: Settings) -> bool:
    return "exchange" in settings


def context(settings: Settings, device: DeviceInfo, dtypes: Iterable[DType]) -> dict[str, Any]:
    """For a template: `sub_group` is the number of lanes, or 1, and `clgen_swap_<C type>(value, bits)` is defined."""
    if not uses_sub_groups(settings):
        return {"sub_group": 1}
    sizes = {dtype.c_type: dtype.compute.itemsize for dtype in dtypes}
    preamble = rendering.render("sub_groups.mako", vendor=device.sub_groups, sizes=sizes)
    return {"sub_group": LANES[device.sub_groups], "preamble": preamble}
