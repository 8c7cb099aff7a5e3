"""Writing to a table through index tensors, where several positions may meet at one element.

There are four algorithms. "parallel" gives each position a work-item, with atomics where it combines. "local" first
sums onto a small table within each work-group. "serial" gives one work-item all the positions that can meet, in order.
"sorted" sorts the positions by their element first; it needs no atomics, so it serves every dtype and reduction, and it
rounds a sum of 16-bit floats only once.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from clgen.errors import ProblemError
from clgen.ir import dtypes
from clgen.ir.device_info import DeviceInfo
from clgen.ir.dtypes import DType
from clgen.ir.expressions.evaluation import convert, widen
from clgen.ir.layout import Array, Operand, Shape, count
from clgen.ir.plan import Plan
from clgen.kernels.contract import Problem, Sample, ShapeClass, random_scalar, random_values
from clgen.kernels.index.indexed import Indexed, store_in_order
from clgen.kernels.index.scatter_plans import COMBINERS, LOCAL_ELEMENTS, STEPS_PER_LAUNCH, ScatterPlanner
from clgen.kernels.sizing import BUSY_UNIT, SMALL, default_group_size, group_sizes, streaming_width
from clgen.kernels.space import Grid, Settings, Space

_MOST_SERIAL_STEPS = 256 * STEPS_PER_LAUNCH
_FEW_STEPS = 8  # take a GPU no longer than another launch would
_CROWD = 16  # positions for each element of the table
_LONG_ROW = 32  # elements, beside which the sorting of their index costs little


@dataclass(frozen=True)
class ScatterProblem(Problem):
    """Combines `source[p]` into `table[indices[0][p], indices[1][p], ..., p]`, with the shapes of `Indexed`.

    A call's addresses are the indices', the source's and the table's. Without a source the value is the call's
    scalar; with `scaled` the source is multiplied by it. Positions whose first index is `skipped` are left out, and
    so are those with an index out of range, which raise an IndexError that names `operator`.
    With `deterministic`, every run gives the same bits, and of several stores to one element the last wins.
    """

    operator: str
    table: Operand
    indices: tuple[Operand, ...]
    shape: Shape
    source: Operand | None = None
    reduction: str = "store"  # or "sum", "prod", "mean", "amin", "amax"
    include_self: bool = True
    wraps: bool = False
    scaled: bool = False
    skipped: int | None = None
    deterministic: bool = False

    family = "index"
    template_folders = ("index",)

    def __post_init__(self) -> None:
        dtype = self.table.dtype
        self.indexed.check()
        if self.reduction != "store" and self.reduction not in COMBINERS:
            raise ProblemError(f"unknown reduction {self.reduction!r}; choose from store, {', '.join(COMBINERS)}")
        if (dtype.kind, self.reduction) in (("complex", "amin"), ("complex", "amax"), ("bool", "mean")):
            raise ProblemError(f"{self.reduction} is not defined for {dtype}")
        if self.source and self.source.broadcast_to(self.shape).dtype is not dtype:
            raise ProblemError(f"cannot scatter {self.source.dtype} into {dtype}")
        if self.scaled and not self.source:
            raise ProblemError("only a source can be scaled")

    @property
    def indexed(self) -> Indexed:
        return Indexed(self.table, self.indices, self.shape, self.wraps)

    @property
    def inputs(self) -> tuple[Operand, ...]:
        return (*self.indices, self.source) if self.source else self.indices

    @property
    def outputs(self) -> tuple[Operand, ...]:
        return (self.table,)

    @property
    def scalars(self) -> tuple[DType, ...]:
        return (self.table.dtype,) if self.scaled or not self.source else ()

    @property
    def main_dtype(self) -> DType:
        return self.table.dtype

    @property
    def flops(self) -> int:
        return math.prod(self.shape)

    @property
    def bytes(self) -> int:
        touched = min(self.table.bytes, self.flops * self.table.dtype.itemsize)
        return sum(operand.bytes for operand in self.inputs) + touched * (1 if self.reduction == "store" else 2)

    def describe(self) -> str:
        return f"{self.operator} {self.reduction} {self.indexed.describe()}"

    def shape_class(self) -> ShapeClass:
        planner = ScatterPlanner(self)
        sizes = (count(planner.meeting), count(planner.segments), count(planner.rows), math.prod(self.indexed.sizes))
        variant = f"scatter {self.reduction} {'+'.join(self._algorithms())}"
        return ShapeClass(variant, tuple(max(size, 1) for size in sizes))

    def space(self, device: DeviceInfo) -> Space:
        knobs = {"group_size": group_sizes(device), "vector_width": (1, 2, 4, 8, 16)}
        own: dict[str, dict[str, tuple[int, ...]]] = {
            "sorted": {"fan_in": (2, 4, 8, 16)},
            "local": {"vector_width": (1,)},
        }
        names = self._algorithms() + ["local"] * self._fits_local_memory()
        return Space(*(Grid({"algorithm": (name,), **knobs, **own.get(name, {})}) for name in names))

    def default(self, device: DeviceInfo) -> Settings:
        planner = ScatterPlanner(self)
        width = 1 if self.flops < SMALL else streaming_width(device, self.table.dtype)
        steps, row = count(planner.meeting), count(planner.rows)
        fills_device = count(planner.segments) * row >= device.compute_units * BUSY_UNIT
        preferred = ["parallel", "sorted"]
        if device.is_cpu or steps <= _FEW_STEPS or (fills_device and row >= _LONG_ROW):
            preferred.insert(0, "serial")
        elif row >= _LONG_ROW and self.reduction != "store":
            preferred.insert(0, "sorted")
        algorithm = next(name for name in preferred if name in self._algorithms())
        if algorithm == "parallel" and self._fits_local_memory() and self.flops >= max(SMALL, _CROWD * self.table.span):
            algorithm, width = "local", 1
        settings: Settings = {"algorithm": algorithm, "group_size": default_group_size(device), "vector_width": width}
        # A wide merge makes more comparisons in fewer launches.
        fan_in = 4 if device.is_cpu or steps * count(planner.segments) > 2**16 else 16
        return {**settings, "fan_in": fan_in} if algorithm == "sorted" else settings

    def plan(self, settings: Settings, device: DeviceInfo) -> Plan:
        return ScatterPlanner(self).plan(settings, device) if self.flops else Plan()

    def sample(self, generator: np.random.Generator) -> Sample:
        dtype, indices = self.table.dtype, self.indexed.random_indices(generator)
        sources = [random_values(dtype, self.source.shape, generator)] if self.source else []
        if self.source and self.reduction == "store" and not self.deterministic:
            # Any of the stores that meet may win, so they all carry the same value.
            marks = random_values(dtype, self.table.shape, generator)
            if self.source.shape == self.shape and self.source.size <= self.source.span:
                sources = [marks[self.indexed.coordinates(indices)]]
            else:
                sources = [np.full(self.source.shape, random_scalar(dtype, generator))]
        scalars = [random_scalar(each, generator) for each in self.scalars]
        return Sample([*indices, *sources], scalars, {0: random_values(dtype, self.table.shape, generator)})

    def reference(self, sample: Sample) -> Sequence[Array]:
        dtype, indices = self.table.dtype, sample.inputs[: len(self.indices)]
        wide = dtype if dtype.kind == "bool" else dtype.compute
        table = widen(convert(sample.updated[0], wide)).flatten()
        values = widen(convert(sample.inputs[-1] if self.source else sample.scalars[0], wide))
        if self.scaled:
            values = values * widen(convert(sample.scalars[0], wide))
        kept = np.broadcast_to(indices[0] != self.skipped, self.shape)
        places = self.indexed.places(indices)[kept]
        values = np.broadcast_to(values, self.shape)[kept]
        if self.reduction == "store":
            store_in_order(table, places, values)
            return [table.reshape(self.table.shape)]
        terms = np.maximum(np.bincount(places, minlength=table.size) + self.include_self, 1)
        if not self.include_self:
            touched, first = np.unique(places, return_index=True)
            table[touched] = values[first]
            places, values = np.delete(places, first), np.delete(values, first)
        getattr(np, COMBINERS[self.reduction]).at(table, places, values)
        if self.reduction == "mean":
            table = table / terms if dtype.is_inexact else table // terms.astype(dtype.accumulator.numpy)
        return [table.reshape(self.table.shape)]

    def variations(self) -> Sequence[Problem]:
        return [
            replace(
                self,
                table=indexed.table,
                indices=indexed.indices,
                shape=indexed.shape,
                source=self.source and fit(self.source),
            )
            for indexed, fit in self.indexed.relatives()
        ]

    def _fits_local_memory(self) -> bool:
        is_word = self.reduction == "sum" and self.table.dtype.itemsize == 4
        return is_word and self.table.span <= LOCAL_ELEMENTS and "parallel" in self._algorithms()

    def _algorithms(self) -> list[str]:
        """Those that give this problem's results, but for "local", which stored results' variants do not name."""
        dtype, steps = self.table.dtype, count(ScatterPlanner(self).meeting)
        rounds = dtype.is_inexact and self.reduction in ("sum", "prod")
        if self.reduction == "mean" or not self.include_self or (rounds and dtype.compute is not dtype and steps > 1):
            return ["sorted"]
        if self.reduction == "store":
            parallel = not (self.deterministic and self.source)
        else:
            # Atomics are 32 bits wide. A wider value can be updated in halves only when it is a sum.
            in_halves = self.reduction == "sum" and dtype in (dtypes.int64, dtypes.uint64, dtypes.complex64)
            parallel = (dtype.itemsize <= 4 or in_halves) and not (self.deterministic and dtype.is_inexact)
        return ["parallel"] * parallel + ["serial"] * (steps <= _MOST_SERIAL_STEPS) + ["sorted"]
