"""Padding that repeats an image's own pixels, and its gradient."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from clgen.errors import ProblemError
from clgen.ir.device_info import DeviceInfo
from clgen.ir.expressions.evaluation import convert, widen
from clgen.ir.layout import Array, Shape
from clgen.ir.plan import Plan
from clgen.kernels.builder import KernelBuilder
from clgen.kernels.contract import Problem, Sample
from clgen.kernels.resample.separable import Line, Separable, mapped
from clgen.kernels.space import Settings


@dataclass(frozen=True)
class PaddingProblem(Separable):
    """Adds `before` pixels to the front of each last dimension, and the rest to its end. Negative padding crops.

    With `backward`, `source` is the gradient of the padded image and `result` that of the original.
    """

    mode: str  # "reflect" or "replicate"
    before: Shape
    backward: bool = False

    def __post_init__(self) -> None:
        self._check_shapes(self.rank)
        if self.mode not in ("reflect", "replicate"):
            raise ProblemError(f"unknown padding {self.mode!r}; choose reflect or replicate")
        for line in self.lines:
            widest = max(line.before, line.count - line.size - line.before)
            if not line.size or (self.mode == "reflect" and widest >= line.size):
                raise ProblemError(f"cannot {self.mode} {line.size} pixels into a padding of {widest}")

    @property
    def rank(self) -> int:
        return len(self.before)

    @property
    def operator(self) -> str:
        return self.mode + " backward" * self.backward

    @property
    def lines(self) -> list[Line]:
        image, padded = (self.result, self.source) if self.backward else (self.source, self.result)
        return [
            Line(image.shape[at], padded.shape[at], self.source.strides[at], before)
            for at, before in enumerate(self.before, -self.rank)
        ]

    def plan(self, settings: Settings, device: DeviceInfo) -> Plan:
        if not self.result.size:
            return Plan()
        reach = max(2 * line.size + line.count + abs(line.before) for line in self.lines)
        name = "pad_backward" if self.backward else "pad"
        kernel = KernelBuilder(name, device, (self.source, self.result), reach)
        return Plan((self._gather(kernel, name, settings, self._planned_lines(settings), copies=not self.backward),))

    def reference(self, sample: Sample) -> Sequence[Array]:
        values = widen(convert(sample.inputs[0], self.source.dtype.accumulator))
        for axis, line in enumerate(self.lines, -self.rank):
            margins = max(line.before, 0), max(line.count - line.size - line.before, 0)
            padded = np.pad(np.arange(line.size), margins, "reflect" if self.mode == "reflect" else "edge")
            pixels = padded[max(-line.before, 0) :][: line.count]
            if self.backward:
                values = mapped(values, axis, line.size, pixels, np.arange(line.count))
            else:
                values = values.take(pixels, axis)
        return [values]

    def variations(self) -> Sequence[Problem]:
        relatives = []
        for channels, size, count, before in ((16, 5, 12, 4), (3, 7, 8, -2), (1, 1, 1, 0)):
            image, padded = (size,) * self.rank, (count,) * self.rank
            shapes = (padded, image) if self.backward else (image, padded)
            relatives.append(self._resized(channels, *shapes, before=(before,) * self.rank))
        return relatives
