"""Sampling images at given coordinates, and both gradients."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from clgen.errors import ProblemError
from clgen.ir import dtypes
from clgen.ir.device_info import DeviceInfo
from clgen.ir.expressions.evaluation import convert, widen
from clgen.ir.layout import Array, Operand, axes_of, ceil_div
from clgen.ir.plan import Plan
from clgen.kernels.builder import KernelBuilder
from clgen.kernels.contract import Problem, Sample, ShapeClass, random_values
from clgen.kernels.resample.filters import response
from clgen.kernels.sizing import default_group_size, group_sizes
from clgen.kernels.space import Grid, Settings, Space

TAPS = {"linear": 2, "nearest": 1, "cubic": 4}
PADDINGS = ("zeros", "border", "reflection")
_POSITIONS_PER_LAUNCH = 4096  # of a work-item that has a whole plane, so that no watchdog ends it


@dataclass(frozen=True)
class GridSampleProblem(Problem):
    """`samples[n, c, *p]` is `image[n, c]` at `grid[n, *p]`: coordinates from -1 to 1, the last dimension's first.

    `writes` names the output. For "image" and "grid", `samples` holds a gradient. That of the image is added to
    `image`, which has the compute dtype; that of the grid is written to `grid_gradient`. With `in_pixels`, coordinates
    count pixels instead.
    """

    image: Operand
    grid: Operand
    samples: Operand
    filter: str = "linear"
    padding: str = "zeros"
    align_corners: bool = False
    writes: str = "samples"
    grid_gradient: Operand | None = None
    deterministic: bool = False
    in_pixels: bool = False

    family = "resample"
    template_folders = ("resample",)

    def __post_init__(self) -> None:
        image, grid, dtype, rank = self.image, self.grid, self.samples.dtype, self.rank
        if self.filter not in TAPS or self.padding not in PADDINGS or self.writes not in ("samples", "image", "grid"):
            raise ProblemError(f"cannot write {self.writes!r} with filter {self.filter!r} and padding {self.padding!r}")
        if rank not in (2, 3) or 0 in image.shape[2:] or (self.filter, rank) == ("cubic", 3):
            raise ProblemError(f"cannot sample an image of shape {image.shape} with the {self.filter} filter")
        wanted = (image.shape[0], *self.samples.shape[2:], rank)
        if len(grid.shape) != rank + 2 or grid.shape != wanted or self.samples.shape[:2] != image.shape[:2]:
            raise ProblemError(f"image {image.shape} and grid {grid.shape} do not give samples {self.samples.shape}")
        stored = dtype.compute if self.writes == "image" else dtype
        if dtype.kind != "float" or grid.dtype is not dtype or image.dtype is not stored:
            raise ProblemError(f"cannot sample {image.dtype} at {grid.dtype} coordinates into {dtype}")
        given = self.grid_gradient and (self.grid_gradient.dtype, self.grid_gradient.shape)
        if given != ((dtype, grid.shape) if self.writes == "grid" else None):
            raise ProblemError("grid_gradient goes with writes='grid', and has the grid's dtype and shape")

    @property
    def rank(self) -> int:
        return len(self.image.shape) - 2

    @property
    def inputs(self) -> tuple[Operand, ...]:
        return tuple(self._operands().values())[:-1]

    @property
    def outputs(self) -> tuple[Operand, ...]:
        return tuple(self._operands().values())[-1:]

    @property
    def flops(self) -> int:
        return 2 * self.samples.size * int(TAPS[self.filter] ** self.rank)

    @property
    def roundings(self) -> float:
        """A coordinate's rounding grows with the image."""
        return 32 + 8 * max(self.image.shape[2:])

    def describe(self) -> str:
        shapes = ("×".join(map(str, shape)) for shape in (self.image.shape, self.samples.shape[2:]))
        return f"grid {self.filter} {self.writes} {'→'.join(shapes)}"

    def shape_class(self) -> ShapeClass:
        variant = f"grid {self.rank}d {self.filter} {self.writes}{' serial' * self._is_serial}"
        return ShapeClass(variant, (self.grid.size or 1, self.image.shape[1] or 1))

    def space(self, device: DeviceInfo) -> Space:
        shares = (1,) if self._is_serial or self.writes == "grid" else (1, 2, 4, 8, 16, 32)
        return Space(Grid({"group_size": group_sizes(device), "channels_per_item": shares}))

    def default(self, device: DeviceInfo) -> Settings:
        share = 1 if self._is_serial or self.writes == "grid" else 8
        return {"group_size": default_group_size(device), "channels_per_item": share}

    def plan(self, settings: Settings, device: DeviceInfo) -> Plan:
        if not self.outputs[0].size or not self.grid.size:
            return Plan()
        (batch, channels), positions = self.image.shape[:2], math.prod(self.samples.shape[2:])
        share = max(channels, 1) if self.writes == "grid" else int(settings["channels_per_item"])
        shares, group_size = max(ceil_div(channels, share), 1), int(settings["group_size"])
        operands, launches = self._operands(), []
        strides = {name: operand.strides[1:-1] for name, operand in operands.items() if "grid" in name}
        axes = axes_of(self.samples.shape[2:], strides | {"samples": self.samples.strides[2:]})
        items = batch * shares * (1 if self._is_serial else positions)
        for start in range(0, positions, _POSITIONS_PER_LAUNCH if self._is_serial else positions):
            kernel = KernelBuilder(f"grid_{self.writes}", device, list(operands.values()))
            kernel.operands(operands, len(self.inputs))
            kernel.size("item_count", items)
            kernel.size("share", share)
            launch = kernel.launch(
                "resample/grid.mako",
                ceil_div(items, group_size),
                group_size,
                problem=self,
                operands=operands,
                walk=kernel.walk("position", axes, generic=True),
                taps=TAPS[self.filter],
                positions=positions,
                shares=shares,
                turn=range(start, min(start + _POSITIONS_PER_LAUNCH, positions)) if self._is_serial else None,
            )
            launches.append(launch)
        return Plan(tuple(launches))

    def sample(self, generator: np.random.Generator) -> Sample:
        """Coordinates stay clear of whole and half pixels, where results jump, as far as their dtype can."""
        sizes = np.array(self.image.shape[:1:-1])
        pixels = generator.integers(-sizes - 2, 3 * sizes + 2, self.grid.shape) / 2
        pixels += generator.uniform(0.1, 0.4, self.grid.shape) + 0.5 * (not self.align_corners)
        scaled = 2 * pixels / np.maximum(sizes - self.align_corners, 1) - 1
        grid = convert(pixels if self.in_pixels else scaled, self.grid.dtype)
        *others, output = (random_values(each.dtype, each.shape, generator) for each in self.inputs[1:] + self.outputs)
        return Sample([grid, *others], updated={0: output} if self.writes == "image" else {})

    def reference(self, sample: Sample) -> Sequence[Array]:
        given = dict(zip(self._operands(), map(widen, sample.inputs), strict=False))
        grid, arrays = given["grid"], {name: np.moveaxis(values, 1, -1) for name, values in given.items()}
        batch = np.arange(len(grid)).reshape(-1, *[1] * self.rank)
        if self.writes == "image":
            result = np.moveaxis(widen(sample.updated[0]), 1, -1).copy()
        else:
            result = np.zeros(grid.shape if self.writes == "grid" else (*grid.shape[:-1], self.image.shape[1]))
        lines = [self._taps(grid[..., -1 - at], size) for at, size in enumerate(self.image.shape[2:])]
        for corner in itertools.product(*lines):
            pixels, weights, slopes = zip(*corner, strict=True)
            if self.writes == "samples":
                result += arrays["image"][(batch, *pixels)] * np.prod(weights, 0)[..., None]
            elif self.writes == "image":
                np.add.at(result, (batch, *pixels), arrays["samples"] * np.prod(weights, 0)[..., None])
            else:
                product = (arrays["image"][(batch, *pixels)] * arrays["samples"]).sum(-1)
                for at, slope in enumerate(slopes):
                    result[..., -1 - at] += product * slope * np.prod(weights[:at] + weights[at + 1 :], 0)
        return [result if self.writes == "grid" else np.moveaxis(result, -1, 1)]

    def variations(self) -> Sequence[Problem]:
        relatives = []
        for channels, sizes, counts in ((11, (2, 5, 7), (3, 2, 9)), (1, (1, 1, 2), (1, 3, 1))):
            grid = self.grid.resized((2, *counts[-self.rank :], self.rank), aligned=False)
            image = self.image.resized((2, channels, *sizes[-self.rank :]), aligned=False)
            samples = self.samples.resized((2, channels, *counts[-self.rank :]))
            gradient = self.grid_gradient and self.grid_gradient.resized(grid.shape)
            relatives.append(replace(self, image=image, grid=grid, samples=samples, grid_gradient=gradient))
        return relatives

    @property
    def _is_serial(self) -> bool:
        """Whether one work-item adds everything to a plane, in place of atomics."""
        return self.writes == "image" and (self.deterministic or self.image.dtype is dtypes.float64)

    def _operands(self) -> dict[str, Operand]:
        """By name, in the order of a call's addresses."""
        if self.writes == "samples":
            return {"grid": self.grid, "image": self.image, "samples": self.samples}
        operands = {"grid": self.grid, "samples": self.samples, "image": self.image}
        return operands | ({"grid_gradient": self.grid_gradient} if self.grid_gradient else {})

    def _taps(self, coordinates: Array, size: int) -> list[tuple[Array, Array, Array]]:
        """For each tap along a dimension: its pixels, their weights, and the weights' derivatives."""
        span, low = (size - 1, 0) if self.align_corners else (size, -0.5)

        def padded(x: Array) -> Array:
            if self.padding == "reflection":
                x = span - np.abs((x - low) % max(2 * span, 1) - span) + low
            return x if self.padding == "zeros" else np.clip(x, 0, size - 1)

        x, rate = (coordinates, 1) if self.in_pixels else ((coordinates + 1) * span / 2 + low, span / 2)
        step = 2.0**-20
        moved = np.ones_like(x)
        if self.filter != "cubic":
            moved, x = np.rint((padded(x + step) - padded(x - step)) / (2 * step)), padded(x)
        taps = []
        for tap in range(TAPS[self.filter]):
            if self.filter == "nearest":
                pixel, weight, slope = np.rint(x), np.ones_like(x), np.zeros_like(x)
            else:
                pixel = np.floor(x) + tap - (self.filter == "cubic")
                weight, distance = response(self.filter, x - pixel, -0.75), np.abs(x - pixel)
                slope = np.where(
                    distance < 1, (3.75 * distance - 4.5) * distance, (7.5 - 2.25 * distance) * distance - 6
                )
                slope = slope * np.sign(x - pixel) if self.filter == "cubic" else np.full_like(x, 2 * tap - 1)
                pixel = padded(pixel) if self.filter == "cubic" else pixel
            inside = (pixel >= 0) & (pixel < size)
            taps.append((np.where(inside, pixel, 0).astype(int), weight * inside, slope * inside * moved * rate))
        return taps
