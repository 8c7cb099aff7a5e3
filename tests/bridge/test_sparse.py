"""Sparse tensors in the COO and compressed layouts, against the CPU."""

import io

import pytest
import torch
from torch import nn

from clgen.config import config
from tests.bridge.compare import randn

pytestmark = pytest.mark.filterwarnings("ignore:Sparse")

LAYOUTS = [torch.sparse_coo, torch.sparse_csr, torch.sparse_csc]


def matrix(layout, seed=0, shape=(5, 7), dtype=torch.float32):
    """Its second row is empty."""
    dense = randn(*shape, seed=seed, dtype=dtype) * (randn(*shape, seed=seed + 50) > 0.3)
    dense[..., 1, :] = 0
    return dense.to_sparse(layout=layout)


def uncoalesced(*dense):
    return torch.sparse_coo_tensor([[4, 0, 4, 2, 0], [1, 6, 1, 0, 3]], randn(5, *dense), (5, 7, *dense))


def same(function, *arguments):
    expected = function(*(each.clone() for each in arguments))
    actual = function(*(each.to("ocl") for each in arguments))
    assert actual.device.type == "ocl" and actual.layout == expected.layout
    torch.testing.assert_close(actual.cpu().to_dense(), expected.to_dense())
    return actual.cpu(), expected


@pytest.mark.parametrize("layout", LAYOUTS, ids=str)
def test_moving_and_converting(layout):
    for sparse in (matrix(layout), torch.zeros(3, 4).to_sparse(layout=layout)):
        torch.testing.assert_close(*same(torch.clone, sparse))
        torch.testing.assert_close(*same(lambda x: x.to_sparse(layout=layout), sparse.to_dense()))
        same(torch.Tensor.to_dense, sparse)
        same(torch.Tensor.half, sparse)
        same(torch.Tensor.t, sparse)
        for other in LAYOUTS:
            same(lambda x, other=other: x.to_sparse(layout=other), sparse)
    assert "ocl:0" in repr(matrix(layout).to("ocl"))


@pytest.mark.parametrize("dense", [(), (3,)], ids=["scalars", "hybrid"])
def test_coalescing(dense):
    actual, expected = same(torch.Tensor.coalesce, uncoalesced(*dense))
    assert actual.is_coalesced() and torch.equal(actual.indices(), expected.indices())
    same(torch.Tensor.to_dense, uncoalesced(*dense))


@pytest.mark.parametrize("layout", LAYOUTS[:2], ids=str)
@pytest.mark.parametrize(
    "function",
    [
        lambda x, y, dense: x + y,
        lambda x, y, dense: x.add_(y, alpha=-2),
        lambda x, y, dense: torch.add(dense, x, alpha=3),
        lambda x, y, dense: x * y,
        lambda x, y, dense: x * dense,
        lambda x, y, dense: x.mul_(0.5),
        lambda x, y, dense: dense.sparse_mask(x),
        lambda x, y, dense: x.abs().sqrt().neg_(),
        lambda x, y, dense: x.sum(),
    ],
)
def test_arithmetic(function, layout):
    same(function, matrix(layout), matrix(layout, 1), randn(5, 7))


@pytest.mark.parametrize(
    "function",
    [
        lambda x: x - x * 3,
        lambda x: (x.div_(2) / 4) ** 2,
        lambda x: torch.cat([x, x], 1),
        lambda x: x.unsqueeze(0).permute(2, 0, 1),
        lambda x: x.narrow_copy(1, 1, 4),
        lambda x: x.sum(0),
        lambda x: x.norm(),
        lambda x: x.isnan().any(),
    ],
)
def test_functions_of_coo_alone(function):
    same(function, uncoalesced())


@pytest.mark.parametrize("layout", LAYOUTS, ids=str)
def test_products_with_dense_matrices(layout):
    same(torch.mm, matrix(layout), randn(3, 7).T)
    same(torch.matmul, randn(3, 5), matrix(layout))
    same(torch.mv, matrix(layout), randn(7))
    same(lambda c, a, b: torch.addmm(c, a, b, beta=0.5, alpha=2), randn(5, 3), matrix(layout), randn(7, 3))
    with pytest.raises(RuntimeError, match="cannot be multiplied"):
        matrix(layout).to("ocl") @ randn(3, 3).to("ocl")
    with pytest.raises(RuntimeError, match="must match the existing size"):
        torch.addmm(randn(9, 9).to("ocl"), matrix(layout).to("ocl"), randn(7, 3).to("ocl"), beta=0)


