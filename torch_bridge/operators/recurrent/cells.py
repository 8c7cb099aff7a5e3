"""The pointwise part of LSTM and GRU cells, in one launch each way."""

import functools
import operator
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from clgen.ir.expressions import Expression, apply, constant
from torch_bridge.device.tensors import dtype_of
from torch_bridge.dispatch import Leaves, Planner, aten, composite, planned
from torch_bridge.operators.pointwise.activations import sigmoid

Into = Sequence[Tensor | None] | None  # the tensors to fill, in place of new ones; None for a result that is not wanted


class _Cell(Leaves):
    """Reads a cell's tensors in their common dtype. Under autocast, the gates and the state differ in theirs."""

    def __init__(self, state_shape: tuple[int, ...], *tensors: Tensor | None) -> None:
        super().__init__()
        if len(state_shape) != 2:
            raise RuntimeError(f"Expected a 2-dimensional hidden state, but got one of size {list(state_shape)}")
        self.batch, self.width = state_shape
        self.dtype = functools.reduce(torch.promote_types, [tensor.dtype for tensor in tensors if tensor is not None])
        if not (self.dtype.is_floating_point or self.dtype.is_complex):
            raise RuntimeError(f"recurrent cells are not implemented for {self.dtype}")

    def parts(self, name: str, tensor: Tensor | None, count: int, is_bias: bool = False) -> list[Expression]:
        """The `count` values that lie side by side in `tensor`, or zeros."""
        dtype = dtype_of(self.dtype).compute
        if tensor is None:
            return [constant(0, dtype)] * count
        shape = [count * self.width] if is_bias else [self.batch, count * self.width]
        if list(tensor.shape) != shape:
            raise RuntimeError(f"Expected {name} of size {shape}, but got {list(tensor.shape)}")
        return [self.read(part, dtype) for part in self._split(tensor, count)]

    def biased(self, name: str, gates: Tensor, bias: Tensor | None, count: int) -> list[Expression]:
        pairs = zip(
            self.parts(f"{name}_gates", gates, count), self.parts(f"{name}_bias", bias, count, True), strict=True
        )
        return [gate + offset for gate, offset in pairs]

    def total(self, name: str, tensors: Sequence[Tensor | None]) -> Expression:
        return functools.reduce(operator.add, (self.parts(name, tensor, 1)[0] for tensor in tensors))

    def store(self, plan: Planner, into: Into, *results: list[Expression]) -> tuple[Any, ...]:
        """A tensor for each list of values, which lie side by side in it."""
        into = into or [plan.empty((self.batch, len(values) * self.width), self.dtype) for values in results]
        pairs = [(tensor, values) for tensor, values in zip(into, results, strict=True) if tensor is not None]
        targets = [part for tensor, values in pairs for part in self._split(tensor, len(values))]
        plan.broadcast(targets, [value for _, values in pairs for value in values], self)
        return tuple(into)

    def _split(self, tensor: Tensor, count: int) -> list[Tensor]:
        return [tensor.narrow(-1, index * self.width, self.width) for index in range(count)]


@planned(aten._thnn_fused_lstm_cell.default)
def lstm_cell(
    plan: Planner,
    input_gates: Tensor,
    hidden_gates: Tensor,
    state: Tensor,
    input_bias: Tensor | None = None,
    hidden_bias: Tensor | None = None,
) -> tuple[Tensor, ...]:
    return lstm_step(plan, None, input_gates, hidden_gates, state, input_bias, hidden_bias)


def lstm_step(
    plan: Planner,
    into: Into,
    input_gates: Tensor,
    hidden_gates: Tensor,
    state: Tensor,
    input_bias: Tensor | None = None,
    hidden_bias: Tensor | None = None,
) -> tuple[Tensor, ...]:
    cell = _Cell(state.shape, input_gates, hidden_gates, state)
    sides = cell.biased("input", input_gates, input_bias, 4), cell.biased("hidden", hidden_gates, hidden_bias, 4)
    admit, forget, candidate, emit = (first + second for first, second in zip(*sides, strict=True))
    admit, forget, candidate, emit = sigmoid(admit), sigmoid(forget), apply("tanh", candidate), sigmoid(emit)
    after = forget * cell.parts("cx", state, 1)[0] + admit * candidate
    return cell.store(plan, into, [emit * apply("tanh", after)], [after], [admit, forget, candidate, emit])


