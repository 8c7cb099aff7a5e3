"""Pooling: a work-item, or a team of them, reads each window."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from clgen.ir.device_info import DeviceInfo
from clgen.ir.expressions.evaluation import convert, widen
from clgen.ir.layout import Array, Operand, ceil_div, next_power_of_two
from clgen.kernels.contract import Sample
from clgen.kernels.pool.problem import UNROLLED_TAPS, Pooling
from clgen.kernels.pool.windows import Windows
from clgen.kernels.sizing import BUSY_UNIT
from clgen.kernels.space import powers_of_two

_MOST_TAPS_PER_ITEM = 2**14


@dataclass(frozen=True)
class PoolProblem(Pooling):
    """Reads `image`; writes `pooled` and any `indices`. Of equal maxima the first wins, and of NaNs the last."""

    direction = "forward"
    written = "pooled"

    @property
    def inputs(self) -> tuple[Operand, ...]:
        return (self.image,)

    @property
    def outputs(self) -> tuple[Operand, ...]:
        return (self.pooled, self.indices) if self.indices else (self.pooled,)

    def reference(self, sample: Sample) -> Sequence[Array]:
        dtype, plane = self.image.dtype, self.image.shape[-self.rank :]
        image = widen(convert(sample.inputs[0], dtype.accumulator))
        pooled, indices = np.zeros(self.pooled.shape, image.dtype), np.zeros(self.pooled.shape, np.int64)
        rows = image.reshape(*image.shape[: -self.rank], math.prod(plane))
        for place, inside, divisor in self.each_window():
            places = np.ravel_multi_index(np.ix_(*inside), plane).ravel()
            values = rows[..., places]
            if self.operator == "average":
                pooled[place] = divided(values.sum(-1), divisor)
            else:
                last_nan = places.size - 1 - np.isnan(values)[..., ::-1].argmax(-1)
                pooled[place] = values.max(-1)
                indices[place] = places[np.where(np.isnan(values).any(-1), last_nan, values.argmax(-1))]
        return [pooled, indices][: len(self.outputs)]

    def _operands(self) -> dict[str, Operand]:
        return dict(zip(("image", "pooled", "indices"), (*self.inputs, *self.outputs), strict=False))

    def _taps(self, windows: Windows, run: int) -> int:
        return windows.taps

    def _width(self, limit: int) -> int:
        """Lanes share a window, so they can only be channels."""
        return super()._width(limit) if self._layout() == "channels-last" and self._image_has_inner_channels() else 1

    def _image_has_inner_channels(self) -> bool:
        return self._axes()[-1].stride("image") == 1

    def _team_sizes(self, limit: int) -> tuple[int, ...]:
        return powers_of_two(1, limit)

    def _default_team(self, device: DeviceInfo, width: int) -> int:
        taps = math.prod(windows.taps for windows in self.windows)
        team = ceil_div(taps, _MOST_TAPS_PER_ITEM)
        if not device.is_cpu and taps > UNROLLED_TAPS:
            to_fill_device = ceil_div(device.compute_units * BUSY_UNIT * width, max(self.pooled.size, 1))
            to_coalesce = 1 if self._image_has_inner_channels() else 32
            team = min(max(team, to_fill_device, to_coalesce), taps // 8)
        return next_power_of_two(team)


def divided(total: Array, divisor: int) -> Array:
    """Integers are divided as in C, towards zero."""
    return total / divisor if total.dtype.kind == "f" else (total - np.fmod(total, divisor)) // divisor
