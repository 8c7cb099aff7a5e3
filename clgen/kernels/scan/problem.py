"""Running sums, products and extremes along one dimension.

A row is cut into chunks if there are too few rows to fill the device; a first launch then finds each chunk's total.
A chunk belongs to several work-items of one group, its lanes, or to a single one, which needs no barriers.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from clgen.errors import ProblemError
from clgen.ir import dtypes
from clgen.ir.device_info import DeviceInfo
from clgen.ir.expressions import Expression, evaluate
from clgen.ir.expressions.evaluation import convert, widen
from clgen.ir.expressions.nodes import check_leaves
from clgen.ir.layout import Array, Axis, Operand, ceil_div, count, next_power_of_two
from clgen.ir.plan import Launch, Plan
from clgen.ir.symbolic import largest, opaque, smallest
from clgen.kernels.builder import KernelBuilder
from clgen.kernels.contract import Problem, Sample, ShapeClass
from clgen.kernels.rows import check_dimension, related_shapes, row_axes
from clgen.kernels.scan.combiners import EXTREMES, OPERATORS, Combiner, reference
from clgen.kernels.sizing import SMALL, group_size_up_to
from clgen.kernels.space import Grid, Settings, Space, powers_of_two
from clgen.kernels.views import View

_NEIGHBOURING_ROWS = 32  # that a group reads side by side when the rows interleave in memory
_LONGEST_WALK = 2**15  # elements for one work-item: some drivers stop longer loops, and rounding errors pile up


@dataclass(frozen=True)
class ScanProblem(Problem):
    """`outputs[0]` is the inclusive scan of `prologue`, an expression of the input's element, along `dimension`.

    "max" and "min" have a second output: the int64 index of the latest extreme. For them a NaN beats every number.
    """

    operator: str
    prologue: Expression
    input: Operand
    outputs: tuple[Operand, ...]
    dimension: int

    family = "scan"
    template_folders = ("scan",)

    def __post_init__(self) -> None:
        if self.operator not in OPERATORS:
            raise ProblemError(f"unknown scan {self.operator!r}; choose from {', '.join(OPERATORS)}")
        check_dimension(self.input.shape, self.dimension)
        check_leaves([self.prologue], element=[self.input.dtype])
        dtype = self.prologue.dtype
        refused = {"logsumexp": not dtype.is_inexact, **dict.fromkeys(EXTREMES, dtype.kind == "complex")}
        if refused.get(self.operator):
            raise ProblemError(f"a {self.operator} scan is not defined for {dtype}")
        wanted = [(part, self.input.shape) for part in self._combiner.parts.values()]
        if [(output.dtype.compute, output.shape) for output in self.outputs] != wanted:
            raise ProblemError(f"the outputs of this {self.operator} scan must have the dtypes and shapes {wanted}")

    @property
    def inputs(self) -> tuple[Operand, ...]:
        return (self.input,)

    @property
    def roundings(self) -> float:
        return 32 + 2 * math.sqrt(self.input.shape[self.dimension])

    def describe(self) -> str:
        rows, along = self._axes()
        return f"{self.operator} {count(rows)}×{along.size} {self._layout()}"

    def shape_class(self) -> ShapeClass:
        rows, along = self._axes()
        variant = "small" if self.input.size < SMALL else self._layout()
        return ShapeClass(f"{self.operator} {variant}", (max(count(rows), 1), max(along.size, 1)))

    def space(self, device: DeviceInfo) -> Space:
        knobs = {
            "algorithm": ("serial", "cooperative"),
            "group_size": powers_of_two(16, min(device.max_group_size, 512)),
            "items_per_thread": (2, 4, 8),
            "groups_per_unit": (1, 2, 4, 8, 16),
        }
        return Space(Grid(knobs))

    def default(self, device: DeviceInfo) -> Settings:
        return {
            "algorithm": "serial" if device.is_cpu else "cooperative",
            "group_size": group_size_up_to(device, 16 if device.is_cpu else 256),
            "items_per_thread": 4,
            "groups_per_unit": 1 if device.is_cpu else 4,
        }

    def plan(self, settings: Settings, device: DeviceInfo) -> Plan:
        if not self.input.size:
            return Plan()
        rows, along = self._axes()
        group_size, items = int(settings["group_size"]), int(settings["items_per_thread"])
        cooperative, interleaved = settings["algorithm"] == "cooperative", self._layout() == "outer"
        lanes = min(next_power_of_two(ceil_div(along.size, items)), group_size) if cooperative else 1
        if interleaved:
            lanes = min(lanes, max(group_size // min(next_power_of_two(count(rows)), _NEIGHBOURING_ROWS), 1))
        columns, tile = group_size // lanes, lanes * items
        chunks = 1
        if self.input.size >= SMALL:
            filling = device.compute_units * int(settings["groups_per_unit"]) * columns // count(rows)
            chunks = largest(smallest(filling, along.size // (4 * tile)), ceil_div(along.size, lanes * _LONGEST_WALK))
            chunks = smallest(chunks, opaque(math.isqrt)(along.size * lanes))  # each chunk adds up the totals before it
        chunk_length = ceil_div(along.size, chunks * tile) * tile
        chunks = ceil_div(along.size, chunk_length)
        lines, parts = chunks * count(rows), self._combiner.parts

        def launch(name: str) -> Launch:
            kernel = KernelBuilder(f"scan_{name}", device, [self.input, *self.outputs], lines, chunks * chunk_length)
            kernel.input("input", 0, self.input.dtype)
            for slot, (part, dtype) in enumerate(parts.items(), 1):
                if name == "running":
                    kernel.output(f"output_{part}", slot, self.outputs[slot - 1].dtype)
                if chunks > 1:
                    kernel.output(f"totals_{part}", slot + len(parts), dtype)
            kernel.size("line_count", lines)
            kernel.size("row_length", along.size)
            kernel.size("chunk_length", chunk_length)
            if cooperative:
                kernel.constant("lanes", lanes, dtypes.int32)
                kernel.constant("lane_step", columns if interleaved else 1, dtypes.int32)
                kernel.constant("column_step", 1 if interleaved else lanes, dtypes.int32)
            operands = self._operands()
            in_vectors = self.input.size >= SMALL and all(along.stride(view) == 1 for view in operands)
            views = {
                view: View.along(kernel, view, operands[view], along, rows, items) for view in operands if in_vectors
            }
            return kernel.launch(
                f"scan/{name}.mako",
                ceil_div(lines, columns),
                group_size,
                problem=self,
                combiner=self._combiner,
                cooperative=cooperative,
                chunked=chunks > 1,
                items=items,
                row_count=count(rows),
                walk=kernel.walk("row", rows, generic=True),
                along=along,
                views=views,
            )

        if chunks == 1:
            return Plan((launch("running"),))
        return Plan((launch("totals"), launch("running")), tuple(lines * dtype.itemsize for dtype in parts.values()))

    def sample(self, generator: np.random.Generator) -> Sample:
        values = super().sample(generator).inputs[0]
        dtype = self.input.dtype
        if self.operator == "product" and dtype.is_inexact:  # long products must stay in range
            values = convert(np.exp(widen(values) / math.sqrt(max(self.input.shape[self.dimension], 1))), dtype)
        elif self.operator == "logsumexp" and dtype.kind == "complex":  # and logarithms on one branch
            values = convert(widen(values) / 8, dtype)
        return Sample([values])

    def reference(self, sample: Sample) -> Sequence[Array]:
        values = np.broadcast_to(evaluate([self.prologue], sample.leaves())[0], self.input.shape)
        return reference(self.operator, widen(values), self.dimension)

    def variations(self) -> Sequence[Problem]:
        return [
            replace(
                self,
                input=self.input.resized(shape, aligned),
                outputs=tuple(output.resized(shape, aligned) for output in self.outputs),
            )
            for shape, aligned in related_shapes(self.input.shape, self.dimension)
        ]

    @property
    def _combiner(self) -> Combiner:
        return Combiner(self.operator, self.prologue.dtype)

    def _operands(self) -> dict[str, Operand]:
        return dict(zip(("input", "output_value", "output_index"), (self.input, *self.outputs), strict=False))

    def _axes(self) -> tuple[list[Axis], Axis]:
        return row_axes(self._operands(), self.dimension)

    def _layout(self) -> str:
        rows, along = self._axes()
        return (
            "outer" if count(rows) > 1 and rows[-1].stride("output_value") < along.stride("output_value") else "inner"
        )
