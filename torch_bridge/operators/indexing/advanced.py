"""Advanced indexing: `x[rows, :, columns]`, read and assigned."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from torch_bridge.compat import private
from torch_bridge.dispatch import Planner, aten, broadcast_shape, elementwise_strides, planned
from torch_bridge.operators.indexing import steps

Indices = Sequence[Tensor | None]
_MASKS = (torch.bool, torch.uint8)


def _check_mask(x: Tensor, mask: Tensor, dim: int) -> None:
    if mask.shape != x.shape[dim : dim + mask.dim()]:
        raise IndexError(
            f"The shape of the mask {list(mask.shape)} does not match the shape of the indexed tensor "
            f"{list(x.shape)} at index {dim}"
        )


def _as_positions(x: Tensor, indices: Indices) -> list[Tensor | None]:
    """Integer indices on the device, one for each dimension. A mask on the CPU is searched there."""
    positions: list[Tensor | None] = []
    for index in indices:
        if index is None:
            positions.append(None)
            continue
        if x.is_cpu and not index.is_cpu:
            raise RuntimeError("indices should be either on cpu or on the same device as the indexed tensor (cpu)")
        if index.dtype in _MASKS:
            _check_mask(x, index, len(positions))
            positions += torch.nonzero(index).to(x.device).unbind(1)
        else:
            positions.append(index.to(x.device) if index.is_cpu else index)
    return positions


def _arrange(x: Tensor, indices: Indices) -> tuple[Tensor, list[Tensor], tuple[int, ...]]:
    """`x` as a table, the index tensors as they broadcast, and the shape of the selection."""
    if len(indices) > x.dim():
        raise IndexError(f"too many indices for tensor of dimension {x.dim()} (got {len(indices)})")
    given = {dim: index for dim, index in enumerate(indices) if index is not None}
    if not given:
        raise IndexError("at least one index must be provided")
    if any(index.dtype not in (torch.int32, torch.int64) for index in given.values()):
        raise IndexError("tensors used as indices must be long, int, byte or bool tensors")
    try:
        picked = broadcast_shape(*(index.shape for index in given.values()))
    except RuntimeError:
        shapes = ", ".join(str(list(index.shape)) for index in given.values())
        raise IndexError(
            f"shape mismatch: indexing tensors could not be broadcast together with shapes {shapes}"
        ) from None
    if 0 not in picked and any(x.size(dim) == 0 for dim in given):
        raise IndexError("index is out of bounds for dimension with size 0")
    # The picked dimensions stand where the indexed ones stood if those are neighbours, and otherwise first.
    kept = [dim for dim in range(x.dim()) if dim not in given]
    split = min(given) if max(given) - min(given) < len(given) else 0
    before, after = kept[:split], kept[split:]
    table = x.permute(*given, *before, *after)
    for _ in picked:
        table = table.unsqueeze(len(given) + split)
    aligned = [index.expand(picked)[(..., *[None] * len(after))] for index in given.values()]
    return table, aligned, (*(x.size(dim) for dim in before), *picked, *(x.size(dim) for dim in after))


def _are_positions(x: Tensor, indices: Indices) -> bool:
    return all(index is None or not (x.is_cpu or index.is_cpu or index.dtype in _MASKS) for index in indices)


def _index_otherwise(x: Tensor, indices: Indices) -> Any:
    return NotImplemented if _are_positions(x, indices) else index(x, _as_positions(x, indices))


@planned(aten.index.Tensor, before=_index_otherwise, takes_float8=True)
def index(plan: Planner, x: Tensor, indices: Indices) -> Tensor:
    table, positions, shape = _arrange(x, indices)
    strides = None
    if table.numel():
        strides = elementwise_strides(shape, [table[(0,) * len(positions)].expand(shape), *positions])
    result = plan.empty(shape, x.dtype, strides)
    steps.gather(plan, "index", table, positions, result, wraps=True)
    return result


def _index_put_otherwise(x: Tensor, indices: Indices, values: Tensor, *options: bool) -> Any:
    if values.dtype != x.dtype:
        raise RuntimeError(
            "Index put requires the source and destination dtypes match, "
            f"got {x.dtype} for the destination and {values.dtype} for the source."
        )
    if _are_positions(x, indices):
        return NotImplemented
    *skipped, mask = indices
    is_one_mask = mask is not None and mask.dtype == torch.bool and all(index is None for index in skipped)
    if mask is not None and is_one_mask and not values.dim() and not any(options[:1]) and not x.is_cpu:
        # Counting the mask's elements would wait for the device.
        _check_mask(x, mask, len(skipped))
        return x.masked_fill_(mask.to(x.device)[(..., *[None] * (x.dim() - len(skipped) - mask.dim()))], values)
    return index_put_(x, _as_positions(x, indices), values, *options)


@planned(
    aten._index_put_impl_.default,
    scalars=("values",),
    setting=private.is_deterministic,
    before=_index_put_otherwise,
    takes_float8=True,
)
def index_put_(
    plan: Planner, x: Tensor, indices: Indices, values: Any, accumulate: bool = False, unsafe: bool = False
) -> Tensor:
    table, positions, shape = _arrange(x, indices)
    if isinstance(values, Tensor):
        plan.keep_apart(x, values)
        sizes = zip(reversed(values.shape), reversed(shape), strict=False)
        if values.dim() > len(shape) or any(own not in (1, wanted) for own, wanted in sizes):
            raise RuntimeError(
                f"shape mismatch: value tensor of shape {list(values.shape)} cannot be broadcast "
                f"to indexing result of shape {list(shape)}"
            )
    for position in positions:
        plan.keep_apart(x, position)
    options = {
        "reduction": "sum" if accumulate else "store",
        "wraps": True,
        "deterministic": private.is_deterministic(),
    }
    steps.scatter(plan, "index_put_", table, positions, shape, values, **options)
    return x
