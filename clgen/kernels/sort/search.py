"""Binary search in sorted rows."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from clgen.errors import ProblemError
from clgen.ir import dtypes
from clgen.ir.device_info import DeviceInfo
from clgen.ir.expressions.evaluation import widen
from clgen.ir.layout import Array, Operand, axes_of, ceil_div, merge_axes
from clgen.ir.plan import Plan
from clgen.kernels.builder import KernelBuilder
from clgen.kernels.contract import Problem, Sample, ShapeClass
from clgen.kernels.rows import related_shapes
from clgen.kernels.sizing import default_group_size, group_sizes
from clgen.kernels.space import Grid, Settings, Space


@dataclass(frozen=True)
class SearchProblem(Problem):
    """How many elements of a row of `sequence` lie below each value, or with `right` not above it.

    The rows run along the last dimension; the other dimensions broadcast to all but the last of the output's.
    Without `values`, each is its own position along the output's last dimension.
    """

    sequence: Operand
    values: Operand | None
    output: Operand
    right: bool = False

    family = "sort"
    template_folders = ("sort",)

    def __post_init__(self) -> None:
        if not self.sequence.shape or not self.output.shape or self.sequence.dtype.kind == "complex":
            raise ProblemError("a search needs real numbers, and a sequence and an output of at least one dimension")
        if self.output.dtype not in dtypes.INDICES:
            raise ProblemError(f"the output of a search must be int32 or int64, not {self.output.dtype}")
        if self.values and (self.values.dtype, self.values.shape) != (self.sequence.dtype, self.output.shape):
            raise ProblemError("the values of a search must have the sequence's dtype and the output's shape")
        self._rows()

    @property
    def inputs(self) -> tuple[Operand, ...]:
        return (self.sequence, self.values) if self.values else (self.sequence,)

    @property
    def outputs(self) -> tuple[Operand, ...]:
        return (self.output,)

    def describe(self) -> str:
        return f"search {self.output.size} in {self.sequence.shape[-1]}"

    def shape_class(self) -> ShapeClass:
        return ShapeClass("search", (max(self.output.size, 1), max(self.sequence.shape[-1], 1)))

    def space(self, device: DeviceInfo) -> Space:
        return Space(Grid({"group_size": group_sizes(device)}))

    def default(self, device: DeviceInfo) -> Settings:
        return {"group_size": default_group_size(device)}

    def plan(self, settings: Settings, device: DeviceInfo) -> Plan:
        if not self.output.size:
            return Plan()
        group_size = int(settings["group_size"])
        strides = {
            "output": self.output.strides,
            "sequence": (*self._rows().strides[:-1], 0),
            "values": self.values.strides if self.values else (*(0 for _ in self.output.shape[1:]), 1),
        }
        kernel = KernelBuilder("search", device, [*self.inputs, self.output])
        inputs = dict(zip(("sequence", "values"), self.inputs, strict=False))
        kernel.operands(inputs | {"output": self.output}, len(inputs))
        kernel.size("value_count", self.output.size)
        kernel.size("row_length", self.sequence.shape[-1])
        kernel.size("sequence_step", self.sequence.strides[-1])
        kernel.constant("right", self.right, dtypes.int32)
        walk = kernel.walk("value", merge_axes(axes_of(self.output.shape, strides), "output"), generic=True)
        groups = ceil_div(self.output.size, group_size)
        return Plan((kernel.launch("sort/search.mako", groups, group_size, problem=self, walk=walk),))

    def sample(self, generator: np.random.Generator) -> Sample:
        sequence, *values = super().sample(generator).inputs
        return Sample([np.sort(widen(sequence)).astype(sequence.dtype), *values])

    def reference(self, sample: Sample) -> Sequence[Array]:
        rows = np.broadcast_to(widen(sample.inputs[0]), self._rows().shape)
        positions = np.broadcast_to(np.arange(self.output.shape[-1]), self.output.shape)
        values = widen(sample.inputs[1] if self.values else positions.astype(self.sequence.dtype.compute.numpy))
        found = np.empty(self.output.shape, np.int64)
        for row in np.ndindex(self.output.shape[:-1]):
            found[row] = np.searchsorted(rows[row], values[row], "right" if self.right else "left")
        return [found]

    def variations(self) -> Sequence[Problem]:
        relatives = []
        for shape, aligned in related_shapes(self.output.shape, len(self.output.shape) - 1):
            sequence = self.sequence.resized((*shape[-len(self.sequence.shape) : -1], shape[-1] + 6), aligned)
            values = self.values.resized(shape, aligned) if self.values else None
            relatives.append(
                replace(self, sequence=sequence, values=values, output=self.output.resized(shape, aligned))
            )
        return relatives

    def _rows(self) -> Operand:
        return self.sequence.broadcast_to((*self.output.shape[:-1], self.sequence.shape[-1]))
