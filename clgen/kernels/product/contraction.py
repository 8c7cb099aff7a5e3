"""output[batch, row, column] = epilogue(sum over depth of left[batch, row, depth] * right[batch, depth, column])

Each of the four indices runs over any number of axes, so a convolution is a matrix product that is never
unfolded in memory. Padding is a window: a coordinate that moves along the axes like an offset does, and
outside whose range its factor reads as zero. A factor with a prologue has several views in place of one.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

from clgen.ir.device_info import DeviceInfo
from clgen.ir.dtypes import DType, int32
from clgen.ir.expressions import Expression, accumulated
from clgen.ir.expressions.nodes import scalar_dtypes
from clgen.ir.layout import Axis, Operand, count, dividing_width
from clgen.kernels.axes import as_seen_by
from clgen.kernels.builder import KernelBuilder
from clgen.kernels.product.prologue import Prologue
from clgen.kernels.product.reader import declare_operands


@dataclass(frozen=True)
class Window:
    name: str  # of its coordinate in the axes' strides and in `starts`
    factor: str
    limit: int


@dataclass(frozen=True)
class Contraction:
    # In slot order: those of "left" and "right", the epilogue's "element0"..., "output".
    operands: Mapping[str, Operand]
    batch: Sequence[Axis]
    rows: Sequence[Axis]
    columns: Sequence[Axis]
    depth: Sequence[Axis]
    epilogue: Expression
    starts: Mapping[str, int] = field(default_factory=dict)  # offsets and coordinates where all indices are zero
    windows: Sequence[Window] = ()
    precision: str = "full"
    row_factor: str = "left"
    column_factor: str = "right"
    prologues: Mapping[str, Prologue] = field(default_factory=dict)  # by factor; their scalars follow the epilogue's

    def factor(self, name: str) -> Prologue | Operand:
        return self.prologues.get(name) or self.operands[name]

    @property
    def dtype(self) -> DType:
        """Of both factors."""
        return self.factor("left").dtype

    @property
    def accumulator(self) -> DType:
        """GPUs emulate 64-bit products, and a sum of bytes' products seldom needs them."""
        if self.dtype.is_integer and self.dtype.itemsize == 1:
            largest = max(map(abs, self.dtype.limits))
            if count(self.depth) * largest**2 < 2**31:
                return int32
        return self.dtype.accumulator

    @property
    def has_totals(self) -> bool:
        return "left" in self.prologues and bool(self.prologues["left"].totals)

    @property
    def gate(self) -> dict[str, str]:
        """The operands of a second right factor, if there is one, by those of the first."""
        return {name.removesuffix("_gate"): name for name in self.operands if name.endswith("_gate")}

    @property
    def needs_few_vectors(self) -> bool:
        """Whether it has what only the kernel for a few vectors can do. They are then the left factor."""
        return self.has_totals or bool(self.gate)

    @property
    def table_bytes(self) -> int:
        """The local memory that the prologues' constants take, with room to align what follows them."""
        tables = [table for each in self.prologues.values() for table in each.tables if isinstance(table, tuple)]
        return sum(4 * len(table) + 128 for table in tables)

    @property
    def results(self) -> list[str]:
        """The views that are touched once for each result."""
        return [name for name in self.operands if not name.startswith(("left", "right"))]

    @property
    def sizes(self) -> tuple[int, int, int, int]:
        return count(self.batch), count(self.rows), count(self.columns), count(self.depth)

    @property
    def result_axes(self) -> list[Axis]:
        return [*self.batch, *self.rows, *self.columns]

    def transposed(self) -> "Contraction":
        return replace(
            self, rows=self.columns, columns=self.rows, row_factor=self.column_factor, column_factor=self.row_factor
        )

    def for_tiles(self) -> "Contraction":
        """Turned so that neighbouring columns are neighbours in the output, which makes its stores coalesce."""
        row, column = (as_seen_by(["output"], axes)[-1] for axes in (self.rows, self.columns))
        return self.transposed() if column.size == 1 or 0 < row.stride("output") < column.stride("output") else self

    def windows_of(self, factor: str) -> list[Window]:
        """The factor's windows that some index really leaves. Without padding there is none."""
        axes = [*self.result_axes, *self.depth]

        def is_left(window: Window) -> bool:
            reaches = [axis.stride(window.name) * (axis.size - 1) for axis in axes]
            lowest = self.starts[window.name] + sum(reach for reach in reaches if reach < 0)
            highest = self.starts[window.name] + sum(reach for reach in reaches if reach > 0)
            return lowest < 0 or highest >= window.limit

        return [window for window in self.windows if window.factor == factor and is_left(window)]

    def views_of(self, factor: str) -> list[str]:
        return list(self.prologues[factor].strides(factor)) if factor in self.prologues else [factor]

    def with_windows(self, factor: str) -> list[str]:
        return [*self.views_of(factor), *(window.name for window in self.windows_of(factor))]

    def factor_axes(self, factor: str) -> tuple[list[Axis], list[Axis]]:
        """Those of its rows or columns, and those of the depth, as the factor and its windows see them."""
        views = self.with_windows(factor)
        outer = self.rows if factor == self.row_factor else self.columns
        return as_seen_by(views, outer), as_seen_by(views, self.depth)

    def vector_width(self, view: str, along: Axis, others: Iterable[Axis], limit: int) -> int:
        """The widest aligned run of the view along an axis that lies wholly inside or outside each window."""
        operand = self.operands[view]
        crosses_window = any(along.stride(window.name) for window in self.windows_of(view))
        if not operand.aligned or along.stride(view) != 1 or crosses_window:
            return 1
        return dividing_width(limit, along.size, self.starts.get(view, 0), *(axis.stride(view) for axis in others))

    def builder(self, name: str, device: DeviceInfo, views: Iterable[str], *extents: int) -> KernelBuilder:
        """A kernel that has the named factors' and results' pointers and scalars, and the windows' limits."""
        axes = [*self.result_axes, *self.depth]
        # Offsets are formed before the windows are checked, so they reach into the padding.
        reaches = (
            abs(self.starts.get(view, 0)) + sum(abs(axis.stride(view)) * (axis.size - 1) for axis in axes)
            for view in (*self.views_of("left"), *self.views_of("right"), *self.results)
        )
        kernel = KernelBuilder(name, device, list(self.operands.values()), *reaches, *self.sizes, *extents)
        for view in views:
            for name in self.gate.values() if view == "right" else ():
                kernel.input(name, list(self.operands).index(name), self.operands[name].dtype)
            if view in self.prologues:
                self._declare_prologue(kernel, view)
                continue
            declare = kernel.output if view == "output" else kernel.input
            declare(view, list(self.operands).index(view), self.operands[view].dtype)
            for window in self.windows_of(view):
                kernel.size(f"{window.name}_limit", window.limit)
            for started in self.with_windows(view):
                kernel.size(f"{started}_start", self.starts.get(started, 0))
            if view == "output":
                kernel.scalars(scalar_dtypes([self.epilogue]))
        return kernel

    def _declare_prologue(self, kernel: KernelBuilder, factor: str) -> None:
        slot, scalar = 0, len(scalar_dtypes([self.epilogue]))
        if factor == "right":
            slot = sum(name.startswith("left") for name in self.operands)
            scalar += len(self.prologues["left"].scalars) if "left" in self.prologues else 0
        declare_operands(kernel, factor, self.prologues[factor], slot, scalar)


def inside(kernel: KernelBuilder, window: Window, coordinate: str) -> str:
    """As unsigned, a negative coordinate is beyond the limit too."""
    unsigned = f"u{kernel.index_dtype.c_type}"
    return f"({unsigned})({coordinate}) < ({unsigned}){window.name}_limit"


def name_operands(
    left: Operand | Prologue, right: Operand | Prologue, extras: Sequence[Operand], output: Operand
) -> dict[str, Operand]:
    elements = {f"element{index}": extra.broadcast_to(output.shape) for index, extra in enumerate(extras)}
    return {**operands_of("left", left), **operands_of("right", right), **elements, "output": output}


def operands_of(name: str, factor: Operand | Prologue) -> dict[str, Operand]:
    return factor.operands(name) if isinstance(factor, Prologue) else {name: factor}


def epilogue_or_sum(epilogue: Expression | None, dtype: DType) -> Expression:
    return accumulated(dtype.accumulator) if epilogue is None else epilogue
