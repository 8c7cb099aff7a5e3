"""Grouped matrix products, as in a mixture of experts, whose groups' sizes only the device knows."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from clgen.errors import ProblemError
from clgen.ir import dtypes
from clgen.ir.device_info import DeviceInfo
from clgen.ir.expressions import accumulated
from clgen.ir.expressions.evaluation import convert, widen
from clgen.ir.layout import ALIGNMENT, Array, Axis, Operand, ceil_div
from clgen.ir.plan import Plan
from clgen.kernels.contract import Problem, Sample, ShapeClass, random_values
from clgen.kernels.product import algorithms, matrix_vector, segment_vectors
from clgen.kernels.product.problem import check_precision, sum_roundings
from clgen.kernels.product.segments import Segmented
from clgen.kernels.space import Settings, Space

_FEW_ROWS = 8  # in a segment, up to which tiles would be mostly padding
_FEW_ROWS_ON_UNITS = 2  # matrix units multiply padding as fast as memory delivers the matrix
_SHORTEST_SIDE = 2 * matrix_vector.MOST_VECTORS  # of a product that is given tiles


@dataclass(frozen=True)
class GroupedProblem(Problem):
    """Group `g` owns the segment `s = offsets[g - 1] : offsets[g]`, and the first begins at 0. There are two forms:

        output[s] = left[s] @ right[g]          the rows are cut, and those after the last offset become zero
        output[g] = left[:, s] @ right[s]       the depth is cut

    An offset past the end stands for the end. One that is negative or decreases raises an IndexError.
    `precision` is that of any product.
    """

    left: Operand
    right: Operand
    offsets: Operand
    output: Operand
    precision: str = "full"

    family = "ragged"
    template_folders = ("product", "fragments")
    borrowing_factor = 2

    def __post_init__(self) -> None:
        left, right, output = self.left.shape, self.right.shape, self.output.shape
        if self.offsets.dtype is not dtypes.int32 or len(self.offsets.shape) != 1 or not self.groups:
            raise ProblemError(f"the offsets are a vector of at least one int32, unlike {self.offsets}")
        if len(left) != 2 or (right, output) not in self._shapes(left[0], output[-1] if output else 0, left[1]):
            raise ProblemError(f"{self.groups} groups of shapes {left} and {right} do not multiply to {output}")
        dtype = self.left.dtype
        if dtype not in dtypes.FLOATS or self.right.dtype is not dtype:
            raise ProblemError(f"the two factors must be floats of one dtype, not {dtype} and {self.right.dtype}")
        check_precision(self.precision, dtype)

    @property
    def inputs(self) -> tuple[Operand, ...]:
        return self.left, self.right, self.offsets

    @property
    def outputs(self) -> tuple[Operand, ...]:
        return (self.output,)

    @property
    def groups(self) -> int:
        return self.offsets.size

    @property
    def cuts_rows(self) -> bool:
        return len(self.right.shape) == 3

    @property
    def flops(self) -> int:
        return 2 * self.left.size * self.output.shape[-1]

    @property
    def bytes(self) -> int:
        """The matrices of groups with no rows are not read."""
        return super().bytes - self.right.bytes * (self.groups - self._busy_groups()) // self.groups

    @property
    def roundings(self) -> float:
        return sum_roundings(self.left.shape[1], self.precision)

    def describe(self) -> str:
        sizes = "×".join(map(str, self._product().sizes[1:]))
        return f"grouped {sizes}, {'rows' if self.cuts_rows else 'depth'} in {self.groups}"

    def shape_class(self) -> ShapeClass:
        variant = f"grouped {'rows' if self.cuts_rows else 'depth'} {algorithms.variant(self._product())}"
        return ShapeClass(variant, tuple(max(size, 1) for size in (self.groups, *self._product().sizes[1:])))

    def space(self, device: DeviceInfo) -> Space:
        product = self._product()
        tiled = [grid for grid in algorithms.grids(product, device) if "matrix_vector" not in grid.knobs["algorithm"]]
        return Space(*tiled, segment_vectors.grid(product, device)) if self.cuts_rows else Space(*tiled)

    def default(self, device: DeviceInfo) -> Settings:
        """The tiles of a batch of segments that are all alike, unless those have few rows."""
        product, groups = self._product(), self._busy_groups()
        _, rows, columns, depth = product.sizes
        few = groups * (_FEW_ROWS_ON_UNITS if device.matrix_unit else _FEW_ROWS)
        if self.cuts_rows and rows <= max(few, _FEW_ROWS):
            return segment_vectors.default(product, device)
        share = ceil_div(rows if self.cuts_rows else depth, groups)
        rows, depth = (share, depth) if self.cuts_rows else (rows, share)
        typical = replace(
            product,
            batch=[Axis(groups, {})],
            rows=[replace(product.rows[0], size=max(rows, _SHORTEST_SIDE))],
            columns=[replace(product.columns[0], size=max(columns, _SHORTEST_SIDE))],
            depth=[replace(product.depth[0], size=depth)],
        )
        settings = algorithms.default(typical, device)
        # Splits would follow from the whole depth, and most of them lie past a segment's end.
        return settings if self.cuts_rows else {**settings, "groups_per_unit": 0}

    def plan(self, settings: Settings, device: DeviceInfo) -> Plan:
        plan = segment_vectors.plan if settings["algorithm"] == segment_vectors.ALGORITHM else algorithms.plan
        return plan(self._product(), settings, device)

    def sample(self, generator: np.random.Generator) -> Sample:
        """Segments of uneven lengths, some of them empty, that may stop short of the end."""
        total = self.left.shape[0 if self.cuts_rows else 1]
        shares = generator.uniform(0.2, 1, self.groups) * (np.arange(self.groups) % 5 != 1)
        lengths = generator.multinomial(total - total // 16, shares / shares.sum())
        factors = [random_values(factor.dtype, factor.shape, generator) for factor in (self.left, self.right)]
        return Sample([*factors, np.cumsum(lengths, dtype=np.int32)])

    def reference(self, sample: Sample) -> Sequence[Array]:
        left, right = (widen(convert(factor, self.main_dtype.compute)) for factor in sample.inputs[:2])
        output, offsets = np.zeros(self.output.shape), sample.inputs[2]
        for group, segment in enumerate(map(slice, [0, *offsets], offsets)):
            if self.cuts_rows:
                output[segment] = left[segment] @ right[group]
            else:
                output[group] = left[:, segment] @ right[segment]
        return [output]

    def variations(self) -> Sequence[Problem]:
        def resized(groups: int, rows: int, columns: int, depth: int, aligned: bool) -> "GroupedProblem":
            right, output = self._shapes(rows, columns, depth, groups)[not self.cuts_rows]
            shapes = (rows, depth), right, (groups,), output
            operands = zip((*self.inputs, self.output), shapes, strict=True)
            left, right_factor, offsets, result = (operand.resized(shape, aligned) for operand, shape in operands)
            return GroupedProblem(left, right_factor, offsets, result, self.precision)

        return [resized(3, 276, 136, 328, True), resized(7, 67, 131, 45, False), resized(19, 4, 8, 8, True)]

    def _shapes(self, rows: int, columns: int, depth: int, groups: int = 0) -> list[tuple[tuple[int, ...], ...]]:
        """Of the right factor and the output, in both forms."""
        groups = groups or self.groups
        return [((groups, depth, columns), (rows, columns)), ((depth, columns), (groups, rows, columns))]

    def _busy_groups(self) -> int:
        return min(self.groups, self.left.shape[0]) if self.cuts_rows else self.groups

    def _product(self) -> Segmented:
        left, right, output = self.left, self.right, self.output
        # A segment may begin anywhere, so no vector is aligned along the dimension that is cut.
        if self.cuts_rows:
            left = replace(left, aligned=left.aligned and left.strides[0] != 1)
            is_aligned = right.aligned and right.strides[0] * right.dtype.itemsize % ALIGNMENT == 0
            right = Operand(right.dtype, right.shape[1:], right.strides[1:], is_aligned)
        else:
            left = replace(left, aligned=left.aligned and left.strides[1] != 1)
            right = replace(right, aligned=right.aligned and right.strides[0] != 1)
        return Segmented(
            {"left": left, "right": right, "offsets": self.offsets, "output": output},
            [] if self.cuts_rows else [Axis(self.groups, {"output": output.strides[0]})],
            [Axis(left.shape[0], {"left": left.strides[0], "output": output.strides[-2]})],
            [Axis(right.shape[1], {"right": right.strides[1], "output": output.strides[-1]})],
            [Axis(left.shape[1], {"left": left.strides[1], "right": right.strides[0]})],
            accumulated(left.dtype.accumulator),
            precision=self.precision,
            matrices=self.right if self.cuts_rows else None,
        )
