"""The three transforms that all of torch.fft, stft and istft come down to. Each dimension is one fft problem."""

from collections.abc import Sequence

import torch
from torch import Tensor

from clgen.ir.layout import dense_strides
from clgen.kernels.fft import FftProblem
from torch_bridge.dispatch import Planner, aten, operand, planned, wrap_dim

_REALS, _COMPLEXES = (torch.float32, torch.float64), (torch.complex64, torch.complex128)
_POWERS = {0: 0.0, 1: -0.5, 2: -1.0}  # of the length, by torch's normalisation mode


def _checked_dims(x: Tensor, dims: Sequence[int], dtypes: Sequence[torch.dtype], least: int = 1) -> list[int]:
    if x.dtype not in dtypes:
        raise RuntimeError(f"Unsupported dtype {x.dtype}: this transform takes {dtypes[0]} or {dtypes[1]}")
    wrapped = [wrap_dim(dim, x.dim()) for dim in dims]
    if not least <= len(set(wrapped)) == len(wrapped) <= x.dim():
        raise RuntimeError(f"FFT dims must be unique dimensions of the {x.dim()}-D input, but got {list(dims)}")
    return wrapped


def _outermost_first(x: Tensor, dims: Sequence[int]) -> list[int]:
    return sorted(dims, key=lambda dim: -x.stride()[dim])


def _memory_order(x: Tensor, dims: Sequence[int]) -> list[int]:
    """As in torch, results have the transformed dimensions innermost."""
    return [*_outermost_first(x, [dim for dim in range(x.dim()) if dim not in dims]), *dims]


def _along(
    plan: Planner,
    x: Tensor,
    dim: int,
    order: Sequence[int],
    normalization: int,
    forward: bool,
    *,
    real_length: int | None = None,
    onesided: bool = False,
) -> Tensor:
    length = x.size(dim) if real_length is None else real_length
    if length < 1:
        raise RuntimeError(f"Invalid number of data points ({length}) specified")
    if normalization not in _POWERS:
        raise RuntimeError(f"Unsupported normalization type {normalization}")
    shape = list(x.shape)
    shape[dim] = length // 2 + 1 if onesided else length
    dtype = x.dtype.to_complex() if real_length is None else x.dtype.to_real()
    result = plan.empty(shape, dtype, dense_strides(shape, order))
    source, target = x.movedim(dim, -1), result.movedim(dim, -1)
    problem = FftProblem(operand(source), operand(target), length, not forward, length ** _POWERS[normalization])
    plan.run(problem, [source], [target])
    return result


@planned(aten._fft_c2c.default)
def complex_to_complex(plan: Planner, x: Tensor, dims: Sequence[int], normalization: int, forward: bool) -> Tensor:
    dims = _outermost_first(x, _checked_dims(x, dims, _COMPLEXES, least=0))
    if not dims:
        return plan.copy(plan.empty_like(x), x)
    order = _memory_order(x, dims)
    for dim in reversed(dims):
        x = _along(plan, x, dim, order, normalization, forward)
    return x


@planned(aten._fft_r2c.default)
def real_to_complex(plan: Planner, x: Tensor, dims: Sequence[int], normalization: int, onesided: bool) -> Tensor:
    *others, last = _checked_dims(x, dims, _REALS)
    order = _memory_order(x, [*_outermost_first(x, others), last])
    x = _along(plan, x, last, order, normalization, True, onesided=onesided)
    for dim in others:
        x = _along(plan, x, dim, order, normalization, True)
    return x


@planned(aten._fft_c2r.default)
def complex_to_real(plan: Planner, x: Tensor, dims: Sequence[int], normalization: int, length: int) -> Tensor:
    *others, last = _checked_dims(x, dims, _COMPLEXES)
    if not 0 < length // 2 + 1 <= x.size(last):
        raise RuntimeError(f"Invalid number of data points ({length}) specified for a spectrum of {x.size(last)}")
    x = x.narrow(last, 0, length // 2 + 1)
    if others:
        x = complex_to_complex.planner(plan, x, others, normalization, False)
    return _along(plan, x, last, _memory_order(x, [last]), normalization, False, real_length=length)
