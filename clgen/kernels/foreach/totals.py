"""One number from each of many flat tensors."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from clgen.errors import ProblemError
from clgen.ir.device_info import DeviceInfo
from clgen.ir.dtypes import DType
from clgen.ir.expressions import Expression, evaluate
from clgen.ir.expressions.evaluation import widen
from clgen.ir.expressions.nodes import check_leaves, scalar_dtypes
from clgen.ir.expressions.table import OPERATORS
from clgen.ir.layout import Array, Operand, Shape, ceil_div
from clgen.ir.plan import Plan
from clgen.kernels.builder import KernelBuilder
from clgen.kernels.contract import Problem, Sample, ShapeClass
from clgen.kernels.foreach import batches
from clgen.kernels.foreach.batches import Batch, Stream
from clgen.kernels.space import Settings, Space

_COMBINERS = {"sum": "add", "max": "maximum", "min": "minimum"}


@dataclass(frozen=True)
class ListReduceProblem(Problem):
    """For each tensor: `prologue` of `element(0)`, its "sum", "max" or "min", and `epilogue` of `accumulated`.

    Each group leaves a partial result, and then one group for each tensor combines these, so results are repeatable.
    """

    operator: str
    prologue: Expression
    epilogue: Expression
    sizes: Shape
    source: DType
    result: DType

    family = "foreach"
    template_folders = ("foreach",)

    def __post_init__(self) -> None:
        if (
            self.operator not in _COMBINERS
            or OPERATORS[_COMBINERS[self.operator]].code_for(self.prologue.dtype) is None
        ):
            raise ProblemError(f"foreach cannot reduce {self.prologue.dtype} with {self.operator!r}")
        if min(self.sizes, default=0) < 1:
            raise ProblemError(f"foreach reduces one or more tensors with elements, not those of sizes {self.sizes}")
        check_leaves([self.prologue], element=[self.source], scalar=self.scalars)
        check_leaves([self.epilogue], accumulated=[self.prologue.dtype], scalar=self.scalars)

    @property
    def inputs(self) -> tuple[Operand, ...]:
        return tuple(Operand.dense(self.source, (size,)) for size in self.sizes)

    @property
    def outputs(self) -> tuple[Operand, ...]:
        return (Operand.dense(self.result, ()),) * len(self.sizes)

    @property
    def scalars(self) -> tuple[DType, ...]:
        return scalar_dtypes([self.prologue, self.epilogue])

    @property
    def flops(self) -> int:
        return sum(self.sizes)

    def describe(self) -> str:
        return f"{self.operator} {sum(self.sizes)} in {len(self.sizes)} tensors"

    def shape_class(self) -> ShapeClass:
        return ShapeClass("reduce", (sum(self.sizes), len(self.sizes)))

    def space(self, device: DeviceInfo) -> Space:
        return batches.space(device)

    def default(self, device: DeviceInfo) -> Settings:
        return batches.default(device, 16)

    def plan(self, settings: Settings, device: DeviceInfo) -> Plan:
        count, group_size, items = len(self.sizes), int(settings["group_size"]), int(settings["items_per_thread"])
        dtype, chunk = self.prologue.dtype, group_size * items
        source, output = Stream("source", self.source, 0, "input"), Stream("output", self.result, count, "output")
        places = batches.capacity(device, [source], 1 + len(self.scalars))
        context: dict[str, Any] = {"places": places, "items": items, "order": settings["order"], "dtype": dtype}
        context |= {"combine": lambda *pair: OPERATORS[_COMBINERS[self.operator]].spell(dtype, *pair)}
        context |= {"identity": {"sum": dtype.zero, "max": dtype.lowest, "min": dtype.highest}[self.operator]}
        launches, most_groups = [], 0
        for batch in batches.batches(self.sizes, places, chunk):
            groups, most_groups = batch.starts[-1], max(most_groups, batch.starts[-1])
            partials = Batch(batch.tensors, [ceil_div(size, chunk) for size in batch.sizes], batch.starts, places)
            for name, stage, stream, expression, stage_groups in (
                ("partials", batch, source, self.prologue, groups),
                ("totals", partials, output, self.epilogue, len(batch.tensors)),
            ):
                kernel = KernelBuilder(f"foreach_{name}", device, (), *self.sizes)
                kernel.output("partials", 2 * count, dtype)
                stage.declare(kernel, [stream])
                kernel.scalars(self.scalars)
                launches.append(
                    kernel.launch(
                        f"foreach/{name}.mako",
                        stage_groups,
                        group_size,
                        stream=stream,
                        expression=expression,
                        **context,
                    )
                )
        return Plan(tuple(launches), (most_groups * dtype.itemsize,))

    def reference(self, sample: Sample) -> Sequence[Array]:
        results = []
        for values in sample.inputs:
            leaves = Sample([values], sample.scalars).leaves()
            terms = np.broadcast_to(widen(evaluate([self.prologue], leaves)[0]), values.shape)
            results += evaluate([self.epilogue], leaves | {"accumulated0": getattr(np, self.operator)(terms)})
        return results

    def variations(self) -> Sequence[Problem]:
        return [replace(self, sizes=(1,)), replace(self, sizes=(20011, *range(1, 150), 4097))]
