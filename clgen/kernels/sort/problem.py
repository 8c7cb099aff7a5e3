"""Sorting, and finding the first few elements of the sorted order."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from clgen.errors import ProblemError
from clgen.ir import dtypes
from clgen.ir.device_info import DeviceInfo
from clgen.ir.expressions.evaluation import widen
from clgen.ir.layout import Array, Operand, previous_power_of_two
from clgen.ir.plan import Plan
from clgen.kernels.contract import Problem, Sample, ShapeClass
from clgen.kernels.rows import check_dimension, related_shapes, with_length
from clgen.kernels.sizing import group_size_up_to
from clgen.kernels.sort import merging, radix
from clgen.kernels.sort.rows import Rows
from clgen.kernels.space import Grid, Settings, Space, powers_of_two


def stable_order(values: Array, dimension: int, descending: bool) -> Array:
    ranks = np.unique(widen(values), return_inverse=True)[1].reshape(values.shape)
    return np.argsort(-ranks if descending else ranks, dimension, kind="stable")


@dataclass(frozen=True)
class SortProblem(Problem):
    """A stable sort along `dimension`, in which NaN is the largest value and -0 equals 0.

    Outputs that are shorter than the input along `dimension` get the start of the sorted order: a top-k.
    """

    input: Operand
    values: Operand
    indices: Operand
    dimension: int
    descending: bool = False

    family = "sort"
    template_folders = ("sort",)

    def __post_init__(self) -> None:
        check_dimension(self.input.shape, self.dimension)
        check_dimension(self.values.shape, self.dimension)
        if self.input.dtype.kind == "complex":
            raise ProblemError("complex numbers have no order to sort by")
        if (self.values.dtype, self.indices.dtype) != (self.input.dtype, dtypes.int64):
            raise ProblemError(f"the outputs of this sort must be {self.input.dtype} and int64")
        shape = with_length(self.input.shape, self.dimension, min(self._wanted, self._length))
        if self.values.shape != shape or self.indices.shape != shape:
            raise ProblemError(f"outputs of {self.values.shape} and {self.indices.shape} do not fit {self.input.shape}")

    @property
    def inputs(self) -> tuple[Operand, ...]:
        return (self.input,)

    @property
    def outputs(self) -> tuple[Operand, ...]:
        return self.values, self.indices

    @property
    def flops(self) -> int:
        return self.input.size * self._wanted.bit_length()

    @property
    def roundings(self) -> float:
        return 0

    def describe(self) -> str:
        kind = "sort" if self._wanted == self._length else f"top {self._wanted} of"
        return f"{kind} {self._rows().count}×{self._length}"

    def shape_class(self) -> ShapeClass:
        sizes = self._rows().count, self._length, self._wanted
        return ShapeClass("sort" if self._wanted == self._length else "top", tuple(max(size, 1) for size in sizes))

    def space(self, device: DeviceInfo) -> Space:
        rows = self._rows()
        shared = {
            "group_size": powers_of_two(8, min(device.max_group_size, 1024)),
            "merged_per_thread": (2, 4, 8, 16, 64, 512),
        }
        return Space(
            Grid({"algorithm": ("insertion",), **shared, "chunk": (256, 1024, 4096, 16384)}),
            Grid(
                {"algorithm": ("bitonic",), **shared, "tile": powers_of_two(256, _largest_tile(rows, device))},
                lambda settings: int(settings["tile"]) >= 2 * int(settings["group_size"]),
            ),
            radix.grid(rows, device),
        )

    def default(self, device: DeviceInfo) -> Settings:
        rows = self._rows()
        if settings := radix.default(rows, device):
            return settings
        group_size = group_size_up_to(device, 8 if device.favours_serial_work else 256)
        if device.favours_serial_work:
            return {"algorithm": "insertion", "group_size": group_size, "merged_per_thread": 512, "chunk": 16384}
        # Short rows get small tiles, so that there are many groups.
        tile = min(_largest_tile(rows, device), 512 if self._length <= 512 else 2048)
        return {"algorithm": "bitonic", "group_size": min(group_size, tile // 2), "merged_per_thread": 4, "tile": tile}

    def plan(self, settings: Settings, device: DeviceInfo) -> Plan:
        if not self.values.size:
            return Plan()
        plan = radix.plan if settings["algorithm"] == "radix" else merging.plan
        return plan(self._rows(), settings, device)

    def reference(self, sample: Sample) -> Sequence[Array]:
        values = sample.inputs[0]
        order = stable_order(values, self.dimension, self.descending).take(np.arange(self._wanted), self.dimension)
        return [np.take_along_axis(values, order, self.dimension), order]

    def variations(self) -> Sequence[Problem]:
        relatives = []
        for shape, aligned in related_shapes(self.input.shape, self.dimension):
            is_whole = self._wanted == self._length
            kept = shape if is_whole else with_length(shape, self.dimension, min(self._wanted, shape[self.dimension]))
            values, indices = (output.resized(kept, aligned) for output in self.outputs)
            relatives.append(replace(self, input=self.input.resized(shape, aligned), values=values, indices=indices))
        return relatives

    @property
    def _length(self) -> int:
        return self.input.shape[self.dimension]

    @property
    def _wanted(self) -> int:
        return self.values.shape[self.dimension]

    def _rows(self) -> Rows:
        return Rows(self.input, self.values, self.indices, self.dimension, self.descending)


def _largest_tile(rows: Rows, device: DeviceInfo) -> int:
    """Drivers take a little local memory for themselves."""
    return previous_power_of_two(min((device.local_memory - 64) // rows.entries.itemsize, 4096))
