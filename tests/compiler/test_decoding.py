"""A decoder's attention with a static cache, written as transformers does it, and the passes that serve it."""

import pytest
import torch
from torch.nn import functional

from tests.bridge.compare import randn
from torch_bridge.device import state

HEADS, KEY_HEADS, FEATURES, CAPACITY, LAYERS = 4, 2, 8, 12, 3


def rotate(x, cos, sin):
    first, second = x.chunk(2, -1)
    return x * cos + torch.cat([-second, first], -1) * sin


def repeat_heads(x):
    return x[:, :, None].expand(-1, -1, HEADS // x.size(1), -1, -1).flatten(1, 2)


def decode(cos, sin, seen, layers):
    """Each layer has its own projections, so that there are no products to count."""
    results = []
    for projected, keys, values, length in layers:
        query, key, value = projected.transpose(1, 2).split([HEADS, KEY_HEADS, KEY_HEADS], 1)
        positions = torch.arange(query.size(2), device=length.device) + length
        length.add_(query.size(2))
        keys.index_copy_(2, positions, rotate(key, cos, sin))
        values[:, :, positions] = value
        query, mask = rotate(query, cos, sin), torch.where(seen, 0.0, -torch.inf).to(query.dtype)
        results.append(functional.scaled_dot_product_attention(query, repeat_heads(keys), repeat_heads(values), mask))
    return results


def arguments(tokens, dtype, device):
    cos, sin = (randn(tokens, FEATURES, seed=seed).to(device, dtype) for seed in range(2))
    shapes = (2, tokens, HEADS + 2 * KEY_HEADS, FEATURES), *[(2, KEY_HEADS, CAPACITY, FEATURES)] * 2
    layers = [
        [*(randn(*shape, seed=3 * at + own).to(device, dtype) for own, shape in enumerate(shapes)), torch.tensor(at)]
        for at in range(LAYERS)
    ]
    seen = torch.ones(tokens, CAPACITY, dtype=torch.bool).tril(7)
    return cos, sin, seen.to(device), [[each.to(device) for each in layer] for layer in layers]


@pytest.mark.parametrize(
    ("tokens", "dtype"), [(1, torch.bfloat16), pytest.param(3, torch.float16, marks=pytest.mark.sweep)]
)
def test_a_layer_takes_one_launch_besides_attention(launches, tokens, dtype):
    own, eager, on_cpu = (arguments(tokens, dtype, device) for device in ("ocl", "ocl", "cpu"))
    compiled = torch.compile(decode)
    kernels = launches(compiled, *own)
    assert kernels.count("clgen_stores") == sum(name.startswith("clgen_attention") for name in kernels) == LAYERS
    # The mask, and the positions: those of single tokens are made for all layers at once.
    assert len(kernels) <= 2 * LAYERS + 1 + (1 if tokens == 1 else LAYERS), kernels
    expected = [(decode(*eager), decode(*on_cpu)) for _ in range(3)][-1][0]
    torch.testing.assert_close(compiled(*own), expected, rtol=0, atol=0)
    torch.testing.assert_close(own, on_cpu, rtol=0, atol=0, check_device=False)


def test_a_fused_scatter_refuses_a_bad_index_and_lets_the_last_of_equal_ones_win(launches):
    compiled = torch.compile(lambda table, index, rows: table.index_put_((index,), rows * 2))
    table, rows = torch.zeros(4, 2).to("ocl"), torch.arange(6.0).view(3, 2).to("ocl")
    assert launches(compiled, table, torch.tensor([-1, 1, 3]).to("ocl"), rows) == ["clgen_stores"]
    assert table.tolist() == [[0, 0], [4, 6], [0, 0], [8, 10]]
    with pytest.raises(IndexError, match="out of range for size 4"):
        compiled(table, torch.tensor([0, 4, -5]).to("ocl"), rows).cpu()
    assert table.tolist() == [[0, 2], [4, 6], [0, 0], [8, 10]]


@pytest.mark.sweep
def test_a_scatter_of_its_own_tables_rows_reads_them_first():
    def function(table, index):
        before = table + 1
        table[index] = table[:3] * 2
        return before, table - 1

    index, tables = torch.tensor([1, 2, 0]), (randn(4, 5).to("ocl"), randn(4, 5))
    results = torch.compile(function)(tables[0], index.to("ocl")), function(tables[1], index)
    torch.testing.assert_close(*zip(results, tables, strict=True), check_device=False)


@pytest.mark.parametrize("case", ["tiled", "updated", "only keys"])
@pytest.mark.sweep
def test_copies_that_are_not_grouped_heads_are_kept(case):
    def function(query, key, value):
        keys = key.repeat(1, 2, 1, 1) if case == "tiled" else repeat_heads(key)
        values = value.repeat(1, 2, 1, 1) if case != "updated" else repeat_heads(value)
        if case == "updated":
            key.neg_()
        return functional.scaled_dot_product_attention(query, keys, values)

    on_cpu = [randn(1, heads, 3, FEATURES, seed=seed) for seed, heads in enumerate((HEADS, KEY_HEADS, KEY_HEADS))]
    result = torch.compile(function)(*(each.to("ocl") for each in on_cpu))
    torch.testing.assert_close(result.cpu(), function(*on_cpu))


@pytest.mark.sweep
def test_a_repeated_step_is_repeated_after_its_input_changes():
    def function(x):
        first = x.exp().cumsum(0)
        x.mul_(2)
        return first, x.exp().cumsum(0), (x * 0.0).cummax(0)[0].signbit(), (x * -0.0).cummax(0)[0].signbit()

    torch.testing.assert_close(torch.compile(function)(randn(5).to("ocl")), function(randn(5)), check_device=False)


@pytest.mark.parametrize("tokens", [1, 3])
@pytest.mark.sweep
def test_attention_that_is_spelled_out_copies_no_heads(launches, tokens):
    def function(query, key, value):
        return (query @ repeat_heads(key).mT).tanh() @ repeat_heads(value)

    on_cpu = [randn(2, HEADS, tokens, FEATURES), *(randn(2, KEY_HEADS, 5, FEATURES, seed=seed) for seed in (1, 2))]
    on_device, compiled = [each.to("ocl") for each in on_cpu], torch.compile(function)
    assert len(launches(compiled, *on_device)) == 2
    torch.testing.assert_close(compiled(*on_device).cpu(), function(*on_cpu))


def test_a_length_that_grows_at_each_call_needs_no_new_plan():
    def window(x, length):
        keys = torch.arange(CAPACITY, device=x.device) + max(length - 20, 0)
        queries = torch.arange(length, length + 2, device=x.device)[:, None]
        return x * ((keys <= queries) & (keys > length - 4)), length + 1

    x, compiled = randn(CAPACITY), torch.compile(window)
    for length in (*range(2, 16), 27, 2**40 + 1):
        result, following = compiled(x.to("ocl"), length)
        assert torch.equal(result.cpu(), window(x, length)[0]) and following == length + 1
    on_device = x.to("ocl")
    with state.device().trace() as traced:
        compiled(on_device, 16)
    assert len(traced) <= 3 + 2  # the three integers, and the plan


def test_an_integer_that_is_also_a_place_stays_on_the_host():
    def function(x, start):
        return x[start : start + 2] + start

    x, compiled = torch.arange(8) * 10, torch.compile(function)
    for start in range(2, 6):
        assert compiled(x.to("ocl"), start).tolist() == function(x, start).tolist()


@pytest.mark.sweep
def test_a_cache_in_float8_is_rounded_as_in_eager_mode(launches):
    def function(cache, index, rows):
        cache[index] = (rows * 3).to(cache.dtype)

    on_cpu = torch.zeros(4, 16).to(torch.float8_e4m3fn), torch.tensor([2, 0]), randn(2, 16).bfloat16()
    on_device = [each.to("ocl") for each in on_cpu]
    assert launches(torch.compile(function), *on_device) == ["clgen_stores"]
    function(*on_cpu)
    assert torch.equal(on_device[0].cpu().view(torch.uint8), on_cpu[0].view(torch.uint8))


@pytest.mark.sweep
def test_a_residual_is_an_epilogue_though_a_norm_widens_it(launches):
    def function(x, weight):
        residual = x + x @ weight
        wide = residual.float()
        return residual, (wide * wide.pow(2).mean(-1, keepdim=True).rsqrt()).to(x.dtype)

    on_device, compiled = [randn(rows, 16).bfloat16().to("ocl") for rows in (2, 16)], torch.compile(function)
    assert len(launches(compiled, *on_device)) == len(launches(torch.mm, *on_device)) + 2
    torch.testing.assert_close(compiled(*on_device), function(*on_device))
