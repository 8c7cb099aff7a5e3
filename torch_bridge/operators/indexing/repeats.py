"""repeat_interleave: each position, as often as its count says."""

from typing import Any

import torch
from torch import Tensor

from clgen.kernels.sort import SearchProblem
from torch_bridge.dispatch import Planner, aten, composite, operand, planned


@composite(aten.repeat_interleave.Tensor)
def repeat_interleave(repeats: Tensor, *, output_size: int | None = None) -> Any:
    if repeats.dim() != 1:
        raise RuntimeError("repeat_interleave only accept 1D vector as repeat")
    if repeats.dtype not in (torch.int32, torch.int64):
        raise NotImplementedError(f"repeat_interleave: repeats has to be int32 or int64, but got {repeats.dtype}")
    if not repeats.numel():
        return torch.empty_like(repeats)
    totals = repeats.cumsum(0)
    size, least = torch.stack([totals[-1], repeats.min().long()]).tolist()
    if least < 0:
        raise RuntimeError("repeats can not be negative")
    if output_size not in (None, size):
        raise RuntimeError(f"allocated size does not match required size: output_size is {output_size}, not {size}")
    return _owners(totals, size, repeats.dtype)


@planned()
def _owners(plan: Planner, totals: Tensor, size: int, dtype: torch.dtype) -> Tensor:
    """The owner of place `j` is the first whose total exceeds `j`."""
    owners = plan.empty((size,), dtype)
    plan.run(SearchProblem(operand(totals), None, operand(owners), right=True), [totals], [owners])
    return owners
