"""Variances and standard deviations, with or without the mean."""

import math
import warnings

from torch import Tensor

from clgen.ir.expressions import Expression, apply
from torch_bridge.dispatch import Leaves, Planner, aten, on_cpu, planned
from torch_bridge.operators.reductions.planning import Dims, dimensions_of, reduce


def _declare(name: str) -> None:
    overload, with_mean = getattr(aten, name).correction, name.endswith("_mean")

    def epilogue(variance: Expression, mean: Expression) -> list[Expression]:
        spread = apply("sqrt", variance) if name.startswith("std") else variance
        return [spread, mean] if with_mean else [spread]

    @planned(overload, casts=True)
    def moments(
        plan: Planner, x: Tensor, dim: Dims = None, *, correction: float | None = None, keepdim: bool = False
    ) -> Tensor | tuple[Tensor, ...]:
        examples = on_cpu(overload, x, correction=0)
        dtypes = [example.dtype for example in (examples if with_mean else [examples])]
        leaves, dimensions = Leaves(), dimensions_of(dim, x.dim())
        correction = 1 if correction is None else correction
        if math.prod(x.shape[dimension] for dimension in dimensions) <= correction:
            message = (
                f"{name}(): degrees of freedom is <= 0. Correction should be strictly less than the reduction factor "
                "(input numel divided by output numel)."
            )
            plan.check(lambda: warnings.warn(message, stacklevel=2))
        results = reduce(
            plan, leaves, [("variance", leaves.read(x))], dtypes, dimensions, keepdim, epilogue, correction
        )
        return results if with_mean else results[0]


for _name in ("var", "std", "var_mean", "std_mean"):
    _declare(_name)
