"""Resizing images. A small launch tabulates the weights along each dimension, and a second applies them."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from clgen.errors import ProblemError
from clgen.ir import dtypes
from clgen.ir.device_info import DeviceInfo
from clgen.ir.dtypes import DType
from clgen.ir.expressions.evaluation import widen
from clgen.ir.layout import Array, ceil_div
from clgen.ir.plan import Plan
from clgen.kernels.builder import KernelBuilder
from clgen.kernels.contract import Problem, Sample
from clgen.kernels.resample import filters
from clgen.kernels.resample.separable import Line, Separable, mapped
from clgen.kernels.sizing import default_group_size
from clgen.kernels.space import Settings

_SCALE_LIMIT = 2.0**31


@dataclass(frozen=True)
class InterpolationProblem(Separable):
    """Resizes the last dimensions, one for each of the `factors`. A factor of 0 is the ratio of the sizes.

    With `backward`, `source` is the gradient of the resized image and `result` that of the original.
    uint8 is filtered in fixed point as by Pillow, one dimension at a time. On a device without float64 a weight
    may differ from Pillow's in its last bit, and so a pixel by one.
    """

    filter: str  # one of filters.RADII
    factors: tuple[float, ...]
    align_corners: bool = False
    antialias: bool = False
    backward: bool = False

    def __post_init__(self) -> None:
        self._check_shapes(self.rank)
        dtype = self.source.dtype
        if self.filter not in filters.RADII:
            raise ProblemError(f"unknown filter {self.filter!r}; choose from {', '.join(filters.RADII)}")
        if 0 in self.source.shape[-self.rank :] + self.result.shape[-self.rank :]:
            raise ProblemError(f"cannot resize {self.source.shape} to {self.result.shape}: a resized size is 0")
        if not all(factor == 0 or 1 / _SCALE_LIMIT < factor < _SCALE_LIMIT for factor in self.factors):
            raise ProblemError(f"scale factors must lie between 2^-31 and 2^31, or be 0, but they are {self.factors}")
        if self._is_nearest and (self.antialias or self.align_corners):
            raise ProblemError("nearest neighbours take neither antialias nor align_corners")
        if self.filter == "lanczos" and not self.antialias:
            raise ProblemError("the lanczos filter needs antialias")
        takes_bytes = not self.backward and (self._is_nearest or self.rank == 1)
        if dtype.kind != "float" and not (dtype is dtypes.uint8 and takes_bytes):
            raise ProblemError(f"{self.operator} over {self.rank} dimensions is not defined for {dtype}")

    @property
    def rank(self) -> int:
        return len(self.factors)

    @property
    def operator(self) -> str:
        return self.filter + " antialiased" * self.antialias + " backward" * self.backward

    @property
    def lines(self) -> list[Line]:
        image, resized = (self.result, self.source) if self.backward else (self.source, self.result)
        lines = []
        for at, factor in enumerate(self.factors, -self.rank):
            size, count = image.shape[at], resized.shape[at]
            if self.align_corners:
                scale = (size - 1) / (count - 1) if count > 1 else 0
            else:
                scale = 1 / factor if factor else size / count
            lines.append(Line(size, count, self.source.strides[at], scale=self._real.convert(scale).real))
        return lines

    def plan(self, settings: Settings, device: DeviceInfo) -> Plan:
        if not self.result.size:
            return Plan()
        operands, total = (self.source, self.result), self.source.dtype.compute
        if self._is_nearest and not self.backward:
            kernel = KernelBuilder("nearest", device, operands)
            return Plan((self._gather(kernel, "nearest", settings, self._planned_lines(settings), copies=True),))
        lines, real, fraction_bits = self._planned_lines(settings), self._real, None
        if total is dtypes.uint8:
            lines, total, real = self.lines, dtypes.int32, real if device.has_float64 else dtypes.float32
            fraction_bits = filters.fixed_point(*self._taps(lines[0]))[1]
        taps = [filters.tap_count(self.filter, line, self.antialias) for line in lines]
        rows = [0, *itertools.accumulate(line.count + line.size * self.backward for line in lines)]
        cells = [0, *itertools.accumulate(line.count * each for line, each in zip(lines, taps, strict=True))]
        tables: dict[str, Any] = {
            "taps": taps,
            "rows": rows,
            "cells": cells,
            "total": total,
            "fraction_bits": fraction_bits,
        }

        tabulate, apply = (
            KernelBuilder(name, device, operands, 2 * rows[-1], cells[-1]) for name in ("weights", "interpolate")
        )
        for declare in (tabulate.output, apply.input):
            declare("spans", 2, apply.index_dtype)
            declare("weights", 3, total)
        group_size, specialized = default_group_size(device), settings["indexing"] == "specialized"
        launches = (
            tabulate.launch(
                "resample/weights.mako",
                ceil_div(rows[-1], group_size),
                group_size,
                problem=self,
                lines=lines,
                real=real,
                radius=filters.RADII[self.filter],
                **tables,
            ),
            self._gather(
                apply,
                "interpolate",
                settings,
                lines,
                weighted=not (specialized and self._is_nearest),
                unrolled=specialized and not (self.backward or self.antialias),
                **tables,
            ),
        )
        return Plan(launches, (2 * rows[-1] * apply.index_dtype.itemsize, cells[-1] * total.itemsize))

    def sample(self, generator: np.random.Generator) -> Sample:
        if self.source.dtype is dtypes.uint8:
            return Sample([generator.integers(0, 256, self.source.shape, dtype=np.uint8)])
        return super().sample(generator)

    def reference(self, sample: Sample) -> Sequence[Array]:
        in_bytes = self.source.dtype is dtypes.uint8
        values = sample.inputs[0].astype(np.int64) if in_bytes else widen(sample.inputs[0])
        for axis, line in enumerate(self.lines, -self.rank):
            (pixels, weights), samples = self._taps(line), np.arange(line.count)[:, None]
            if self.backward:
                values = mapped(values, axis, line.size, pixels, samples, weights)
            elif in_bytes:
                weights, bits = filters.fixed_point(pixels, weights)
                values = (mapped(values, axis, line.count, samples, pixels, weights) + 2**bits // 2) >> bits
                values = np.clip(values, 0, 255)
            else:
                values = mapped(values, axis, line.count, samples, pixels, weights)
        return [values]

    def variations(self) -> Sequence[Problem]:
        cases = [(16, (3, 7, 5), (4, 3, 19)), (3, (2, 5, 23), (5, 11, 4)), (1, (1, 1, 2), (2, 3, 1))]
        return [
            self._resized(channels, source[-self.rank :], result[-self.rank :], factors=(0.0,) * self.rank)
            for channels, source, result in cases
        ]

    @property
    def _is_nearest(self) -> bool:
        return filters.RADII[self.filter] == 0

    @property
    def _real(self) -> DType:
        """The dtype of coordinates."""
        if self._is_nearest:
            return dtypes.float32
        return dtypes.float64 if self.source.dtype is dtypes.uint8 else self.source.dtype.compute

    def _taps(self, line: Line) -> tuple[Array, Array]:
        return filters.taps(self.filter, line, self.align_corners, self.antialias, self._real)
