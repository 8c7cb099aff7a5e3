"""How a CPU reads a factor: in runs of one vector's width, along whichever index takes the fewest loads."""

from dataclasses import dataclass

from clgen.ir import dtypes
from clgen.ir.layout import Axis
from clgen.kernels.axes import as_seen_by
from clgen.kernels.builder import KernelBuilder
from clgen.kernels.product.contraction import Contraction
from clgen.kernels.product.factor import Factor


@dataclass(frozen=True)
class Packer(Factor):
    """A run is cut into segments, whose elements lie `step` apart. With a step of 0 they are gathered one by one."""

    step: int
    width: int

    @classmethod
    def of(cls, kernel: KernelBuilder, product: Contraction, factor: str, width: int) -> "Packer":
        is_row_factor = factor == product.row_factor
        outer = product.rows if is_row_factor else product.columns

        def reading(axes: list[Axis], along_depth: bool) -> tuple[float, bool, int]:
            """A run's cost in vector loads, its direction and its step. Rows are packed along the depth."""
            axis, transposing = as_seen_by([factor], axes)[-1], along_depth != is_row_factor
            step, gathering = axis.stride(factor), width / 2 + 1
            loads = step * (1 + width / max(axis.size, 1)) if step in (1, 2) else gathering
            return min(loads, gathering) + transposing, along_depth, step if loads < gathering else 0

        _, along_depth, step = min(reading(list(outer), False), reading(list(product.depth), True))
        kernel.size(f"{factor}_span", product.operands[factor].span)
        return cls.named(kernel, product, factor, along_depth, step=step, width=width)

    @property
    def views(self) -> list[str]:
        return [self.name, *(window.name for window in self.windows)]

    def load(self, offset: str) -> str:
        """C for a vector of the elements `step` apart from `offset`. It reads `step` whole vectors."""
        pieces = [self._load(f"{self.name} + {offset}", index) for index in range(self.step)]
        return pieces[0] if self.step == 1 else f"({self.dtype.c_type}{self.width})({pieces[0]}.even, {pieces[1]}.even)"

    def _load(self, address: str, index: int) -> str:
        if self.dtype is dtypes.float16:
            return f"vload_half{self.width}({index}, (__global const half *)({address}))"
        loaded = f"vload{self.width}({index}, {address})"
        if self.dtype is dtypes.bfloat16:
            return f"as_float{self.width}(convert_uint{self.width}({loaded}) << 16)"
        return loaded
