"""`_foreach_` operators that reduce each tensor to one number, with many tensors in each launch."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from clgen.ir.expressions import Expression, accumulated
from clgen.kernels.foreach import ListReduceProblem
from torch_bridge.device import state
from torch_bridge.device.tensors import dtype_of
from torch_bridge.dispatch import Leaves, Planner, aten, composite, on_cpu, planned
from torch_bridge.dispatch.shapes import is_dense
from torch_bridge.operators.reductions.norms import norm_parts, vector_norm


def reduce_each(
    plan: Planner,
    tensors: Sequence[Tensor],
    results: Sequence[Tensor],
    parts: tuple[str, Expression, Callable[[Expression], Expression]],
    scalars: Sequence[float] = (),
) -> None:
    """Reduces tensors of one dtype, none empty. `parts` are the operator, the prologue and the epilogue."""
    operator, prologue, finish = parts
    tensors = [x if is_dense(x) else plan.contiguous(x) for x in tensors]
    sizes, source, result = tuple(x.numel() for x in tensors), dtype_of(tensors[0].dtype), dtype_of(results[0].dtype)
    problem = ListReduceProblem(operator, prologue, finish(accumulated(prologue.dtype)), sizes, source, result)
    plan.run(problem, tensors, results, scalars)


@planned()
def _norms(plan: Planner, tensors: Sequence[Tensor], order: float, dtype: torch.dtype | None) -> list[Tensor]:
    results = {at: vector_norm.planner(plan, x, order, dtype=dtype) for at, x in enumerate(tensors) if not x.numel()}
    for source in dict.fromkeys(x.dtype for x in tensors if x.numel()):
        chosen = {at: x for at, x in enumerate(tensors) if x.dtype == source and x.numel()}
        leaves, first = Leaves(), next(iter(chosen.values()))
        result = on_cpu(aten.linalg_vector_norm.default, first, order, dtype=dtype).dtype
        value = leaves.read(first, dtype_of(torch.promote_types(source, result)))
        operator, prologue, finish = norm_parts(value, order, 0, leaves)
        results |= {at: plan.empty((), result) for at in chosen}
        parts = operator, prologue.cast(value.dtype.real), finish
        reduce_each(plan, list(chosen.values()), [results[at] for at in chosen], parts, leaves.scalars)
    return [results[at] for at in range(len(tensors))]


@composite(aten._foreach_norm.Scalar)
def foreach_norm(tensors: Sequence[Tensor], order: float = 2, dtype: torch.dtype | None = None) -> list[Tensor]:
    device = state.torch_device()
    if any(x.device != device for x in tensors):
        return [torch.linalg.vector_norm(x, order, dtype=dtype) for x in tensors]
    return _norms(tensors, order, dtype)
