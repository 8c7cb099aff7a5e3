"""Between the packed rows of a jagged tensor and its padded form."""

from collections.abc import Sequence

import torch
from torch import Tensor

from torch_bridge.dispatch import aten, composite


def _only(offsets: Sequence[Tensor]) -> Tensor:
    if len(offsets) != 1 or offsets[0].dim() != 1 or not len(offsets[0]):
        raise RuntimeError("a jagged tensor on ocl has one jagged dimension, with a vector of offsets")
    return offsets[0]


def _rows_or(rows: Tensor, places: Tensor, is_inside: Tensor, filler: float) -> Tensor:
    """`filler` comes as a double, also where it is the largest integer."""
    if not (rows.is_floating_point() or rows.is_complex()):
        limits = None if rows.dtype is torch.bool else torch.iinfo(rows.dtype)
        filler = int(min(max(filler, limits.min), limits.max)) if limits else bool(filler)
    if not len(rows):
        return rows.new_full((*places.shape, *rows.shape[1:]), filler)
    return rows[places.where(is_inside, 0)].where(is_inside.view(*places.shape, *[1] * (rows.dim() - 1)), filler)


@composite(aten._jagged_to_padded_dense_forward.default)
def pad(values: Tensor, offsets: Sequence[Tensor], max_lengths: Sequence[int], padding_value: float = 0.0) -> Tensor:
    starts = _only(offsets).unsqueeze(1)
    places = starts[:-1] + torch.arange(max_lengths[0], device=values.device)
    return _rows_or(values, places, places < starts[1:], padding_value)


@composite(aten._padded_dense_to_jagged_forward.default)
def unpad(padded: Tensor, offsets: Sequence[Tensor], total_L: int | None = None) -> Tensor:
    starts = _only(offsets)
    rows = torch.arange(int(starts[-1]) if total_L is None else total_L, dtype=starts.dtype, device=padded.device)
    owners = torch.searchsorted(starts[1:], rows, right=True)
    positions = rows - starts[owners]
    is_inside = (positions >= 0) & (positions < padded.size(1)) & (owners < len(padded))
    return _rows_or(padded.flatten(0, 1), owners * padded.size(1) + positions, is_inside, 0)
