"""What the problems share: each changes a batch of matrices in place, in one launch."""

import math
from abc import abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import ClassVar, Self

import numpy as np

from clgen.errors import ProblemError
from clgen.ir import dtypes
from clgen.ir.device_info import DeviceInfo
from clgen.ir.dtypes import DType
from clgen.ir.expressions.table import OPERATORS
from clgen.ir.layout import Array, Operand, Shape, axes_of, ceil_div, merge_axes
from clgen.ir.plan import Plan
from clgen.kernels.builder import KernelBuilder
from clgen.kernels.contract import Problem, ShapeClass, random_values
from clgen.kernels.sizing import group_size_up_to
from clgen.kernels.space import Grid, Settings, Space, powers_of_two

DTYPES = (dtypes.float32, dtypes.float64, dtypes.complex64, dtypes.complex128)


def longest_side(dtype: DType) -> int:
    """Of a triangle or a pivot's row. A kernel keeps these in local memory, in up to about 8 KiB."""
    return 64 if dtype is dtypes.float32 else 32


def matrices(dtype: DType, batch: Shape, rows: int, columns: int) -> Operand:
    """Column-major matrices, in which neighbouring work-items read neighbouring elements."""
    rank = len(batch)
    return Operand.dense(dtype, (*batch, rows, columns), (*range(rank), rank + 1, rank))


def dominant(operand: Operand, generator: np.random.Generator) -> Array:
    """Random matrices whose diagonals outweigh the rest, so that they are well conditioned."""
    rows, columns = operand.shape[-2:]
    values = random_values(operand.dtype, operand.shape, generator) / (4 * max(rows, 1)) + np.eye(rows, columns)
    return values.astype(operand.dtype.numpy)


