"""Seeded programs of pointwise operators, views, reductions, products and in-place updates, against the CPU."""

import random

import pytest
import torch

from tests.bridge.compare import randn

# `a` and `b` are earlier values, and `d` is a dimension of `a`. A line that the CPU refuses is drawn again.
EXPRESSIONS = [
    *("a + b", "a * b", "a - 0.5 * b", "a.tanh()", "a.sigmoid() * 3", "torch.where(a > 0.1, a, b)", "a.relu()"),
    *("a.clone()", "a.contiguous()", "a / (b * b + 1)"),
    *("a.transpose(0, d)", "a.unsqueeze(d)", "a.narrow(d, 1, a.size(d) - 1)", "a.select(d, 0)", "a[..., ::2]"),
    *("a.reshape(-1, 2)", "a.flatten()", "a.expand(2, *a.shape)", "a.flip(d)", "torch.cat([a, b], d)", "a.diagonal()"),
    *("a.sum(d)", "a.mean(d, keepdim=True)", "a.amax(d)", "a.softmax(d)", "a.cumsum(d)", "a @ b.mT", "a.var(d)"),
    "torch.nn.functional.layer_norm(a, a.shape[-1:], eps=0.1)",
    *("a.add_(b.clone())", "a.mul_(0.5)", "a.copy_(b.tanh())", "a.select(d, 0).fill_(0.25)", "a[..., 1:].neg_()"),
]
# What concatenation, literals, fused scatters, grouped heads, repeated steps and the choice of layouts must get right.
MORE_EXPRESSIONS = [
    *("torch.cat([-a, a * b], d)", "torch.stack([a, b, a + b], d)", "torch.cat(a.chunk(2, d)[::-1], d) * a"),
    *("torch.cat([a, a.narrow(d, 0, 1).abs()], d)", "interleaved(a, b)", "torch.cat([a * b, a.neg_()], d)"),
    *("a * torch.tensor([2, 3], device=a.device)", "a[..., None] + torch.tensor([0.5, -1.0]).to(a.device)"),
    *("a.index_copy_(d, index(a, 1), b.narrow(d, 0, 1) * 2)", "a.index_copy(d, index(a, 2, 0), b.narrow(d, 0, 2) + 1)"),
    *("a.index_fill_(d, index(a, 0), 0.75)", "a.index_put_((index(a, -1, 0),), a[:2].tanh())"),
    *(
        "attend(a, b)",
        "multiply_heads(a, b)",
        "a.tanh().cumsum(d) + a.tanh().cumsum(-1)",
        "a.mT.contiguous().mT + b",
        "a.mT.sigmoid().mT * b",
    ),
]
SHAPES = [(4, 6), (4, 6), (6,), (2, 4, 6)]
LENGTH = 14


def observe(function, device, gradients):
    leaves = [randn(*shape, seed=at).double().to(device).requires_grad_(gradients) for at, shape in enumerate(SHAPES)]
    inputs = [leaf.clone() for leaf in leaves]
    results = [*function(*inputs), *inputs]
    if gradients:
        loss = sum((each * randn(*each.shape, seed=at).to(device)).sum() for at, each in enumerate(results))
        results += torch.autograd.grad(loss, leaves)
    return [result.detach().cpu() for result in results]


def index(like, *values):
    return torch.tensor(values, device=like.device)


def interleaved(a, b):
    result = torch.empty_like(a)
    result[..., 0::2], result[..., 1::2] = a[..., 1::2] * 2, b[..., 0::2]
    return result


def attend(a, b):
    heads = b.reshape(1, 2, 1, -1, a.size(-1)).expand(-1, -1, 2, -1, -1).flatten(1, 2)
    queries = torch.stack([a, -a, a * a, a + 1]).reshape(1, -1, 4, a.size(-1)).transpose(1, 2).contiguous()
    return torch.nn.functional.scaled_dot_product_attention(queries, heads, heads).transpose(1, 2).flatten(2)[0]


def multiply_heads(a, b):
    heads = b.reshape(2, 1, -1, a.size(-1)).expand(-1, 3, -1, -1).flatten(0, 1)
    return torch.stack([a, -a, a * a] * 2).reshape(6, -1, a.size(-1)) @ heads.mT


def define(lines, returned):
    names = {
        "torch": torch,
        "index": index,
        "interleaved": interleaved,
        "attend": attend,
        "multiply_heads": multiply_heads,
    }
    exec("\n    ".join(["def program(v0, v1, v2, v3):", *lines, f"return [{', '.join(returned)}]"]), names)
    return names["program"]


def draw(generator, gradients, expressions):
    lines, values = [], [f"v{at}" for at in range(len(SHAPES))]
    while len(lines) < LENGTH:
        a, b, name = generator.choice(values[-4:]), generator.choice(values), f"v{len(values)}"
        line = f"a, b, d = {a}, {b}, {generator.randint(-2, 1)}; {name} = {generator.choice(expressions)}"
        try:
            results = observe(define([*lines, line], [*values, name]), "cpu", gradients)
        except (RuntimeError, IndexError, UserWarning):
            continue
        if all(0 < result.numel() < 2000 and result.isfinite().all() for result in results):
            lines, values = [*lines, line], [*values, name]
    return lines, [values[-1], *generator.sample(values[4:], 2)]


@pytest.mark.filterwarnings("error:var")
@pytest.mark.parametrize(
    "seed", [pytest.param(seed, marks=() if seed in (0, 1, 200) else pytest.mark.sweep) for seed in range(300)]
)
def test_results_updates_and_gradients(seed, device):
    if not device.info.has_float64:
        pytest.skip("the programs run in float64, where rounding cannot hide a fault")
    gradients = bool(seed % 2)
    # torch's own tracing gets a write to a view of an expanded tensor wrong, and the later programs write more.
    later = [each for each in EXPRESSIONS if "expand" not in each] + 2 * MORE_EXPRESSIONS
    lines, returned = draw(random.Random(seed), gradients, EXPRESSIONS if seed < 200 else later)
    program = define(lines, returned)
    expected = observe(program, "cpu", gradients)
    compiled = torch.compile(program)
    for _ in range(2):
        actual = observe(compiled, "ocl", gradients)
        torch.testing.assert_close(actual, expected, msg=lambda text: "\n".join([text, *lines, str(returned)]))
