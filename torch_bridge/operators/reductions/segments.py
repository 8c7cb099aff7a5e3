"""segment_reduce: reductions over runs of given lengths, as a scatter to each element's run."""

import math

import torch
from torch import Tensor

from torch_bridge.dispatch import aten, composite, wrap_dim

_SCATTERED = {"sum": "sum", "mean": "sum", "prod": "prod", "max": "amax", "amax": "amax", "min": "amin", "amin": "amin"}
_NEUTRAL = {"sum": 0.0, "prod": 1.0, "amax": -math.inf, "amin": math.inf}


class _Segments:
    """Which segment each element of `data` is in. Those in none go to a spare one, after the last."""

    def __init__(self, data: Tensor, lengths: Tensor | None, offsets: Tensor | None, axis: int) -> None:
        if offsets is None:
            assert lengths is not None
            offsets = aten.constant_pad_nd.default(lengths.cumsum(-1), (1, 0))
        self.axis, self.count = axis, offsets.size(-1) - 1
        positions = torch.arange(data.size(axis), device=data.device).expand(*offsets.shape[:-1], -1)
        numbers = torch.searchsorted(offsets.long().contiguous(), positions.contiguous(), right=True) - 1
        trailing = (..., *[None] * (data.dim() - 1 - axis))
        self.numbers = torch.where(numbers < 0, self.count, numbers)[trailing].expand(data.shape)
        self.lengths = offsets.diff()[trailing]

    def reduce(self, values: Tensor, reduction: str, initial: float) -> Tensor:
        shape = [self.count + 1 if dim == self.axis else size for dim, size in enumerate(values.shape)]
        totals = values.new_full(shape, initial).scatter_reduce_(self.axis, self.numbers, values, reduction)
        return totals.narrow(self.axis, 0, self.count).contiguous()

    def spread(self, values: Tensor) -> Tensor:
        """Each element gets its segment's value, or zero."""
        spare = (0, 0) * (values.dim() - 1 - self.axis) + (0, 1)
        return aten.constant_pad_nd.default(values, spare).gather(self.axis, self.numbers)


def _check(data: Tensor, reduce: str, bounds: Tensor | None, axis: int) -> None:
    if reduce not in _SCATTERED:
        raise RuntimeError(f"reduce argument must be either sum, prod, mean, amax or amin, got {reduce}")
    if bounds is None:
        raise RuntimeError("segment_reduce(): Either lengths or offsets must be defined.")
    if axis != bounds.dim() - 1:
        raise RuntimeError(f"segment_reduce(): Expected axis to be the last dimension of lengths but got {axis}.")
    if not data.is_floating_point() or bounds.dtype not in (torch.int32, torch.int64):
        raise NotImplementedError(f"segment_reduce() is not implemented for {data.dtype} in segments of {bounds.dtype}")


@composite(aten.segment_reduce.default)
def segment_reduce(
    data: Tensor,
    reduce: str,
    *,
    lengths: Tensor | None = None,
    indices: Tensor | None = None,
    offsets: Tensor | None = None,
    axis: int = 0,
    unsafe: bool = False,
    initial: float | None = None,
) -> Tensor:
    if indices is not None:
        raise RuntimeError("segment_reduce(): indices based reduction is not supported yet.")
    axis = wrap_dim(axis, data.dim())
    _check(data, reduce, lengths if offsets is None else offsets, axis)
    if offsets is None and lengths is not None and not unsafe:
        if lengths.min() < 0:
            raise RuntimeError("lengths contains negative value!")
        if (lengths.sum(-1) != data.size(axis)).any():
            raise RuntimeError(
                "segment_reduce(): Expected all rows of lengths along axis to sum to data.size(lengths.dim()-1) "
                "when !unsafe."
            )
    segments, reduction = _Segments(data, lengths, offsets, axis), _SCATTERED[reduce]
    result = segments.reduce(data, reduction, _NEUTRAL[reduction] if initial is None else initial)
    if reduce == "mean":  # of an empty segment: NaN, or the initial value if there is one
        result /= segments.lengths if initial is None else segments.lengths.clamp(min=1)
    return result


@composite(aten._segment_reduce_backward.default)
def segment_reduce_backward(
    gradient: Tensor,
    output: Tensor,
    data: Tensor,
    reduce: str,
    *,
    lengths: Tensor | None = None,
    offsets: Tensor | None = None,
    axis: int = 0,
    initial: float | None = None,
) -> Tensor:
    axis = wrap_dim(axis, data.dim())
    _check(data, reduce, lengths if offsets is None else offsets, axis)
    segments = _Segments(data, lengths, offsets, axis)
    if reduce in ("sum", "mean"):
        return segments.spread(gradient if reduce == "sum" else gradient / segments.lengths)
    if reduce == "prod":
        # Dividing the product by a zero or a NaN does not give the product of the others.
        is_odd = (data == 0) | data.isnan()
        odd_counts = segments.spread(segments.reduce(is_odd.to(data.dtype), "sum", 0))
        rest = segments.reduce(data.masked_fill(is_odd, 1), "prod", 1 if initial is None else initial)
        nans = segments.spread(segments.reduce(data.isnan().to(data.dtype), "sum", 0)) - data.isnan().to(data.dtype)
        others = torch.where(nans > 0, math.nan, segments.spread(rest) * (odd_counts == 1))
        ordinary = segments.spread(gradient * output) / data
        return torch.where(is_odd, segments.spread(gradient) * others, ordinary)
    is_chosen = (data == segments.spread(output)) | data.isnan()
    ties = segments.reduce(is_chosen.to(data.dtype), "sum", 0)
    # ATen shares only a positive gradient among ties, on the CPU and on CUDA.
    return torch.where(is_chosen, segments.spread(torch.where(gradient > 0, gradient / ties, gradient)), 0)
