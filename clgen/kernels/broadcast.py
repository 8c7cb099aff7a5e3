"""The broadcast family: element expressions over any number of inputs and outputs."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

from clgen.errors import ProblemError
from clgen.ir import dtypes
from clgen.ir.device_info import DeviceInfo
from clgen.ir.dtypes import DType
from clgen.ir.expressions import Expression, arithmetic, counter, element, evaluate, scalar, walk, where
from clgen.ir.expressions.nodes import check_leaves, operators_in, scalar_dtypes, summary
from clgen.ir.layout import (
    ALIGNMENT,
    Array,
    Axis,
    Operand,
    Shape,
    axes_of,
    ceil_div,
    count,
    dividing_width,
    merge_axes,
    related_shape,
)
from clgen.ir.plan import Plan
from clgen.kernels import blocking, counters
from clgen.kernels.builder import KernelBuilder
from clgen.kernels.contract import Family, Problem, Sample, ShapeClass
from clgen.kernels.sizing import SMALL, group_size_up_to
from clgen.kernels.space import Grid, Settings, Space, powers_of_two
from clgen.kernels.views import View

_ARITHMETIC = {"cast", "where", *(operator.name for operator in arithmetic.ROWS)}
_FUNCTION_COST = 16  # in additions. What suits a kernel that waits for memory can be slow for one that computes.


@dataclass(frozen=True)
class BroadcastProblem(Problem):
    """`outputs[i] = expressions[i]`, converted to the output's dtype. Inputs broadcast to the outputs' one shape.

    `counters[i]` holds a weight for each dimension; `counter(i)` is the weighted sum of an element's coordinates.
    An output may be the very same view as an input.
    """

    expressions: tuple[Expression, ...]
    inputs: tuple[Operand, ...]
    outputs: tuple[Operand, ...]
    counters: tuple[Shape, ...] = ()

    family = "broadcast"
    template_folders = ("broadcast",)

    def __post_init__(self) -> None:
        if not self.outputs or len(self.expressions) != len(self.outputs):
            raise ProblemError("broadcast needs at least one output, and one expression for each")
        if any(output.shape != self.shape for output in self.outputs):
            raise ProblemError(f"the outputs of broadcast differ in shape: {[output.shape for output in self.outputs]}")
        counters.check(self.counters, self.shape)
        for operand in self.inputs:
            operand.broadcast_to(self.shape)
        check_leaves(
            self.expressions,
            element=[operand.dtype for operand in self.inputs],
            scalar=self.scalars,
            counter=[dtypes.int64] * len(self.counters),
        )

    @property
    def shape(self) -> Shape:
        return self.outputs[0].shape

    @property
    def scalars(self) -> tuple[DType, ...]:
        return scalar_dtypes(self.expressions)

    @property
    def flops(self) -> int:
        return math.prod(self.shape) * len(operators_in(self.expressions))

    def describe(self) -> str:
        return f"{self._name()} {'×'.join(str(axis.size) for axis in self._axes())} {self._layout()}"

    def shape_class(self) -> ShapeClass:
        size, streams = math.prod(self.shape), len(self.inputs) + len(self.outputs)
        variant = "small" if size < SMALL else self._layout()
        work = sum(1 if name in _ARITHMETIC else _FUNCTION_COST for name in operators_in(self.expressions))
        return ShapeClass(variant, (max(size, 1), streams, 1 + work))

    def space(self, device: DeviceInfo) -> Space:
        group_sizes = powers_of_two(32, min(device.max_group_size, 1024))
        streams = len(self.inputs) + len(self.outputs)
        specialized = Grid(
            {
                "indexing": ("specialized",),
                "group_size": group_sizes,
                "items_per_thread": (1, 2, 4, 8),
                "vector_width": (1, 2, 4, 8, 16),
            },
            # Every lane of every stream is live at once: in registers, or on a CPU thread's stack.
            lambda settings: (
                int(settings["items_per_thread"]) * int(settings["vector_width"]) <= max(128 // streams, 16)
            ),
        )
        generic = Grid(
            {"indexing": ("generic",), "group_size": group_sizes, "items_per_thread": (1,), "vector_width": (1,)}
        )
        if not self._transposes():
            return Space(specialized, generic)
        blocked = specialized.with_knobs(block_bytes=(32, 64, 128, 256))
        return Space(specialized, blocked, generic)

    def default(self, device: DeviceInfo) -> Settings:
        group_size = group_size_up_to(device, 256)
        if math.prod(self.shape) < SMALL:
            return {"indexing": "generic", "group_size": group_size, "items_per_thread": 1, "vector_width": 1}
        width = min(ALIGNMENT // max(operand.dtype.itemsize for operand in self._operands().values()), 8)
        if device.gathers_vectors and len(self._axes()) == 1:
            width = 1
        settings: Settings = {"indexing": "specialized", "group_size": group_size, "vector_width": width}
        if not device.is_cpu and self._transposes():
            return {**settings, "items_per_thread": 1, "block_bytes": 64}
        items = 1 if device.is_cpu else width // self._width(self._axes(), width)
        return {**settings, "items_per_thread": items}

    def borrowed(self, settings: Settings, device: DeviceInfo) -> Settings | None:
        """Without blocks, a GPU's winner at transposing holds only for rows of the length that it met."""
        carries_over = device.is_cpu or "block_bytes" in settings or not self._transposes()
        return super().borrowed(settings, device) if carries_over else None

    def plan(self, settings: Settings, device: DeviceInfo) -> Plan:
        axes, operands = self._axes(), self._operands()
        if not count(axes):
            return Plan()
        *outer, inner = axes
        width = self._width(axes, int(settings["vector_width"]))
        steps = [*outer, inner.in_steps_of(width)]
        if "block_bytes" in settings and (crossing := blocking.crossing_axis(axes, operands)) is not None:
            length = ceil_div(int(settings["block_bytes"]), width * self.outputs[0].dtype.itemsize)
            steps = blocking.in_blocks(steps, crossing, length)
        reaches = counters.reaches(self.counters, self.shape)
        kernel = KernelBuilder("broadcast", device, list(operands.values()), *reaches)
        kernel.operands(operands, len(self.inputs))
        kernel.scalars(self.scalars)
        kernel.size("vector_count", count(steps))
        kernel.size("element_count", count(axes))
        leaves = [node.leaf_name for node in walk(self.expressions) if node.leaf_name and node.operator != "scalar"]
        group_size, items = int(settings["group_size"]), int(settings["items_per_thread"])

        def view(name: str) -> View:
            return View.along(kernel, name, operands.get(name), inner, outer, width)

        launch = kernel.launch(
            "broadcast/broadcast.mako",
            max(ceil_div(count(steps), group_size * items), 1),
            group_size,
            expressions=self.expressions,
            sources=[view(name) for name in leaves],
            outputs=[view(f"output{index}") for index in range(len(self.outputs))],
            walk=kernel.walk("element", steps, generic=settings["indexing"] == "generic"),
            width=width,
            items=items,
            has_tail=width > 1 and not outer,
        )
        return Plan((launch,))

    def reference(self, sample: Sample) -> Sequence[Array]:
        return evaluate(self.expressions, sample.leaves() | counters.leaves(self.counters, self.shape))

    def variations(self) -> Sequence[Problem]:
        def resized(sizes: Sequence[int], aligned: bool) -> "BroadcastProblem":
            shape = related_shape(self.shape, sizes, self.outputs[0].order)
            inputs = tuple(operand.broadcast_to(self.shape).resized(shape, aligned) for operand in self.inputs)
            return replace(
                self, inputs=inputs, outputs=tuple(output.resized(shape, aligned) for output in self.outputs)
            )

        return [resized((48, 37, 3), True), resized((131, 7, 5), False), resized((3,), True)]

    def _operands(self) -> dict[str, Operand]:
        inputs = {f"element{index}": operand.broadcast_to(self.shape) for index, operand in enumerate(self.inputs)}
        return inputs | {f"output{index}": operand for index, operand in enumerate(self.outputs)}

    def _axes(self) -> list[Axis]:
        strides = {name: operand.strides for name, operand in self._operands().items()}
        strides |= counters.strides(self.counters)
        return merge_axes(axes_of(self.shape, strides), order_by="output0")

    @staticmethod
    def _width(axes: Sequence[Axis], limit: int) -> int:
        """A vector never crosses the end of a row. A single row's leftovers are handled apart."""
        return limit if len(axes) == 1 else dividing_width(limit, axes[-1].size)

    def _transposes(self) -> bool:
        return blocking.crossing_axis(self._axes(), self._operands()) is not None

    def _name(self) -> str:
        return summary(self.expressions) or ("copy" if self.inputs else "fill")

    def _layout(self) -> str:
        axes = self._axes()
        if any(axes[-1].stride(name) > 1 for name in self._operands()):
            return "strided"
        if self._width(axes, 4) < 4 or not all(operand.aligned for operand in self._operands().values()):
            return "unaligned"
        return "flat" if len(axes) == 1 else "rows"


