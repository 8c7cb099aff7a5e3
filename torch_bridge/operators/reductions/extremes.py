"""The least and the largest elements, and where they are."""

import torch
from torch import Tensor

from clgen.ir.layout import Shape
from torch_bridge.compat.private import OpOverload
from torch_bridge.dispatch import Leaves, Planner, aten, on_cpu, planned
from torch_bridge.operators.reductions.planning import Dims, dimensions_of, reduce, reduce_tensor


def _dimensions(name: str, x: Tensor, dim: Dims) -> Shape:
    """Refuses what has no extreme: complex numbers, and no elements."""
    dimensions = dimensions_of(dim, x.dim())
    if x.is_complex():
        on_cpu(getattr(aten, name), x, **({} if dim is None else {"dim": dim}))
        raise RuntimeError(f"{name}(): does not support complex input")
    if not x.numel() and dim in (None, []):
        error = IndexError if name.startswith("arg") else RuntimeError
        raise error(f"{name}(): Expected reduction dim to be specified for input.numel() == 0.")
    for dimension in dimensions:
        if not x.shape[dimension]:
            raise IndexError(f"{name}(): Expected reduction dim {dimension} to have non-zero size.")
    return dimensions


def _declare_value(operator: str, overload: OpOverload) -> None:
    @planned(overload)
    def extreme(plan: Planner, x: Tensor, dim: Dims = None, keepdim: bool = False) -> Tensor:
        dimensions = _dimensions(overload.overloadpacket.__name__, x, dim)
        return reduce_tensor(plan, operator, x, x.dtype, dimensions, keepdim)


def _declare_indexed(name: str, with_value: OpOverload, index_only: OpOverload) -> None:
    operator = f"arg{name}"

    @planned(with_value)
    def value_and_index(plan: Planner, x: Tensor, dim: int, keepdim: bool = False) -> tuple[Tensor, ...]:
        leaves, dimensions = Leaves(), _dimensions(name, x, dim)
        return reduce(plan, leaves, [(operator, leaves.read(x))], [x.dtype, torch.int64], dimensions, keepdim)

    @planned(index_only)
    def index(plan: Planner, x: Tensor, dim: int | None = None, keepdim: bool = False) -> Tensor:
        if x.dtype == torch.bool:
            raise RuntimeError(f"{operator}(): does not support bool input")
        leaves, dimensions = Leaves(), _dimensions(operator, x, dim)
        reductions = [(operator, leaves.read(x))]
        return reduce(plan, leaves, reductions, [torch.int64], dimensions, keepdim, lambda _, at: [at])[0]


for _name in ("min", "max"):
    _declare_value(_name, getattr(aten, _name).default)
    _declare_value(_name, getattr(aten, f"a{_name}").default)
    _declare_indexed(_name, getattr(aten, _name).dim, getattr(aten, f"arg{_name}").default)


@planned(aten.aminmax.default)
def aminmax(plan: Planner, x: Tensor, *, dim: int | None = None, keepdim: bool = False) -> tuple[Tensor, ...]:
    leaves, dimensions = Leaves(), _dimensions("aminmax", x, dim)
    value = leaves.read(x)
    return reduce(plan, leaves, [("min", value), ("max", value)], [x.dtype] * 2, dimensions, keepdim)
