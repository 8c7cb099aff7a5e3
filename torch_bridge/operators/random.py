"""Operators that draw from a distribution. torch builds rand, randn, randint and their _like forms on these."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Generator, Tensor

from clgen.ir import dtypes
from clgen.ir.dtypes import DType
from clgen.ir.expressions import Expression
from clgen.ir.expressions import random_distributions as distributions
from clgen.kernels.random import DRAW, RandomProblem
from torch_bridge.compat import private
from torch_bridge.compat.private import OpOverload
from torch_bridge.device.generators import next_draw
from torch_bridge.device.tensors import dtype_of
from torch_bridge.dispatch import (
    Leaves,
    Planner,
    Scalar,
    aten,
    broadcast_shape,
    composite,
    on_cpu,
    operand,
    planned,
    resize_output,
)

Distribution = Callable[..., Expression]

_INT64_LOWEST = -(2**63)
_trial_generator = Generator()  # checking arguments must not advance the user's CPU generator


@functools.lru_cache(maxsize=1024, typed=True)
def check_on_cpu(overload: OpOverload, dtype: torch.dtype, *parameters: float | None) -> None:
    """Raises what the CPU's in-place operator raises for this dtype and these parameters."""
    on_cpu(overload, torch.empty(1, dtype=dtype, device="meta"), *parameters, generator=_trial_generator)


def leaves_after(draw: Sequence[Scalar]) -> Leaves:
    """Leaves that begin with the seed and the offset, where `DRAW` reads them."""
    leaves = Leaves()
    for number in draw:
        leaves.read(number, dtypes.uint64)
    return leaves


def store(plan: Planner, outputs: Sequence[Tensor], expressions: Sequence[Expression], leaves: Leaves) -> None:
    problem = RandomProblem(tuple(expressions), tuple(map(operand, leaves.tensors)), tuple(map(operand, outputs)))
    plan.run(problem, leaves.tensors, outputs, leaves.scalars)


@planned(scalars=("parameters",), words=("draw",))
def _fill(
    plan: Planner,
    out: Tensor,
    distribution: Distribution,
    draw: Sequence[Scalar],
    parameters: Sequence[Scalar | Tensor],
    parameter_dtype: DType | None = None,
) -> Tensor:
    """The parts of complex numbers are drawn one by one."""
    target = torch.view_as_real(out) if out.is_complex() else out
    leaves, dtype = leaves_after(draw), dtype_of(target.dtype)
    terms = [leaves.read(value, parameter_dtype or distributions.precision(dtype)) for value in parameters]
    store(plan, [target], [distribution(DRAW, dtype, *terms)], leaves)
    return out


def _declare_fill(overload: OpOverload, distribution: Distribution, parameter_dtype: DType | None = None) -> None:
    defaults = [argument.default_value for argument in private.schema(overload).arguments[1:-1]]

    @composite(overload)
    def fill(out: Tensor, *given: float, generator: Generator | None = None) -> Any:
        parameters = (*given, *defaults[len(given) :])
        check_on_cpu(overload, out.dtype, *parameters)
        return _fill(out, distribution, next_draw(generator), parameters, parameter_dtype)


_declare_fill(aten.uniform_.default, distributions.uniform)
_declare_fill(aten.log_normal_.default, distributions.log_normal)
_declare_fill(aten.exponential_.default, distributions.exponential)
_declare_fill(aten.geometric_.default, distributions.geometric)
_declare_fill(aten.cauchy_.default, distributions.cauchy)
_declare_fill(aten.bernoulli_.float, distributions.bernoulli, dtypes.float32)


@composite(aten.normal_.default)
def normal_(out: Tensor, mean: float = 0.0, std: float = 1.0, *, generator: Generator | None = None) -> Any:
    check_on_cpu(aten.normal_.default, out.dtype, mean, std)
    deviation = std * math.sqrt(0.5) if out.is_complex() else std
    return _fill(out, distributions.normal, next_draw(generator), (mean, deviation))


