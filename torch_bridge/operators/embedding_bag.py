"""Embedding bags and their gradients."""

from typing import Any

import torch
from torch import Tensor

from clgen.ir.expressions import apply, where
from clgen.kernels.ragged.bags import MODES, BagProblem
from torch_bridge.compat.sparse import coo
from torch_bridge.device.tensors import dtype_of
from torch_bridge.dispatch import Leaves, Planner, aten, composite, operand, planned
from torch_bridge.operators.indexing.steps import check_index_dtype, gather, scatter, table_along
from torch_bridge.operators.reductions.planning import reduce

_NAME = "embedding_bag"


def _check(table: Tensor, indices: Tensor, offsets: Tensor, mode: int, weights: Tensor | None) -> None:
    check_index_dtype(_NAME, indices)
    check_index_dtype(_NAME, offsets)
    if table.dim() != 2 or not table.dtype.is_floating_point:
        raise RuntimeError(f"weight has to be a 2D Tensor of floats, but got {table.dtype} {list(table.shape)}")
    if indices.dim() not in (1, 2):
        raise RuntimeError(f"input has to be a 1D or 2D Tensor, but got Tensor of dimension {indices.dim()}")
    if offsets.dim() != 1:
        raise RuntimeError(f"offsets has to be a 1D Tensor, but got Tensor of dimension {offsets.dim()}")
    if mode not in range(len(MODES)):
        raise RuntimeError(f"{_NAME}: mode must be 0 (sum), 1 (mean) or 2 (max), but got {mode}")
    if weights is None:
        return
    if MODES[mode] != "sum":
        raise RuntimeError(f"{_NAME}: per_sample_weights only supported with mode='sum'")
    if weights.dtype != table.dtype or weights.numel() != indices.numel():
        raise RuntimeError(
            f"{_NAME}: expected {indices.numel()} per_sample_weights of {table.dtype}, "
            f"but got {weights.numel()} of {weights.dtype}"
        )


@planned(aten._embedding_bag.default, aten._embedding_bag_forward_only.default)
def embedding_bag(
    plan: Planner,
    table: Tensor,
    indices: Tensor,
    offsets: Tensor,
    scale_grad_by_freq: bool = False,
    mode: int = 0,
    sparse: bool = False,
    weights: Tensor | None = None,
    include_last_offset: bool = False,
    padding_idx: int = -1,
) -> tuple[Tensor, ...]:
    _check(table, indices, offsets, mode, weights)
    if include_last_offset and not len(offsets):
        raise RuntimeError("include_last_offset: number of offset should be at least 1")
    dtype = torch.promote_types(indices.dtype, offsets.dtype)
    vectors = [plan.cast(indices, dtype), plan.cast(offsets, dtype), *([] if weights is None else [weights])]
    options = MODES[mode], weights is not None, include_last_offset, padding_idx
    problem = BagProblem(operand(table), dtype_of(dtype), indices.numel(), len(offsets), *options)
    outputs = [plan.empty(each.shape, dtype if at else table.dtype) for at, each in enumerate(problem.outputs)]
    plan.run(problem, [table, *map(plan.contiguous, vectors)], outputs)
    return (*outputs, plan.empty((0,), dtype))[:4]


@composite(aten._embedding_bag_backward.default)
def embedding_bag_backward(gradient: Tensor, indices: Tensor, offsets: Tensor, *arguments: Any) -> Tensor:
    if arguments[6]:
        return _sparse_backward(gradient, indices.flatten(), *arguments[:2], *arguments[3:6], *arguments[7:])
    return embedding_bag_dense_backward(gradient, indices, *arguments[:6], *arguments[7:])


def _sparse_backward(
    gradient: Tensor,
    indices: Tensor,
    owners: Tensor,
    sizes: Tensor,
    row_count: int,
    scale_grad_by_freq: bool,
    mode: int,
    weights: Tensor | None,
    padding_idx: int = -1,
) -> Tensor:
    if scale_grad_by_freq or MODES[mode] == "max":
        raise RuntimeError(f"{_NAME}: scale_grad_by_freq and mode='max' are not supported with sparse gradients")
    members = ((owners.flatten() >= 0) & (indices != padding_idx)).nonzero().flatten()
    bags = owners.flatten()[members]
    terms = gradient[bags] / sizes[bags, None] if MODES[mode] == "mean" else gradient[bags]
    terms = terms if weights is None else terms * weights.flatten()[members, None]
    return coo(indices[members].long().unsqueeze(0), terms, (row_count, gradient.size(1)))


