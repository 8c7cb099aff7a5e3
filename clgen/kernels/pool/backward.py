"""The gradient of pooling. Each element of the image gathers from the windows that cover it, so nothing is atomic."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Any

import numpy as np

from clgen.errors import ProblemError
from clgen.ir.expressions.evaluation import convert, widen
from clgen.ir.layout import Array, Operand
from clgen.kernels.contract import Sample, random_values
from clgen.kernels.pool.forward import PoolProblem, divided
from clgen.kernels.pool.problem import Pooling
from clgen.kernels.pool.windows import Windows


@dataclass(frozen=True)
class PoolBackwardProblem(Pooling):
    """Reads the gradient of `pooled` and, for a maximum, the `indices`; writes the gradient of `image`."""

    direction = "backward"
    written = "image"

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.operator == "max" and not self.indices:
            raise ProblemError("the gradient of max pooling needs the indices")

    @property
    def inputs(self) -> tuple[Operand, ...]:
        return (self.pooled, self.indices) if self.indices else (self.pooled,)

    @property
    def outputs(self) -> tuple[Operand, ...]:
        return (self.image,)

    def sample(self, generator: np.random.Generator) -> Sample:
        forward = PoolProblem(*(getattr(self, field.name) for field in fields(self)))
        indices = forward.reference(forward.sample(generator))[1:] if self.indices else ()
        return Sample([random_values(self.pooled.dtype, self.pooled.shape, generator), *indices])

    def reference(self, sample: Sample) -> Sequence[Array]:
        gradient = widen(convert(sample.inputs[0], self.pooled.dtype.accumulator))
        image = np.zeros(self.image.shape, gradient.dtype)
        if self.indices:
            planes = math.prod(self.image.shape[: -self.rank])
            starts = np.arange(planes).reshape(self.image.shape[: -self.rank] + (1,) * self.rank)
            places = starts * math.prod(self.image.shape[-self.rank :]) + sample.inputs[1]
            np.add.at(image.reshape(-1), places.ravel(), gradient.ravel())
        else:
            for place, inside, divisor in self.each_window():
                window: tuple[Any, ...] = (..., *np.ix_(*inside))
                image[window] += divided(gradient[(*place, *[None] * self.rank)], divisor)
        return [image]

    def _operands(self) -> dict[str, Operand]:
        return dict(zip(("pooled", "indices"), self.inputs, strict=False)) | {"image": self.image}

    def _taps(self, windows: Windows, run: int) -> int:
        return windows.covering(run)
