"""`scaled_dot_product_attention` on jagged tensors, by the kernels for dense ones."""

import itertools
from types import ModuleType
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import scaled_dot_product_attention

from torch_bridge.compat import jagged

_MOST_PADDING = 3  # padded rows for each real one; beyond it, each sequence gets launches of its own


def adapt(operators: ModuleType) -> None:
    jagged.serve_attention(operators, _attend)


def _attend(
    query: Tensor, key: Tensor, value: Tensor, dropout_p: float = 0.0, is_causal: bool = False, **options: Any
) -> Tensor:
    if query.dim() == 3:
        heads = (each.unsqueeze(2).transpose(1, 2) for each in (query, key, value))
        return _attend(*heads, dropout_p, is_causal, **options).transpose(1, 2).flatten(2)  # type: ignore[call-arg, arg-type]
    if any(each.dim() != 4 or jagged.jagged_dimension(each) != 2 for each in (query, key, value)):
        raise ValueError("jagged attention needs [batch, heads, jagged positions, features], or the same without heads")
    rows: list[Any] = [each.transpose(1, 2) for each in (query, key, value)]
    rows = [each if each.lengths() is None else _packed(each) for each in rows]
    options |= {"dropout_p": dropout_p, "is_causal": is_causal}
    is_even = torch.compiler.is_compiling() or all(
        each.size(0) * jagged.longest(each) <= _MOST_PADDING * len(each.values()) for each in rows[:2]
    )
    return jagged.with_values(rows[0], (_padded if is_even else _one_by_one)(rows, options)).transpose(1, 2)


def _packed(rows: Any) -> Tensor:
    """Without the gaps between its sequences."""
    return torch.nested.as_nested_tensor(rows.unbind(), layout=torch.jagged)


def _padded(rows: list[Any], options: dict[str, Any]) -> Tensor:
    sizes = ((each.size(0), jagged.longest(each), *each.shape[2:]) for each in rows)
    dense = [
        each.contiguous().to_padded_tensor(0.0, size).transpose(1, 2) for each, size in zip(rows, sizes, strict=True)
    ]
    queries, keys = (torch.arange(each.size(2), device=each.device) for each in dense[:2])
    seen = (keys < rows[1].offsets().diff().unsqueeze(1))[:, None, None]
    if options.pop("is_causal"):
        seen = seen & (keys <= queries.unsqueeze(1))
    output = scaled_dot_product_attention(dense[0], dense[1], dense[2], seen, **options).transpose(1, 2)
    starts = rows[0].offsets()
    positions = torch.arange(rows[0].values().size(0), dtype=starts.dtype, device=starts.device)
    owners = torch.searchsorted(starts[1:], positions, right=True)
    return output[owners, positions - starts[owners]]


def _one_by_one(rows: list[Any], options: dict[str, Any]) -> Tensor:
    lengths = ([end - start for start, end in itertools.pairwise(each.offsets().tolist())] for each in rows)
    sequences = (each.values().transpose(0, 1).split(counts, 1) for each, counts in zip(rows, lengths, strict=True))
    outputs = [scaled_dot_product_attention(*parts, **options) for parts in zip(*sequences, strict=True)]
    return torch.cat([each.transpose(0, 1) for each in outputs])
