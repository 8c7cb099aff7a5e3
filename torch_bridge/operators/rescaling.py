"""Operators that rescale slices by their norms: renorm, an embedding's max_norm, and weight normalisation."""

import torch
from torch import Tensor

from torch_bridge.dispatch import aten, composite, on_cpu, wrap_dim
from torch_bridge.operators.indexing.steps import check_index_dtype

_RENORM_EPSILON = 1e-7


def _wide(x: Tensor) -> Tensor:
    return x.to(torch.promote_types(x.dtype, torch.float32))


def _slices(x: Tensor, dim: int) -> tuple[Tensor, list[int]]:
    """`x` with one more dimension, and all but `dim`: an empty list of dimensions would mean all of them."""
    return x.unsqueeze(-1), [other for other in range(x.dim() + 1) if other != wrap_dim(dim, x.dim())]


def _norms(x: Tensor, order: float, dim: int) -> Tensor:
    padded, others = _slices(_wide(x), dim)
    return aten.linalg_vector_norm.default(padded, order, others, True).squeeze(-1)


def _limited(x: Tensor, order: float, dim: int, limit: float) -> Tensor:
    norms = _norms(x, order, dim)
    factors = torch.where(norms > limit, limit / (norms + _RENORM_EPSILON), 1.0)
    return torch.mul(x, factors.to(x.dtype.to_real()), out=x.new_empty(x.shape))


@composite(aten.renorm.default)
def renorm(x: Tensor, order: float, dim: int, limit: float) -> Tensor:
    on_cpu(aten.renorm.default, x, order, dim, limit)
    return _limited(x, order, dim, limit)


@composite(aten.embedding_renorm_.default)
def embedding_renorm_(weight: Tensor, indices: Tensor, limit: float, order: float) -> Tensor:
    if weight.dim() != 2:
        raise RuntimeError(f"embedding_renorm_: expected a 2-dimensional weight, but got {weight.dim()} dimensions")
    check_index_dtype("embedding_renorm_", indices)
    if indices.numel():
        # A row that is named twice is written twice, with the same values.
        rows = [indices.reshape(-1)]
        aten.index_put_.default(weight, rows, _limited(aten.index.Tensor(weight, rows), order, 0, limit))
    return weight


@composite(aten._weight_norm_interface.default)
def weight_norm(direction: Tensor, magnitude: Tensor, dim: int = 0) -> tuple[Tensor, Tensor]:
    norms = _norms(direction, 2, dim)
    weight = torch.mul(direction, magnitude.reshape(norms.shape) / norms, out=direction.new_empty(direction.shape))
    return weight, norms.reshape(magnitude.shape)


@composite(aten._weight_norm_interface_backward.default)
def weight_norm_backward(
    gradient: Tensor, direction: Tensor, magnitude: Tensor, norms: Tensor, dim: int
) -> tuple[Tensor, Tensor]:
    products, others = _slices(_wide(gradient) * direction, dim)
    totals = products.sum(others, keepdim=True).squeeze(-1)
    norms = norms.reshape(totals.shape)
    along = totals / norms
    across = (gradient - direction * (along / norms)) * (magnitude.reshape(norms.shape) / norms)
    return across.to(direction.dtype), along.reshape(magnitude.shape).to(magnitude.dtype)