def test_products_of_duplicates_integers_and_batches():
    same(torch.mm, uncoalesced(), randn(7, 3))
    same(torch.mm, matrix(torch.sparse_coo, dtype=torch.int64), randn(7, 3, dtype=torch.int64))
    same(torch.bmm, matrix(torch.sparse_coo, shape=(2, 5, 7)), randn(2, 7, 3))


@pytest.mark.parametrize("layout", LAYOUTS[:2], ids=str)
@pytest.mark.parametrize("wanted", [0, 1], ids=["sparse", "dense"])
def test_gradients_of_a_product(layout, wanted):
    def gradient(*factors):
        loss = torch.sparse.mm(*(each.requires_grad_() for each in factors)).square().sum()
        return torch.autograd.grad(loss, factors)[wanted]

    same(gradient, matrix(layout), randn(7, 3))


@pytest.mark.parametrize("kind", [nn.Embedding, nn.EmbeddingBag])
@pytest.mark.parametrize(
    "optimizer, options", [("SGD", {"momentum": 0.9}), ("SparseAdam", {}), ("Adagrad", {})], ids=lambda it: str(it)
)
def test_sparse_embeddings_learn_as_on_the_cpu(kind, optimizer, options):
    def train(weight, tokens):
        layer = kind.from_pretrained(weight, freeze=False, sparse=True, padding_idx=0)
        stepper = getattr(torch.optim, optimizer)(layer.parameters(), lr=0.1, **options)
        for _ in range(2):
            stepper.zero_grad()
            for batch in tokens:
                layer(batch).square().sum().backward()
            assert layer.weight.grad.is_sparse
            stepper.step()
        return layer.weight.detach()

    same(train, randn(10, 4), torch.tensor([[[1, 4, 1], [0, 9, 4]], [[2, 2, 1], [7, 0, 0]]]))


def test_a_model_with_a_sparse_buffer_moves_and_is_saved():
    model = nn.Linear(2, 2)
    model.register_buffer("heads", expected := matrix(torch.sparse_coo, dtype=torch.bool))
    model.table = nn.Parameter(matrix(torch.sparse_coo))
    torch.save(model.to("ocl").state_dict(), file := io.BytesIO())
    loaded = torch.load(io.BytesIO(file.getvalue()))
    assert {each.device.type for each in loaded.values()} == {"ocl"}
    torch.testing.assert_close(loaded["heads"].cpu(), expected)
    torch.testing.assert_close(model.cpu().table.detach(), matrix(torch.sparse_coo))


def test_broken_indices_are_refused_where_checks_are_on():
    with pytest.raises(RuntimeError, match="size is inconsistent with indices"):
        torch.sparse_coo_tensor([[5]], [1.0], (3,), device="ocl", check_invariants=True)
    with pytest.raises(RuntimeError, match="col_indices < ncols"):
        torch.sparse_csr_tensor([0, 1], [4], [1.0], (1, 3), device="ocl", check_invariants=True)


def test_an_operator_with_no_kernel_falls_back_as_dense_ones_do(monkeypatch):
    with pytest.raises(NotImplementedError, match="sparse"):
        torch.sparse.softmax(uncoalesced().to("ocl"), 1)
    monkeypatch.setattr(config, "fallback", "allow")
    same(lambda x: torch.sparse.softmax(x, 1), uncoalesced())
    same(torch.mm, uncoalesced(), uncoalesced().t())

    def gradient(sparse, dense):
        return torch.autograd.grad(torch.sparse.mm(sparse, dense.requires_grad_(), "amax").sum(), dense)[0]

    same(gradient, matrix(torch.sparse_csr), randn(7, 3))
    torch.ocl.reset_fallbacks()


@pytest.mark.parametrize(
    "sparse",
    [lambda: randn(2, 4, 4).to_sparse_csr(), lambda: matrix(torch.sparse_coo, shape=(4, 4)).to_sparse_bsr((2, 2))],
    ids=["batch", "blocks"],
)
def test_arithmetic_on_batches_and_blocks_falls_back(sparse, monkeypatch):
    monkeypatch.setattr(config, "fallback", "allow")
    same(lambda x: x * 2, sparse())
    same(lambda x: x.mul_(2), sparse())
    same(torch.Tensor.sparse_mask, randn(*sparse().shape, seed=1), sparse())
    torch.ocl.reset_fallbacks()


def test_integers_are_not_added_with_a_fractional_alpha():
    sparse = matrix(torch.sparse_coo, dtype=torch.int64).to("ocl")
    for first in (sparse, sparse.to_dense()):
        with pytest.raises(RuntimeError, match="alpha must not be a floating point number"):
            first.add(sparse, alpha=0.5)
