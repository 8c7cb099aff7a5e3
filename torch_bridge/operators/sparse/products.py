"""Products of a sparse matrix with a dense one. A row of the result is a weighted bag of the dense one's rows."""

from typing import Any

import torch
from torch import Tensor

from torch_bridge.compat.library import COMPRESSED, COO
from torch_bridge.compat.sparse import coo, indices_of, values_of
from torch_bridge.dispatch import aten
from torch_bridge.operators.embedding_bag import embedding_bag
from torch_bridge.operators.matrix_products import check_depths
from torch_bridge.operators.sparse.layouts import as_coo, in_layout_of, in_place, is_dense, with_out
from torch_bridge.operators.sparse.registration import run_on_cpu, sparse
from torch_bridge.operators.sparse.structure import compress


def _sparse_by_dense(left: Tensor, right: Tensor) -> Tensor:
    if left.layout is torch.sparse_csr:
        starts, columns, values = left.crow_indices(), left.col_indices(), left.values()
    else:
        left = as_coo(left).coalesce()
        (rows, columns), values = indices_of(left), values_of(left)
        starts = compress(rows, len(left))
    if right.is_floating_point():
        return embedding_bag(right, columns, starts, False, 0, False, values, True)[0]  # type: ignore[no-any-return]
    rows = torch.repeat_interleave(starts.diff(), output_size=len(values))
    return right.new_zeros(len(left), right.size(1)).index_add_(0, rows, right[columns] * values.unsqueeze(1))


@sparse("mm")
def mm(left: Tensor, right: Tensor) -> Tensor:
    if left.dim() != 2 or right.dim() != 2:
        raise RuntimeError(f"mat1 and mat2 must be matrices, but got {list(left.shape)} and {list(right.shape)}")
    check_depths(left, right)
    if left.dtype != right.dtype:
        raise RuntimeError(f"expected mat1 and mat2 to have the same dtype, but got {left.dtype} and {right.dtype}")
    if not (is_dense(left) or is_dense(right)):
        return run_on_cpu(aten.mm.default, left, right)  # type: ignore[no-any-return]
    if any(not is_dense(each) and each.dense_dim() for each in (left, right)):
        raise RuntimeError("mm: a sparse matrix must have scalar values")
    return _sparse_by_dense(left, right) if is_dense(right) else _sparse_by_dense(right.mT, left.mT).mT.contiguous()


def _scaled_sum(addend: Tensor, product: Tensor, beta: Any, alpha: Any) -> Tensor:
    """With a `beta` of 0, NaN in the addend is ignored."""
    addend = addend.expand_as(product)  # which checks its shape even where it is not read
    product = product if alpha == 1 else product * alpha
    return product if beta == 0 else product.add_(addend, alpha=beta)


@sparse("addmm")
def addmm(addend: Tensor, left: Tensor, right: Tensor, *, beta: Any = 1, alpha: Any = 1) -> Tensor:
    if not is_dense(addend) or not (is_dense(left) or is_dense(right)):
        return run_on_cpu(aten.addmm.default, addend, left, right, beta=beta, alpha=alpha)  # type: ignore[no-any-return]
    return _scaled_sum(addend, mm(left, right), beta, alpha)


@sparse("mv")
def mv(matrix: Tensor, vector: Tensor) -> Tensor:
    return mm(matrix, vector.unsqueeze(1)).squeeze(1)


@sparse("addmv", COMPRESSED)
def addmv(addend: Tensor, matrix: Tensor, vector: Tensor, *, beta: Any = 1, alpha: Any = 1) -> Tensor:
    return _scaled_sum(addend, mv(matrix, vector), beta, alpha)


@sparse("bmm", COO)
def bmm(left: Tensor, right: Tensor) -> Tensor:
    """The matrices become the blocks of one diagonal."""
    if not is_dense(right) or left.dim() != 3 or right.dim() != 3 or left.shape[::2] != right.shape[:2]:
        raise RuntimeError(
            f"bmm needs a sparse batch and a dense one that fit, not {list(left.shape)} and {list(right.shape)}"
        )
    (batch, rows, columns), (count, height, depth) = indices_of(left), left.shape
    indices = torch.stack([batch * height + rows, batch * depth + columns])
    diagonal = coo(indices, values_of(left), (count * height, count * depth), left.is_coalesced())
    return mm(diagonal, right.flatten(0, 1)).view(count, height, right.size(2))


@sparse("sparse_sampled_addmm", COMPRESSED)
def sampled_addmm(pattern: Tensor, left: Tensor, right: Tensor, *, beta: Any = 1, alpha: Any = 1) -> Tensor:
    """The gradient of a compressed factor is this."""
    if (
        pattern.dim() != 2
        or left.dim() != 2
        or right.shape != (left.size(1), pattern.size(1))
        or len(left) != len(pattern)
    ):
        return run_on_cpu(aten.sparse_sampled_addmm.default, pattern, left, right, beta=beta, alpha=alpha)  # type: ignore[no-any-return]
    entries = as_coo(pattern)
    rows, columns = indices_of(entries)
    values = _scaled_sum(values_of(entries), (left[rows] * right.mT[columns]).sum(1), beta, alpha)
    return in_layout_of(pattern, coo(indices_of(entries), values, pattern.shape, is_coalesced=True))


sparse("mm.out")(with_out(mm))
sparse("addmm.out")(with_out(addmm))
sparse("addmm_")(in_place(addmm))
