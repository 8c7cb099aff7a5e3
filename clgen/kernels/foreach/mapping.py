"""Element expressions over many flat tensors at once."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from clgen.errors import ProblemError
from clgen.ir.device_info import DeviceInfo
from clgen.ir.dtypes import DType
from clgen.ir.expressions import Expression, evaluate
from clgen.ir.expressions.nodes import check_leaves, scalar_dtypes, summary
from clgen.ir.layout import Array, Operand, Shape
from clgen.ir.plan import Plan
from clgen.kernels.builder import KernelBuilder
from clgen.kernels.contract import Problem, Sample, ShapeClass, random_values
from clgen.kernels.foreach import batches
from clgen.kernels.foreach.batches import Stream
from clgen.kernels.space import Settings, Space


@dataclass(frozen=True)
class ListMapProblem(Problem):
    """For each of `sizes`, a flat tensor of each of `results` gets its expression. Tensors must not overlap.

    `origins[i]` says where `element(i)`, stored as `sources[i]`, comes from: "each" is a flat tensor for each size,
    "own" one element for each size, "shared" one element for all, and "output0" what the first output held before.
    Addresses go list by list. With `lists_scalars`, each scalar is a list too, with a number for each size.
    """

    expressions: tuple[Expression, ...]
    sizes: Shape
    sources: tuple[DType, ...]
    origins: tuple[str, ...]
    results: tuple[DType, ...]
    lists_scalars: bool = False

    family = "foreach"
    template_folders = ("foreach",)

    def __post_init__(self) -> None:
        if not self.results or len(self.expressions) != len(self.results) or min(self.sizes, default=-1) < 0:
            raise ProblemError("foreach needs sizes, at least one result, and one expression for each")
        updated = {f"output{index}": dtype for index, dtype in enumerate(self.results)}
        if len(self.origins) != len(self.sources) or any(
            origin not in ("each", "own", "shared") and updated.get(origin) is not dtype
            for origin, dtype in zip(self.origins, self.sources, strict=True)
        ):
            raise ProblemError(f"the origins {self.origins} do not fit the sources {self.sources} and the results")
        check_leaves(self.expressions, element=self.sources, scalar=scalar_dtypes(self.expressions))

    @property
    def inputs(self) -> tuple[Operand, ...]:
        shapes: dict[str, list[tuple[int, ...]]] = {"own": [()] * len(self.sizes), "shared": [()]}
        shapes["each"] = [(size,) for size in self.sizes]
        pairs = zip(self.sources, self.origins, strict=True)
        return tuple(Operand.dense(dtype, shape) for dtype, origin in pairs for shape in shapes.get(origin, ()))

    @property
    def outputs(self) -> tuple[Operand, ...]:
        return tuple(Operand.dense(dtype, (size,)) for dtype in self.results for size in self.sizes)

    @property
    def scalars(self) -> tuple[DType, ...]:
        copies = len(self.sizes) if self.lists_scalars else 1
        return tuple(dtype for dtype in scalar_dtypes(self.expressions) for _ in range(copies))

    @property
    def bytes(self) -> int:
        return super().bytes + sum(self.sizes) * sum(self.results[index].itemsize for index in self._updated())

    def describe(self) -> str:
        return f"{summary(self.expressions) or 'copy'} {sum(self.sizes)} in {len(self.sizes)} tensors"

    def shape_class(self) -> ShapeClass:
        return ShapeClass("map", (max(sum(self.sizes), 1), len(self.sizes), len(self.sources) + len(self.results)))

    def space(self, device: DeviceInfo) -> Space:
        return batches.space(device)

    def default(self, device: DeviceInfo) -> Settings:
        return batches.default(device, 8 if len(self.sources) < 3 else 4)

    def plan(self, settings: Settings, device: DeviceInfo) -> Plan:
        count, group_size, items = len(self.sizes), int(settings["group_size"]), int(settings["items_per_thread"])
        firsts, scalars = self._first_slots(), scalar_dtypes(self.expressions)
        elements = [
            (f"element{index}", dtype, origin)
            for index, (dtype, origin) in enumerate(zip(self.sources, self.origins, strict=True))
        ]
        outputs = [
            Stream(f"output{at}", dtype, firsts[-1] + at * count, "output") for at, dtype in enumerate(self.results)
        ]
        streams = outputs + [
            Stream(name, dtype, first, "input")
            for (name, dtype, origin), first in zip(elements, firsts, strict=False)
            if origin in ("each", "own")
        ]
        if self.lists_scalars:
            streams += [Stream(f"scalar{at}", dtype, at * count, "scalar") for at, dtype in enumerate(scalars)]
        places = batches.capacity(device, streams, self.origins.count("shared") + len(scalars))
        launches = []
        for batch in batches.batches(self.sizes, places, group_size * items):
            kernel = KernelBuilder("foreach_map", device, (), *self.sizes)
            for (name, dtype, origin), first in zip(elements, firsts, strict=False):
                if origin == "shared":
                    kernel.input(name, first, dtype)
            batch.declare(kernel, streams)
            kernel.scalars(() if self.lists_scalars else scalars)
            context: dict[str, Any] = {"streams": streams, "places": places, "items": items, "order": settings["order"]}
            context |= {"expressions": self.expressions, "elements": elements, "outputs": outputs}
            launches.append(kernel.launch("foreach/map.mako", batch.starts[-1], group_size, **context))
        return Plan(tuple(launches))

    def sample(self, generator: np.random.Generator) -> Sample:
        count = len(self.sizes)
        updated = {
            index * count + tensor: random_values(self.results[index], (size,), generator)
            for index in self._updated()
            for tensor, size in enumerate(self.sizes)
        }
        return replace(super().sample(generator), updated=updated)

    def reference(self, sample: Sample) -> Sequence[Array]:
        count, firsts, rows = len(self.sizes), self._first_slots(), []
        for tensor in range(count):
            numbers = sample.scalars[tensor::count] if self.lists_scalars else sample.scalars
            elements = [
                sample.updated[int(origin.removeprefix("output")) * count + tensor]
                if origin.startswith("output")
                else sample.inputs[first + tensor * (origin != "shared")]
                for origin, first in zip(self.origins, firsts, strict=False)
            ]
            rows.append(evaluate(self.expressions, Sample(elements, numbers).leaves()))
        return [values for column in zip(*rows, strict=True) for values in column]

    def variations(self) -> Sequence[Problem]:
        return [replace(self, sizes=(1,)), replace(self, sizes=(0, 20011, *range(150), 4097))]

    def _updated(self) -> set[int]:
        return {int(origin.removeprefix("output")) for origin in self.origins if origin.startswith("output")}

    def _first_slots(self) -> list[int]:
        """The first slot of each source, and then that of the outputs."""
        lengths = {"each": len(self.sizes), "own": len(self.sizes), "shared": 1}
        firsts = [0]
        for origin in self.origins:
            firsts.append(firsts[-1] + lengths.get(origin, 0))
        return firsts
