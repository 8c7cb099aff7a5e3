"""What joins a product: a weight's unpacking, a norm, and other products of the same few rows."""

import random

import pytest
import torch
from torch import nn
from torch.fx.experimental.proxy_tensor import make_fx
from torch.nn import functional

from clgen.config import config
from tests.bridge.compare import randn

sweep = pytest.mark.sweep
VECTORS = "clgen_matrix_vector"


def packed_bytes(*shape, seed=0):
    return torch.randint(256, shape, dtype=torch.uint8, generator=torch.Generator().manual_seed(seed))


def agrees(function, *arguments, compiled=None):
    """With the CPU, as closely as sums in another order do."""
    expected = function(*(each.clone() for each in arguments))
    actual = (compiled or torch.compile(function))(*(each.to("ocl") for each in arguments))
    for ours, theirs in zip(
        *(each if isinstance(each, tuple) else (each,) for each in (actual, expected)), strict=True
    ):
        error = (1e-5 if theirs.dtype is torch.float32 else 2**-7) * theirs.abs().max().item()
        torch.testing.assert_close(ours.cpu(), theirs, rtol=0, atol=error)


def kernels(launches, function, *arguments):
    compiled = torch.compile(function)
    agrees(function, *arguments, compiled=compiled)
    return launches(compiled, *(each.to("ocl") for each in arguments))


def by_rows(packed, scales):
    return packed.view(torch.int8).to(scales.dtype) * scales[:, :1]


def interleaved(packed, scales):
    nibbles = torch.stack([packed & 15, packed >> 4], -1).view(len(packed), -1, 32)
    return ((nibbles.to(scales.dtype) - 8) * scales[..., None]).flatten(1)


def in_halves(packed, scales):
    nibbles = torch.cat([packed & 15, packed >> 4]).view(-1, 32)
    return (nibbles * scales.view(-1, 1) - 1).view(len(packed), -1)


def in_words(packed, scales):
    shifts = torch.arange(0, 32, 4, dtype=torch.int32, device=packed.device)
    nibbles = packed.view(torch.int32)[..., None] >> shifts & 15
    return (nibbles.view(len(packed), -1, 32) * scales[..., None]).flatten(1)


@pytest.mark.parametrize(
    ("unpack", "rows"),
    [
        pytest.param(unpack, rows, marks=() if (unpack, rows) in [(interleaved, 1), (in_halves, 20)] else sweep)
        for unpack in (by_rows, interleaved, in_halves, in_words)
        for rows in (1, 20)
    ],
)
def test_an_unpacked_weight_is_never_stored(launches, unpack, rows):
    def layer(x, packed, scales, bias):
        return functional.linear(x, unpack(packed, scales), bias)

    x, scales = randn(rows, 64 if unpack is by_rows else 128).bfloat16(), randn(24, 4, seed=1).bfloat16()
    names = kernels(launches, layer, x, packed_bytes(24, 64), scales, randn(24, seed=2).bfloat16())
    assert names == [VECTORS if rows == 1 else "clgen_tiled_product"]


@sweep
def test_a_weight_that_two_products_read_joins_both_and_one_that_is_returned_joins_none(launches):
    def twice(x, packed, scales):
        weight = interleaved(packed, scales)
        return functional.linear(x, weight) @ weight

    def returned(x, packed, scales):
        weight = interleaved(packed, scales)
        return functional.linear(x, weight), weight

    arguments = randn(1, 128), packed_bytes(24, 64), randn(24, 4, seed=1)
    assert kernels(launches, twice, *arguments) == [VECTORS] * 2
    assert kernels(launches, returned, *arguments)[0] == "clgen_broadcast"


def repeated(x, weight):
    for _ in range(3):
        x = (x @ weight).tanh()
    return x


@pytest.mark.parametrize(
    "function",
    [
        lambda x, w: repeated(x, w * 0.5),
        pytest.param(lambda x, w: repeated(x, (w * 9).to(torch.int8).float()), marks=sweep),
        pytest.param(lambda x, w: x.expand(5, 20, 64) @ (w * w).expand(5, -1, -1), marks=sweep),
        pytest.param(lambda x, w: x.expand(20, 64) @ (w[0, :, None] - w[1]).exp(), marks=sweep),
    ],
)
def test_a_matrix_that_is_read_many_times_is_computed_once(tmp_path, monkeypatch, function):
    monkeypatch.setattr(config, "explain", tmp_path / "fused.txt")
    agrees(function, randn(1, 64), randn(64, 64, seed=1) / 8)
    assert "clgen_broadcast" in config.explain.read_text() and "*right_element0" not in config.explain.read_text()


