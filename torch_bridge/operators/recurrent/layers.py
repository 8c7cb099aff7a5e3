"""Chooses the form of a layer or a cell: a whole sequence, torch's loop over fused cells, or plain operators.

Only the last has forward-mode derivatives.
"""

import functools
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import linear

from torch_bridge.compat import library, private
from torch_bridge.compat.private import OpOverload
from torch_bridge.device.state import DEVICE_TYPE
from torch_bridge.dispatch import aten
from torch_bridge.operators.recurrent.sequences import Recurrence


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


def _is_usual(
    x: Tensor, states: Sequence[Tensor], weights: Sequence[Tensor], has_biases: bool, cells: int, batch: int
) -> bool:
    """Projections, and whatever is an error, are left to torch. `batch` is that dimension of `x`."""
    tensors = [x, *states, *weights]
    if private.is_intercepted(tensors) or not all(each.is_floating_point() and each.numel() for each in tensors):
        return False
    if x.dim() != 3 or any(each.shape != (cells, x.size(batch), states[0].size(-1)) for each in states):
        return False
    is_alike = torch.is_autocast_enabled(DEVICE_TYPE) or all(each.dtype == x.dtype for each in tensors)
    return is_alike and len(weights) == cells * (4 if has_biases else 2)


def _layers(operator: OpOverload, *arguments: Any) -> Any:
    x, first, weights, has_biases, depth, dropout, trains, is_bidirectional, batch_first = arguments
    states, directions = first if isinstance(first, list | tuple) else [first], 1 + is_bidirectional
    if not _is_usual(x, states, weights, has_biases, depth * directions, 0 if batch_first else 1):
        return private.call_composite(operator, *arguments)
    x, each, lasts = x.transpose(0, 1) if batch_first else x, len(weights) // len(states[0]), []
    for layer in range(depth):
        outputs = []
        for at in range(layer * directions, (layer + 1) * directions):
            of_x, of_state, *biases = weights[at * each : (at + 1) * each]
            biases = biases or [None, None]
            given = linear(x, of_x, biases[0])  # autocast chooses the dtype here
            others = (
                it if it is None else it.to(given.dtype) for it in (of_state, biases[1], *(s[at] for s in states))
            )
            output, *last = Recurrence.apply(bool(at % directions), torch.is_grad_enabled(), given, *others)
            outputs.append(output)
            lasts.append(last)
        x = torch.cat(outputs, 2) if is_bidirectional else outputs[0]
        x = torch.dropout(x, dropout, trains) if layer < depth - 1 else x
    return x.transpose(0, 1) if batch_first else x, *map(torch.stack, zip(*lasts, strict=True))


def _serve(operator: OpOverload, plain: library.Kernel, fused: library.Kernel = private.call_composite) -> None:
    def kernel(*arguments: Any) -> Any:
        return plain(*arguments) if private.may_have_tangents() else fused(operator, *arguments)

    library.register(operator, kernel, library.AUTOGRAD)
    if fused is _layers:  # for inference mode
        library.register(operator, library.keeps_autocast(functools.partial(fused, operator)))


_serve(aten.lstm_cell.default, _plain_lstm_cell)
_serve(aten.gru_cell.default, _plain_gru_cell)
for _packet in (aten.lstm, aten.gru):
    _serve(_packet.input, functools.partial(private.call_decomposition, _packet.input), _layers)
    _serve(_packet.data, functools.partial(private.call_decomposition, _packet.data))
