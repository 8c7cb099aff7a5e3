"""The logarithm of a sum of exponentials, which are taken relative to the largest so that none overflows."""

import torch
from torch import Tensor

from clgen.ir.expressions import Expression, apply, where
from torch_bridge.device.tensors import dtype_of
from torch_bridge.dispatch import Leaves, Planner, aten, on_cpu, planned
from torch_bridge.operators.reductions.planning import Dims, dimensions_of, reduce


@planned(aten.logsumexp.default, casts=True)
def logsumexp(plan: Planner, x: Tensor, dim: Dims, keepdim: bool = False) -> Tensor:
    result = on_cpu(aten.logsumexp.default, x, dim, keepdim).dtype
    dimensions, dtype = dimensions_of(dim, x.dim()), dtype_of(result).compute
    shift: Tensor | float = 0.0
    if x.numel():
        leaves = Leaves()
        reductions = [("max", apply("real", leaves.read(x, dtype)))]
        # Subtracting an infinite maximum would turn it into NaN.
        (shift,) = reduce(
            plan,
            leaves,
            reductions,
            [getattr(torch, dtype.real.name)],
            dimensions,
            keepdim=True,
            epilogue=lambda largest: [where(apply("isinf", largest), 0, largest)],
        )
    leaves = Leaves()
    value, largest = leaves.read(x, dtype), leaves.read(shift, dtype)
    reductions = [("sum", apply("exp", value - largest))]

    def finish(total: Expression) -> list[Expression]:
        return [apply("log", total) + largest]

    return reduce(plan, leaves, reductions, [result], dimensions, keepdim, finish)[0]
