"""Fused optimizer steps. Each reads and writes a parameter's tensors once."""

import itertools
import math
from typing import Any

from torch import Tensor

from clgen.ir.expressions import Expression, apply, where
from torch_bridge.compat import private
from torch_bridge.device.tensors import dtype_of
from torch_bridge.dispatch import Leaves, Planner, Scalar, computed, listwise, planned, registry

Number = Scalar | Tensor
_NUMBERS = ("lr", "weight_decay", "grad_scale", "found_inf")


class _Update:
    """One parameter's step. Given a gradient scale it unscales the gradient, and changes nothing after an overflow."""

    def __init__(self, parameter: Tensor, gradient: Tensor, grad_scale: Number | None, maximize: bool) -> None:
        if not parameter.is_floating_point():
            raise RuntimeError(f"fused optimizers need floating-point parameters, not {parameter.dtype}")
        self._leaves, self._dtype = Leaves(), dtype_of(parameter.dtype).compute
        self._shape = parameter.shape
        self._stores: list[tuple[Tensor, Expression]] = []
        self.value, self.gradient = self.state(parameter), self.state(gradient)
        if grad_scale is not None:
            self.gradient = self.store(gradient, self.gradient / self.number(grad_scale))
        if maximize:
            self.gradient = -self.gradient

    def state(self, tensor: Tensor) -> Expression:
        if tensor.shape != self._shape:
            raise RuntimeError(f"a parameter of shape {list(self._shape)} has a state of shape {list(tensor.shape)}")
        return self._leaves.read(tensor, self._dtype)

    def number(self, value: Number) -> Expression:
        return self._leaves.read(value.view(()) if isinstance(value, Tensor) else value, self._dtype)

    def complement(self, value: Scalar) -> Expression:
        """One minus the value, from the host's double precision."""
        return self.number(computed(lambda number: 1 - number, value))

    def bias_correction(self, beta: Scalar, step: Number) -> Expression:
        if isinstance(step, Scalar):
            return self.number(computed(lambda number, count: 1 - number**count, beta, step))
        logarithm = computed(lambda number: math.log(number) if number > 0 else -math.inf, beta)
        return -apply("expm1", self.number(step) * self.number(logarithm))

    def decayed_gradient(self, weight_decay: Scalar) -> Expression:
        decay = self.number(weight_decay)
        return where(decay.equals(0), self.gradient, self.gradient + decay * self.value)

    def store(self, tensor: Tensor, value: Expression) -> Expression:
        self._stores.append((tensor, value))
        return value

    def finish(self, plan: Planner, found_inf: Number | None) -> None:
        tensors, values = zip(*self._stores, strict=True)
        if found_inf is not None:
            is_skipped = self.number(found_inf).equals(1)
            values = tuple(where(is_skipped, self.state(tensor), value) for tensor, value in self._stores)
        plan.broadcast(tensors, values, self._leaves)


def _adam(decouples: bool) -> Any:
    @planned(scalars=(*_NUMBERS, "step", "beta1", "beta2", "eps"))
    def adam(
        plan: Planner,
        parameter: Tensor,
        gradient: Tensor,
        average: Tensor,
        square: Tensor,
        largest_square: Tensor | None,
        step: Number,
        lr: Number,
        beta1: Scalar,
        beta2: Scalar,
        weight_decay: Scalar,
        eps: Scalar,
        amsgrad: bool,
        maximize: bool,
        grad_scale: Number | None,
        found_inf: Number | None,
    ) -> None:
        update = _Update(parameter, gradient, grad_scale, maximize)
        rate, value, slope = update.number(lr), update.value, update.gradient
        if decouples:
            value = value - rate * update.number(weight_decay) * value
        else:
            slope = update.decayed_gradient(weight_decay)
        first = update.store(average, update.number(beta1) * update.state(average) + update.complement(beta1) * slope)
        second = update.number(beta2) * update.state(square) + update.complement(beta2) * slope * slope
        update.store(square, second)
        if amsgrad and largest_square is not None:
            second = update.store(largest_square, apply("maximum", update.state(largest_square), second))
        spread = apply("sqrt", second) * apply("rsqrt", update.bias_correction(beta2, step)) + update.number(eps)
        update.store(parameter, value - rate / update.bias_correction(beta1, step) * first / spread)
        update.finish(plan, found_inf)

    return adam


@planned(scalars=(*_NUMBERS, "momentum", "dampening"))
def _sgd(
    plan: Planner,
    parameter: Tensor,
    gradient: Tensor,
    buffer: Tensor | None,
    weight_decay: Scalar,
    momentum: Scalar,
    lr: Number,
    dampening: Scalar,
    nesterov: bool,
    maximize: bool,
    is_first_step: bool,
    grad_scale: Number | None,
    found_inf: Number | None,
) -> None:
    update = _Update(parameter, gradient, grad_scale, maximize)
    slope = velocity = update.decayed_gradient(weight_decay)
    if buffer is not None:
        if not is_first_step:
            velocity = update.number(momentum) * update.state(buffer) + update.complement(dampening) * slope
        update.store(buffer, velocity)
        slope = slope + update.number(momentum) * velocity if nesterov else velocity
    update.store(parameter, update.value - update.number(lr) * slope)
    update.finish(plan, found_inf)


def _declare(name: str, single: Any, ends_with_steps: bool) -> None:
    overloads = registry.overloads_of(name)
    options = [argument.name for argument in private.schema(overloads[0]).arguments if argument.kwarg_only]

    def columns(*lists: list[Tensor], **keywords: Any) -> list[Any]:
        # A kind of state that the options do not need comes as an empty list.
        return [*(tensors or None for tensors in lists), *map(keywords.get, options)]

    def changed(parameters: list[Tensor], *lists: list[Tensor], **keywords: Any) -> list[Tensor]:
        gradients, *states = lists[:-1] if ends_with_steps else lists
        unscaled = [] if keywords.get("grad_scale") is None else gradients
        return [*parameters, *unscaled, *itertools.chain(*states)]

    for overload in overloads:
        registry.declare(overload, listwise(single, changed, columns))


_declare("_fused_adam_", _adam(decouples=False), ends_with_steps=True)
_declare("_fused_adamw_", _adam(decouples=True), ends_with_steps=True)
_declare("_fused_sgd_", _sgd, ends_with_steps=False)