def test_a_weight_is_unpacked_from_what_its_bytes_were_before_an_update():
    def layer(x, packed, scales):
        weight = by_rows(packed, scales)
        scales.mul_(3)
        return functional.linear(x, weight), functional.linear(x, by_rows(packed, scales)), scales + 0

    agrees(layer, randn(1, 64), packed_bytes(24, 64), randn(24, 4, seed=1))


def spelled_out(x, weight):
    wide = x.float()
    return weight * (wide * torch.rsqrt(wide.pow(2).mean(-1, keepdim=True) + 1e-5)).to(x.dtype)


def centred(x, weight):
    deviation = x - x.mean(-1, keepdim=True)
    return deviation * torch.rsqrt((deviation * deviation).mean(-1, keepdim=True) + 1e-5) * weight


NORMS = {
    "spelled_out": spelled_out,
    "layer_norm": lambda x, weight: functional.layer_norm(x, weight.shape, weight, weight),
    "rms_norm": lambda x, weight: functional.rms_norm(x, weight.shape, weight, 1e-5),
    "modulated": lambda x, weight: functional.layer_norm(x, weight.shape) * (1 + weight),
}


@pytest.mark.parametrize("name", [pytest.param(name, marks=() if name == "spelled_out" else sweep) for name in NORMS])
@torch.no_grad()
def test_a_block_of_few_rows_takes_four_launches(launches, name):
    def block(x, scale, query, key, value, output, gate, up, down):
        normed = NORMS[name](x, scale)
        queries, keys, values = (functional.linear(normed, each) for each in (query, key, value))
        x = x + functional.linear(queries, output)
        normed = NORMS[name](x, scale)
        gated = functional.silu(functional.linear(normed, gate)) * functional.linear(normed, up)
        return x + functional.linear(gated, down), queries, keys, values

    shapes = (64, 64), (16, 64), (16, 64), (64, 64), (96, 64), (96, 64), (64, 96)
    weights = [randn(*shape, seed=seed) / 8 for seed, shape in enumerate(shapes)]
    assert len(kernels(launches, block, randn(1, 2, 64), randn(64, seed=9), *weights)) == 4


@sweep
def test_products_in_a_chain_do_not_run_side_by_side():
    def chain(x, first, second):
        return functional.linear(x, functional.linear(x, first).t() @ second), functional.linear(x, first)

    agrees(chain, randn(2, 64), randn(64, 64, seed=1), randn(2, 64, seed=2))


@sweep
def test_a_norm_that_is_trained_keeps_what_its_gradient_needs():
    model = nn.Sequential(nn.LayerNorm(64), nn.Linear(64, 16))
    model(randn(2, 64)).square().sum().backward()
    expected = [each.grad for each in model.parameters()]
    model.zero_grad()
    torch.compile(model.to("ocl"))(randn(2, 64).to("ocl")).square().sum().backward()
    torch.testing.assert_close([each.grad.cpu() for each in model.parameters()], expected, rtol=1e-4, atol=1e-4)


@sweep
@pytest.mark.parametrize("seed", range(24))
@torch.no_grad()
def test_random_graphs_of_few_rows(seed):
    """With results that are returned as well as read, and inputs that are updated in between."""

    generator = random.Random(seed)

    def graph(x, scale, packed, scales, *weights):
        def step(one, other):
            first, second = (generator.choice([*weights, by_rows(packed, scales) / 64]) for _ in range(2))
            steps = [
                lambda: generator.choice([*NORMS.values(), centred])(one, scale),
                lambda: functional.linear(one, first) + other,
                lambda: functional.linear(one, first).tanh() * functional.linear(one, second),
                lambda: one @ first - one @ second,
                lambda: one * generator.choice([x, scale, weights[0][0]]).mul_(0.5),
            ]
            return generator.choice(steps)()

        values = [x]
        for _ in range(7):
            values.append(step(*generator.choices(values[-3:], k=2)))
        return *generator.sample(values[1:-1], 2), values[-1], x + scale

    weights = (randn(32, 32, seed=at) / 6 for at in (3, 4))
    arguments = randn(1 + seed % 3, 32), randn(32, seed=1), packed_bytes(32, 32), randn(32, 1, seed=2) / 6, *weights
    agrees(make_fx(graph)(*(each.clone() for each in arguments)), *arguments)
