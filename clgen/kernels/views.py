"""A view as a template sees it: a run of `width` elements along one axis, moved as a vector where that is possible."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from clgen.ir import dtypes
from clgen.ir.dtypes import DType
from clgen.ir.layout import Axis, Operand
from clgen.kernels import vectors
from clgen.kernels.builder import KernelBuilder


@dataclass(frozen=True)
class View:
    name: str  # of the pointer, and of the view in the axes
    dtype: DType
    lane_stride: str  # C for the step from one lane to the next
    vector_width: int  # how many lanes one instruction can move
    counts_in: DType | None = None  # for a counter, which has no memory: an element's value is its offset

    @classmethod
    def along(
        cls, kernel: KernelBuilder, name: str, operand: Operand | None, axis: Axis, others: Iterable[Axis], width: int
    ) -> "View":
        """The view `name` in runs of `width` along `axis`. Without an operand it is a counter."""
        stride = axis.stride(name) if width > 1 else 0
        lane_stride = str(stride) if stride in (0, 1) else kernel.size(f"{name}_lane_stride", stride)
        if operand is None:
            return cls(name, dtypes.int64, lane_stride, 1, counts_in=kernel.index_dtype)
        return cls(name, operand.dtype, lane_stride, vectors.usable_width(operand, name, axis, others, width))

    def lane_offset(self, offset: str, lane: int | str) -> str:
        if lane == 0 or self.lane_stride == "0":
            return offset
        return f"{offset} + {lane}" if self.lane_stride == "1" else f"{offset} + {lane} * {self.lane_stride}"

    def value(self, offset: str) -> str:
        return self.dtype.cast(f"({offset})", self.counts_in) if self.counts_in else self.dtype.load(self.name, offset)

    def read(self, offset: str, targets: Sequence[str]) -> str:
        """Statements that fill `targets` from the run that starts at `offset`."""
        if self.vector_width == 1:
            values = (self.value(self.lane_offset(offset, lane)) for lane in range(len(targets)))
            return "\n".join(f"{target} = {value};" for target, value in zip(targets, values, strict=True))
        return "\n".join(vectors.load(self.dtype, *piece) for piece in self._pieces(offset, targets))

    def write(self, offset: str, values: Sequence[str]) -> str:
        return "\n".join(vectors.store(self.dtype, *piece) for piece in self._pieces(offset, values))

    def _pieces(self, offset: str, lanes: Sequence[str]) -> Iterable[tuple[str, Sequence[str]]]:
        for lane in range(0, len(lanes), self.vector_width):
            yield f"{self.name} + ({self.lane_offset(offset, lane)})", lanes[lane : lane + self.vector_width]