def _examples(dtype: DType) -> dict[str, Problem]:
    x, y = element(0, dtype), element(1, dtype)
    flat, block = Operand.dense(dtype, (1031,)), Operand.dense(dtype, (3, 5, 12))
    sliced = Operand(dtype, (3, 5, 12), (2, 7, 41), aligned=False)
    mask, positions = Operand.dense(dtypes.bool_, (5, 1)), Operand.dense(dtypes.int32, block.shape, (2, 0, 1))
    return {
        "add": BroadcastProblem((x + scalar(0, dtype) * y,), (flat, flat), (flat,)),
        "mul": BroadcastProblem((x * y,), (block, Operand.dense(dtype, (3, 1, 12))), (block,)),
        "where": BroadcastProblem(
            (where(element(2, dtypes.bool_), x, y), counter(0)),
            (sliced, block, mask),
            (block, positions),
            ((60, 12, 1),),
        ),
        "copy": BroadcastProblem((x,), (sliced,), (block,)),
        "fill": BroadcastProblem((scalar(0, dtype),), (), (Operand.dense(dtype, ()),)),
    }


def _workloads(dtype: DType, device: DeviceInfo) -> list[Problem]:
    x, y = element(0, dtype), element(1, dtype)
    images = Operand.dense(dtype, (4 if device.is_cpu else 32, 256, 56, 56))
    medium = Operand.dense(dtype, (2**18,))
    return [
        BroadcastProblem((x + y,), (images, images), (images,)),
        BroadcastProblem((x * y,), (images, Operand.dense(dtype, (256, 1, 1))), (images,)),
        BroadcastProblem((x + y,), (medium, medium), (medium,)),
    ]


FAMILY = Family("broadcast", (BroadcastProblem,), _examples, _workloads)
