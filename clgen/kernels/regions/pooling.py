"""Pooling each box of an image into a fixed grid of bins."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from clgen.errors import ProblemError
from clgen.ir import dtypes
from clgen.ir.device_info import DeviceInfo
from clgen.ir.dtypes import DType
from clgen.ir.expressions.evaluation import convert, widen
from clgen.ir.layout import Array, Operand, ceil_div
from clgen.ir.plan import Plan
from clgen.kernels.builder import KernelBuilder
from clgen.kernels.contract import Problem, Sample, ShapeClass, random_values
from clgen.kernels.sizing import default_group_size, group_sizes
from clgen.kernels.space import Grid, Settings, Space

MODES = ("align", "align_backward", "max")
# Which pixel or box is taken hangs on the last bit, so sums and products round one by one, as on the CPU.
UNFUSED = "#pragma OPENCL FP_CONTRACT OFF"
_BINS_PER_LAUNCH = 4096  # of a work-item that has a whole channel, so that no watchdog ends it


@dataclass(frozen=True)
class RegionProblem(Problem):
    """`pooled[r, c]` is made of channel `c` within `boxes[r]`: an image's number, then left, top, right and bottom.

    The scalar scales the corners. "align" averages `samples`² bilinear samples in each bin, or with 0 about one for
    each pixel, and `aligned` puts pixels' centres at halves. "align_backward" adds the gradient `pooled` to `image`, in
    the compute dtype. "max" takes whole pixels, and also writes each winner's place in its plane, or -1.
    """

    image: Operand
    boxes: Operand
    pooled: Operand
    mode: str = "align"
    samples: int = 0
    aligned: bool = False
    deterministic: bool = False

    family = "regions"
    template_folders = ("regions",)

    def __post_init__(self) -> None:
        image, boxes, pooled, dtype = self.image, self.boxes, self.pooled, self.pooled.dtype
        if self.mode not in MODES or self.samples < 0:
            raise ProblemError(f"cannot pool regions by {self.mode!r} with {self.samples} samples")
        if len(image.shape) != 4 or len(pooled.shape) != 4 or 0 in image.shape[2:] + pooled.shape[2:]:
            raise ProblemError(f"regions need planes with pixels and bins, not {image.shape} and {pooled.shape}")
        if boxes.shape != (pooled.shape[0], 5) or pooled.shape[1] != image.shape[1]:
            raise ProblemError(f"image {image.shape} and boxes {boxes.shape} do not give {pooled.shape}")
        stored = dtype.compute if self._is_backward else dtype
        if dtype.kind != "float" or boxes.dtype is not dtype or image.dtype is not stored:
            raise ProblemError(f"cannot pool {image.dtype} in boxes of {boxes.dtype} into {dtype}")

    @property
    def inputs(self) -> tuple[Operand, ...]:
        return tuple(self._operands().values())[:2]

    @property
    def outputs(self) -> tuple[Operand, ...]:
        return tuple(self._operands().values())[2:]

    @property
    def scalars(self) -> tuple[DType, ...]:
        return (self.pooled.dtype.compute,)

    @property
    def flops(self) -> int:
        return 8 * self.pooled.size * (self.samples or 2) ** 2

    @property
    def roundings(self) -> float:
        """A coordinate's rounding grows with the image."""
        return 32 + 8 * max(self.image.shape[2:])

    def describe(self) -> str:
        return f"{self.mode} {'→'.join('×'.join(map(str, each.shape)) for each in (self.image, self.pooled))}"

    def shape_class(self) -> ShapeClass:
        return ShapeClass(self.mode + " serial" * self._is_serial, (self.pooled.size or 1,))

    def space(self, device: DeviceInfo) -> Space:
        return Space(Grid({"group_size": group_sizes(device)}))

    def default(self, device: DeviceInfo) -> Settings:
        return {"group_size": default_group_size(device)}

    def plan(self, settings: Settings, device: DeviceInfo) -> Plan:
        if not self.pooled.size:
            return Plan()
        (count, channels, rows, columns), group_size = self.pooled.shape, int(settings["group_size"])
        operands, launches, bins = self._operands(), [], count * rows * columns
        items, turn = (channels, _BINS_PER_LAUNCH) if self._is_serial else (self.pooled.size, bins)
        for start in range(0, bins, turn):
            kernel = KernelBuilder(f"regions_{self.mode}", device, list(operands.values()))
            kernel.operands(operands, 2)
            kernel.scalar("scale", 0, self.scalars[0])
            kernel.size("item_count", items)
            for name in ("boxes", "image", "pooled"):
                for dimension, stride in enumerate(operands[name].strides):
                    kernel.size(f"{name}_stride{dimension}", stride)
            own = range(start, min(start + turn, bins)) if self._is_serial else None
            groups = ceil_div(items, group_size)
            launches.append(
                kernel.launch("regions/pooling.mako", groups, group_size, preamble=UNFUSED, problem=self, turn=own)
            )
        return Plan(tuple(launches))

    def sample(self, generator: np.random.Generator) -> Sample:
        """Some boxes reach over the edges. Sides are odd and corners at quarters, away from where results jump."""
        count, sizes = self.boxes.shape[0], np.array(self.image.shape[:1:-1])
        first = generator.integers(-3, np.minimum(sizes, 24), (count, 2)) + 0.125
        sides = 2 * generator.integers(0, 4, (count, 2)) + (0 if self.mode == "max" else 1)
        corners = 2 * np.concatenate([first, first + sides], 1)
        boxes = convert(np.column_stack([generator.integers(0, self.image.shape[0], count), corners]), self.boxes.dtype)
        given, output = (random_values(it.dtype, it.shape, generator) for it in (self.inputs[1], self.outputs[0]))
        return Sample([boxes, given], [0.5], {0: output} if self._is_backward else {})

    def reference(self, sample: Sample) -> Sequence[Array]:
        boxes, given = map(widen, sample.inputs)
        result = widen(sample.updated[0]).copy() if self._is_backward else np.zeros(self.pooled.shape)
        winners = np.full(self.pooled.shape, -1)
        for at, box in enumerate(boxes):
            batch, (left, top, right, bottom) = int(box[0]), box[1:] * sample.scalars[0]
            if self.mode == "max":
                self._largest(
                    given[batch], self._pixels(top, bottom, 2), self._pixels(left, right, 3), result[at], winners[at]
                )
                continue
            down, across = self._weights(top, bottom, 2), self._weights(left, right, 3)
            if self._is_backward:
                result[batch] += down.T @ given[at] @ across
            else:
                result[at] = down @ given[batch] @ across.T
        return [result, winners][: len(self.outputs)]

    def variations(self) -> Sequence[Problem]:
        return [
            replace(
                self,
                image=self.image.resized((2, channels, *sizes), aligned=False),
                boxes=self.boxes.resized((count, 5), aligned=False),
                pooled=self.pooled.resized((count, channels, *bins)),
            )
            for count, channels, sizes, bins in ((11, 5, (7, 13), (4, 2)), (1, 1, (1, 2), (1, 1)))
        ]

    @property
    def _is_backward(self) -> bool:
        return self.mode == "align_backward"

    @property
    def _is_serial(self) -> bool:
        """Whether one work-item adds everything to a channel, in place of atomics."""
        return self._is_backward and (self.deterministic or self.image.dtype is dtypes.float64)

    def _operands(self) -> dict[str, Operand]:
        """By name, in the order of a call's addresses."""
        if self._is_backward:
            return {"boxes": self.boxes, "pooled": self.pooled, "image": self.image}
        winners = {"winners": Operand.dense(dtypes.int32, self.pooled.shape)} if self.mode == "max" else {}
        return {"boxes": self.boxes, "image": self.image, "pooled": self.pooled} | winners

    def _weights(self, low: float, high: float, dimension: int) -> Array:
        """Of each pixel in each bin, along one dimension."""
        bins, size = self.pooled.shape[dimension], self.image.shape[dimension]
        length = high - low if self.aligned else max(high - low, 1)
        count = self.samples or max(math.ceil(length / bins), 0)
        shares = np.arange(bins)[:, None] + (np.arange(count) + 0.5) / max(count, 1)
        places = (low - 0.5 * self.aligned + shares * length / bins)[..., None]
        tents = np.maximum(1 - np.abs(np.clip(places, 0, size - 1) - np.arange(size)), 0)
        return np.asarray((tents * ((places >= -1) & (places <= size))).sum(1) / max(count, 1))

    def _pixels(self, low: float, high: float, dimension: int) -> list[Array]:
        """Those of each bin, along one dimension. Edges are rounded in the compute dtype, as torchvision's are."""
        bins, real = self.pooled.shape[dimension], self.pooled.dtype.compute.numpy
        first, last = (math.copysign(math.floor(abs(each) + 0.5), each) for each in (low, high))
        edges = np.arange(bins + 1, dtype=real) * (np.array(max(last - first + 1, 1), real) / bins)
        spans = np.clip(first + np.stack([np.floor(edges[:-1]), np.ceil(edges[1:])], 1), 0, self.image.shape[dimension])
        return [np.arange(*span) for span in spans.astype(int)]

    def _largest(self, planes: Array, rows: list[Array], columns: list[Array], values: Array, winners: Array) -> None:
        planes = planes.reshape(len(planes), -1)
        for y, x in np.ndindex(len(rows), len(columns)):
            if (places := np.add.outer(rows[y] * self.image.shape[3], columns[x]).ravel()).size:
                values[:, y, x], winners[:, y, x] = planes[:, places].max(1), places[planes[:, places].argmax(1)]
