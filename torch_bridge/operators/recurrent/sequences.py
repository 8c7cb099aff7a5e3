"""One direction of one layer, given its inputs' share of the gates. A step is a product and one pointwise launch.

An LSTM has two states and a GRU one. Each has a history with a row more than there are steps, which starts with the
given state, or going backwards ends with it.
"""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import linear

from torch_bridge.compat import private
from torch_bridge.dispatch import Planner, aten, planned
from torch_bridge.operators import precision
from torch_bridge.operators.matrix_products import multiply
from torch_bridge.operators.recurrent import cells

_STEPS_PER_PLAN = 16  # so that sequences of any length share a few plans
_planned = partial(planned, setting=precision.of_products)


def _steps(count: int, reverse: bool) -> list[tuple[int, int, int]]:
    """Each one's row, and those of the states before and after it."""
    return [(at, at + 1, at) for at in reversed(range(count))] if reverse else [(at, at, at + 1) for at in range(count)]


def _stretches(count: int, reverse: bool) -> Iterator[tuple[slice, slice]]:
    """The rows of some steps, and of their states."""
    for first in range(0, count, _STEPS_PER_PLAN)[:: -1 if reverse else 1]:
        yield slice(first, first + _STEPS_PER_PLAN), slice(first, first + _STEPS_PER_PLAN + 1)


@_planned()
def _advance(
    plan: Planner,
    reverse: bool,
    given: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    histories: list[Tensor],
    workspace: Tensor | None,
) -> None:
    recalled = plan.empty(given.shape[1:], given.dtype)
    for at, before, after in _steps(len(given), reverse):
        multiply(plan, recalled, histories[0][before], weight.t())
        into = [*(each[after] for each in histories), None if workspace is None else workspace[at]]
        step = cells.lstm_step if len(histories) == 2 else cells.gru_step
        step(plan, into, given[at], recalled, histories[-1][before], None, bias)


@_planned()
def _retreat(
    plan: Planner,
    reverse: bool,
    of_output: Tensor,
    weight: Tensor,
    states: Tensor,
    workspace: Tensor,
    of_gates: list[Tensor],
    carried: list[Tensor],
) -> None:
    """`carried` are the gradient that comes through the product, and the one that comes directly."""
    through, direct = carried
    for at, before, after in reversed(_steps(len(of_output), reverse)):
        into = [*(each[at] for each in of_gates), direct]
        if len(of_gates) == 1:
            cells.lstm_step_back(
                plan, into, [of_output[at], through], direct, states[before], states[after], workspace[at]
            )
        else:
            cells.gru_step_back(plan, into, [of_output[at], through, direct], workspace[at])
        multiply(plan, through, of_gates[-1][at], weight)


class Recurrence(torch.autograd.Function):
    """Gives the outputs, and then each last state."""

    @staticmethod
    def forward(context: Any, reverse: bool, learns: bool, *tensors: Any) -> tuple[Tensor, ...]:
        given, weight, bias, *firsts = tensors
        (count, batch, _), width = given.shape, firsts[0].size(1)
        if weight.shape != (given.size(2), width):
            raise RuntimeError(
                f"Expected hidden weights of size {[given.size(2), width]}, but got {list(weight.shape)}"
            )
        histories = [given.new_empty(count + 1, batch, width) for _ in firsts]
        for history, first in zip(histories, firsts, strict=True):
            history[-reverse].copy_(first)
        learns = learns and any(context.needs_input_grad)
        workspace = given.new_empty(count, batch, (6 - len(firsts)) * width) if learns else None
        for steps, rows in _stretches(count, reverse):
            kept = None if workspace is None else workspace[steps]
            _advance(reverse, given[steps], weight, bias, [each[rows] for each in histories], kept)
        context.reverse = reverse
        context.save_for_backward(*tensors, histories[0], histories[-1], workspace)
        outputs = histories[0][:-1] if reverse else histories[0][1:]
        return outputs.clone(), *(each[reverse - 1].clone() for each in histories)

    @staticmethod
    def backward(context: Any, of_output: Tensor, *of_lasts: Tensor) -> tuple[Tensor | None, ...]:
        *tensors, hiddens, states, workspace = context.saved_tensors
        (given, weight, bias, *_), reverse, is_lstm = tensors, context.reverse, len(of_lasts) == 2
        with private.without_autocast():
            if torch.is_grad_enabled() or private.is_intercepted([of_output, *of_lasts]):
                return None, None, *_differentiable_gradients(reverse, tensors, (of_output, *of_lasts))
            of_gates = [given.new_empty(given.shape) for _ in range(1 if is_lstm else 2)]
            carried = [hiddens.new_zeros(hiddens.shape[1:]) for _ in range(2)]
            for target, source in zip(carried, of_lasts, strict=False):
                target.copy_(source)
            for steps, rows in _stretches(len(given), not reverse):
                parts = [each[steps] for each in of_gates]
                _retreat(reverse, of_output[steps], weight, states[rows], workspace[steps], parts, carried)
            of_recalled, befores = of_gates[-1].flatten(0, 1), hiddens[1:] if reverse else hiddens[:-1]
            of_weight = of_recalled.t() @ befores.flatten(0, 1) if context.needs_input_grad[3] else None
            of_firsts = carried if is_lstm else [carried[0] + carried[1]]
            return None, None, of_gates[0], of_weight, None if bias is None else of_recalled.sum(0), *of_firsts


def _differentiable_gradients(reverse: bool, tensors: Sequence[Any], seeds: Sequence[Tensor]) -> list[Tensor | None]:
    """Runs the steps again under autograd, for a second derivative or a batched gradient."""
    is_kept = torch.is_grad_enabled()
    with torch.enable_grad():
        # As views, so that tensors which depend on each other each get only their own share.
        tensors = [each if each is None else each.view_as(each) for each in tensors]
        given, weight, bias, *states = tensors
        cell, outputs = aten._thnn_fused_lstm_cell if len(states) == 2 else aten._thnn_fused_gru_cell, []
        for gates in given.unbind()[:: -1 if reverse else 1]:
            *states, _ = cell(gates, linear(states[0], weight, bias), states[-1])
            outputs.append(states[0])
        results = torch.stack(outputs[:: -1 if reverse else 1]), *states
    wanted = [each for each in tensors if each is not None and each.requires_grad]
    found = iter(torch.autograd.grad(results, wanted, seeds, create_graph=is_kept))
    return [next(found) if each is not None and each.requires_grad else None for each in tensors]
