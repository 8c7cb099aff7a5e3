"""Reducing bags of a table's rows, without ever storing the rows that were looked up."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from clgen.errors import ProblemError
from clgen.ir import dtypes
from clgen.ir.device_info import DeviceInfo
from clgen.ir.dtypes import DType
from clgen.ir.expressions.evaluation import widen
from clgen.ir.layout import Array, Axis, Operand, ceil_div, dividing_width
from clgen.ir.plan import Plan
from clgen.kernels.builder import KernelBuilder
from clgen.kernels.contract import Problem, Sample, ShapeClass, random_values
from clgen.kernels.sizing import default_group_size, group_sizes
from clgen.kernels.space import Grid, Settings, Space
from clgen.kernels.views import View

MODES = ("sum", "mean", "max")


@dataclass(frozen=True)
class BagProblem(Problem):
    """Bag `b` holds the rows `table[indices[offsets[b]:offsets[b + 1]]]`, but for row `skipped`. An empty one gives 0.

    The inputs are the table and the dense `indices`, `offsets` and, if `weighted`, a weight for each index.
    The dense outputs are `result`; `owners`, the bag of each index or -1; `sizes`, the number of rows for each offset;
    and for "max" the `winners`, which are rows or -1. A bad index or offset raises an IndexError.
    """

    table: Operand
    index_dtype: DType
    index_count: int
    offset_count: int
    mode: str = "sum"
    weighted: bool = False
    has_last_offset: bool = False  # which only ends the last bag
    skipped: int = -1

    family = "ragged"
    template_folders = ("ragged",)

    def __post_init__(self) -> None:
        if self.table.dtype.kind != "float" or len(self.table.shape) != 2 or self.index_dtype not in dtypes.INDICES:
            raise ProblemError("bags need a matrix of floats, and indices of int32 or int64")
        if self.mode not in MODES or (self.weighted and self.mode != "sum"):
            raise ProblemError(f"the mode must be one of {', '.join(MODES)}, and sum with weights, not {self.mode!r}")
        if min(self.index_count, self.bag_count) < 0:
            raise ProblemError(f"cannot put {self.index_count} indices into {self.bag_count} bags")

    @property
    def bag_count(self) -> int:
        return self.offset_count - self.has_last_offset

    @property
    def inputs(self) -> tuple[Operand, ...]:
        indices, offsets = (self._vector(size) for size in (self.index_count, self.offset_count))
        return (self.table, indices, offsets, replace(indices, dtype=self.table.dtype))[: 3 + self.weighted]

    @property
    def outputs(self) -> tuple[Operand, ...]:
        result = Operand.dense(self.table.dtype, (self.bag_count, self.table.shape[1]))
        winners = (replace(result, dtype=self.index_dtype),) if self.mode == "max" else ()
        return result, self._vector(self.index_count), self._vector(self.offset_count), *winners

    @property
    def flops(self) -> int:
        return self.index_count * self.table.shape[1]

    @property
    def bytes(self) -> int:
        looked_up = min(self.flops * self.table.dtype.itemsize, self.table.bytes)
        return looked_up + sum(operand.bytes for operand in (*self.inputs[1:], *self.outputs))

    def describe(self) -> str:
        return f"{self.mode} of {self.index_count} rows of {self.table.shape[1]} in {self.bag_count} bags"

    def shape_class(self) -> ShapeClass:
        return ShapeClass(f"bag {self.mode}", (self.bag_count or 1, self.index_count or 1, self.table.shape[1] or 1))

    def space(self, device: DeviceInfo) -> Space:
        return Space(Grid({"group_size": group_sizes(device), "columns_per_item": (1, 2, 4, 8, 16)}))

    def default(self, device: DeviceInfo) -> Settings:
        return {"group_size": default_group_size(device), "columns_per_item": 8 if device.is_cpu else 2}

    def plan(self, settings: Settings, device: DeviceInfo) -> Plan:
        (row_stride, column_stride), columns = self.table.strides, self.table.shape[1]
        width, group_size = dividing_width(int(settings["columns_per_item"]), columns or 1), int(settings["group_size"])
        runs = max(columns // width, 1)
        items = max(self.offset_count * runs, self.index_count)
        if not items:
            return Plan()
        kernel = KernelBuilder("bags", device, self.inputs + self.outputs, items)
        inputs = dict(zip(("table", "indices", "offsets", "weights"), self.inputs, strict=False))
        outputs = dict(zip(("result", "owners", "sizes", "winners"), self.outputs, strict=False))
        kernel.operands(inputs | outputs, len(inputs))
        along, rows = Axis(columns, {"table": column_stride}), Axis(2, {"table": row_stride})
        table = View.along(kernel, "table", self.table, along, [rows], width)
        groups = ceil_div(items, group_size)
        launch = kernel.launch(
            "ragged/bags.mako", groups, group_size, problem=self, table=table, width=width, runs=runs
        )
        return Plan((launch,))

    def sample(self, generator: np.random.Generator) -> Sample:
        table = random_values(self.table.dtype, self.table.shape, generator)
        indices = generator.integers(0, self.table.shape[0], self.index_count)
        offsets = np.sort(generator.integers(0, self.index_count + 1, self.offset_count))
        offsets[:1] = 0
        return Sample([table, indices, offsets, generator.uniform(0.5, 2, self.index_count)][: len(self.inputs)])

    def reference(self, sample: Sample) -> Sequence[Array]:
        table, indices, offsets = widen(sample.inputs[0]), *sample.inputs[1:3]
        weights = widen(sample.inputs[3]) if self.weighted else np.ones(self.index_count)
        result, winners = np.zeros(self.outputs[0].shape), np.full(self.outputs[0].shape, -1)
        owners, sizes = np.full(self.index_count, -1), np.zeros(self.offset_count, int)
        for bag, places in enumerate(np.split(np.arange(self.index_count), offsets[1:])[: self.bag_count]):
            owners[places] = bag
            kept = places[indices[places] != self.skipped]
            rows, sizes[bag] = table[indices[kept]] * weights[kept, None], len(kept)
            if len(kept):
                result[bag], winners[bag] = getattr(rows, self.mode)(0), indices[kept][rows.argmax(0)]
        return [result, owners, sizes, winners][: len(self.outputs)]

    def variations(self) -> Sequence[Problem]:
        return [
            replace(self, table=self.table.resized((7, columns), aligned), index_count=indices, offset_count=offsets)
            for columns, aligned, indices, offsets in ((48, True, 301, 19), (5, False, 3, 11))
        ]

    def _vector(self, size: int) -> Operand:
        return Operand(self.index_dtype, (size,), (1,), aligned=False)