@composite(aten.normal.Tensor_float, aten.normal.float_Tensor, aten.normal.Tensor_Tensor, casts=True)
def normal(mean: Tensor | float, std: Tensor | float = 1.0, *, generator: Generator | None = None) -> Any:
    dtype = next(value.dtype for value in (mean, std) if isinstance(value, Tensor))
    check_on_cpu(aten.normal_.default, dtype, 0.0, 1.0 if isinstance(std, Tensor) else std)
    if isinstance(std, Tensor):
        if std.is_complex():
            raise RuntimeError("normal expects standard deviation to be non-complex")
        if not (std >= 0).all():
            raise RuntimeError("normal expects all elements of std >= 0.0")
    return _normal(mean, std, dtype, next_draw(generator))


@planned(scalars=("mean", "std"), words=("draw",))
def _normal(
    plan: Planner, mean: Tensor | Scalar, std: Tensor | Scalar, dtype: torch.dtype, draw: Sequence[Scalar]
) -> Tensor:
    result = plan.empty(broadcast_shape(*(value.shape for value in (mean, std) if isinstance(value, Tensor))), dtype)
    leaves, stored = leaves_after(draw), dtype_of(dtype)
    terms = leaves.read(mean, stored.compute), leaves.read(std, distributions.precision(stored))
    store(plan, [result], [distributions.normal(DRAW, stored, *terms)], leaves)
    return result


@composite(aten.bernoulli_.Tensor)
def bernoulli_(out: Tensor, p: Tensor, *, generator: Generator | None = None) -> Any:
    check_on_cpu(aten.bernoulli_.float, out.dtype, 0.5)
    if not p.is_floating_point():
        raise NotImplementedError(f"bernoulli_ expects floating-point probabilities, but got {p.dtype}")
    expanded = p.to(out.device).expand(out.shape)
    if not ((p >= 0) & (p <= 1)).all():
        raise RuntimeError("bernoulli_ expects all elements of p to be in [0, 1]")
    real = distributions.precision(dtype_of(p.dtype))
    return _fill(out, distributions.bernoulli, next_draw(generator), (expanded,), real)


@composite(aten.bernoulli.out)
def bernoulli_out(p: Tensor, *, generator: Generator | None = None, out: Tensor) -> Any:
    resize_output(out, p.shape)
    return aten.bernoulli_.Tensor(out, p, generator=generator)


@composite(getattr(aten.random_, "from"))
def random_from(out: Tensor, low: int, high: int | None, *, generator: Generator | None = None) -> Any:
    return _fill_integers(out, _integer_range(out.dtype, low, high), generator)


@composite(aten.random_.to)
def random_to(out: Tensor, high: int, *, generator: Generator | None = None) -> Any:
    return _fill_integers(out, _integer_range(out.dtype, 0, high), generator)


@composite(aten.random_.default)
def random_(out: Tensor, *, generator: Generator | None = None) -> Any:
    check_on_cpu(aten.random_.default, out.dtype)
    return _fill_integers(out, (0, largest_integer(dtype_of(out.dtype)) + 1), generator)


def _fill_integers(out: Tensor, low_and_count: tuple[int, int], generator: Generator | None) -> Any:
    return _fill(out, distributions.integers, next_draw(generator), low_and_count, dtypes.uint64)


@functools.lru_cache(maxsize=1024, typed=True)
def _integer_range(dtype: torch.dtype, low: int, high: int | None) -> tuple[int, int]:
    """The first value and the number of values, modulo 2**64."""
    check_on_cpu(getattr(aten.random_, "from"), dtype, low, high)
    stored = dtype_of(dtype)
    last = high - 1 if high is not None else -_INT64_LOWEST - 1 if low == _INT64_LOWEST else largest_integer(stored)
    if stored.is_inexact:  # ends that the dtype holds exactly, so that no value is rounded past them
        low, last = -_rounded_down(-low, stored), _rounded_down(last, stored)
    if last < low:
        raise RuntimeError(f"random_ found no value of {dtype} between 'from' and 'to'")
    return low % 2**64, (last - low + 1) % 2**64


def largest_integer(dtype: DType) -> int:
    """For floats, the largest up to which none is missing."""
    return 1 << distributions.significant_bits(dtype) if dtype.is_inexact else int(dtype.limits[1].real)


def _rounded_down(value: int, dtype: DType) -> int:
    lost = max(value.bit_length() - distributions.significant_bits(dtype), 0)
    return value >> lost << lost