def lstm_step_back(
    plan: Planner,
    into: Into,
    of_hidden: Sequence[Tensor | None],
    of_state: Tensor | None,
    before: Tensor,
    after: Tensor,
    workspace: Tensor,
) -> tuple[Tensor, ...]:
    """The gradients of the gates and of the state before. `of_hidden` are added up."""
    cell = _Cell(before.shape, workspace)
    admit, forget, candidate, emit = cell.parts("workspace", workspace, 4)
    old, new = cell.parts("cx", before, 1)[0], cell.parts("cy", after, 1)[0]
    hidden, squashed = cell.total("grad_hy", of_hidden), apply("tanh", new)
    state = hidden * emit * (1 - squashed * squashed) + cell.parts("grad_cy", of_state, 1)[0]
    gates = [
        state * candidate * (1 - admit) * admit,
        state * old * (1 - forget) * forget,
        state * admit * (1 - candidate * candidate),
        hidden * squashed * (1 - emit) * emit,
    ]
    return cell.store(plan, into, gates, [state * forget])


_lstm_gradients = planned()(lstm_step_back)


@composite(aten._thnn_fused_lstm_cell_backward_impl.default)
def lstm_cell_backward(
    of_hidden: Tensor | None, of_state: Tensor | None, before: Tensor, after: Tensor, workspace: Tensor, has_bias: bool
) -> tuple[Tensor | None, ...]:
    if of_hidden is None and of_state is None:
        return None, None, None
    gates, state = _lstm_gradients(None, [of_hidden], of_state, before, after, workspace)
    return gates, state, gates.sum(0) if has_bias else None


@planned(aten._thnn_fused_gru_cell.default)
def gru_cell(
    plan: Planner,
    input_gates: Tensor,
    hidden_gates: Tensor,
    state: Tensor,
    input_bias: Tensor | None = None,
    hidden_bias: Tensor | None = None,
) -> tuple[Tensor, ...]:
    return gru_step(plan, None, input_gates, hidden_gates, state, input_bias, hidden_bias)


def gru_step(
    plan: Planner,
    into: Into,
    input_gates: Tensor,
    hidden_gates: Tensor,
    state: Tensor,
    input_bias: Tensor | None = None,
    hidden_bias: Tensor | None = None,
) -> tuple[Tensor, ...]:
    cell = _Cell(state.shape, input_gates, hidden_gates, state)
    given, recalled = (
        cell.biased("input", input_gates, input_bias, 3),
        cell.biased("hidden", hidden_gates, hidden_bias, 3),
    )
    reset, keep = sigmoid(given[0] + recalled[0]), sigmoid(given[1] + recalled[1])
    candidate, before = apply("tanh", given[2] + reset * recalled[2]), cell.parts("hx", state, 1)[0]
    return cell.store(
        plan, into, [candidate + keep * (before - candidate)], [reset, keep, candidate, before, recalled[2]]
    )


def gru_step_back(plan: Planner, into: Into, of_hidden: Sequence[Tensor], workspace: Tensor) -> tuple[Tensor, ...]:
    """The gradients of both kinds of gates, and the direct one of the state before. `of_hidden` are added up."""
    cell = _Cell(of_hidden[0].shape, workspace)
    reset, keep, candidate, before, recalled = cell.parts("workspace", workspace, 5)
    hidden = cell.total("grad_hy", of_hidden)
    of_candidate = hidden * (1 - keep) * (1 - candidate * candidate)
    shared = [of_candidate * recalled * (1 - reset) * reset, hidden * (before - candidate) * (1 - keep) * keep]
    return cell.store(plan, into, [*shared, of_candidate], [*shared, of_candidate * reset], [hidden * keep])


_gru_gradients = planned()(gru_step_back)


@composite(aten._thnn_fused_gru_cell_backward.default)
def gru_cell_backward(gradient: Tensor, workspace: Tensor, has_bias: bool) -> tuple[Tensor | None, ...]:
    given, recalled, state = _gru_gradients(None, [gradient], workspace)
    return given, recalled, state, *((given.sum(0), recalled.sum(0)) if has_bias else (None, None))
