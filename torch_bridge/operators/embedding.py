"""Embedding tables and their gradients."""

from torch import Tensor

from torch_bridge.compat import private
from torch_bridge.dispatch import Planner, aten, planned
from torch_bridge.operators.indexing.steps import check_index_dtype, gather, scatter


def _rows(table: Tensor, indices: Tensor) -> Tensor:
    return table.as_strided(
        (table.size(0), *[1] * indices.dim(), table.size(1)), (table.stride(0), *[0] * indices.dim(), table.stride(1))
    )


@planned(aten.embedding.default, takes_float8=True)
def embedding(plan: Planner, weight: Tensor, indices: Tensor, *gradient_options: object) -> Tensor:
    if weight.dim() != 2:
        raise RuntimeError("'weight' must be 2-D")
    check_index_dtype("embedding", indices)
    result = plan.empty((*indices.shape, weight.size(1)), weight.dtype)
    gather(plan, "embedding", _rows(weight, indices), [indices.unsqueeze(-1)], result)
    return result


@planned(aten.embedding_dense_backward.default, setting=private.is_deterministic)
def embedding_dense_backward(
    plan: Planner,
    gradient: Tensor,
    indices: Tensor,
    num_weights: int,
    padding_idx: int,
    scale_grad_by_freq: bool,
) -> Tensor:
    check_index_dtype("embedding_dense_backward", indices)
    result = plan.fill(plan.empty((num_weights, gradient.size(-1)), gradient.dtype), 0)
    rows = plan.reshape(gradient, (*indices.shape, gradient.size(-1)))
    scatter(
        plan,
        "embedding_dense_backward",
        _rows(result, indices),
        [indices.unsqueeze(-1)],
        rows.shape,
        rows,
        reduction="mean" if scale_grad_by_freq else "sum",
        include_self=not scale_grad_by_freq,
        skipped=padding_idx,
        deterministic=private.is_deterministic(),
    )
    return result
