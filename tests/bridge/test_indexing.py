"""Indexing and embedding against the CPU."""

import pytest
import torch
import torch.nn.functional as F

from tests.bridge.compare import OnHost, compare, compare_errors, randn

Tensor = torch.Tensor
pytestmark = pytest.mark.filterwarnings("ignore:index_reduce", "ignore:The reduce argument")


def below(limit, *shape):
    return randn(*shape, dtype=torch.int64) % limit


def strided(*shape, dtype=torch.float32):
    return randn(*reversed(shape), 2, dtype=dtype)[..., 1].permute(*reversed(range(len(shape))))


@pytest.fixture
def deterministic():
    torch.use_deterministic_algorithms(True)
    yield
    torch.use_deterministic_algorithms(False)


@pytest.mark.parametrize("options", [{}, {"padding_idx": 2}, {"padding_idx": 0, "scale_grad_by_freq": True}], ids=str)
@pytest.mark.parametrize("shape", [(), (0,), (3, 11)], ids=str)
def test_embedding(shape, options):
    compare(F.embedding, below(7, *shape), strided(7, 6), gradients=True, **options)


def test_a_large_embedding_with_int32_indices():
    compare(F.embedding, below(9, 4, 80).int(), randn(9, 64), gradients=True, rtol=1e-5, atol=1e-5)


@pytest.mark.parametrize("dim", [0, 1, -1])
def test_gather_and_scatter(dim):
    x, index, source = strided(4, 5, 6), below(4, 3, 2, 6), strided(4, 3, 7)
    compare(torch.gather, x, dim, index, gradients=True)
    compare(torch.scatter_add, x, dim, index, source)
    compare(Tensor.scatter_add_, x, dim, index, source)
    compare(Tensor.scatter_, x, dim, index, 2.5)
    compare(torch.scatter, x, dim, randn(4, 5, 6).argsort(dim), randn(4, 5, 6, seed=1), gradients=True)
    compare(torch.scatter, x, dim, index, 2.5, reduce="multiply")
    compare(torch.scatter, x, dim, index, source, reduce="add", out=torch.empty(0))


@pytest.mark.parametrize("include_self", [True, False])
@pytest.mark.parametrize("reduce", ["sum", "prod", "mean", "amin", "amax"])
def test_reductions(reduce, include_self):
    x, source = strided(6, 5), randn(7, 5)
    source[2, 3] = torch.nan
    compare(torch.scatter_reduce, x, 0, below(4, 7, 5), source, reduce, include_self=include_self)
    if reduce != "sum":
        compare(Tensor.index_reduce_, x, 0, below(4, 7), source, reduce, include_self=include_self)


def test_an_integer_mean_rounds_down():
    compare(torch.scatter_reduce, below(9, 4) - 9, 0, below(3, 11), randn(11, dtype=torch.int64), "mean")


@pytest.mark.parametrize("dim", [0, 1, -1])
def test_slices(dim):
    x, index = strided(4, 5, 6), torch.tensor([3, 0, 3, 1])
    source = randn(*x.index_select(dim, index).shape, seed=1)
    compare(torch.index_select, x, dim, index, gradients=True)
    compare(torch.index_add, x, dim, index, source, alpha=-0.5, gradients=True)
    compare(Tensor.index_add_, x, dim, index.int(), source)
    compare(torch.index_copy, x, dim, torch.tensor([3, 0, 2, 1]), source, gradients=True)
    compare(torch.index_fill, x, dim, index - 2, 7, gradients=True)
    compare(Tensor.index_fill_, x, dim, index, torch.tensor(1.5))


def test_take_and_put():
    x, index = strided(4, 5), torch.tensor([[19, -20], [7, -1]])
    compare(torch.take, x, index, gradients=True)
    compare(torch.put, x, index, randn(4), accumulate=True, gradients=True)
    compare(Tensor.put_, x, index[0], randn(2))
    compare(Tensor.put_, randn(4, 5), index[0], randn(2))


def test_0_dim_and_empty_tensors():
    one, zero, none = torch.tensor(2.0), torch.tensor(0), torch.empty(0, dtype=torch.int64)
    compare(torch.gather, one, 0, zero)
    compare(torch.index_select, one, 0, zero)
    compare(torch.scatter_add, one, 0, zero, torch.tensor(3.0))
    compare(torch.index_add, one, 0, zero, torch.tensor(3.0))
    compare(torch.index_fill, one, 0, zero, 4)
    compare(torch.take, one, zero)
    compare(torch.index_select, randn(0, 3), 0, none)
    compare(torch.scatter, randn(3), 0, none, 1.0)
    compare(lambda x, index: x[index], randn(3, 2), none)


ALL, ROWS, COLUMNS = slice(None), torch.tensor([[3], [-4], [0]]), torch.tensor([1, -1], dtype=torch.int32)
KEYS = {
    "rows": (ROWS,),
    "neighbours": (ALL, ROWS, COLUMNS),
    "apart": (ROWS, ALL, COLUMNS),
    "last": (..., COLUMNS),
    "on the host": (OnHost(ROWS), slice(1, 3)),
    "mask on the host": (ALL, OnHost(randn(5, 6) > 0)),
}


