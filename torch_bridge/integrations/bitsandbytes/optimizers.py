"""The steps of bitsandbytes' optimizers, with their states in float32 or in blocks of 8-bit codes."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from clgen.ir import dtypes
from clgen.ir.expressions import Expression, apply, where
from clgen.ir.layout import ceil_div
from torch_bridge.dispatch import Leaves, Planner, Scalar, computed, example_of, planned
from torch_bridge.integrations.bitsandbytes import blockwise
from torch_bridge.integrations.bitsandbytes.arguments import flat
from torch_bridge.operators.checks import check_tensor
from torch_bridge.operators.reductions.planning import reduce

_BLOCK = 256
_PIECE = 2**22  # elements whose 8-bit states are in float32 at one time


class _Options(NamedTuple):
    beta1: Scalar
    beta2: Scalar
    beta3: Scalar
    alpha: Scalar
    eps: Scalar
    weight_decay: Scalar
    step: Scalar
    lr: Scalar
    gradient_scale: Scalar


_NUMBERS = tuple(_Options.__annotations__)


class _Step:
    """One element's step. A rule renews `states`, and gives the direction and the factor of the learning rate."""

    def __init__(self, options: _Options, parameter: Tensor, gradient: Tensor, states: Sequence[Tensor]) -> None:
        self.options, self.leaves = options, Leaves()
        self.value, self.states = self.read(parameter), list(map(self.read, states))
        self.gradient = self.read(gradient) * self.read(options.gradient_scale)

    def read(self, value: Tensor | Scalar) -> Expression:
        return self.leaves.read(value, dtypes.float32)

    def average(self, at: int, beta: Scalar, new: Expression) -> Expression:
        return self.read(beta) * self.states[at] + self.read(computed(lambda number: 1 - number, beta)) * new

    def correction(self, beta: Scalar) -> Expression:
        """On the device, so that the native front serves every step."""
        logarithm = computed(lambda number: math.log(number) if number > 0 else -math.inf, beta)
        return -apply("expm1", self.read(self.options.step) * self.read(logarithm))

    def decay_value(self) -> None:
        if example_of(self.options.weight_decay) > 0:
            self.value *= 1 - self.read(self.options.lr) * self.read(self.options.weight_decay)

    def decayed_gradient(self) -> Expression:
        is_decayed = example_of(self.options.weight_decay) > 0
        return self.gradient + self.read(self.options.weight_decay) * self.value if is_decayed else self.gradient


Direction = tuple[Expression, Expression | float]


def _adam(step: _Step, options: _Options) -> Direction:
    step.decay_value()
    slope, root = step.gradient, apply("sqrt", step.correction(options.beta2))
    mean, square = step.states = [step.average(0, options.beta1, slope), step.average(1, options.beta2, slope * slope)]
    return mean / (apply("sqrt", square) + step.read(options.eps) * root), root / step.correction(options.beta1)


def _ademamix(step: _Step, options: _Options) -> Direction:
    step.decay_value()
    slope = step.gradient
    terms = (options.beta1, slope), (options.beta3, slope), (options.beta2, slope * slope)
    fast, slow, square = step.states = [step.average(at, *term) for at, term in enumerate(terms)]
    spread = apply("sqrt", square) / apply("sqrt", step.correction(options.beta2)) + step.read(options.eps)
    return (fast / step.correction(options.beta1) + step.read(options.alpha) * slow) / spread, 1


def _momentum(step: _Step, options: _Options) -> Direction:
    slope = step.decayed_gradient()
    step.states = [slope if example_of(options.step) == 1 else step.read(options.beta1) * step.states[0] + slope]
    return step.states[0], 1


def _lion(step: _Step, options: _Options) -> Direction:
    step.decay_value()
    ahead = step.average(0, options.beta1, step.gradient)
    step.states = [step.average(0, options.beta2, step.gradient)]
    return (ahead > 0).cast(dtypes.float32) - (ahead < 0).cast(dtypes.float32), 1


def _rmsprop(step: _Step, options: _Options) -> Direction:
    slope = step.decayed_gradient()
    step.states = [step.average(0, options.beta1, slope * slope)]
    return slope / (apply("sqrt", step.states[0]) + step.read(options.eps)), 1


def _adagrad(step: _Step, options: _Options) -> Direction:
    slope = step.decayed_gradient()
    step.states = [step.states[0] + slope * slope]
    return slope / (apply("sqrt", step.states[0]) + step.read(options.eps)), 1


class _Kind(NamedTuple):
    rule: Callable[[_Step, _Options], Direction]
    first_states: int = 1  # stacked in `state1`
    has_second: bool = False
    is_clipped: bool = False  # by `max_unorm`


_KINDS = {
    **dict.fromkeys(("adam", "lamb"), _Kind(_adam, has_second=True, is_clipped=True)),
    **dict.fromkeys(("momentum", "lars"), _Kind(_momentum, is_clipped=True)),
    "ademamix": _Kind(_ademamix, first_states=2, has_second=True),
    "rmsprop": _Kind(_rmsprop, is_clipped=True),
    "lion": _Kind(_lion),
    "adagrad": _Kind(_adagrad),
}


