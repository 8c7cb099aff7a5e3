"""Sorting, selection, unique, searches and histograms against the CPU."""

import math

import pytest
import torch

from tests.bridge.compare import DEVICE, compare, compare_errors, randn

sweep = pytest.mark.sweep
NAN, INF = math.nan, math.inf
AWKWARD = torch.tensor([3, NAN, -0.0, 1, 0.0, -INF, 1, -NAN, INF, 3, -0.0])


def dtypes(*quick):
    every = [torch.bool, torch.uint8, torch.int32, torch.int64, torch.bfloat16, torch.float16, torch.float32]
    return [pytest.param(dtype, marks=() if dtype in quick else sweep, id=str(dtype)) for dtype in every]


@pytest.mark.parametrize("dtype", dtypes(torch.float32, torch.int64))
@pytest.mark.parametrize("descending", [False, True])
def test_sort_is_stable_along_any_dimension_of_a_view(dtype, descending):
    x = randn(6, 70, 5, dtype=dtype).permute(2, 0, 1)[1:, ::2]
    for dim in range(3):
        compare(torch.sort, x, stable=True, dim=dim, descending=descending)


def test_sort_puts_nan_last_and_keeps_the_signs_of_zeros():
    values = compare(torch.sort, AWKWARD, stable=True).values
    assert values[1:4].cpu().signbit().tolist() == [True, False, True]
    compare(torch.sort, AWKWARD, stable=True, descending=True)


@pytest.mark.parametrize("shape", [(), (0,), (0, 3), (3, 0), (1,)])
def test_sort_and_unique_of_tiny_tensors(shape):
    compare(torch.sort, randn(*shape))
    compare(torch.unique, randn(*shape), return_inverse=True, return_counts=True)
    compare(torch.unique_consecutive, randn(*shape), return_inverse=True, return_counts=True)


@pytest.mark.parametrize("k", [0, 1, 50, 3000])
def test_topk_of_a_vocabulary(k):
    scores = torch.randperm(2 * 50257, generator=torch.Generator().manual_seed(0)).view(2, -1).float()
    compare(torch.topk, scores, k)
    compare(torch.topk, scores.t(), k, dim=0, largest=False)


def test_sorting_into_the_input_itself():
    compare(lambda x, indices: torch.sort(x, out=(x, indices)), randn(3, 40), torch.empty(3, 40, dtype=torch.int64))


@pytest.mark.parametrize("function", [torch.median, torch.nanmedian, lambda x, dim: torch.kthvalue(x, 2, dim)])
def test_selections_and_their_gradients(function):
    compare(function, randn(4, 6), 0, gradients=True)
    compare(function, randn(4, 6), 1, gradients=True)


@pytest.mark.parametrize("function", [torch.median, torch.nanmedian])
def test_medians_with_nan(function):
    x = torch.tensor([[4, NAN, 1, 2, NAN], [5, 1, 2, 4, 3], [NAN, 7, NAN, NAN, NAN]])
    compare(function, x, 1, keepdim=True)
    for whole in (x, torch.full((3,), NAN), torch.empty(0)):
        compare(function, whole)


def test_mode_is_the_smallest_of_the_most_frequent_values():
    values, indices = torch.tensor([[3, 1, 1, 3, 2], [5, 4, 5, 0, 5]], device=DEVICE).mode()
    assert (values.tolist(), indices.tolist()) == ([1, 5], [2, 4])
    compare(lambda x: x.mode(1, keepdim=True).values, randn(3, 50, 4, dtype=torch.int64))


@sweep
def test_quantiles():
    compare(torch.quantile, randn(5, 9), torch.tensor([0.0, 0.3, 1.0]), dim=1, gradients=True)
    compare(torch.nanquantile, AWKWARD[:5], 0.6)


@pytest.mark.parametrize("dtype", dtypes(torch.int64))
@pytest.mark.parametrize("function", [torch.unique, torch.unique_consecutive])
def test_unique_elements_and_slices(function, dtype):
    x = (randn(40, 5, dtype=torch.int64) > 4).to(dtype)
    for dim in (None, 0, 1):
        compare(function, x, return_inverse=True, return_counts=True, dim=dim)


def test_each_nan_is_unique():
    compare(torch.unique, AWKWARD, return_counts=True)


