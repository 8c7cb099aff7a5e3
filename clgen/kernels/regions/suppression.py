"""Non-maximum suppression."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from clgen.errors import ProblemError
from clgen.ir import dtypes
from clgen.ir.device_info import DeviceInfo
from clgen.ir.dtypes import DType
from clgen.ir.expressions.evaluation import convert, widen
from clgen.ir.layout import Array, Operand, ceil_div
from clgen.ir.plan import Launch, Plan
from clgen.ir.symbolic import smallest
from clgen.kernels.builder import KernelBuilder
from clgen.kernels.contract import Problem, Sample, ShapeClass
from clgen.kernels.regions.pooling import UNFUSED
from clgen.kernels.sizing import default_group_size, group_sizes
from clgen.kernels.space import Grid, Settings, Space

_STRIP = 4096  # boxes whose overlaps are stored at one time, so that memory grows with the boxes and not their pairs


@dataclass(frozen=True)
class SuppressionProblem(Problem):
    """A box is kept unless its intersection over union with a kept one before it exceeds the scalar.

    `boxes` has left, top, right and bottom. The output is a dense flag for each.
    """

    boxes: Operand

    family = "regions"
    template_folders = ("regions",)

    def __post_init__(self) -> None:
        if self.boxes.dtype.kind != "float" or self.boxes.shape[1:] != (4,):
            raise ProblemError(f"boxes are rows of four floats, unlike {self.boxes}")

    @property
    def inputs(self) -> tuple[Operand, ...]:
        return (self.boxes,)

    @property
    def outputs(self) -> tuple[Operand, ...]:
        return (Operand.dense(dtypes.bool_, self.boxes.shape[:1]),)

    @property
    def scalars(self) -> tuple[DType, ...]:
        return (self.boxes.dtype.compute,)

    @property
    def flops(self) -> int:
        return 8 * self.boxes.shape[0] ** 2

    def describe(self) -> str:
        return f"suppression among {self.boxes.shape[0]}"

    def shape_class(self) -> ShapeClass:
        return ShapeClass("suppression", (self.boxes.shape[0] or 1,))

    def space(self, device: DeviceInfo) -> Space:
        return Space(Grid({"group_size": group_sizes(device)}))

    def default(self, device: DeviceInfo) -> Settings:
        return {"group_size": default_group_size(device)}

    def plan(self, settings: Settings, device: DeviceInfo) -> Plan:
        count, group_size = self.boxes.shape[0], int(settings["group_size"])
        if not count:
            return Plan()
        words = ceil_div(count, 32)
        stored = smallest(count, _STRIP) * words

        def launch(name: str, first: int, groups: int) -> Launch:
            kernel = KernelBuilder(f"regions_{name}", device, [self.boxes], stored)
            kernel.operands({"boxes": self.boxes, "kept": self.outputs[0]}, 1)
            kernel.output("overlaps", 2, dtypes.uint32)
            kernel.output("removed", 3, dtypes.uint32)
            kernel.scalar("threshold", 0, self.scalars[0])
            sizes = {"box_count": count, "word_count": words, "first": first, "end": smallest(first + _STRIP, count)}
            for size in sizes.items():
                kernel.size(*size)
            return kernel.launch(f"regions/{name}.mako", groups, group_size, preamble=UNFUSED, boxes=self.boxes)

        launches, first = [], 0
        while first < count:
            launches += [launch("overlaps", first, ceil_div(stored, group_size)), launch("suppress", first, 1)]
            first += _STRIP
        return Plan(tuple(launches), (4 * stored, 4 * words))

    def sample(self, generator: np.random.Generator) -> Sample:
        """Small whole corners, whose ratios cannot come near the threshold."""
        first = generator.integers(0, 24, (self.boxes.shape[0], 2))
        corners = np.concatenate([first, first + generator.integers(1, 9, first.shape)], 1)
        return Sample([convert(corners, self.boxes.dtype)], [0.2501])

    def reference(self, sample: Sample) -> Sequence[Array]:
        low, high = np.split(widen(sample.inputs[0]), 2, 1)
        areas, kept = (high - low).prod(1), np.ones(len(low), np.bool_)
        for at in range(len(kept)):
            if kept[at]:
                shared = np.maximum(np.minimum(high, high[at]) - np.maximum(low, low[at]), 0).prod(1)
                kept[at + 1 :] &= (shared / (areas + areas[at] - shared) <= sample.scalars[0])[at + 1 :]
        return [kept]

    def variations(self) -> Sequence[Problem]:
        return [SuppressionProblem(self.boxes.resized((count, 4), aligned=False)) for count in (1, 333, _STRIP + 37)]