def _kind(name: str, parameter: Tensor, gradient: Tensor, skip_zeros: bool) -> _Kind:
    if name not in _KINDS:
        raise ValueError(f"the optimizer must be one of {sorted(_KINDS)}, not {name!r}")
    if skip_zeros:
        raise NotImplementedError("bitsandbytes' skip_zeros is not supported on ocl")
    if not parameter.is_floating_point():
        raise RuntimeError(f"p must be a float, not {parameter.dtype}")
    check_tensor("g", gradient, parameter.shape, parameter.dtype)
    return _KINDS[name]


def _each_state(
    kind: _Kind, name: str, first: Tensor, second: Tensor | None, shape: Sequence[int], dtype: torch.dtype
) -> list[Tensor]:
    check_tensor(f"{name}1", first, shape if kind.first_states == 1 else (kind.first_states, *shape), dtype)
    found = [first] if kind.first_states == 1 else list(first.unbind())
    if not kind.has_second:
        return found
    if second is None:
        raise ValueError(f"this optimizer needs {name}2")
    check_tensor(f"{name}2", second, shape, dtype)
    return [*found, second]


def _advance(
    plan: Planner,
    kind: _Kind,
    options: _Options,
    parameter: Tensor,
    gradient: Tensor,
    states: Sequence[Tensor],
    clipping: tuple[Tensor, Scalar, Scalar] | None = None,
) -> None:
    """`clipping` is the direction's norm, and two numbers whose product it may not exceed."""
    step = _Step(options, parameter, gradient, states)
    direction, factor = kind.rule(step, options)
    rate = step.read(options.lr) * factor
    if clipping:
        norm, share, whole = step.read(clipping[0]), step.read(clipping[1]), step.read(clipping[2])
        rate = where(norm > share * whole, rate * (share * whole / norm), rate)
    plan.broadcast([parameter, *states], [step.value - rate * direction, *step.states], step.leaves)


@planned(scalars=(*_NUMBERS, "max_unorm", "param_norm"))
def update(
    plan: Planner,
    name: str,
    gradient: Tensor,
    parameter: Tensor,
    first: Tensor,
    second: Tensor | None,
    unorm: Tensor | None,
    max_unorm: Scalar,
    param_norm: Scalar,
    beta1: Scalar,
    beta2: Scalar,
    beta3: Scalar,
    alpha: Scalar,
    eps: Scalar,
    weight_decay: Scalar,
    step: Scalar,
    lr: Scalar,
    gradient_scale: Scalar,
    skip_zeros: bool = False,
) -> None:
    kind, clipping = _kind(name, parameter, gradient, skip_zeros), None
    options = _Options(beta1, beta2, beta3, alpha, eps, weight_decay, step, lr, gradient_scale)
    states = _each_state(kind, "state", first, second, parameter.shape, torch.float32)
    if kind.is_clipped and example_of(max_unorm) > 0:
        trial = _Step(options, parameter, gradient, states)
        direction, _ = kind.rule(trial, options)
        squares = [("sum", direction * direction)]
        (norm,) = reduce(plan, trial.leaves, squares, [torch.float32], epilogue=lambda total: [apply("sqrt", total)])
        if unorm is not None:
            plan.copy(unorm, norm)
        clipping = norm, max_unorm, param_norm
    _advance(plan, kind, options, parameter, gradient, states, clipping)


@planned(scalars=_NUMBERS)
def update_in_8_bits(
    plan: Planner,
    name: str,
    gradient: Tensor,
    parameter: Tensor,
    first: Tensor,
    second: Tensor | None,
    beta1: Scalar,
    beta2: Scalar,
    beta3: Scalar,
    alpha: Scalar,
    eps: Scalar,
    step: Scalar,
    lr: Scalar,
    first_table: Tensor,
    second_table: Tensor | None,
    first_absmax: Tensor,
    second_absmax: Tensor | None,
    weight_decay: Scalar,
    gradient_scale: Scalar,
    skip_zeros: bool = False,
) -> None:
    kind, count = _kind(name, parameter, gradient, skip_zeros), parameter.numel()
    options = _Options(beta1, beta2, beta3, alpha, eps, weight_decay, step, lr, gradient_scale)
    codes = _each_state(kind, "state", first, second, parameter.shape, torch.uint8)
    scales = _each_state(kind, "absmax", first_absmax, second_absmax, (ceil_div(count, _BLOCK),), torch.float32)
    tables = [blockwise.table_of(plan, "qmap1", first_table)] * kind.first_states
    if kind.has_second:
        if second_table is None:
            raise ValueError("this optimizer needs qmap2")
        tables.append(blockwise.table_of(plan, "qmap2", second_table))

    written = [parameter, *codes, *scales]
    values, *vectors = copies = [flat(plan, tensor) for tensor in written]
    slopes, states = flat(plan, gradient), list(zip(vectors[: len(codes)], vectors[len(codes) :], tables, strict=True))
    for start in range(0, count, _PIECE):
        piece, blocks = slice(start, start + _PIECE), slice(start // _BLOCK, (start + _PIECE) // _BLOCK)
        wide = [plan.empty(values[piece].shape, torch.float32) for _ in states]
        for (code, absmax, table), each in zip(states, wide, strict=True):
            blockwise.decode(plan, code[piece], absmax[blocks], table, _BLOCK, each)
        _advance(plan, kind, options, values[piece], slopes[piece], wide)
        for (code, absmax, table), each in zip(states, wide, strict=True):
            blockwise.encode(plan, each, table, _BLOCK, code[piece], absmax[blocks])
    for tensor, copy in zip(written, copies, strict=True):
        if not tensor.is_contiguous():
            plan.copy(tensor, copy.view(tensor.shape))
