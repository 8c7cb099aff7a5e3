"""From torch's `dim` and `keepdim` to a problem of the reduce family."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from clgen.ir.expressions import Expression
from clgen.ir.layout import Shape, reduced_shape
from clgen.kernels.reduce import ReduceProblem, results_of
from torch_bridge.dispatch import Leaves, Planner, broadcast_shape, operand, wrap_dim

Dims = int | Sequence[int] | None


def dimensions_of(dim: Dims, rank: int) -> Shape:
    """The dimensions that `dim` names, in order. None and the empty list name them all."""
    if rank > 64:
        raise RuntimeError("only tensors with up to 64 dims are supported")
    named = [wrap_dim(each, rank) for each in ([dim] if isinstance(dim, int) else dim or range(rank))]
    for each in named:
        if named.count(each) > 1:
            raise RuntimeError(f"dim {each} appears multiple times in the list of dims")
    return tuple(sorted(named)) if rank else ()


def reduce(
    plan: Planner,
    leaves: Leaves,
    reductions: Sequence[tuple[str, Expression]],
    dtypes: Sequence[torch.dtype],
    dimensions: Shape | None = None,
    keepdim: bool = False,
    epilogue: Callable[..., Sequence[Expression]] = lambda *results: results,
    correction: float = 0,
) -> tuple[Tensor, ...]:
    """New tensors of `dtypes`, holding `epilogue` of the results of the (operator, prologue) pairs."""
    shape = broadcast_shape(*(tensor.shape for tensor in leaves.tensors))
    dimensions = tuple(range(len(shape))) if dimensions is None else dimensions
    kept = reduced_shape(shape, dimensions)
    squeezed = [size for at, size in enumerate(shape) if at not in dimensions]
    results = tuple(plan.empty(kept if keepdim else squeezed, dtype) for dtype in dtypes)
    operators, prologues = zip(*reductions, strict=True)
    problem = ReduceProblem(
        operators,
        prologues,
        tuple(epilogue(*results_of(operators, prologues))),
        tuple(map(operand, leaves.tensors)),
        tuple(operand(result.view(kept)) for result in results),
        dimensions,
        correction=correction,
    )
    plan.run(problem, leaves.tensors, results, leaves.scalars)
    return results


def reduce_tensor(
    plan: Planner,
    operator: str,
    x: Tensor,
    dtype: torch.dtype,
    dimensions: Shape | None = None,
    keepdim: bool = False,
    prologue: Callable[[Expression], Expression] = lambda value: value,
) -> Tensor:
    """The common case: one operator with one result, over one tensor."""
    leaves = Leaves()
    return reduce(plan, leaves, [(operator, prologue(leaves.read(x)))], [dtype], dimensions, keepdim)[0]
