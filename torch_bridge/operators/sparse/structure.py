"""Making, copying and converting sparse tensors, and the functions that act on their values alone."""

import math
from typing import Any

import torch
from torch import Tensor

from torch_bridge.compat import library
from torch_bridge.compat.library import COMPRESSED, COO
from torch_bridge.compat.sparse import coo, indices_of, values_of
from torch_bridge.dispatch import aten, composite
from torch_bridge.operators.sparse.registration import borrow, run_on_cpu, sparse

_OF_VALUES = """
    abs asin asinh atan atanh ceil deg2rad erf erfinv expm1 floor frac log1p neg rad2deg relu round sgn sign sin sinh
    sqrt tan tanh trunc
"""
_OF_BOTH = f"""
    {_OF_VALUES} {" ".join(f"{name}_" for name in _OF_VALUES.split())} isinf isnan signbit threshold_backward
    _nnz _to_dense _to_sparse.sparse_dim clone copy_ dense_dim empty.memory_format empty_like resize_as_sparse_
    sparse_dim values zero_
"""
_CONVERSIONS = "_to_sparse _to_sparse_csc _to_sparse_csr"
borrow(_OF_BOTH, COO)
borrow(_OF_BOTH, COMPRESSED)
borrow(
    """
    _coalesced_ _dimI _dimV _indices _sparse_broadcast_to _sparse_coo_tensor_with_dims _values any cat
    _sparse_coo_tensor_with_dims_and_tensors copy_sparse_to_sparse_ indices is_coalesced narrow_copy native_norm
    native_norm.ScalarOpt_dim_dtype norm.ScalarOpt_dim norm.ScalarOpt_dim_dtype permute pow.Tensor_Scalar sparse_resize_
    sparse_resize_and_clear_ sub.Tensor sub.out sub_.Tensor sum sum.dim_IntList unsqueeze
    """,
    COO,
)
borrow("ccol_indices col_indices crow_indices fill_.Scalar mul.Scalar mul_.Scalar resize_ row_indices sum", COMPRESSED)
borrow(_CONVERSIONS, COO)
borrow(f"{_CONVERSIONS} _to_sparse.sparse_dim", library.DEVICE)


@sparse("_to_sparse", COMPRESSED)
def convert(tensor: Tensor, *, layout: torch.layout | None = None, **options: Any) -> Any:
    """Goes by way of COO, which has no blocks and no batch."""
    if layout in (None, torch.sparse_coo):
        return _to_coo(tensor, layout=layout, **options)
    if {tensor.layout, layout} == {torch.sparse_csr, torch.sparse_csc} and tensor.dim() - tensor.dense_dim() == 2:
        return tensor.to_sparse().coalesce().to_sparse(layout=layout, **options)
    return run_on_cpu(aten._to_sparse.default, tensor, layout=layout, **options)


_to_coo = library.cpu_kernel("_to_sparse", "SparseCsrCPU")
sparse("_to_sparse_csr", COMPRESSED)(lambda tensor, dense_dim=None: convert(tensor, layout=torch.sparse_csr))
sparse("_to_sparse_csc", COMPRESSED)(lambda tensor, dense_dim=None: convert(tensor, layout=torch.sparse_csc))


def flat_indices(indices: Tensor, shape: torch.Size) -> Tensor:
    """Each column's position among the elements of the sparse dimensions."""
    flat = indices.new_zeros(indices.size(1))
    for row, size in zip(indices, shape, strict=False):
        flat = torch.add(row, flat, alpha=size)
    return flat


@sparse("_coalesce", COO)
def coalesce(tensor: Tensor) -> Tensor:
    indices, values = indices_of(tensor), values_of(tensor)
    if math.prod(tensor.shape[: len(indices)]) >= 2**63:
        raise RuntimeError(f"a sparse tensor of size {list(tensor.shape)} has too many elements to coalesce")
    places, order = flat_indices(indices, tensor.shape).sort(stable=True)
    _, owners, counts = places.unique_consecutive(return_inverse=True, return_counts=True)
    wide = torch.promote_types(values.dtype, torch.float32) if values.is_floating_point() else values.dtype
    sums = values.new_zeros(len(counts), *values.shape[1:], dtype=wide).index_add_(0, owners, values[order].to(wide))
    return coo(indices[:, order[counts.cumsum(0) - counts]], sums.to(values.dtype), tensor.shape, is_coalesced=True)


@composite(aten._convert_indices_from_coo_to_csr.default)
def compress(rows: Tensor, size: int, *, out_int32: bool = False) -> Tensor:
    starts = torch.arange(size + 1, dtype=rows.dtype, device=rows.device)
    return torch.searchsorted(rows.contiguous(), starts, out_int32=out_int32)


@composite(aten._convert_indices_from_csr_to_coo.default)
def expand(starts: Tensor, columns: Tensor, *, out_int32: bool = False, transpose: bool = False) -> Tensor:
    """Any dimensions of a batch come first."""
    places = torch.ones_like(columns, dtype=torch.bool).nonzero().T
    entries = places[-1].to(starts.dtype).reshape(columns.shape)
    rows = torch.searchsorted(starts[..., 1:].contiguous(), entries, right=True).flatten()
    pair = rows, columns.flatten().long()
    return torch.stack([*places[:-1], *pair[:: -1 if transpose else 1]]).to(torch.int32 if out_int32 else torch.int64)


@composite(aten._validate_compressed_sparse_indices.default)
def validate(is_crow: bool, compressed: Tensor, plain: Tensor, *sizes: Any) -> None:
    """It only raises, and the CPU's messages name the broken invariant."""
    aten._validate_compressed_sparse_indices.default(is_crow, compressed.cpu(), plain.cpu(), *sizes)
