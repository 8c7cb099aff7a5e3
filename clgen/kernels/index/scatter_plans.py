"""The launches of each scatter algorithm."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Protocol

from clgen.ir.device_info import DeviceInfo
from clgen.ir.dtypes import DType
from clgen.ir.expressions.table import OPERATORS
from clgen.ir.layout import Axis, Operand, ceil_div, count, merge_axes, next_power_of_two, round_up
from clgen.ir.plan import Launch, Plan
from clgen.ir.symbolic import opaque
from clgen.kernels.builder import KernelBuilder
from clgen.kernels.index.indexed import Indexed
from clgen.kernels.sizing import SMALL
from clgen.kernels.space import Settings
from clgen.kernels.views import View

# Each reduction's element operator, whose name is also numpy's.
COMBINERS = {"sum": "add", "mean": "add", "prod": "multiply", "amin": "minimum", "amax": "maximum"}
STEPS_PER_LAUNCH = 2**14
LOCAL_ELEMENTS = 4096  # of a table that is summed in local memory
_LONGEST_UNCHUNKED_RUN = 256
_UPDATES_PER_FLUSH = 8  # in local memory, for each element and each work-item, before they go to the table


class Scatter(Protocol):
    """What is planned from. `ScatterProblem` explains it."""

    @property
    def table(self) -> Operand: ...

    @property
    def indices(self) -> tuple[Operand, ...]: ...

    @property
    def source(self) -> Operand | None: ...

    @property
    def inputs(self) -> tuple[Operand, ...]: ...

    @property
    def scalars(self) -> tuple[DType, ...]: ...

    @property
    def indexed(self) -> Indexed: ...

    @property
    def reduction(self) -> str: ...

    @property
    def flops(self) -> int: ...


class ScatterPlanner:
    """Sorts the axes into three kinds.

    Along `meeting` axes only the indices tell elements of the table apart, so positions may meet; these axes keep
    their order. Along `segments` the table and the indices both move, and along `rows` only the table does.
    """

    def __init__(self, problem: Scatter) -> None:
        self.problem, self.indexed = problem, problem.indexed
        self.axes = self.indexed.axes({"source": problem.source} if problem.source else {})
        self.apart = [axis for axis in self.axes if axis.stride("table")]
        self.meeting = merge_axes(axis for axis in self.axes if not axis.stride("table"))
        self.segments = merge_axes(filter(self.indexed.moves_along, self.apart), "table")
        self.rows = merge_axes((axis for axis in self.apart if not self.indexed.moves_along(axis)), "table")
        only_moves = problem.reduction == "store" and not problem.scalars
        self.dtype = problem.table.dtype.as_bits if only_moves else problem.table.dtype
        self.generic = problem.flops < SMALL

    def plan(self, settings: Settings, device: DeviceInfo) -> Plan:
        group_size, width = int(settings["group_size"]), int(settings["vector_width"])
        if settings["algorithm"] == "sorted":
            return self._sorted(device, group_size, width, int(settings["fan_in"]))
        if settings["algorithm"] == "parallel":
            axes = merge_axes(self.axes, "source" if self.problem.source else None)
            return Plan((self._direct(device, group_size, width if self.problem.reduction == "store" else 1, axes),))
        if settings["algorithm"] == "local":
            return Plan((self._local(device, group_size),))
        axes, steps = merge_axes(self.apart, "table"), count(self.meeting)
        firsts = (turn * STEPS_PER_LAUNCH for turn in range(ceil_div(steps, STEPS_PER_LAUNCH)))
        turns = (slice(first, min(first + STEPS_PER_LAUNCH, steps)) for first in firsts)
        return Plan(tuple(self._direct(device, group_size, width, axes, turn) for turn in turns))

    def _direct(
        self, device: DeviceInfo, group_size: int, width: int, axes: Sequence[Axis], turn: slice | None = None
    ) -> Launch:
        kernel = self._kernel("scatter", device)
        self.indexed.declare(kernel)
        context = self._values(kernel, axes, self.meeting if turn else (), width)
        steps = kernel.walk("step", self.meeting, self.generic) if turn else None
        groups = ceil_div(count(axes) // context["width"], group_size)
        return kernel.launch("index/scatter.mako", groups, group_size, steps=steps, turn=turn, **context)

    def _local(self, device: DeviceInfo, group_size: int) -> Launch:
        kernel, axes = (
            self._kernel("scatter_local", device),
            merge_axes(self.axes, "source" if self.problem.source else None),
        )
        self.indexed.declare(kernel)
        context = self._values(kernel, axes, (), 1)
        share = _UPDATES_PER_FLUSH * round_up(self.problem.table.span, group_size)
        groups = ceil_div(count(axes), share)
        return kernel.launch(
            "index/local_sums.mako", groups, group_size, share=share, capacity=LOCAL_ELEMENTS, **context
        )

    def _sorted(self, device: DeviceInfo, group_size: int, width: int, fan_in: int) -> Plan:
        """An entry is a pair: the offsets of a row in the table and in the source. Entries are sorted by segment."""
        problem, axes = self.problem, [*self.segments, *self.meeting]
        entries, segment = count(axes), count(self.meeting)
        first_scratch = len(problem.inputs) + 1
        current, spare, partials = range(first_scratch, first_scratch + 3)

        kernel = self._kernel("scatter_entries", device)
        offsets = kernel.index_dtype
        self.indexed.declare(kernel)
        kernel.output("entries", current, offsets)
        kernel.size("entry_count", entries)
        walk, groups = kernel.walk("entry", merge_axes(axes), self.generic), ceil_div(entries, group_size)
        launches = [kernel.launch("index/entries.mako", groups, group_size, problem=problem, walk=walk)]

        run = 1
        while run < segment:
            kernel = self._kernel("scatter_merge", device)
            kernel.input("entries", current, offsets)
            kernel.output("merged", spare, offsets)
            kernel.size("entry_count", entries)
            kernel.size("run", run)
            launches.append(kernel.launch("index/merge.mako", groups, group_size, segment=segment, fan_in=fan_in))
            current, spare, run = spare, current, run * fan_in

        # With chunks of about the square root, no work-item takes many more steps than that, however rows repeat.
        chunked = problem.reduction != "store" and segment > _LONGEST_UNCHUNKED_RUN
        chunk = next_power_of_two(opaque(math.isqrt)(segment) // 2)
        scratch = [2 * entries * offsets.itemsize] * 2
        if chunked:
            scratch.append(entries // chunk * count(self.rows) * self.dtype.compute.itemsize)
        for stage, starts in [("chunks", entries // chunk)] * chunked + [("runs", entries)]:
            kernel = self._kernel(f"scatter_{stage}", device)
            kernel.input("entries", current, offsets)
            kernel.size("entry_count", entries)
            if chunked:
                (kernel.output if stage == "chunks" else kernel.input)("partials", partials, self.dtype.compute)
                kernel.size("chunk", chunk)
            context = self._values(kernel, self.rows, axes, width)
            row_vectors = count(self.rows) // context["width"]
            kernel.size("item_count", starts * row_vectors)
            groups = ceil_div(starts * row_vectors, group_size)
            context |= {"chunked": chunked, "row_vectors": row_vectors}
            launches.append(kernel.launch(f"index/{stage}.mako", groups, group_size, **context))
        return Plan(tuple(launches), tuple(scratch))

    def _kernel(self, name: str, device: DeviceInfo) -> KernelBuilder:
        # A merge looks up to 16 runs ahead.
        extents = self.problem.flops, 2 * count([*self.segments, *self.meeting]), 17 * count(self.meeting)
        return KernelBuilder(name, device, [*self.problem.inputs, self.problem.table], *extents)

    def _values(
        self, kernel: KernelBuilder, axes: Sequence[Axis], others: Sequence[Axis], limit: int
    ) -> dict[str, Any]:
        """Declares the source and the table, for work-items that stand for the vectors along `axes`."""
        problem, dtype = self.problem, self.dtype
        *outer, inner = axes
        width = self.indexed.width(inner, limit)
        steps, others = [*outer, inner.in_steps_of(width)], [*outer, *others, *self.indexed.jumps]
        source = None
        if problem.source:
            kernel.input("source", len(problem.indices), dtype)
            source = View.along(kernel, "source", replace(problem.source, dtype=dtype), inner, others, width)
        kernel.output("table", len(problem.inputs), dtype)
        kernel.scalars(problem.scalars)
        kernel.size("vector_count", count(steps))
        return {
            "problem": problem,
            "dtype": dtype,
            "source": source,
            "table": View.along(kernel, "table", replace(problem.table, dtype=dtype), inner, others, width),
            "walk": kernel.walk("element", steps, self.generic),
            "width": width,
            "combiner": COMBINERS.get(problem.reduction),
            "spell": lambda name, *operands: OPERATORS[name].spell(dtype.compute, *operands),
        }