@dataclass(frozen=True)
class MatrixProblem(Problem):
    """The leading dimensions of `matrix` are the batch, and every other operand starts with the same ones."""

    matrix: Operand

    family = "linalg"
    template_folders = ("linalg",)

    kernel: ClassVar[str]
    input_names: ClassVar[tuple[str, ...]] = ()
    output_names: ClassVar[tuple[str, ...]] = ("matrix",)
    is_cooperative: ClassVar[bool] = True  # whether a matrix or line gets a whole group, or one work-item
    is_triangular: ClassVar[bool] = False  # whether it keeps a triangle of `rows` in local memory

    def __post_init__(self) -> None:
        if len(self.matrix.shape) < 2 or self.matrix.dtype not in DTYPES:
            raise ProblemError(f"{self.kernel} takes matrices of {DTYPES}, not {self.matrix.dtype}{self.matrix.shape}")
        if self.is_triangular and self.rows > (most := longest_side(self.matrix.dtype)):
            raise ProblemError(f"{self.kernel} takes at most {most} rows of {self.matrix.dtype}, not {self.rows}")
        for name, (dtype, sizes) in self.requirements().items():
            operand, shape = getattr(self, name), (*self.batch, *sizes)
            if (operand.dtype, operand.shape) != (dtype, shape):
                raise ProblemError(f"{self.kernel} needs {name} of {dtype}{shape}, not {operand.dtype}{operand.shape}")

    @abstractmethod
    def requirements(self) -> Mapping[str, tuple[DType, Shape]]:
        """The dtypes that operands must have, and their sizes after the batch."""

    def constants(self) -> Mapping[str, int]:
        """The kernel's further arguments."""
        return {}

    @abstractmethod
    def resized(self, batch: Shape, rows: int, columns: int) -> Self:
        """A relative for about these sizes, where `columns` is at most `rows`."""

    @property
    def line_width(self) -> int:
        """Where columns are independent of each other, how many are worked on together. Otherwise 0."""
        return 0

    @property
    def batch(self) -> Shape:
        return self.matrix.shape[:-2]

    @property
    def rows(self) -> int:
        return self.matrix.shape[-2]

    @property
    def columns(self) -> int:
        return self.matrix.shape[-1]

    @property
    def inputs(self) -> tuple[Operand, ...]:
        return tuple(getattr(self, name) for name in self.input_names)

    @property
    def outputs(self) -> tuple[Operand, ...]:
        return tuple(getattr(self, name) for name in self.output_names)

    @property
    def main_dtype(self) -> DType:
        return self.matrix.dtype

    @property
    def flops(self) -> int:
        return self.matrix.size * self.constants().get("steps", self.rows if self.line_width else self.columns)

    def describe(self) -> str:
        return f"{self.kernel} {math.prod(self.batch)} of {self.rows}×{self.columns}"

    def shape_class(self) -> ShapeClass:
        return ShapeClass(self.kernel, tuple(max(size, 1) for size in (math.prod(self.batch), self.rows, self.columns)))

    def space(self, device: DeviceInfo) -> Space:
        return Space(Grid({"group_size": powers_of_two(1, self._largest_group(device, 1024))}))

    def default(self, device: DeviceInfo) -> Settings:
        if not self.is_cooperative or self.rows <= (16 if self.is_triangular else 64):
            wanted = 32
        else:
            wanted = 256 if self.rows <= 512 and not self.is_triangular else 512 if self.rows <= 1024 else 1024
        return {"group_size": self._largest_group(device, 1 if device.favours_serial_work else wanted)}

    def plan(self, settings: Settings, device: DeviceInfo) -> Plan:
        if not any(operand.size for operand in self.outputs):
            return Plan()
        operands: dict[str, Operand] = {name: getattr(self, name) for name in (*self.input_names, *self.output_names)}
        kernel, rank = KernelBuilder(self.kernel, device, list(operands.values())), len(self.batch)
        for slot, (name, operand) in enumerate(operands.items()):
            (kernel.input if name in self.input_names else kernel.output)(name, slot, operand.dtype)
            for side, stride in zip(("row", "column"), operand.strides[rank:], strict=False):
                kernel.size(f"{name}_{side}_step", stride)
        matrix_lines = ceil_div(self.columns, self.line_width) if self.line_width else 1
        lines = math.prod(self.batch) * matrix_lines
        for name, value in {
            "rows": self.rows,
            "columns": self.columns,
            "matrix_lines": matrix_lines,
            "line_count": lines,
            **self.constants(),
        }.items():
            kernel.size(name, value)
        batch = axes_of(self.batch, {name: operand.strides for name, operand in operands.items()})
        group_size, dtype = int(settings["group_size"]), self.matrix.dtype
        launch = kernel.launch(
            f"linalg/{self.kernel}.mako",
            lines if self.is_cooperative else ceil_div(lines, group_size),
            group_size,
            dtype=dtype,
            line_width=self.line_width,
            longest_side=longest_side(dtype),
            at_once=self.columns_at_once(device, group_size),
            times=partial(OPERATORS["multiply"].spell, dtype),
            over=partial(OPERATORS["divide"].spell, dtype),
            conjugate=partial(OPERATORS["conjugate"].spell, dtype),
            operand_names=list(operands),
            walk=kernel.walk("batch", merge_axes(batch), generic=True),
        )
        return Plan((launch,))

    def variations(self) -> Sequence[Problem]:
        side = longest_side(self.matrix.dtype) - 1
        return [self.resized(*sizes) for sizes in [((), 1, 1), ((67,), 3, 2), ((2,), side, side), ((2, 3), 300, 7)]]

    def columns_at_once(self, device: DeviceInfo, group_size: int) -> int:
        """Those of a panel that a work-item updates together, in registers."""
        return self.line_width or min(32 // self.matrix.dtype.itemsize, group_size)

    def _largest_group(self, device: DeviceInfo, wanted: int) -> int:
        """A work-item keeps up to 12 bytes or two elements in local memory, beside what its group shares."""
        return group_size_up_to(device, min(device.local_memory // max(4 * self.matrix.dtype.itemsize, 24), wanted))
