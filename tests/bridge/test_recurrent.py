"""Recurrent layers against the CPU: outputs, and the gradients of inputs, states and weights."""

import copy

import pytest
import torch
from torch import nn
from torch.autograd import forward_ad
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence
from torch.utils._pytree import tree_leaves

from tests.bridge.compare import DEVICE, compare, randn
from torch_bridge.device import state

sweep = pytest.mark.sweep


def compare_layer(layer, call, *arguments, **options):
    """The weights are arguments too, so that their gradients are compared."""
    names = [name for name, _ in layer.named_parameters()]
    weights = [0.4 * randn(*weight.shape, dtype=weight.dtype, seed=at) for at, weight in enumerate(layer.parameters())]

    def run(weights, *arguments):
        moved, named = copy.deepcopy(layer), dict(zip(names, weights, strict=True))
        return call(lambda *given: torch.func.functional_call(moved, named, given), *arguments)

    with torch.backends.mkldnn.flags(enabled=False, allow_tf32=None):
        compare(run, weights, *arguments, strides=False, **({"gradients": True, "rtol": 1e-4, "atol": 1e-5} | options))


def plainly(layer, *arguments):
    return layer(*arguments)


def packed(layer, x):
    output, last = layer(pack_padded_sequence(x, [2, 4, 1], enforce_sorted=False))
    return pad_packed_sequence(output)[0], last


@pytest.mark.parametrize("kind", [nn.LSTM, pytest.param(nn.GRU, marks=sweep), pytest.param(nn.RNN, marks=sweep)])
def test_stacked_bidirectional_layers(kind):
    compare_layer(kind(5, 6, num_layers=2, bidirectional=True, batch_first=True), plainly, randn(3, 4, 5))


@sweep
@pytest.mark.parametrize("kind", [nn.LSTM, nn.GRU, nn.RNN])
def test_packed_sequences_without_bias(kind):
    compare_layer(kind(5, 6, bias=False, bidirectional=True), packed, randn(4, 3, 5))


@sweep
def test_projections_and_a_given_state():
    compare_layer(nn.LSTM(5, 6, 2, proj_size=4), plainly, randn(4, 3, 5), (randn(2, 3, 4), randn(2, 3, 6)))


@sweep
@pytest.mark.parametrize("kind", [nn.LSTMCell, nn.GRUCell, nn.RNNCell])
@pytest.mark.parametrize("shape", [(5,), (0, 5), (3, 5)])
def test_cells_whose_last_result_alone_is_used(kind, shape):
    compare_layer(kind(5, 6), lambda cell, x: tree_leaves(cell(x))[-1], randn(*shape))


@sweep
@pytest.mark.parametrize("kind", [nn.LSTMCell, nn.GRUCell])
def test_complex_cells_run_but_torch_refuses_their_gradients(kind):
    """torch has no complex derivative for the fused cells that it calls on every accelerator."""
    cell, x = kind(5, 6, dtype=torch.complex64), randn(3, 5, dtype=torch.complex64) / 4
    compare_layer(cell, plainly, x, gradients=False)
    with pytest.raises(RuntimeError, match="automatic differentiation for outputs with complex dtype"):
        cell.to(DEVICE)(x.to(DEVICE))


@sweep
@pytest.mark.parametrize("kind", [nn.LSTMCell, nn.GRUCell])
def test_second_derivatives(kind):
    def slope(cell, x):
        return torch.autograd.grad(tree_leaves(cell(x))[0].sum(), x, create_graph=True)

    compare_layer(kind(5, 6), slope, randn(3, 5))


def test_gates_of_the_wrong_size_are_refused():
    gates, state = torch.empty(3, 20, device=DEVICE), torch.empty(3, 6, device=DEVICE)
    with pytest.raises(RuntimeError, match=r"input_gates of size \[3, 24\], but got \[3, 20\]"):
        torch.ops.aten._thnn_fused_lstm_cell(gates, gates, state)


@pytest.mark.parametrize("kind", [nn.LSTM, nn.GRU, nn.LSTMCell, nn.GRUCell])
def test_forward_mode(kind):
    """The CPU's fused LSTM has none, so the reference is the derivative of a backward pass."""
    torch.manual_seed(0)
    is_cell = issubclass(kind, nn.RNNCellBase)
    layer = kind(3, 4) if is_cell else kind(3, 4, num_layers=2, bidirectional=True, batch_first=True)
    x, tangent = (randn(*((2, 3) if is_cell else (2, 3, 3)), seed=seed) for seed in range(2))

    def call(x):
        return tuple(tree_leaves(layer(x)))

    with torch.backends.mkldnn.flags(enabled=False):
        expected = torch.autograd.functional.jvp(call, x, tangent)
    layer.to(DEVICE)
    actual = torch.func.jvp(call, (x.to(DEVICE),), (tangent.to(DEVICE),))
    torch.testing.assert_close(actual, expected, check_device=False)
    with forward_ad.dual_level():
        duals = call(forward_ad.make_dual(x.to(DEVICE), tangent.to(DEVICE)))
        torch.testing.assert_close(tuple(forward_ad.unpack_dual(it).tangent.cpu() for it in duals), expected[1])


@pytest.mark.parametrize("kind", [nn.GRU, pytest.param(nn.LSTM, marks=sweep)])
def test_a_long_sequence_takes_two_launches_for_each_step(kind):
    first = randn(2, 3, 6) if kind is nn.GRU else (randn(2, 3, 6), randn(2, 3, 6, seed=1))
    compare_layer(kind(5, 6, bias=kind is nn.GRU, bidirectional=True), plainly, randn(37, 3, 5), first)
    layer, x = kind(5, 6).to(DEVICE), randn(64, 3, 5).to(DEVICE)
    with torch.inference_mode(), state.device().trace() as traced:
        layer(x)
    assert len(traced) < 2 * 64 + 16


@sweep
@pytest.mark.parametrize("kind", [nn.LSTM, nn.GRU])
def test_second_derivatives_of_layers(kind):
    def slope(layer, x):
        return torch.autograd.grad(layer(x)[0].square().sum(), x, create_graph=True)

    compare_layer(kind(5, 6, 2, bidirectional=True), slope, randn(3, 2, 5))


@sweep
@pytest.mark.parametrize("kind", [nn.LSTM, nn.GRU])
def test_layers_under_autocast_and_with_dropout(kind):
    torch.manual_seed(0)
    layer, x = kind(5, 6, 2, dropout=0.5), randn(20, 3, 5)
    expected = layer.eval()(x)[0]
    with torch.autocast(DEVICE, torch.float16):
        actual, dropped = layer.to(DEVICE)(x.to(DEVICE))[0], layer.train()(x.to(DEVICE))[0]
    assert actual.dtype is torch.float16 and not torch.allclose(actual, dropped, atol=1e-2)
    torch.testing.assert_close(actual.float().cpu(), expected, rtol=0, atol=3e-3)
    dropped.mul_(2).sum().backward()
    assert all(each.grad.dtype is torch.float32 and each.grad.any() for each in layer.parameters())