@pytest.mark.parametrize("right", [False, True])
def test_searches(right):
    rows, values = randn(3, 20, dtype=torch.int64), randn(3, 7, dtype=torch.int64)
    compare(torch.searchsorted, rows.sort().values, values, right=right)
    compare(torch.searchsorted, rows, values, right=right, sorter=rows.argsort())
    compare(torch.bucketize, AWKWARD, torch.tensor([0.0, 1, 1, 3]), right=right)
    compare(torch.bucketize, AWKWARD, torch.empty(0), right=right)
    compare(torch.searchsorted, torch.tensor([1, 2, 3]), 2.5, right=right)


@pytest.mark.parametrize("number", [1e6, -100_000])
def test_a_number_beyond_the_dtype_is_searched_as_an_infinity(number):
    row = torch.tensor([1, 2, torch.inf], dtype=torch.float16)
    compare(torch.searchsorted, row, number)
    compare(torch.isin, row, number)


@pytest.mark.parametrize("count", [0, 3, 40])
def test_isin_with_mostly_nan_members(count):
    members = torch.tensor([1, NAN, 0, *[NAN] * 30, 3, 7, 8, 9, 10, 11, 12])[:count]
    expected = [any(value == member for member in members.tolist()) for value in AWKWARD.tolist()]
    assert torch.isin(AWKWARD.to(DEVICE), members.to(DEVICE)).tolist() == expected


def test_bincount():
    x = randn(500, dtype=torch.uint8).long()
    compare(torch.bincount, x, minlength=14)
    compare(torch.bincount, x, randn(500), rtol=1e-5, atol=1e-5)
    compare(torch.bincount, x[:0], minlength=2)


def test_histc_includes_both_ends_and_leaves_out_the_rest():
    compare(torch.histc, AWKWARD, 3, 0, 3)
    compare(torch.histc, randn(1000), 17)
    compare(torch.histc, torch.ones(4), 3)


@pytest.mark.parametrize("value", [1e8, -3e7, 1e30])
def test_histc_puts_equal_large_values_in_the_middle(value):
    assert torch.full((2,), value, device=DEVICE).histc(5).tolist() == [0, 0, 2, 0, 0]


@sweep
def test_histc_counts_integers_as_cuda_does():
    assert torch.tensor([0, 3, 3, 1, 9], device=DEVICE).histc(4, 0, 3).tolist() == [1, 1, 0, 2]


@sweep
def test_counts_go_past_the_precision_of_float32():
    assert torch.ones((), device=DEVICE).expand(2**24 + 4).histc(1, 0, 2).item() == 2**24 + 4


@sweep
def test_histograms_with_weights_and_density():
    compare(torch.histogram, randn(300), torch.tensor([-1, 0, 0.5, 2]), weight=randn(300, seed=1).abs(), density=True)
    compare(torch.histogramdd, randn(300, 2), [3, 4], range=[-1, 1, -2, 2], density=True)


@pytest.mark.parametrize(
    "call",
    [
        lambda x: x.topk(5),
        lambda x: x.sort(2),
        lambda x: x.kthvalue(0),
        lambda x: x[:0].median(0),
        lambda x: x[:0].unique(dim=1),
        lambda x: torch.searchsorted(x, x[:2]),
        lambda x: torch.searchsorted(x, x, right=True, side="left"),
        lambda x: torch.searchsorted(x, x, sorter=torch.full_like(x, 4, dtype=torch.int64)),
        lambda x: torch.bucketize(x, x),
        lambda x: torch.bincount(torch.full_like(x[0], -1, dtype=torch.int64)),
        lambda x: x.histc(0),
        lambda x: x.histc(3, 2, 1),
    ],
)
def test_errors(call):
    compare_errors(call, randn(3, 4))


@pytest.mark.parametrize("dtype", dtypes(torch.float32, torch.int64, torch.bfloat16)[1:])
def test_selection_in_long_rows_agrees_with_a_stable_sort(dtype):
    x = randn(700, 3, dtype=dtype)
    x[:, 1] = x[0, 1]
    if dtype.is_floating_point:
        x[: 30 * len(AWKWARD), 2] = AWKWARD.repeat(30)
    ordered = x.sort(dim=0, stable=True)
    for k in (1, 257, 350, 690, 700):
        found = x.to(DEVICE).kthvalue(k, 0)
        assert torch.equal(found.indices.cpu(), ordered.indices[k - 1])
        torch.testing.assert_close(found.values.cpu(), ordered.values[k - 1], rtol=0, atol=0, equal_nan=True)
    for function in (torch.median, torch.nanmedian):
        compare(lambda x, function=function: function(x, 0, keepdim=True).values, x)
        compare(function, x)
