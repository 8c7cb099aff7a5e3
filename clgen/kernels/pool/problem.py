"""What pooling and its gradient have in common."""

import itertools
import math
from abc import abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar

from clgen.errors import ProblemError
from clgen.ir import dtypes
from clgen.ir.device_info import DeviceInfo
from clgen.ir.dtypes import DType
from clgen.ir.layout import ALIGNMENT, Axis, Operand, Shape, axes_of, ceil_div, count, dividing_width, merge_axes
from clgen.ir.plan import Plan
from clgen.kernels import counters
from clgen.kernels.builder import KernelBuilder
from clgen.kernels.contract import Problem, ShapeClass
from clgen.kernels.pool.windows import WindowCode, Windows, pooled_size
from clgen.kernels.sizing import SMALL, default_group_size, group_sizes
from clgen.kernels.space import Grid, Settings, Space
from clgen.kernels.views import View

DTYPES = (*dtypes.FLOATS, dtypes.int8, dtypes.int16, dtypes.int32, dtypes.int64, dtypes.uint8)
UNROLLED_TAPS = 32
_MOST_DIMENSIONS = 3


@dataclass(frozen=True)
class Pooling(Problem):
    """Windows over the last `rank` dimensions of `image`; the shape of `pooled` says how many.

    Without a `kernel_size` the windows are adaptive. `indices` count a maximum's place in its own plane, row by row.
    """

    operator: str  # "max" or "average"
    rank: int
    image: Operand
    pooled: Operand
    indices: Operand | None = None
    kernel_size: Shape = ()
    stride: Shape = ()
    padding: Shape = ()
    dilation: Shape = ()
    count_include_pad: bool = True
    divisor: int | None = None

    family = "pool"
    template_folders = ("pool",)
    direction: ClassVar[str]
    written: ClassVar[str]  # the operand whose elements the work-items stand for

    def __post_init__(self) -> None:
        image, pooled, rank = self.image, self.pooled, self.rank
        if self.operator not in ("max", "average"):
            raise ProblemError(f"unknown pooling {self.operator!r}; choose max or average")
        if not 1 <= rank <= min(_MOST_DIMENSIONS, len(image.shape)) or 0 in image.shape[-rank:]:
            raise ProblemError(f"cannot pool over the last {rank} dimensions of shape {image.shape}")
        if image.dtype not in DTYPES or pooled.dtype is not image.dtype:
            raise ProblemError(f"cannot pool {image.dtype} into {pooled.dtype}")
        if len(image.shape) != len(pooled.shape) or image.shape[:-rank] != pooled.shape[:-rank]:
            raise ProblemError(f"shapes {image.shape} and {pooled.shape} differ in dimensions that are not pooled")
        if self.indices and (self.operator, self.indices.dtype, self.indices.shape) != (
            "max",
            dtypes.int64,
            pooled.shape,
        ):
            raise ProblemError(f"only max pooling has indices, and they are int64 of shape {pooled.shape}")
        if {len(self.kernel_size), len(self.stride), len(self.padding), len(self.dilation)} not in ({0}, {rank}):
            raise ProblemError(f"give {rank} kernel sizes, strides, paddings and dilations, or none of them")
        if min(self.kernel_size + self.stride + self.dilation, default=1) < 1 or min(self.padding, default=0) < 0:
            raise ProblemError("kernel sizes, strides and dilations must be positive, and paddings not negative")
        if self.divisor == 0 or (self.operator == "average" and set(self.dilation) - {1}):
            raise ProblemError("an average takes neither a divisor of zero nor a dilation")

    @property
    def windows(self) -> list[Windows]:
        sizes = zip(self.image.shape[-self.rank :], self.pooled.shape[-self.rank :], strict=True)
        options = list(zip(self.kernel_size, self.stride, self.padding, self.dilation, strict=True))
        return [Windows(*pair, *options[at]) if options else Windows(*pair, None) for at, pair in enumerate(sizes)]

    @property
    def flops(self) -> int:
        return self.pooled.size * math.prod(windows.taps for windows in self.windows)

    def describe(self) -> str:
        window = "×".join(map(str, self.kernel_size)) or "adaptive"
        shapes = ("×".join(map(str, shape)) for shape in (self.image.shape, self.pooled.shape[-self.rank :]))
        return f"{self.operator} {self.direction} {window} {'→'.join(shapes)} {self._layout()}"

    def shape_class(self) -> ShapeClass:
        kind = f"{self.operator} {self.direction} {'fixed' if self.kernel_size else 'adaptive'}"
        layout = "small" if self.image.size < SMALL else self._layout()
        taps = math.prod(windows.taps for windows in self.windows)
        return ShapeClass(f"{kind} {layout}", (max(self.pooled.size, 1), taps))

    def space(self, device: DeviceInfo) -> Space:
        knobs: dict[str, tuple[int | str, ...]] = {
            "indexing": ("specialized", "generic"),
            "group_size": group_sizes(device),
            "vector_width": (1, 2, 4, 8),
            "team_size": self._team_sizes(group_sizes(device)[-1]),
        }

        def allows(settings: Settings) -> bool:
            team, group, width = (int(settings[knob]) for knob in ("team_size", "group_size", "vector_width"))
            fits = team == 1 or 16 * group * width <= device.local_memory
            return team <= group and fits and (width == 1 or settings["indexing"] == "specialized")

        return Space(Grid(knobs, allows))

    def default(self, device: DeviceInfo) -> Settings:
        group_size = default_group_size(device)
        if self.image.size < SMALL:
            return {"indexing": "generic", "group_size": group_size, "vector_width": 1, "team_size": 1}
        width = self._width(min(ALIGNMENT // self.image.dtype.itemsize, 8))
        team = min(self._default_team(device, width), group_size)
        while team > 1 and width > 1 and 16 * group_size * width > device.local_memory:
            width //= 2
        return {"indexing": "specialized", "group_size": group_size, "vector_width": width, "team_size": team}

    def plan(self, settings: Settings, device: DeviceInfo) -> Plan:
        operands = self._operands()
        if not operands[self.written].size:
            return Plan()
        generic = settings["indexing"] == "generic"
        team, group_size = int(settings["team_size"]), int(settings["group_size"])
        width = self._width(int(settings["vector_width"]))
        *outer, inner = self._axes()
        steps = [*outer, inner.in_steps_of(width)]
        # A generic kernel always has three pooled dimensions, so that every rank shares it.
        added = _MOST_DIMENSIONS - self.rank if generic else 0
        windows = [Windows(1, 1, 1 if self.kernel_size else None)] * added + self.windows
        spatial = axes_of(
            [1] * added + [2] * self.rank,
            {name: (0,) * added + operand.strides[-self.rank :] for name, operand in operands.items()},
        )
        lanes_are_pixels = width > 1 and not self._channels_are_inner()
        runs = [width if lanes_are_pixels and inner.stride(f"along{-at}") else 1 for at in range(-len(windows), 0)]
        taps = [self._taps(each, run) for each, run in zip(windows, runs, strict=True)]
        extents = (count(steps) * team, math.prod(taps), *(each.reach for each in windows))
        kernel = KernelBuilder(f"pool_{self.direction}", device, list(operands.values()), *extents)
        kernel.operands(operands, len(self.inputs))
        kernel.size("vector_count", count(steps))
        # Pooled dimensions move only the written operand in the walk; the windows move the others.
        others = [*outer, *(spatial if not lanes_are_pixels else ())]
        launch = kernel.launch(
            f"pool/{self.direction}.mako",
            ceil_div(count(steps) * team, group_size),
            group_size,
            problem=self,
            dtype=self.image.dtype,
            views={name: View.along(kernel, name, operand, inner, others, width) for name, operand in operands.items()},
            walk=kernel.walk("element", steps, generic),
            dimensions=[WindowCode(kernel, at, each, not generic) for at, each in enumerate(windows)],
            spatial=spatial,
            taps=taps,
            runs=runs,
            unrolled=not generic and team == 1 and bool(self.kernel_size) and math.prod(taps) <= UNROLLED_TAPS,
            lanes_are_pixels=lanes_are_pixels,
            width=width,
            team=team,
        )
        return Plan((launch,))

    def variations(self) -> Sequence[Problem]:
        def resized(channels: int, extra: Shape, aligned: bool) -> "Pooling":
            outer = (2,) * (len(self.image.shape) - self.rank - 1) + (channels,)
            sizes, counts = [], []
            for windows, more in zip(self.windows, extra[-self.rank :], strict=True):
                if windows.kernel_size is None:
                    sizes.append(more + 1)
                    counts.append(min(windows.count, 5))
                else:
                    options = windows.kernel_size, windows.stride, windows.padding, windows.dilation
                    sizes.append(windows.kernel_size * windows.dilation + more)
                    counts.append(pooled_size(sizes[-1], *options, ceil_mode=not aligned))
            image, pooled = ((*outer, *inner)[-len(self.image.shape) :] for inner in (sizes, counts))
            return replace(
                self,
                image=self.image.resized(image, aligned),
                pooled=self.pooled.resized(pooled, aligned),
                indices=self.indices and self.indices.resized(pooled, aligned),
            )

        return [resized(8, (2, 6, 13), True), resized(3, (3, 10, 7), False), resized(1, (0, 0, 0), True)]

    def each_window(self) -> Iterator[tuple[Any, list[list[int]], int]]:
        """For references: each window's place in `pooled`, its coordinates in `image`, and an average's divisor."""
        every = self.windows
        for place in itertools.product(*(range(windows.count) for windows in every)):
            inside, counted = [], 1
            for windows, at in zip(every, place, strict=True):
                margin = windows.padding if self.count_include_pad else 0
                inside.append([position for position in windows.positions(at) if 0 <= position < windows.size])
                counted *= sum(-margin <= position < windows.size + margin for position in windows.positions(at))
            yield (..., *place), inside, self.divisor or max(counted, 1)

    @property
    def main_dtype(self) -> DType:
        return self.image.dtype

    @abstractmethod
    def _operands(self) -> dict[str, Operand]:
        """By name, in the order of a call's addresses."""

    @abstractmethod
    def _taps(self, windows: Windows, run: int) -> int:
        """How many places along a dimension a work-item reads, to write `run` neighbours along it."""

    def _team_sizes(self, limit: int) -> tuple[int, ...]:
        return (1,)

    def _default_team(self, device: DeviceInfo, width: int) -> int:
        return 1

    def _axes(self) -> list[Axis]:
        """Over the written operand, with counters for its pooled coordinates."""
        operands = self._operands()
        written, leading = operands[self.written], len(self.image.shape) - self.rank
        strides = {
            name: operand.strides
            if (name == "image") == (self.written == "image")
            else operand.strides[:leading] + (0,) * self.rank
            for name, operand in operands.items()
        }
        strides |= counters.coordinate_strides(written.shape, self.rank)
        return merge_axes(axes_of(written.shape, strides), order_by=self.written)

    def _channels_are_inner(self) -> bool:
        return not any(self._axes()[-1].stride(f"along{-at}") for at in range(-self.rank, 0))

    def _width(self, limit: int) -> int:
        return dividing_width(limit, self._axes()[-1].size)

    def _layout(self) -> str:
        return "channels-last" if self._channels_are_inner() else "planar"
