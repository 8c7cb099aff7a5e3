"""A radix sort, from the keys' lowest byte to their highest. A byte that a whole row shares moves nothing."""

from clgen.ir import dtypes
from clgen.ir.device_info import DeviceInfo
from clgen.ir.layout import ceil_div, round_up
from clgen.ir.plan import Launch, Plan
from clgen.kernels.builder import KernelBuilder
from clgen.kernels.sizing import cooperating_group_sizes, group_size_up_to
from clgen.kernels.sort.rows import FIRST_SCRATCH, Rows
from clgen.kernels.space import Grid, Settings

LONGEST_ROW = 2**31 - 1  # which counters of 32 bits serve
_DIGITS = 256
_ITEMS = (3, 5, 7, 11, 15)  # odd, so that the work-items' runs start in different banks
_COUNTS, _TOTALS, _SIDES, _FIRST_SIDE = range(FIRST_SCRATCH, FIRST_SCRATCH + 4)


def grid(rows: Rows, device: DeviceInfo) -> Grid:
    def allows(settings: Settings) -> bool:
        group_size, items = int(settings["group_size"]), int(settings["items_per_thread"])
        local_bytes = 4 * _DIGITS + group_size * (items * rows.entries.itemsize + 2 * 18 + 5) + 64
        return local_bytes <= device.local_memory and (group_size > 1 or items == _ITEMS[0])

    # The counters of many short rows would outweigh them, and the best few need no whole sort.
    is_small = rows.count <= 16 and rows.kept == rows.length
    is_possible = rows.length <= LONGEST_ROW and (rows.kept >= _DIGITS or is_small)
    knobs = {"group_size": cooperating_group_sizes(device), "items_per_thread": _ITEMS}
    return Grid({"algorithm": ("radix",) * is_possible, **knobs, "chunk": (4096, 16384, 65536, 262144)}, allows)


def default(rows: Rows, device: DeviceInfo) -> Settings | None:
    """None where merging should be as fast: it takes a pass for each doubling of the length."""
    itemsize = rows.entries.stored.itemsize
    if device.favours_serial_work:
        shortest, settings = 256 * itemsize, {"group_size": 1, "items_per_thread": _ITEMS[0], "chunk": 65536}
    else:
        items = 5 if rows.entries.is_wide else 7
        shortest = 2 ** (15 + itemsize)
        settings = {"group_size": group_size_up_to(device, 256), "items_per_thread": items, "chunk": 16384}
    chosen: Settings = {"algorithm": "radix", **settings}
    return chosen if rows.kept >= shortest and chosen in grid(rows, device) else None


def plan(rows: Rows, settings: Settings, device: DeviceInfo) -> Plan:
    group_size, items = int(settings["group_size"]), int(settings["items_per_thread"])
    chunk = round_up(int(settings["chunk"]), group_size * items)
    runs, passes = ceil_div(rows.length, chunk), rows.entries.stored.itemsize
    counters = rows.count * _DIGITS * runs

    def over_chunks(name: str, byte: int) -> Launch:
        scatters = name == "scatter"
        is_first, is_last = byte == 0, scatters and byte == passes - 1
        kernel, context = rows.kernel(f"radix_{name}", device, is_first, is_last, rows.count * runs * chunk, counters)
        kernel.output("counts", _COUNTS, dtypes.int32)
        kernel.input("totals", _TOTALS, dtypes.int32)
        kernel.output("sides", _SIDES, dtypes.int32)
        if passes > 1:
            kernel.output("first_side", _FIRST_SIDE, dtypes.uint64)
            kernel.output("second_side", _FIRST_SIDE + (passes > 2), dtypes.uint64)
        kernel.constant("byte", byte, dtypes.int32)
        for size, value in {"row_length": rows.length, "chunk": chunk, "kept": rows.kept}.items():
            kernel.size(size, value)
        context |= {"runs": runs, "items": items}
        return kernel.launch(f"sort/radix_{name}.mako", rows.count * runs, group_size, **context)

    offsets = _offsets(rows.count * _DIGITS, runs, device)
    launches = [
        it for byte in range(passes) for it in (over_chunks("count", byte), offsets, over_chunks("scatter", byte))
    ]
    sides = [rows.count * rows.length * rows.entries.itemsize] * min(passes - 1, 2)
    return Plan(tuple(launches), (4 * counters, 4 * rows.count * _DIGITS, 4 * rows.count * 8, *sides))


def _offsets(lines: int, runs: int, device: DeviceInfo) -> Launch:
    """A short line takes a work-item, and a long one a group."""
    kernel = KernelBuilder("sort_radix_offsets", device, [], lines * runs)
    kernel.output("counts", _COUNTS, dtypes.int32)
    kernel.output("totals", _TOTALS, dtypes.int32)
    kernel.size("runs", runs)
    kernel.size("line_count", lines)
    is_short, group_size = bool(device.favours_serial_work or runs <= 8), group_size_up_to(device, 64)
    groups = ceil_div(lines, group_size) if is_short else lines
    return kernel.launch("sort/radix_offsets.mako", groups, group_size, is_short=is_short)