@composite(aten._embedding_bag_dense_backward.default)
def embedding_bag_dense_backward(*arguments: Any) -> Tensor:
    return _backward(torch.are_deterministic_algorithms_enabled(), *arguments)


def _spread(plan: Planner, rows: Tensor, indices: Tensor) -> Tensor:
    """`rows[indices]`, for a vector of indices."""
    result = plan.empty((len(indices), rows.size(1)), rows.dtype)
    gather(plan, f"{_NAME}_backward", table_along(rows, 0, result.shape), [indices.unsqueeze(1)], result)
    return result


def _members(plan: Planner, indices: Tensor, owners: Tensor, padding_idx: int) -> tuple[Tensor, Tensor, Tensor]:
    """The row and the bag of each index, both 0 where it takes no part, and the row again, which is -1 there."""
    leaves = Leaves()
    row, bag = (
        leaves.read(plan.reshape(each, (indices.numel(),)), dtype_of(torch.int64)) for each in (indices, owners)
    )
    counts = (bag >= 0) & row.differs(leaves.read(padding_idx, row.dtype))
    rows, bags, marked = (plan.empty((indices.numel(),), torch.int64) for _ in range(3))
    plan.broadcast([rows, bags, marked], [where(counts, row, 0), where(counts, bag, 0), where(counts, row, -1)], leaves)
    return rows, bags, marked


@planned()
def _backward(
    plan: Planner,
    deterministic: bool,
    gradient: Tensor,
    indices: Tensor,
    owners: Tensor,
    sizes: Tensor,
    winners: Tensor,
    row_count: int,
    scale_grad_by_freq: bool,
    mode: int,
    weights: Tensor | None,
    padding_idx: int = -1,
) -> Tensor:
    wide = torch.promote_types(gradient.dtype, torch.float32)
    result, terms = plan.fill(plan.empty((row_count, gradient.size(1)), wide), 0), plan.cast(gradient, wide)
    if not gradient.numel() or not indices.numel():
        return plan.cast(result, gradient.dtype)
    targets, averages = winners, scale_grad_by_freq and MODES[mode] != "max"
    if MODES[mode] == "mean":
        shares = plan.empty(terms.shape, wide)
        counts = sizes[: len(terms), None]
        terms = plan.map(lambda term, size: term / apply("maximum", size, 1).cast(term.dtype), shares, terms, counts)
    if MODES[mode] != "max":
        _, bags, targets = _members(plan, indices, owners, padding_idx)
        terms, targets = _spread(plan, terms, bags), targets.unsqueeze(1)
    if weights is not None:
        plan.map(lambda term, weight: term * weight, terms, terms, plan.reshape(weights, targets.shape))
    options = {"reduction": "mean" if averages else "sum", "include_self": not averages, "deterministic": deterministic}
    table = table_along(result, 0, terms.shape)
    scatter(plan, f"{_NAME}_backward", table, [targets], terms.shape, terms, skipped=-1, **options)
    return plan.cast(result, gradient.dtype)


@planned(aten._embedding_bag_per_sample_weights_backward.default)
def weights_backward(
    plan: Planner,
    gradient: Tensor,
    table: Tensor,
    indices: Tensor,
    offsets: Tensor,
    owners: Tensor,
    mode: int,
    padding_idx: int = -1,
) -> Tensor:
    if not gradient.numel():
        return plan.fill(plan.empty((indices.numel(),), gradient.dtype), 0)
    rows, bags, marked = _members(plan, indices, owners, padding_idx)
    leaves = Leaves()
    product = leaves.read(_spread(plan, gradient, bags)) * leaves.read(_spread(plan, table, rows))
    term = where(leaves.read(marked.unsqueeze(1)) >= 0, product, 0)
    return reduce(plan, leaves, [("sum", term)], [gradient.dtype], (1,))[0]
