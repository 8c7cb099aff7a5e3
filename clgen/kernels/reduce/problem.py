"""A reduction as a value, with its search space and its defaults."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from clgen.errors import ProblemError
from clgen.ir import dtypes
from clgen.ir.device_info import DeviceInfo
from clgen.ir.dtypes import DType
from clgen.ir.expressions import Expression, counter, element, evaluate, walk
from clgen.ir.expressions.nodes import check_leaves, operators_in, scalar_dtypes
from clgen.ir.layout import (
    ALIGNMENT,
    Array,
    Operand,
    Shape,
    axes_of,
    broadcast_shape,
    count,
    dense_strides,
    merge_axes,
    previous_power_of_two,
    reduced_shape,
)
from clgen.ir.plan import Plan
from clgen.kernels import counters, sub_groups
from clgen.kernels.contract import Problem, Sample, ShapeClass
from clgen.kernels.reduce import passes
from clgen.kernels.reduce.reducers import WITH_INDEX, Accumulator, results_of
from clgen.kernels.reduce.reference import conditioned, reduce_rows
from clgen.kernels.reduce.schedule import Loops
from clgen.kernels.sizing import SMALL, group_size_up_to, streaming_width
from clgen.kernels.space import Grid, Settings, Space, powers_of_two


@dataclass(frozen=True)
class ReduceProblem(Problem):
    """Reduces `prologues[k]` with `operators[k]` over `dimensions`, all in one pass; `outputs[i] = epilogues[i]`.

    Inputs broadcast to one shape. Outputs have that shape with 1 at the reduced dimensions.
    The operators' results are numbered through, and an epilogue reads them as `accumulated(dtype, number)`:

        sum, product    the total, in the prologue's accumulator dtype
        mean, min, max  the value, in the prologue's dtype
        any, all        a bool
        argmin, argmax  the value, then its int64 index, row-major over `dimensions`; the first wins a tie, NaN wins
        variance        the (real) squared deviations over max(count - correction, 0), then the mean

    An epilogue may also read scalars, and inputs and counters that do not vary along `dimensions`.
    `counters[i]` holds a weight for each dimension; `counter(i)` is the weighted sum of an element's coordinates.
    """

    operators: tuple[str, ...]
    prologues: tuple[Expression, ...]
    epilogues: tuple[Expression, ...]
    inputs: tuple[Operand, ...]
    outputs: tuple[Operand, ...]
    dimensions: Shape
    counters: tuple[Shape, ...] = ()
    correction: float = 0

    family = "reduce"
    template_folders = ("reduce",)

    @classmethod
    def of(cls, operator: str, source: Operand, dimensions: Sequence[int], correction: float = 0) -> "ReduceProblem":
        """One operator over one input, with a dense output for each result. Means of exact dtypes are float32."""
        value = element(0, source.dtype)
        if operator in ("mean", "variance") and not source.dtype.is_inexact:
            value = value.cast(dtypes.float32)
        epilogues = results_of([operator], [value])
        results = [result.dtype for result in epilogues]
        shape = reduced_shape(source.shape, dimensions)
        outputs = (Operand.dense(source.dtype if dtype is source.dtype.compute else dtype, shape) for dtype in results)
        return cls((operator,), (value,), epilogues, (source,), tuple(outputs), tuple(dimensions), (), correction)

    def __post_init__(self) -> None:
        if not self.inputs or not self.operators or len(self.operators) != len(self.prologues):
            raise ProblemError("reduce needs at least one input and one operator, and a prologue for each operator")
        if not self.outputs or len(self.epilogues) != len(self.outputs):
            raise ProblemError("reduce needs at least one output, and one epilogue for each")
        if sorted(self.dimensions) != [at for at in range(len(self.shape)) if at in self.dimensions]:
            raise ProblemError(f"{self.dimensions} are not distinct dimensions of shape {self.shape}")
        wanted = reduced_shape(self.shape, self.dimensions)
        if any(output.shape != wanted for output in self.outputs):
            raise ProblemError(f"the outputs must have shape {wanted}, not {[output.shape for output in self.outputs]}")
        counters.check(self.counters, self.shape)
        if not self.length and 0 not in wanted and {"min", "max", *WITH_INDEX} & set(self.operators):
            raise ProblemError(f"{'+'.join(self.operators)} of no elements has no value")
        leaves: dict[str, Any] = {
            "element": [operand.dtype for operand in self.inputs],
            "scalar": self.scalars,
            "counter": [dtypes.int64] * len(self.counters),
        }
        check_leaves(self.prologues, **leaves)
        check_leaves(self.epilogues, accumulated=[result.dtype for result in self.accumulator.results], **leaves)
        for node in walk(self.epilogues):
            if node.leaf_name and any(axis.stride(node.leaf_name) for axis in self.loops.reduced):
                raise ProblemError(f"an epilogue reads {node.leaf_name}, which varies along the reduced dimensions")

    def __getstate__(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self.__dataclass_fields__}

    @cached_property
    def shape(self) -> Shape:
        return broadcast_shape(*(operand.shape for operand in self.inputs))

    @property
    def length(self) -> int:
        """The number of elements behind each output."""
        return math.prod(self.shape[dimension] for dimension in self.dimensions)

    @property
    def scalars(self) -> tuple[DType, ...]:
        return scalar_dtypes((*self.prologues, *self.epilogues))

    @property
    def all_counters(self) -> tuple[Shape, ...]:
        """The caller's counters, and after them the index that argmin and argmax report."""
        if not set(WITH_INDEX) & set(self.operators):
            return self.counters
        strides = dense_strides([size if at in self.dimensions else 1 for at, size in enumerate(self.shape)])
        return (*self.counters, tuple(stride * (at in self.dimensions) for at, stride in enumerate(strides)))

    @cached_property
    def accumulator(self) -> Accumulator:
        index = counter(len(self.counters)).cast(dtypes.int32 if self.length < 2**31 else dtypes.int64)
        return Accumulator(self.operators, self.prologues, index)

    @cached_property
    def operands(self) -> dict[str, Operand]:
        inputs = {f"element{index}": operand.broadcast_to(self.shape) for index, operand in enumerate(self.inputs)}
        return inputs | {f"output{index}": output.broadcast_to(self.shape) for index, output in enumerate(self.outputs)}

    @cached_property
    def loops(self) -> Loops:
        strides = {name: operand.strides for name, operand in self.operands.items()}
        strides |= counters.strides(self.all_counters)
        axes = axes_of(self.shape, strides)
        lead = max(list(self.operands)[: len(self.inputs)], key=lambda name: self.operands[name].bytes)
        kept = merge_axes((axis for at, axis in enumerate(axes) if at not in self.dimensions), lead)
        return Loops(kept, merge_axes((axes[at] for at in sorted(self.dimensions)), lead), lead, self.operands[lead])

    def divisor(self, reduction: int) -> float:
        return max(self.length - self.correction, 0) if self.operators[reduction] == "variance" else self.length

    @property
    def flops(self) -> int:
        return math.prod(self.shape) * self._operations()

    @property
    def roundings(self) -> float:
        """A sum's error grows with the depth of its tree. Every factor of a product adds its own, at random."""
        return 4 + math.log2(self.length + 1) / 2 + (2 * math.sqrt(self.length) if "product" in self.operators else 0)

    def describe(self) -> str:
        kept, reduced = ("×".join(str(axis.size) for axis in axes) for axes in (self.loops.kept, self.loops.reduced))
        return f"{'+'.join(self.operators)} of {reduced} for {kept} {self._form()}"

    def shape_class(self) -> ShapeClass:
        variant = "small" if math.prod(self.shape) < SMALL else self._form()
        sizes = max(count(self.loops.kept), 1), max(self.length, 1), len(self.inputs), self._operations()
        return ShapeClass(variant, sizes)

    def space(self, device: DeviceInfo) -> Space:
        """`groups_per_unit` is how far long ranges are split to fill the device; 0 prefers a single stage."""

        def fits(settings: Settings) -> bool:
            width, items = int(settings["vector_width"]), int(settings["items_per_thread"])
            if width * items > self._most_lanes():
                return False
            return settings["algorithm"] == "serial" or int(settings["group_size"]) <= self._group_limit(width, device)

        limit = min(device.max_group_size, 1024)
        serial = {"algorithm": ("serial",), "group_size": powers_of_two(4, min(limit, 256))}
        cooperative = {
            "algorithm": ("cooperative",),
            "group_size": powers_of_two(16, limit),
            "neighbours": (8, 32, 128),
        }
        specialized = {"indexing": ("specialized",), "items_per_thread": (1, 2, 4, 8), "vector_width": (1, 2, 4, 8, 16)}
        generic = {"indexing": ("generic",), "items_per_thread": (1, 4), "vector_width": (1,)}
        parts: list[tuple[Any, Any]] = [(cooperative, specialized), (serial, specialized)]
        if math.prod(self.shape) < SMALL:
            parts += [(cooperative, generic), (serial, generic)]
        grids = (Grid({**team, **loads, "groups_per_unit": (0, 4, 8, 16, 32)}, fits) for team, loads in parts)
        return Space(*sub_groups.with_variants(grids, device, "cooperative"))

    def default(self, device: DeviceInfo) -> Settings:
        small, budget = math.prod(self.shape) < SMALL, self._most_lanes()
        dtype = self.loops.lead_operand.dtype
        width = 1 if small else min(streaming_width(device, dtype), previous_power_of_two(budget))
        if device.is_cpu and self.loops.allows_tail:
            width = min(width, previous_power_of_two(max(self.length // 4, 1)))
        while width > 1 and width * self.accumulator.bytes > 128:
            width //= 2
        width = self.loops.width(width, not device.is_cpu)
        items = min(8 if width * dtype.itemsize < ALIGNMENT // 2 else 4, previous_power_of_two(budget // width))
        if small:  # a CPU would pay more for building the longer kernel than it gains
            items = 1 if device.is_cpu else 4
        loads: Settings = {
            "indexing": "generic" if small else "specialized",
            "items_per_thread": items,
            "vector_width": width,
            "groups_per_unit": 0 if small else 4 if device.is_cpu else 16,
        }
        limit = min(device.max_group_size, 256, self._group_limit(width, device))
        if device.is_cpu or limit < 16:
            return {"algorithm": "serial", "group_size": group_size_up_to(device, 8), **loads}
        return {"algorithm": "cooperative", "group_size": previous_power_of_two(limit), "neighbours": 32, **loads}

    def plan(self, settings: Settings, device: DeviceInfo) -> Plan:
        return passes.plan(self, settings, device)

    def sample(self, generator: np.random.Generator) -> Sample:
        sample = super().sample(generator)
        inputs = [
            conditioned(self.operators[0], np.asarray(values), operand.dtype, self.length, generator)
            for values, operand in zip(sample.inputs, self.inputs, strict=True)
        ]
        return replace(sample, inputs=inputs)

    def reference(self, sample: Sample) -> Sequence[Array]:
        leaves, shape = sample.leaves() | counters.leaves(self.counters, self.shape), self.outputs[0].shape
        order = sorted(range(len(self.shape)), key=lambda dimension: dimension in self.dimensions)
        results = []
        for number, values in enumerate(evaluate(self.prologues, leaves)):
            rows = np.broadcast_to(values, self.shape).transpose(order).reshape(math.prod(shape), self.length)
            results += reduce_rows(self.operators[number], rows, self.prologues[number].dtype, self.divisor(number))
        leaves |= {f"accumulated{number}": result.reshape(shape) for number, result in enumerate(results)}
        # What an epilogue reads is constant along the reduced dimensions, but may be expanded along them.
        first = tuple(slice(size) for size in shape)
        return [
            np.asarray(values)[first[len(shape) - np.ndim(values) :]] for values in evaluate(self.epilogues, leaves)
        ]

    def variations(self) -> Sequence[Problem]:
        def resized(kept: Sequence[int], reduced: Sequence[int], aligned: bool) -> "ReduceProblem":
            shape, sizes = [1] * len(self.shape), (iter(kept), iter(reduced))
            for dimension in self.loops.lead_operand.order[::-1]:
                if self.shape[dimension] > 1:
                    shape[dimension] = next(sizes[dimension in self.dimensions], 1)
            inputs = tuple(operand.broadcast_to(self.shape).resized(shape, aligned) for operand in self.inputs)
            outputs = tuple(output.resized(reduced_shape(shape, self.dimensions), aligned) for output in self.outputs)
            return replace(self, inputs=inputs, outputs=outputs)

        # The first two are large enough to be split, and to get the same kind of settings as this problem.
        many = count(self.loops.kept) > 1
        return [
            resized((48, 3), (1040 if many else 70000, 3), True),
            resized((37, 2), (523 if many else 33331, 2), False),
            resized((3,), (5,), True),
        ]

    def _most_lanes(self) -> int:
        """Every lane of every stream is live at once: in registers, or on a CPU thread's stack."""
        return max(64 // len(self.inputs), 8)

    def _group_limit(self, width: int, device: DeviceInfo) -> int:
        """Half of local memory at most, so that two groups fit on a compute unit."""
        return device.local_memory // 2 // (self.accumulator.bytes * (1 if self.loops.is_inner else width))

    def _operations(self) -> int:
        return len(operators_in((*self.prologues, *self.accumulator.combined)))

    def _form(self) -> str:
        form = "inner" if self.loops.is_inner else "outer"
        return form if self.loops.width(4, coalesced=True) == 4 else f"{form} unaligned"
