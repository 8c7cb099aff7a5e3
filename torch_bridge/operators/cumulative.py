"""Running sums, products and extremes."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from clgen.ir.expressions import Expression, element
from clgen.kernels.scan import ScanProblem
from torch_bridge.compat.private import OpOverload
from torch_bridge.device.tensors import dtype_of
from torch_bridge.dispatch import (
    Planner,
    at_least_1d,
    aten,
    composite,
    deliver,
    on_cpu,
    operand,
    planned,
    wrap_dim,
)


def scan(
    plan: Planner,
    operator: str,
    x: Tensor,
    dim: int,
    outputs: Sequence[Tensor],
    prologue: Callable[[Expression], Expression] = lambda value: value,
) -> Tensor:
    """Elements are converted to the dtype of the first output, which is returned."""
    x, targets = at_least_1d(x), [at_least_1d(output) for output in outputs]
    value = prologue(element(0, dtype_of(x.dtype)))
    if outputs[0].dtype != x.dtype or value.operator != "element":
        value = value.cast(dtype_of(outputs[0].dtype))
    problem = ScanProblem(operator, value, operand(x), tuple(map(operand, targets)), wrap_dim(dim, x.dim()))
    plan.run(problem, [x], targets)
    return outputs[0]


def _running_total(operator: str, overload: OpOverload, out_overload: OpOverload, in_place: OpOverload) -> None:
    @planned(overload)
    def total(plan: Planner, x: Tensor, dim: int, *, dtype: torch.dtype | None = None) -> Tensor:
        return scan(plan, operator, x, dim, [plan.empty(x.shape, on_cpu(overload, x, dim, dtype=dtype).dtype)])

    @composite(out_overload)
    def total_out(x: Tensor, dim: int, *, dtype: torch.dtype | None = None, out: Tensor) -> Tensor:
        return deliver(total(x, dim, dtype=dtype or out.dtype), out)

    @composite(in_place)
    def total_(x: Tensor, dim: int, *, dtype: torch.dtype | None = None) -> Tensor:
        if dtype not in (None, x.dtype):
            raise RuntimeError(
                f"Bad in-place call: input tensor dtype {x.dtype} and output tensor dtype {dtype} should match"
            )
        return total_out(x, dim, out=x)


_running_total("sum", aten.cumsum.default, aten.cumsum.out, aten.cumsum_.default)
_running_total("product", aten.cumprod.default, aten.cumprod.out, aten.cumprod_.default)


def _running_extreme(operator: str, overload: OpOverload) -> None:
    @planned(overload)
    def extreme(plan: Planner, x: Tensor, values: Tensor, indices: Tensor, dim: int) -> None:
        on_cpu(overload, x, values, indices, dim)
        scan(plan, operator, x, dim, [values, indices])


_running_extreme("max", aten._cummax_helper.default)
_running_extreme("min", aten._cummin_helper.default)


@planned(aten._logcumsumexp.default)
def logcumsumexp(plan: Planner, x: Tensor, dim: int) -> Tensor:
    on_cpu(aten._logcumsumexp.default, x, dim)
    return scan(plan, "logsumexp", x, dim, [plan.empty(x.shape, x.dtype)])
