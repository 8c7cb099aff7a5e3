"""Tensors made from numbers and positions."""

import pytest
import torch

from tests.bridge.compare import OnHost, compare, compare_errors, randn


def made(factory):
    """The factory on the device of an extra first argument."""
    return lambda like, *arguments, **keywords: factory(*arguments, device=like.device, **keywords)


LIKE = torch.zeros(1)


def test_filling_views_leaves_their_gaps_alone():
    compare(torch.Tensor.fill_, randn(4, 6)[1:, ::2], 2.5)
    compare(torch.Tensor.fill_, randn(3).expand(2, 3), float("inf"))
    compare(torch.Tensor.zero_, randn(4, 6).t()[1:])
    compare(torch.Tensor.fill_, randn(0, 3), 1)


def test_filling_from_a_tensor():
    x = randn(5)
    compare(torch.Tensor.fill_, x, x[2])
    compare(torch.Tensor.fill_, x, OnHost(torch.tensor(3)))
    compare_errors(torch.Tensor.fill_, x, randn(2))


def test_a_number_must_fit():
    compare(made(torch.full), LIKE, (3,), 2**63 - 1)
    compare(made(torch.full), LIKE, (3,), 255, dtype=torch.uint8)
    compare_errors(made(torch.full), LIKE, (3,), 256, dtype=torch.uint8)
    compare_errors(made(torch.full), LIKE, (3,), 1e39)


@pytest.mark.parametrize("arguments", [(7,), (0,), (9, -4, -3), (2**60, 2**60 + 3), (0, 1, 0.1), (1.5, -2, -0.7)])
def test_arange(arguments):
    compare(made(torch.arange), LIKE, *arguments)


@pytest.mark.parametrize("arguments", [(0, 5, 0), (5, 0, 1), (0, float("inf"), 1)])
def test_arange_errors(arguments):
    compare_errors(made(torch.arange), LIKE, *arguments)


@pytest.mark.parametrize("steps", [0, 1, 2, 7])
def test_linspace_meets_both_ends(steps):
    result = compare(made(torch.linspace), LIKE, -0.3, 0.9, steps).cpu()
    assert steps < 2 or (result[0], result[-1]) == (torch.tensor(-0.3), torch.tensor(0.9))
    compare(made(torch.logspace), LIKE, -1, 2, steps, base=3)


@pytest.mark.parametrize("ends", [(1, torch.inf), (torch.inf, 1), (1, torch.nan)])
def test_a_single_step_is_the_start(ends):
    for function in (torch.linspace, torch.logspace):
        compare(lambda like, function=function: function(*ends, 1, device=like.device), randn(1))


def test_sequences_into_strided_outputs():
    compare(torch.arange, 0, 3, 0.5, out=torch.zeros(12)[::2])
    compare(torch.linspace, 0, 1, 6, out=torch.zeros(12)[::2])
    compare(torch.eye, 3, 2, out=torch.zeros(2, 3).t())
    compare_errors(made(torch.eye), LIKE, -1)


@pytest.mark.parametrize("diagonal", [-9, -1, 0, 2])
def test_triangles(diagonal):
    compare(torch.tril, randn(2, 4, 3).mT, diagonal)
    compare(torch.Tensor.triu_, randn(4, 6)[:, ::2], diagonal)


def test_logspace_of_integers_cuts_its_ends_and_meets_whole_powers():
    assert torch.logspace(0, 5.9, 6, base=3, dtype=torch.int64, device="ocl").tolist() == [1, 3, 9, 27, 81, 243]
