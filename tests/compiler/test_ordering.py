"""Temporaries lie in the order that suits their steps, and results keep their strides."""

import pytest
import torch
from torch.nn import functional

from tests.bridge.compare import randn
from torch_bridge.operators import convolution


def encode(x, weight):
    """A residual stream that starts transposed, as after a convolution, and heads that are made contiguous."""
    x = x.tanh().permute(0, 2, 1)
    for _ in range(3):
        heads = (functional.layer_norm(x, (16,)) @ weight * 0.5).unflatten(2, (2, 8)).transpose(1, 2).contiguous()
        mixed = functional.scaled_dot_product_attention(heads, heads, heads).transpose(1, 2).contiguous().flatten(2)
        x = (x + mixed @ weight).clamp(-3, 3)
    return functional.layer_norm(x, (16,))


def test_a_transposed_stream_is_turned_once_and_heads_are_not_copied(launches):
    on_cpu = randn(2, 16, 3), randn(16, 16, seed=1) / 4
    arguments, compiled = [each.to("ocl") for each in on_cpu], torch.compile(encode)
    assert launches(compiled, *arguments).count("clgen_broadcast") == 1
    torch.testing.assert_close(compiled(*arguments).cpu(), encode(*on_cpu), rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("reads_strides", [False, True])
def test_results_keep_their_strides(reads_strides):
    def function(x, y):
        stream = x.t() * 2
        middle = (stream + y).cumsum(1) + stream
        last = stream.as_strided((3, 2), (2, 5)) if reads_strides else stream * y
        return middle, last + 1, functional.layer_norm(stream - y, (4,))

    on_cpu = randn(4, 6), randn(6, 4, seed=1)
    results = torch.compile(function)(*(each.to("ocl") for each in on_cpu))
    torch.testing.assert_close(results, function(*on_cpu), check_device=False, check_stride=True)


@pytest.mark.sweep
def test_a_convolution_writes_in_the_order_that_it_reads_and_that_the_next_wants(launches, monkeypatch):
    monkeypatch.setattr(convolution, "prefers_channels_last", lambda image: True)

    def function(x, weight):
        for _ in range(2):
            x = torch.conv1d(x, weight, padding=1).tanh()
        return functional.layer_norm(x.permute(0, 2, 1), (32,))

    on_cpu = randn(2, 32, 256), randn(32, 32, 3, seed=1) / 10
    arguments, compiled = [each.to("ocl") for each in on_cpu], torch.compile(function)
    assert launches(compiled, *arguments).count("clgen_broadcast") == 2  # the image and the weight turn, once
    torch.testing.assert_close(compiled(*arguments).cpu(), function(*on_cpu), rtol=1e-4, atol=1e-4)
