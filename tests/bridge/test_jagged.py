"""Jagged nested tensors. The reference is each sequence alone, on the CPU."""

import pytest
import torch
from torch.nn.functional import scaled_dot_product_attention

from tests.bridge.compare import compare, randn


def jagged(values, lengths):
    return torch.nested.nested_tensor_from_jagged(values, torch.tensor([0, *lengths], device=values.device).cumsum(0))


@pytest.mark.parametrize("size", [None, (4, 7, 3)], ids=str)
def test_padding(size):
    compare(lambda values: jagged(values, [2, 0, 5, 1]).to_padded_tensor(0, (4, 2, 3)), randn(8, 3))
    compare(lambda values: jagged(values, [2, 0, 5, 1]).to_padded_tensor(-1.5, size), randn(8, 3), gradients=True)


@pytest.mark.parametrize("dtype", [torch.float32, torch.int64], ids=str)
def test_reductions_over_the_jagged_dimension(dtype):
    def reduce(values):
        tensor = jagged(values, [2, 5, 1])
        return tensor.sum(1), tensor.amax(1), tensor.amin(1)

    compare(reduce, randn(8, 3, dtype=dtype))


@pytest.mark.parametrize("is_causal", [False, True])
@pytest.mark.parametrize(
    "queries, keys", [([3, 5, 4], [3, 5, 4]), ([2, 4], [6, 3]), ([21, *[1] * 5], [21, *[1] * 5])], ids=str
)
def test_attention(queries, keys, is_causal):
    def attend(*values):
        pairs = list(zip(values, (queries, keys, keys), strict=True))
        if not values[0].is_cpu:
            heads = (jagged(*pair).transpose(1, 2) for pair in pairs)
            return scaled_dot_product_attention(*heads, is_causal=is_causal).transpose(1, 2).values()
        sequences = zip(*(each.transpose(0, 1).split(lengths, 1) for each, lengths in pairs), strict=True)
        return torch.cat([scaled_dot_product_attention(*it, is_causal=is_causal).transpose(0, 1) for it in sequences])

    values = (randn(sum(lengths), 2, 8, seed=seed) for seed, lengths in enumerate((queries, keys, keys)))
    compare(attend, *values, gradients=True, strides=False, rtol=1e-4, atol=1e-5)


def test_attention_without_heads_keeps_the_sequences_of_its_query():
    parts = [randn(3, 8), randn(5, 8)]
    x = torch.nested.nested_tensor(parts, layout=torch.jagged, device="ocl")
    expected = [part + scaled_dot_product_attention(part, part, part) for part in parts]
    torch.testing.assert_close([each.cpu() for each in (x + scaled_dot_product_attention(x, x, x)).unbind()], expected)
