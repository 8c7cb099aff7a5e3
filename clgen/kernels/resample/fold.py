"""Adding sliding windows back into an image."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from clgen.errors import ProblemError
from clgen.ir.device_info import DeviceInfo
from clgen.ir.expressions.evaluation import convert, widen
from clgen.ir.layout import Array, Shape
from clgen.ir.plan import Plan
from clgen.kernels.builder import KernelBuilder
from clgen.kernels.contract import Problem, Sample
from clgen.kernels.resample.separable import Line, Separable
from clgen.kernels.space import Settings


@dataclass(frozen=True)
class FoldProblem(Separable):
    """`source` has the shape (..., *windows, *kernel size). What falls outside `result` is dropped."""

    stride: Shape
    padding: Shape
    dilation: Shape

    def __post_init__(self) -> None:
        self._check_shapes(2 * self.rank)
        if {len(self.padding), len(self.dilation)} != {self.rank}:
            raise ProblemError(f"give {self.rank} strides, paddings and dilations")
        if min(self.stride + self.dilation) < 1 or min(self.padding) < 0:
            raise ProblemError("strides and dilations must be positive, and paddings not negative")

    @property
    def rank(self) -> int:
        return len(self.stride)

    @property
    def operator(self) -> str:
        return "fold"

    @property
    def lines(self) -> list[Line]:
        shape, steps = self.source.shape, self.source.strides
        return [
            Line(
                self.result.shape[at],
                shape[at - self.rank],
                steps[at - self.rank],
                self.padding[at],
                kernel_size=shape[at],
                kernel_step=steps[at],
                stride=self.stride[at],
                dilation=self.dilation[at],
            )
            for at in range(-self.rank, 0)
        ]

    def plan(self, settings: Settings, device: DeviceInfo) -> Plan:
        if not self.result.size:
            return Plan()
        reach = max(
            line.size + line.before + line.stride + (line.kernel_size + 1) * line.dilation for line in self.lines
        )
        kernel = KernelBuilder("fold", device, (self.source, self.result), reach)
        return Plan((self._gather(kernel, "fold", settings, self._planned_lines(settings)),))

    def reference(self, sample: Sample) -> Sequence[Array]:
        windows = widen(convert(sample.inputs[0], self.source.dtype.accumulator))
        image = np.zeros(self.result.shape, windows.dtype)
        for tap in np.ndindex(self.source.shape[-self.rank :]):
            pixels, inside = [], []
            for line, at in zip(self.lines, tap, strict=True):
                reached = np.arange(line.count) * line.stride + at * line.dilation - line.before
                inside.append(np.flatnonzero((reached >= 0) & (reached < line.size)))
                pixels.append(reached[inside[-1]])
            target: tuple[Any, ...] = (..., *np.ix_(*pixels))
            source: tuple[Any, ...] = (..., *np.ix_(*inside))
            image[target] += windows[(..., *tap)][source]
        return [image]

    def variations(self) -> Sequence[Problem]:
        return [
            self._resized(channels, (count,) * self.rank + (kernel_size,) * self.rank, (size,) * self.rank)
            for channels, count, kernel_size, size in ((16, 3, 2, 7), (3, 4, 3, 5), (1, 1, 1, 1))
        ]
