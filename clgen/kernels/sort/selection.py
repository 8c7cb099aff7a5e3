"""Radix selection: one element of each row by its place in the sorted order, without sorting."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from clgen.errors import ProblemError
from clgen.ir import dtypes
from clgen.ir.device_info import DeviceInfo
from clgen.ir.layout import Array, Operand
from clgen.ir.plan import Plan
from clgen.kernels.builder import KernelBuilder
from clgen.kernels.contract import Problem, Sample, ShapeClass
from clgen.kernels.rows import check_dimension, related_shapes, row_axes, with_length
from clgen.kernels.sizing import cooperating_group_sizes, group_size_up_to
from clgen.kernels.sort.entries import Entries
from clgen.kernels.sort.problem import stable_order
from clgen.kernels.sort.radix import LONGEST_ROW
from clgen.kernels.sort.rows import declare_input
from clgen.kernels.space import Grid, Settings, Space


@dataclass(frozen=True)
class SelectionProblem(Problem):
    """What `SortProblem` would put in each row's place `ranks`. All but the input have length 1 along `dimension`."""

    input: Operand
    ranks: Operand
    values: Operand
    indices: Operand
    dimension: int

    family = "sort"
    template_folders = ("sort",)

    def __post_init__(self) -> None:
        check_dimension(self.input.shape, self.dimension)
        if self.input.dtype.kind == "complex" or not 0 < self._length <= LONGEST_ROW:
            raise ProblemError(f"a selection needs rows of 1 to {LONGEST_ROW:,} real numbers")
        shape = with_length(self.input.shape, self.dimension, 1)
        wanted = [(dtype, shape) for dtype in (dtypes.int64, self.input.dtype, dtypes.int64)]
        if [(each.dtype, each.shape) for each in (self.ranks, *self.outputs)] != wanted:
            raise ProblemError(f"the ranks, values and indices of this selection must be {wanted}")

    @property
    def inputs(self) -> tuple[Operand, ...]:
        return self.input, self.ranks

    @property
    def outputs(self) -> tuple[Operand, ...]:
        return self.values, self.indices

    @property
    def flops(self) -> int:
        return self.input.size * 4 * self.input.dtype.itemsize

    @property
    def roundings(self) -> float:
        return 0

    def describe(self) -> str:
        return f"select in {self.values.size}×{self._length}"

    def shape_class(self) -> ShapeClass:
        return ShapeClass("select", (max(self.values.size, 1), self._length))

    def space(self, device: DeviceInfo) -> Space:
        return Space(Grid({"group_size": cooperating_group_sizes(device)}))

    def default(self, device: DeviceInfo) -> Settings:
        wanted = 256 if self._length > 1024 else 64
        return {"group_size": 1 if device.favours_serial_work else group_size_up_to(device, wanted)}

    def plan(self, settings: Settings, device: DeviceInfo) -> Plan:
        if not self.values.size:
            return Plan()
        operands = {"input": self.input, "ranks": self.ranks, "values": self.values, "indices": self.indices}
        (rows, along), entries = row_axes(operands, self.dimension), Entries(self.input.dtype, self._length)
        kernel = KernelBuilder("select", device, list(operands.values()))
        declare_input(kernel, entries, along.stride("input"), descending=False)
        kernel.input("ranks", 1, dtypes.int64)
        kernel.output("values", 2, entries.stored)
        kernel.output("indices", 3, dtypes.int64)
        kernel.size("row_length", self._length)
        walk = kernel.walk("row", rows, generic=True)
        group_size = int(settings["group_size"])
        return Plan((kernel.launch("sort/select.mako", self.values.size, group_size, entries=entries, walk=walk),))

    def sample(self, generator: np.random.Generator) -> Sample:
        return Sample([super().sample(generator).inputs[0], generator.integers(0, self._length, self.ranks.shape)])

    def reference(self, sample: Sample) -> Sequence[Array]:
        values, ranks = sample.inputs
        indices = np.take_along_axis(stable_order(values, self.dimension, False), ranks, self.dimension)
        return [np.take_along_axis(values, indices, self.dimension), indices]

    def variations(self) -> Sequence[Problem]:
        relatives = []
        for shape, aligned in related_shapes(self.input.shape, self.dimension):
            picked = with_length(shape, self.dimension, 1)
            others = {name: getattr(self, name).resized(picked, aligned) for name in ("ranks", "values", "indices")}
            relatives.append(replace(self, input=self.input.resized(shape, aligned), **others))
        return relatives

    @property
    def _length(self) -> int:
        return self.input.shape[self.dimension]
