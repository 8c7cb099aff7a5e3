"""Finding values in sorted rows and in sets."""

import math
from typing import Any

import torch
from torch import Tensor

from clgen.kernels.sort import SearchProblem
from torch_bridge.dispatch import Planner, at_least_1d, aten, composite, on_cpu, operand, planned
from torch_bridge.dispatch.outputs import mixed_devices

_MOST_COMPARED = 16  # up to this many members, comparing with each is cheaper than sorting them


@planned()
def search(plan: Planner, sequence: Tensor, values: Tensor, right: bool, dtype: torch.dtype = torch.int64) -> Tensor:
    common = torch.result_type(sequence, values)
    result = plan.empty(values.shape, dtype)
    inputs, target = [plan.cast(sequence, common), at_least_1d(plan.cast(values, common))], at_least_1d(result)
    plan.run(SearchProblem(operand(inputs[0]), operand(inputs[1]), operand(target), right), inputs, [target])
    return result


def _as_tensor(value: Any, other: Tensor) -> Tensor:
    if isinstance(value, Tensor):
        return value
    dtype = torch.result_type(other, value)
    if dtype.is_floating_point and abs(value) > torch.finfo(dtype).max:  # a fill would refuse it
        value = torch.tensor(value, dtype=dtype, device="cpu").item()
    return other.new_full((), value, dtype=dtype)


def _in_order(sequence: Tensor, sorter: Tensor) -> Tensor:
    if sorter.shape != sequence.shape:
        raise RuntimeError(
            "torch.searchsorted(): boundary and sorter must have the same size, "
            f"but got boundary tensor {list(sequence.shape)} and got sorter tensor {list(sorter.shape)}"
        )
    if ((sorter < 0) | (sorter >= sequence.size(-1))).any():
        raise RuntimeError("torch.searchsorted(): sorter index out of range")
    return sequence.gather(-1, sorter)


def _check_on_cpu(sequence: Tensor, values: Tensor, sorter: Tensor | None, **options: Any) -> None:
    places = None if sorter is None else torch.zeros((1,) * sequence.dim(), dtype=sorter.dtype, device="cpu")
    on_cpu(lambda *tensors: torch.searchsorted(*tensors, sorter=places, **options), sequence, values)


@composite(aten.searchsorted.Tensor, aten.searchsorted.Scalar)
def searchsorted(
    sequence: Tensor,
    values: Any,
    *,
    out_int32: bool = False,
    right: bool = False,
    side: str | None = None,
    sorter: Tensor | None = None,
) -> Any:
    values = _as_tensor(values, sequence)
    if sequence.dim() > 1 and values.dim() and sequence.shape[:-1] != values.shape[:-1]:
        raise RuntimeError(
            "torch.searchsorted(): boundaries tensor should be 1 dimension or the first N-1 dimensions of boundaries "
            f"tensor and input value tensor must match, but we got boundaries tensor {list(sequence.shape)} and input "
            f"value tensor {list(values.shape)}"
        )
    _check_on_cpu(sequence, values, sorter, right=right, side=side)
    sequence = sequence if sorter is None else _in_order(sequence, sorter)
    return search(sequence, values, right or side == "right", torch.int32 if out_int32 else torch.int64)


@composite(aten.bucketize.Tensor, aten.bucketize.Scalar)
def bucketize(values: Any, boundaries: Tensor, *, out_int32: bool = False, right: bool = False) -> Any:
    if boundaries.dim() != 1:
        raise RuntimeError(f"boundaries tensor must be 1 dimension, but got dim({boundaries.dim()})")
    return searchsorted(boundaries, values, out_int32=out_int32, right=right)


@composite(aten.isin.Tensor_Tensor, aten.isin.Tensor_Scalar, aten.isin.Scalar_Tensor)
def isin(elements: Any, members: Any, *, assume_unique: bool = False, invert: bool = False) -> Tensor:
    on_cpu(torch.isin, elements, members)
    elements, members = _as_tensor(elements, members), _as_tensor(members, elements)
    if elements.device != members.device:
        raise mixed_devices(elements.device, members.device)
    common = torch.result_type(elements, members)
    flat, members = elements.reshape(-1).to(common), members.reshape(-1).to(common)
    if len(members) <= _MOST_COMPARED:
        found = (flat.unsqueeze(1) == members).any(1)
    else:
        members = members.sort().values
        # NaN sorts last, but would send a binary search the wrong way.
        sequence = members.masked_fill(members != members, math.inf) if common.is_floating_point else members
        found = members[search(sequence[:-1], flat, False)] == flat
    return (~found if invert else found).view(elements.shape)
