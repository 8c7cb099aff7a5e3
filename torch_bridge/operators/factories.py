"""Operators whose values depend on a number or on the element's position."""

import math
import operator
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from clgen.ir import dtypes
from clgen.ir.dtypes import DType
from clgen.ir.expressions import Expression, apply, counter, where
from clgen.ir.layout import ceil_div, dense_strides
from torch_bridge.device import state
from torch_bridge.dispatch import (
    Leaves,
    Planner,
    Scalar,
    aten,
    composite,
    computed,
    on_cpu,
    planned,
    resize_output,
)
from torch_bridge.operators.checks import check_fits


def _distinct(tensor: Tensor) -> Tensor:
    """Each place in memory once. Unlike other writes, filling an expanded tensor has a clear meaning."""
    shape = [size if stride else min(size, 1) for size, stride in zip(tensor.shape, tensor.stride(), strict=True)]
    return tensor.as_strided(shape, tensor.stride())


@planned(aten.fill_.Scalar, aten.fill_.Tensor, scalars=("value",), takes_float8=True)
def fill(plan: Planner, target: Tensor, value: Scalar | Tensor) -> Tensor:
    if isinstance(value, Tensor):
        on_cpu(aten.fill_.Tensor, target, value)
        plan.copy(_distinct(target), plan.copy(plan.empty_like(value), value))  # the value may be part of the target
    else:
        check_fits(value, target.dtype)
        plan.fill(_distinct(target), value)
    return target


@planned(aten.zero_.default, takes_float8=True)
def zero(plan: Planner, target: Tensor) -> Tensor:
    plan.fill(_distinct(target), 0)
    return target


def _widest(dtype: torch.dtype) -> DType:
    """The most precise dtype of a kind that the device has. Sequences are computed in it, and rounded once."""
    if dtype.is_complex:
        return dtypes.complex128 if state.device().info.has_float64 else dtypes.complex64
    return dtypes.float64 if state.device().info.has_float64 else dtypes.float32


def _sized(out: Tensor, length: int) -> Tensor:
    """A sequence fills any tensor with the right number of elements, in row-major order."""
    if out.numel() != length:
        resize_output(out, (length,))
    return out


@planned(scalars=("start", "step"))
def _progression(plan: Planner, out: Tensor, start: Scalar, step: Scalar) -> Tensor:
    on_cpu(torch.arange, 1, dtype=out.dtype, device="cpu")
    leaves, dtype = Leaves(), _widest(out.dtype) if out.is_floating_point() else dtypes.int64
    value = leaves.read(start, dtype) + leaves.read(step, dtype) * counter(0).cast(dtype)
    plan.broadcast([out], [value], leaves, [dense_strides(out.shape)])
    return out


def _check_range(start: Any, end: Any, step: Any) -> None:
    if not step or not all(map(math.isfinite, (start, end, (end - start) / step))) or (end - start) * step < 0:
        torch.arange(start, end, step, device="cpu")  # raises


@composite(aten.arange.start_out)
def arange(start: Any, end: Any, step: Any = 1, *, out: Tensor) -> Tensor:
    _check_range(start, end, step)
    if out.dtype == torch.int64 and all(isinstance(number, int) for number in (start, end, step)):
        length = ceil_div(end - start, step)
    elif out.dtype == torch.int64:  # how fractions are cut off differs between versions of torch
        length = torch.arange(start, end, step, dtype=out.dtype, device="cpu").numel()
    else:
        length = math.ceil((end - start) / step)
    return _progression(_sized(out, length), start, step)


@composite(aten.range.out)
def inclusive_range(start: Any, end: Any, step: Any = 1, *, out: Tensor) -> Tensor:
    _check_range(start, end, step)
    return _progression(_sized(out, int((end - start) / step + 1)), start, step)


@planned(scalars=("start", "end", "base"))
def _spaced(plan: Planner, out: Tensor, start: Scalar, end: Scalar, base: Scalar | None) -> Tensor:
    on_cpu(torch.linspace, start, end, 2, dtype=out.dtype, device="cpu")
    if not (out.is_floating_point() or out.is_complex()):
        start, end = computed(int, start), computed(int, end)
    leaves, dtype, last = Leaves(), _widest(out.dtype), max(out.numel() - 1, 1)
    # A lone element is the start, even where the distance to the end is not finite.
    step = leaves.read(computed(lambda start, end: (end - start) / last, start, end) if out.numel() > 1 else 0, dtype)
    done, left = counter(0), leaves.read(last, dtypes.int64) - counter(0)
    # Each half is counted from its own end, so that both ends are met exactly.
    value = where(
        done < left,
        leaves.read(start, dtype) + step * done.cast(dtype),
        leaves.read(end, dtype) - step * left.cast(dtype),
    )
    value = value if base is None else apply("power", leaves.read(base, dtype), value)
    if base is not None and not (out.is_floating_point() or out.is_complex()):
        # OpenCL's pow may be 16 ulp off, and 3 to the first must not be cut down to 2.
        whole = apply("round", value)
        value = where(apply("absolute", value - whole) <= apply("absolute", whole) * (16 * dtype.epsilon), whole, value)
    plan.broadcast([out], [value], leaves, [dense_strides(out.shape)])
    return out


@composite(aten.linspace.out)
def linspace(start: Any, end: Any, steps: int, base: float | None = None, *, out: Tensor) -> Tensor:
    if steps < 0:
        raise RuntimeError("number of steps must be non-negative")
    return _spaced(_sized(out, steps), start, end, base)


@composite(aten.logspace.out)
def logspace(start: Any, end: Any, steps: int, base: float = 10.0, *, out: Tensor) -> Tensor:
    return linspace(start, end, steps, base, out=out)


def diagonal_number(x: Tensor) -> list[int]:
    """A counter that is 0 on the diagonal and positive above it."""
    return [0] * (x.dim() - 2) + [-1, 1]


def fill_identity(plan: Planner, out: Tensor) -> Tensor:
    return plan.map(lambda: counter(0).equals(0), out, counters=[diagonal_number(out)])


@planned(aten.eye.out, aten.eye.m_out, takes_float8=True)
def eye(plan: Planner, rows: int, columns: int | None = None, *, out: Tensor) -> Tensor:
    shape = rows, rows if columns is None else columns
    for name, size in zip("nm", shape, strict=True):
        if size < 0:
            raise RuntimeError(f"{name} must be greater or equal to 0, got {size}")
    return fill_identity(plan, plan.resize(out, shape))


def _triangle(name: str, keeps: Callable[[Expression, Expression], Expression]) -> None:
    @planned(getattr(aten, name).default, scalars=("diagonal",))
    def triangle(plan: Planner, x: Tensor, diagonal: Scalar | int = 0) -> Tensor:
        on_cpu(getattr(aten, name).default, x)
        leaves, result = Leaves(), plan.empty(x.shape, x.dtype)
        value = where(keeps(counter(0), leaves.read(diagonal, dtypes.int64)), leaves.read(x), 0)
        plan.broadcast([result], [value], leaves, [diagonal_number(x)])
        return result


_triangle("tril", operator.le)
_triangle("triu", operator.ge)
