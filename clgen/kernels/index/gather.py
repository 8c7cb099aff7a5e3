"""Reading a table through index tensors."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from clgen.errors import ProblemError
from clgen.ir.device_info import DeviceInfo
from clgen.ir.dtypes import DType
from clgen.ir.layout import Array, Axis, Operand, ceil_div, count, merge_axes
from clgen.ir.plan import Plan
from clgen.kernels.builder import KernelBuilder
from clgen.kernels.contract import Problem, Sample, ShapeClass, random_values
from clgen.kernels.index.indexed import Indexed
from clgen.kernels.sizing import SMALL, default_group_size, group_sizes, streaming_width
from clgen.kernels.space import Grid, Settings, Space
from clgen.kernels.views import View


@dataclass(frozen=True)
class GatherProblem(Problem):
    """`output[p] = table[indices[0][p], indices[1][p], ..., p]`, with the shapes that `Indexed` describes.

    A call's addresses are the indices', the table's and the output's. An index out of range gives zero, and an
    IndexError that names `operator`. With `wraps`, a negative index counts from the end.
    """

    operator: str
    table: Operand
    indices: tuple[Operand, ...]
    output: Operand
    wraps: bool = False

    family = "index"
    template_folders = ("index",)

    def __post_init__(self) -> None:
        self._indexed.check()
        if self.output.dtype is not self.table.dtype:
            raise ProblemError(f"cannot gather {self.table.dtype} into {self.output.dtype}")

    @property
    def inputs(self) -> tuple[Operand, ...]:
        return (*self.indices, self.table)

    @property
    def outputs(self) -> tuple[Operand, ...]:
        return (self.output,)

    @property
    def main_dtype(self) -> DType:
        return self.table.dtype

    @property
    def bytes(self) -> int:
        return sum(index.bytes for index in self.indices) + min(self.table.bytes, self.output.bytes) + self.output.bytes

    def describe(self) -> str:
        return f"{self.operator} {self._indexed.describe()}"

    def shape_class(self) -> ShapeClass:
        layout = "elements" if self._indexed.width(self._axes()[-1], 4) < 4 else "rows"
        return ShapeClass(f"gather {'small' if self.output.size < SMALL else layout}", (max(self.output.size, 1),))

    def space(self, device: DeviceInfo) -> Space:
        knobs = {"group_size": group_sizes(device), "items_per_thread": (1, 2, 4), "vector_width": (1, 2, 4, 8, 16)}
        return Space(Grid(knobs))

    def default(self, device: DeviceInfo) -> Settings:
        width, items = 1, 1
        if self.output.size >= SMALL:
            limit = streaming_width(device, self.table.dtype)
            width = self._indexed.width(self._axes()[-1], limit)
            items = 1 if device.is_cpu else 2 if width == limit else 4
        return {"group_size": default_group_size(device), "items_per_thread": items, "vector_width": width}

    def plan(self, settings: Settings, device: DeviceInfo) -> Plan:
        if not self.output.size:
            return Plan()
        indexed, bits = self._indexed, self.table.dtype.as_bits
        *outer, inner = self._axes()
        width = indexed.width(inner, int(settings["vector_width"]))
        steps, others = [*outer, inner.in_steps_of(width)], [*outer, *indexed.jumps]
        group_size, items = int(settings["group_size"]), int(settings["items_per_thread"])
        kernel = KernelBuilder("gather", device, [*self.inputs, self.output])
        indexed.declare(kernel)
        kernel.input("table", len(self.indices), bits)
        kernel.output("output", len(self.inputs), bits)
        kernel.size("vector_count", count(steps))
        launch = kernel.launch(
            "index/gather.mako",
            ceil_div(count(steps), group_size * items),
            group_size,
            operator=self.operator,
            indexed=indexed,
            table=View.along(kernel, "table", replace(self.table, dtype=bits), inner, others, width),
            output=View.along(kernel, "output", replace(self.output, dtype=bits), inner, others, width),
            walk=kernel.walk("element", steps, generic=self.output.size < SMALL),
            width=width,
            items=items,
        )
        return Plan((launch,))

    def sample(self, generator: np.random.Generator) -> Sample:
        table = random_values(self.table.dtype, self.table.shape, generator)
        return Sample([*self._indexed.random_indices(generator), table])

    def reference(self, sample: Sample) -> Sequence[Array]:
        *indices, table = sample.inputs
        return [table[self._indexed.coordinates(indices)]]

    def variations(self) -> Sequence[Problem]:
        return [
            replace(self, table=indexed.table, indices=indexed.indices, output=fit(self.output))
            for indexed, fit in self._indexed.relatives()
        ]

    @property
    def _indexed(self) -> Indexed:
        return Indexed(self.table, self.indices, self.output.shape, self.wraps)

    def _axes(self) -> list[Axis]:
        return merge_axes(self._indexed.axes({"output": self.output}), order_by="output")
