import pytest
import torch
import torch.nn.functional as F

from tests.bridge.compare import compare, compare_errors, randn

INDICES, OFFSETS = torch.tensor([1, 2, 2, 6, 0, 2, 5, 1, 1]), torch.tensor([0, 0, 1, 3, 3, 8, 9])


@pytest.mark.parametrize("mode", ["sum", "mean", "max"])
@pytest.mark.parametrize("options", [{}, {"padding_idx": 2}, {"include_last_offset": True}], ids=str)
def test_modes(mode, options):
    compare(F.embedding_bag, INDICES, randn(6, 7).T, OFFSETS, mode=mode, gradients=True, **options)


@pytest.mark.parametrize("options", [{}, {"padding_idx": 2}], ids=str)
def test_weights_for_each_sample(options):
    weights = randn(3, 3).T
    arguments = INDICES.view(3, 3).int(), randn(7, 16)
    compare(F.embedding_bag, *arguments, mode="sum", per_sample_weights=weights, gradients=True, **options)


def test_no_indices_give_zeros():
    compare(F.embedding_bag, INDICES[:0], randn(6, 7).T, OFFSETS[:2], gradients=True)


def test_gradients_are_scaled_by_each_rows_own_frequency():
    """The CPU's operator looks up the wrong counts, so `embedding` is the reference."""
    table, indices = randn(7, 6).requires_grad_(), INDICES.view(3, 3)
    moved, seed = table.detach().to("ocl").requires_grad_(), randn(3, 6)
    F.embedding(indices, table, scale_grad_by_freq=True).mean(1).backward(seed)
    F.embedding_bag(indices.to("ocl"), moved, scale_grad_by_freq=True).backward(seed.to("ocl"))
    torch.testing.assert_close(moved.grad.cpu(), table.grad)


@pytest.mark.parametrize(
    ("indices", "offsets"), [([7], [0]), ([-1], [0]), ([1, 2], [1]), ([1, 2], [0, 3]), ([1, 2], [0, 2, 1])], ids=str
)
def test_bad_indices_and_offsets_raise(indices, offsets):
    indices, offsets = (torch.tensor(each, device="ocl") for each in (indices, offsets))
    with pytest.raises(IndexError, match="embedding_bag"):
        F.embedding_bag(indices, randn(6, 7).T.to("ocl"), offsets).cpu()


def test_errors():
    compare_errors(
        F.embedding_bag,
        INDICES,
        randn(7, 6),
        OFFSETS,
        mode="sum",
        per_sample_weights=randn(9).half(),
        match="per_sample_weights",
    )
    table = randn(6, 7).T.to("ocl").requires_grad_()
    with pytest.raises(RuntimeError, match="not supported with sparse gradients"):
        F.embedding_bag(INDICES.to("ocl"), table, OFFSETS.to("ocl"), None, 2, True, sparse=True).sum().backward()
