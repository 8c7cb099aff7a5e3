"""A merge sort. Each stage turns a row's chunks into sorted runs, and keeps as much of each as can reach the output."""

from dataclasses import dataclass

from clgen.ir import dtypes
from clgen.ir.device_info import DeviceInfo
from clgen.ir.layout import ceil_div, next_power_of_two
from clgen.ir.plan import Launch, Plan
from clgen.kernels.sort.rows import FIRST_SCRATCH, Rows
from clgen.kernels.space import Settings

_INSERTED_RUN = 16
_MOST_INSERTED = 128  # up to this many winners, most elements of a long chunk are turned away by one comparison


@dataclass(frozen=True)
class Stage:
    """Rows of `length` entries go in. Each `chunk` of them becomes a sorted run of at most `kept`."""

    kernel: str
    length: int
    chunk: int
    kept: int

    @property
    def runs(self) -> int:
        return ceil_div(self.length, self.chunk)

    @property
    def result_length(self) -> int:
        whole = self.runs - 1
        return whole * self.kept + min(self.kept, self.length - whole * self.chunk)


def plan(rows: Rows, settings: Settings, device: DeviceInfo) -> Plan:
    stages = _stages(rows.length, rows.kept, settings)
    launches = []
    for at, stage in enumerate(stages):
        source = FIRST_SCRATCH + (at - 1) % 2 if at else None
        target = FIRST_SCRATCH + at % 2 if at < len(stages) - 1 else None
        launches.append(_launch(rows, stage, source, target, settings, device))
    row_bytes = (stage.result_length * rows.entries.itemsize for stage in stages[:-1][:2])
    return Plan(tuple(launches), tuple(rows.count * each for each in row_bytes))


def _stages(length: int, wanted: int, settings: Settings) -> list[Stage]:
    """The stages that find the first `wanted` of `length` entries. The last one can write the outputs."""

    def stage(kernel: str, entries: int, chunk: int) -> Stage:
        return Stage(kernel, entries, chunk, min(wanted, chunk))

    if settings["algorithm"] == "insertion":
        chunk = int(settings["chunk"]) if wanted <= _MOST_INSERTED and 4 * wanted <= length else _INSERTED_RUN
        stages = [stage("insertion", length, chunk)]
    else:
        tile = int(settings["tile"])
        stages = [stage("bitonic", length, min(tile, max(next_power_of_two(length), 2)))]
        while stages[-1].runs > 1 and 4 * wanted <= tile:
            remaining = stages[-1].result_length
            stages.append(stage("bitonic", remaining, min(tile, next_power_of_two(remaining))))
    while stages[-1].runs > 1 or stages[-1].kernel == "insertion":
        stages.append(stage("merge", stages[-1].result_length, 2 * stages[-1].kept))
    return stages


def _launch(
    rows: Rows, stage: Stage, source: int | None, target: int | None, settings: Settings, device: DeviceInfo
) -> Launch:
    """`source` and `target` are slots of entries; without them a stage reads the input or writes the outputs."""
    group_size = int(settings["group_size"])
    lines = rows.count * stage.runs
    kernel, context = rows.kernel(stage.kernel, device, source is None, target is None, lines * stage.chunk)
    if source is not None:
        kernel.input("source", source, dtypes.uint64)
    if target is not None:
        kernel.output("target", target, dtypes.uint64)
    sizes = {"line_count": lines, "row_length": stage.length, "result_length": stage.result_length}
    for name, value in {**sizes, "chunk": stage.chunk, "kept": stage.kept}.items():
        kernel.size(name, value)
    groups, pieces = ceil_div(lines, group_size), 1
    if stage.kernel == "bitonic":
        groups = ceil_div(lines * stage.chunk, int(settings["tile"]))
        kernel.constant("chunk_shift", stage.chunk.bit_length() - 1, dtypes.int32)
        kernel.constant("width_shift", next_power_of_two(stage.kept).bit_length() - 1, dtypes.int32)
    elif stage.kernel == "merge":
        kernel.size("piece_length", int(settings["merged_per_thread"]))
        pieces = ceil_div(stage.kept, int(settings["merged_per_thread"]))
        groups = ceil_div(lines * pieces, group_size)
    context |= {"runs": stage.runs, "pieces": pieces, "tile": settings.get("tile")}
    return kernel.launch(f"sort/{stage.kernel}.mako", groups, group_size, **context)
