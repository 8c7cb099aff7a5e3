"""One factor of a product, as the kernels that copy it to local memory find its elements."""

from dataclasses import dataclass
from typing import Any, Self

from clgen.ir.dtypes import DType
from clgen.kernels.builder import KernelBuilder, Walk
from clgen.kernels.product.contraction import Contraction, Window


@dataclass(frozen=True)
class Factor:
    """The outer index is the product's rows for one factor, and its columns for the other."""

    name: str
    dtype: DType
    windows: list[Window]
    outer: Walk
    depth: Walk
    along_depth: bool  # the direction in which it is read

    @classmethod
    def named(cls, kernel: KernelBuilder, product: Contraction, name: str, along_depth: bool, **fields: Any) -> Self:
        """`fields` are those that a subclass adds."""
        walks = factor_walks(kernel, product, name)
        return cls(name, product.operands[name].dtype, product.windows_of(name), *walks, along_depth, **fields)


def factor_walks(kernel: KernelBuilder, product: Contraction, factor: str) -> tuple[Walk, Walk]:
    """Along the outer index, and along the depth."""
    outer, depth = product.factor_axes(factor)
    return kernel.walk(f"{factor}_outer", outer), kernel.walk(f"{factor}_depth", depth)