@pytest.mark.parametrize("key", KEYS.values(), ids=KEYS)
@pytest.mark.parametrize("x", [randn(4, 5, 6, 3), strided(4, 5, 6, 3)], ids=["dense", "strided"])
def test_advanced_indexing(x, key):
    compare(lambda x, key: x[key], x, key, gradients=True)
    compare(Tensor.__setitem__, x, key, 2.5)
    compare(Tensor.__setitem__, x, key, OnHost(torch.tensor(2.5)))
    compare(lambda x, key: x.__setitem__(key, x[key] * 2), x, key)


def test_a_number_is_assigned_through_a_mask():
    compare(Tensor.__setitem__, strided(4, 5, 6), (ALL, randn(5) > 0), -2.0)


@pytest.mark.parametrize("dtype", [torch.bool, torch.int8, torch.int64, torch.float16, torch.complex64])
def test_accumulation_in_other_dtypes(dtype):
    values = randn(9, 3, dtype=torch.int8).to(dtype)
    compare(torch.index_put, values[:4].clone(), (below(4, 9),), values, accumulate=True)


def test_the_last_store_wins_when_deterministic(deterministic):
    index, values = below(3, 500).to("ocl"), torch.arange(500.0).to("ocl")
    expected = [float((index.cpu() == row).nonzero().max()) for row in range(3)]
    assert torch.zeros(3, device="ocl").scatter_(0, index, values).tolist() == expected
    assert torch.zeros(3, device="ocl").index_put_((index,), values).tolist() == expected


@pytest.mark.parametrize(
    ("name", "function", "wraps"),
    [
        ("embedding", lambda x, index: F.embedding(index, x[:, None]), False),
        ("gather", lambda x, index: x.gather(0, index), False),
        ("index_select", lambda x, index: x.index_select(0, index), False),
        ("scatter", lambda x, index: x.scatter(0, index, 1.0), False),
        ("index_add", lambda x, index: x.index_add(0, index, x[:2]), False),
        ("index_copy", lambda x, index: x.index_copy(0, index, x[:2]), False),
        ("index_fill", lambda x, index: x.index_fill(0, index, 1.0), True),
        ("index", lambda x, index: x[index], True),
        ("index_put", lambda x, index: x.index_put((index,), x[:2]), True),
        ("take", torch.take, True),
        ("put", lambda x, index: x.put(index, x[:2]), True),
    ],
)
def test_a_bad_index_raises_and_the_device_stays_usable(name, function, wraps):
    x = randn(5)
    for bad in (5, -6 if wraps else -1, 2**32, -(2**63)):
        with pytest.raises(IndexError, match=name):
            function(x.to("ocl"), torch.tensor([1, bad]).to("ocl")).cpu()
    compare(function, x, torch.tensor([1, -5 if wraps else 4]))


@pytest.mark.parametrize("value", [1 + 0j, 1j, torch.tensor(1 + 0j), OnHost(torch.tensor(1 + 0j))])
def test_index_fill_takes_complex_values_only_for_complex_tensors(value):
    index = below(3, 2)
    compare(torch.index_fill, randn(3, 4, dtype=torch.complex64), 0, index, value)
    compare(torch.index_fill, randn(3, 4), 0, index, 1.0)  # an equal real number, whose plan must not be reused
    for dtype in (torch.float32, torch.int64, torch.bool):
        compare_errors(torch.index_fill, randn(3, 4, dtype=dtype), 0, index, value)


def test_errors():
    x, index = randn(3, 4), below(3, 2)
    compare_errors(torch.gather, x, 0, index)
    compare_errors(torch.gather, x, 0, below(3, 2, 5), match="Size does not match at dimension 1")
    compare_errors(torch.gather, x, 2, index)
    compare_errors(torch.index_select, x, 0, index.float(), match="int32/int64")
    compare_errors(torch.index_add, x, 0, index, randn(3, 4), match="Number of indices")
    compare_errors(torch.scatter, x, 0, index[None], x.half(), match="self.dtype to be equal to src.dtype")
    compare_errors(torch.scatter, x.to(torch.int8), 0, index[None], 300)
    compare_errors(torch.scatter, x.half(), 0, index[None], 1e6)
    compare_errors(torch.index_fill, x.half(), 0, index, 1e6)
    compare_errors(lambda x, index: x.scatter_(0, index, x), x, index[None])
    compare_errors(lambda x, a, b: x[a, b], x, index, below(3, 3))
    compare_errors(lambda x, index: x[index], randn(0, 2), index)
    compare_errors(torch.index_put, x, (index,), randn(3))


@pytest.mark.parametrize("share", [0, 0.001, 0.5, 1])
def test_masks_of_several_blocks(share):
    x = randn(131, 97)
    mask = torch.rand(x.shape, generator=torch.Generator().manual_seed(0)) < share
    compare(lambda x, mask: (x[mask], x.masked_select(mask), x.T.masked_select(mask.T)), x, mask)
    compare(torch.nonzero, (x * mask).T, strides=False)
    for size in (5, 13000):
        compare(torch.nonzero_static, mask, size=size, fill_value=-7)


def test_real_tensors_are_not_added_with_an_imaginary_alpha():
    compare_errors(torch.index_add, randn(3), 0, torch.tensor([0]), randn(1), alpha=1j)
