"""The pointwise part of LSTM and GRU cells, in one launch each way. torch runs the matrix products and the loop."""

import functools
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import linear

from clgen.ir.expressions import Expression, apply, constant
from torch_bridge.compat import library, private
from torch_bridge.compat.private import OpOverload
from torch_bridge.device.tensors import dtype_of
from torch_bridge.dispatch import Leaves, Planner, aten, composite, planned
from torch_bridge.operators.pointwise.activations import sigmoid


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

    def store(self, plan: Planner, *results: list[Expression]) -> tuple[Tensor, ...]:
        """A tensor for each list of values, which lie side by side in it."""
        tensors = tuple(plan.empty((self.batch, len(values) * self.width), self.dtype) for values in results)
        pairs = zip(tensors, results, strict=True)
        targets = [part for tensor, values in pairs for part in self._split(tensor, len(values))]
        plan.broadcast(targets, [value for values in results for value in values], self)
        return tensors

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
    cell = _Cell(state.shape, input_gates, hidden_gates, state)
    sides = cell.biased("input", input_gates, input_bias, 4), cell.biased("hidden", hidden_gates, hidden_bias, 4)
    admit, forget, candidate, emit = (first + second for first, second in zip(*sides, strict=True))
    admit, forget, candidate, emit = sigmoid(admit), sigmoid(forget), apply("tanh", candidate), sigmoid(emit)
    after = forget * cell.parts("cx", state, 1)[0] + admit * candidate
    return cell.store(plan, [emit * apply("tanh", after)], [after], [admit, forget, candidate, emit])


@planned()
def _lstm_gradients(
    plan: Planner, of_hidden: Tensor | None, of_state: Tensor | None, before: Tensor, after: Tensor, workspace: Tensor
) -> tuple[Tensor, ...]:
    cell = _Cell(before.shape, workspace)
    admit, forget, candidate, emit = cell.parts("workspace", workspace, 4)
    old, new = cell.parts("cx", before, 1)[0], cell.parts("cy", after, 1)[0]
    hidden, squashed = cell.parts("grad_hy", of_hidden, 1)[0], apply("tanh", new)
    state = hidden * emit * (1 - squashed * squashed) + cell.parts("grad_cy", of_state, 1)[0]
    gates = [
        state * candidate * (1 - admit) * admit,
        state * old * (1 - forget) * forget,
        state * admit * (1 - candidate * candidate),
        hidden * squashed * (1 - emit) * emit,
    ]
    return cell.store(plan, gates, [state * forget])


@composite(aten._thnn_fused_lstm_cell_backward_impl.default)
def lstm_cell_backward(
    of_hidden: Tensor | None, of_state: Tensor | None, before: Tensor, after: Tensor, workspace: Tensor, has_bias: bool
) -> tuple[Tensor | None, ...]:
    if of_hidden is None and of_state is None:
        return None, None, None
    gates, state = _lstm_gradients(of_hidden, of_state, before, after, workspace)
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
    cell = _Cell(state.shape, input_gates, hidden_gates, state)
    given, recalled = (
        cell.biased("input", input_gates, input_bias, 3),
        cell.biased("hidden", hidden_gates, hidden_bias, 3),
    )
    reset, keep = sigmoid(given[0] + recalled[0]), sigmoid(given[1] + recalled[1])
    candidate, before = apply("tanh", given[2] + reset * recalled[2]), cell.parts("hx", state, 1)[0]
    return cell.store(plan, [candidate + keep * (before - candidate)], [reset, keep, candidate, before, recalled[2]])


@planned()
def _gru_gradients(plan: Planner, gradient: Tensor, workspace: Tensor) -> tuple[Tensor, ...]:
    cell = _Cell(gradient.shape, workspace)
    reset, keep, candidate, before, recalled = cell.parts("workspace", workspace, 5)
    hidden = cell.parts("grad_hy", gradient, 1)[0]
    of_candidate = hidden * (1 - keep) * (1 - candidate * candidate)
    shared = [of_candidate * recalled * (1 - reset) * reset, hidden * (before - candidate) * (1 - keep) * keep]
    return cell.store(plan, [*shared, of_candidate], [*shared, of_candidate * reset], [hidden * keep])


@composite(aten._thnn_fused_gru_cell_backward.default)
def gru_cell_backward(gradient: Tensor, workspace: Tensor, has_bias: bool) -> tuple[Tensor | None, ...]:
    given, recalled, state = _gru_gradients(gradient, workspace)
    return given, recalled, state, *((given.sum(0), recalled.sum(0)) if has_bias else (None, None))


def _plain_lstm_cell(x: Tensor, state: Any, of_x: Tensor, of_state: Tensor, *biases: Tensor | None) -> Any:
    first, second = (*biases, None, None)[:2]
    admit, forget, candidate, emit = (linear(x, of_x, first) + linear(state[0], of_state, second)).chunk(4, -1)
    after = forget.sigmoid() * state[1] + admit.sigmoid() * candidate.tanh()
    return emit.sigmoid() * after.tanh(), after


def _plain_gru_cell(x: Tensor, state: Tensor, of_x: Tensor, of_state: Tensor, *biases: Tensor | None) -> Tensor:
    first, second = (*biases, None, None)[:2]
    given, recalled = linear(x, of_x, first).chunk(3, -1), linear(state, of_state, second).chunk(3, -1)
    candidate = (given[2] + (given[0] + recalled[0]).sigmoid() * recalled[2]).tanh()
    return candidate + (given[1] + recalled[1]).sigmoid() * (state - candidate)


def _unfuse_in_forward_mode(operator: OpOverload, plain: library.Kernel) -> None:
    """torch has no forward-mode derivatives of the fused cells."""

    def kernel(*arguments: Any) -> Any:
        return plain(*arguments) if private.may_have_tangents() else private.call_composite(operator, *arguments)

    library.register(operator, kernel, library.AUTOGRAD)


_unfuse_in_forward_mode(aten.lstm_cell.default, _plain_lstm_cell)
_unfuse_in_forward_mode(aten.gru_cell.default, _plain_gru_cell)
for _layer in (aten.lstm.input, aten.lstm.data, aten.gru.input, aten.gru.data):
    _unfuse_in_forward_mode(_layer, functools.partial(private.call_decomposition, _layer))
