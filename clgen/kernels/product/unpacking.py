"""Writes out what a prologue computes: dequantisation, and the first half of a product with many rows."""

from collections.abc import Sequence
from dataclasses import dataclass

from clgen.errors import ProblemError
from clgen.ir.device_info import DeviceInfo
from clgen.ir.dtypes import DType
from clgen.ir.layout import ALIGNMENT, Array, Axis, Operand, ceil_div, count, merge_axes
from clgen.ir.plan import Plan
from clgen.kernels import counters
from clgen.kernels.axes import refined, run_width, split_runs
from clgen.kernels.builder import KernelBuilder
from clgen.kernels.contract import Problem, Sample, ShapeClass
from clgen.kernels.product.prologue import Prologue
from clgen.kernels.product.reader import Reader, declare_operands
from clgen.kernels.sizing import group_size_up_to, group_sizes
from clgen.kernels.space import Grid, Settings, Space, powers_of_two
from clgen.kernels.views import View

_NAME = "factor"


@dataclass(frozen=True)
class UnpackProblem(Problem):
    prologue: Prologue
    output: Operand

    family = "gemm"
    template_folders = ("product",)

    def __post_init__(self) -> None:
        prologue, output = self.prologue, self.output
        if (prologue.shape, prologue.dtype) != (output.shape, output.dtype) or prologue.totals:
            raise ProblemError(f"unpacking needs a prologue without totals that gives {output.dtype} {output.shape}")

    @property
    def inputs(self) -> tuple[Operand, ...]:
        return tuple(self.prologue.operands(_NAME).values())

    @property
    def outputs(self) -> tuple[Operand, ...]:
        return (self.output,)

    @property
    def scalars(self) -> tuple[DType, ...]:
        return self.prologue.scalars

    @property
    def main_dtype(self) -> DType:
        return self.output.dtype

    def describe(self) -> str:
        return f"unpack {self.prologue.describe()} {'×'.join(map(str, self.output.shape))}"

    def shape_class(self) -> ShapeClass:
        return ShapeClass(f"unpack {self.prologue.describe()}", (max(self.output.size, 1),))

    def space(self, device: DeviceInfo) -> Space:
        return Space(Grid({"group_size": group_sizes(device), "run_width": powers_of_two(1, 32)}))

    def default(self, device: DeviceInfo) -> Settings:
        width = 32 if device.is_cpu else ALIGNMENT // self.output.dtype.itemsize
        return {"group_size": group_size_up_to(device, 256), "run_width": width}

    def plan(self, settings: Settings, device: DeviceInfo) -> Plan:
        prologue, output = self.prologue, self.output
        if not output.size:
            return Plan()
        dimensions = prologue.axes(_NAME)
        order = sorted(output.order, key=lambda at: output.shape[at] > 1)
        *outer, inner = (
            refined(dimensions[at], Axis(output.shape[at], {"output": output.strides[at]})) for at in order
        )
        others, along = merge_axes(axis for axes in outer for axis in axes), merge_axes(inner)
        width, group_size = run_width(along, int(settings["run_width"])), int(settings["group_size"])
        runs = merge_axes([*others, *split_runs(along, width)[0]])

        reaches = counters.reaches(prologue.counters, prologue.split_shape)
        kernel = KernelBuilder("unpack", device, [*self.inputs, output], *reaches)
        declare_operands(kernel, _NAME, prologue, 0, 0)
        kernel.output("output", len(self.inputs), output.dtype)
        kernel.size("run_count", count(runs))
        launch = kernel.launch(
            "product/unpack.mako",
            ceil_div(count(runs), group_size),
            group_size,
            walk=kernel.walk("run", runs),
            reader=Reader.of(kernel, _NAME, prologue, along, others, width),
            output=View.along(kernel, "output", output, along[-1], others, width),
        )
        return Plan((launch,))

    def reference(self, sample: Sample) -> Sequence[Array]:
        return [self.prologue.reference(sample.inputs, sample.scalars)]

    def variations(self) -> Sequence[Problem]:
        rank = len(self.output.shape)
        corners = (self.prologue.cropped([min(side, 3)] * (rank - 1) + [side]) for side in (768, 131, 1))
        return [UnpackProblem(each, self.output.resized(each.shape, bool(at % 2))) for at, each in enumerate(corners)]
