"""What interpolation, padding and folding have in common: a linear map along each of the last dimensions."""

import math
from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from clgen.errors import ProblemError
from clgen.ir.device_info import DeviceInfo
from clgen.ir.layout import Array, Axis, Operand, axes_of, ceil_div, count, dividing_width, merge_axes
from clgen.ir.plan import Launch
from clgen.kernels import counters
from clgen.kernels.builder import KernelBuilder
from clgen.kernels.contract import Problem, ShapeClass
from clgen.kernels.sizing import SMALL, default_group_size, group_sizes
from clgen.kernels.space import Grid, Settings, Space
from clgen.kernels.views import View

MOST_DIMENSIONS = 3


@dataclass(frozen=True)
class Line:
    """One dimension, along which `size` pixels stand for `count` samples or windows. The default changes nothing."""

    size: int = 1
    count: int = 1
    step: int = 0  # the source's stride
    before: int = 0  # padding
    scale: float = 1.0  # pixels for each sample
    kernel_size: int = 1
    kernel_step: int = 0  # the source's stride within a window
    stride: int = 1
    dilation: int = 1


@dataclass(frozen=True)
class Separable(Problem):
    """Each element of `result` gathers from `source`, in gradients too, so nothing is atomic."""

    source: Operand
    result: Operand

    family = "resample"
    template_folders = ("resample",)

    @property
    def inputs(self) -> tuple[Operand, ...]:
        return (self.source,)

    @property
    def outputs(self) -> tuple[Operand, ...]:
        return (self.result,)

    @property
    @abstractmethod
    def rank(self) -> int: ...

    @property
    @abstractmethod
    def lines(self) -> list[Line]: ...

    @property
    @abstractmethod
    def operator(self) -> str: ...

    def describe(self) -> str:
        shapes = ("×".join(map(str, shape)) for shape in (self.source.shape, self.result.shape[-self.rank :]))
        return f"{self.operator} {'→'.join(shapes)} {self._layout()}"

    def shape_class(self) -> ShapeClass:
        layout = "small" if self._is_small() else self._layout()
        return ShapeClass(f"{self.operator} {self.rank}d {layout}", (self.result.size or 1, self.source.size or 1))

    def space(self, device: DeviceInfo) -> Space:
        sizes = group_sizes(device)
        return Space(
            Grid({"indexing": ("specialized",), "group_size": sizes, "channels_per_item": (1, 2, 4, 8, 16)}),
            Grid({"indexing": ("generic",), "group_size": sizes, "channels_per_item": (1,)}),
        )

    def default(self, device: DeviceInfo) -> Settings:
        indexing, channels = ("generic", 1) if self._is_small() else ("specialized", 8 if device.is_cpu else 4)
        return {"indexing": indexing, "group_size": default_group_size(device), "channels_per_item": channels}

    def _check_shapes(self, source_rank: int) -> None:
        """`source_rank` dimensions of the source become `rank` of the result."""
        source, result = self.source, self.result
        if not 1 <= self.rank <= min(MOST_DIMENSIONS, len(result.shape)) or source_rank > len(source.shape):
            raise ProblemError(f"cannot resample the last {self.rank} dimensions of {source.shape} to {result.shape}")
        if source.shape[:-source_rank] != result.shape[: -self.rank]:
            raise ProblemError(f"shapes {source.shape} and {result.shape} differ in dimensions that are not resampled")
        if source.dtype.compute is not result.dtype.compute:
            raise ProblemError(f"cannot resample {source.dtype} into {result.dtype}")

    def _planned_lines(self, settings: Settings) -> list[Line]:
        """Generic kernels all have three dimensions, so that they share a build."""
        return [Line()] * (MOST_DIMENSIONS - self.rank if settings["indexing"] == "generic" else 0) + self.lines

    def _gather(
        self, kernel: KernelBuilder, template: str, settings: Settings, lines: Sequence[Line], **context: Any
    ) -> Launch:
        """`template` inherits from separable.mako."""
        axes, group_size = self._axes(), int(settings["group_size"])
        channels = max((at for at, axis in enumerate(axes) if not self._is_resampled(axis)), default=None)
        width = 1 if channels is None else dividing_width(int(settings["channels_per_item"]), axes[channels].size)
        along = axes.pop(channels or 0)
        kernel.input("source", 0, self.source.dtype)
        kernel.output("result", 1, self.result.dtype)
        views = {
            name: View.along(kernel, name, operand, along, [*axes, *self._tap_axes(name)], width)
            for name, operand in (("source", self.source), ("result", self.result))
        }
        axes.insert(channels or 0, along.in_steps_of(width))
        kernel.size("item_count", count(axes))
        return kernel.launch(
            f"resample/{template}.mako",
            ceil_div(count(axes), group_size),
            group_size,
            problem=self,
            walk=kernel.walk("item", axes, generic=settings["indexing"] == "generic"),
            width=width,
            rank=len(lines),
            line=lambda at, name: kernel.size(f"{name}{at}", getattr(lines[at], name)),
            lines=lines,
            **{"total": self.source.dtype.accumulator, "copies": False, "weighted": False, **views, **context},
        )

    def _tap_axes(self, name: str) -> list[Axis]:
        steps = self.source.strides[len(self.result.shape) - self.rank :]
        return [Axis(2, {name: step}) for step in steps] if name == "source" else []

    def _axes(self) -> list[Axis]:
        """Over the result, with counters for its resampled coordinates."""
        shape = self.result.shape
        strides = {"result": self.result.strides, "source": self.source.strides[: len(shape) - self.rank]}
        strides["source"] += (0,) * self.rank
        strides |= counters.coordinate_strides(shape, self.rank)
        return merge_axes(axes_of(shape, strides), order_by="result")

    def _is_resampled(self, axis: Axis) -> bool:
        return any(axis.stride(f"along{at + 1}") for at in range(self.rank))

    def _layout(self) -> str:
        return "planar" if self._is_resampled(self._axes()[-1]) else "channels-last"

    def _is_small(self) -> bool:
        return max(self.source.size, self.result.size) < SMALL

    def _resized(self, channels: int, source: Sequence[int], result: Sequence[int], **changes: Any) -> "Separable":
        """A small relative with these last dimensions."""
        leading = len(self.result.shape) - self.rank
        kept = [channels if at == leading - 1 else min(size, 2) for at, size in enumerate(self.result.shape[:leading])]
        aligned = channels % 2 == 0
        return replace(
            self,
            source=self.source.resized((*kept, *source), aligned),
            result=self.result.resized((*kept, *result), aligned),
            **changes,
        )

    @property
    def flops(self) -> int:
        return max(self.source.size, self.result.size)


def mapped(values: Array, axis: int, length: int, targets: Array, origins: Array, weights: Array | int = 1) -> Array:
    """For references: along `axis`, adds `weights * values[origins]` to the `targets` among `length` zeros."""
    values = np.moveaxis(values, axis, 0)
    targets, origins, weights = (each.ravel() for each in np.broadcast_arrays(targets, origins, weights))
    rows = values.reshape(len(values), math.prod(values.shape[1:]))
    result = np.zeros((length, rows.shape[1]), values.dtype)
    np.add.at(result, targets, rows[origins] * weights[:, None].astype(values.dtype))
    return np.moveaxis(result.reshape(length, *values.shape[1:]), 0, axis)
