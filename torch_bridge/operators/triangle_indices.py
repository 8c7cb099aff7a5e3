"""The positions of a triangle's elements."""

from typing import Any

import torch
from torch import Tensor

from torch_bridge.dispatch import aten, composite


def _lower_count(rows: int, columns: int, offset: int) -> int:
    def corner(side: int) -> int:
        return max(side, 0) * (side + 1) // 2

    side = rows + offset
    return corner(side) - corner(side - rows) - corner(side - columns) + corner(side - rows - columns)


def _indices(is_lower: bool, rows: int, columns: int, offset: int, options: dict[str, Any]) -> Tensor:
    dtype = options.get("dtype") or torch.int64
    torch.tril_indices(min(rows, 0), min(columns, 0), dtype=dtype, device="cpu")  # for the errors
    # Each row is cut in two. The lower triangle has the left parts, and the upper one the right parts.
    offset = offset if is_lower else offset - 1
    total = _lower_count(rows, columns, offset) if is_lower else rows * columns - _lower_count(rows, columns, offset)
    cuts = (torch.arange(rows, device=options["device"]) + (offset + 1)).clamp(0, columns)
    lengths = cuts if is_lower else columns - cuts
    row = torch.repeat_interleave(lengths, output_size=total)
    shifts = (cuts if is_lower else columns) - lengths.cumsum(0)
    return torch.stack([row, torch.arange(total, device=row.device) + shifts[row]]).to(dtype)


@composite(aten.tril_indices.default)
def tril_indices(rows: int, columns: int, offset: int = 0, **options: Any) -> Tensor:
    return _indices(True, rows, columns, offset, options)


@composite(aten.triu_indices.default)
def triu_indices(rows: int, columns: int, offset: int = 0, **options: Any) -> Tensor:
    return _indices(False, rows, columns, offset, options)
