"""Factorisations and solvers against the CPU. Sizes above 64 take the path through panels and matrix products."""

import math

import pytest
import torch
from torch import linalg

from tests.bridge.compare import DEVICE, compare, compare_errors, randn

sweep = pytest.mark.sweep
CLOSE = {"rtol": 1e-4, "atol": 1e-4}
CASES = pytest.mark.parametrize(
    ("size", "dtype"),
    [
        (70, torch.float32),
        pytest.param(5, torch.complex64, marks=sweep),
        pytest.param(131, torch.complex64, marks=sweep),
        pytest.param(1, torch.float32, marks=sweep),
    ],
)


def complex_qr(x, mode):
    """With a positive diagonal. LAPACK makes the last element real, and some of MKL's paths do not."""
    q, r = linalg.qr(x, mode=mode)
    phases = torch.ones_like(q[..., 0])
    phases[..., : min(x.shape[-2:])] = r.diagonal(0, -2, -1).sgn()
    return q * phases.unsqueeze(-2), r * phases.conj().unsqueeze(-1)


def conditioned(*shape, dtype=torch.float32):
    """Well-conditioned matrices, in which the pivots stand out and lie off the diagonal."""
    rows, columns = shape[-2:]
    order = torch.randperm(rows, generator=torch.Generator().manual_seed(0))
    return (randn(*shape, dtype=dtype) / (4 * math.sqrt(max(rows, columns))) + torch.eye(rows, columns))[..., order, :]


def positive(*shape, dtype=torch.float32):
    x = conditioned(*shape, dtype=dtype)
    return x @ x.mH


@CASES
@pytest.mark.parametrize("upper", [False, True])
@pytest.mark.parametrize("left", [False, True])
def test_triangular_systems_read_only_their_half(size, dtype, upper, left):
    factor, ignored = positive(size, size, dtype=dtype), torch.full((size, size), math.nan)
    factor += ignored.tril(-1) if upper else ignored.triu(1)
    sides = randn(2, size, size, dtype=dtype)
    compare(linalg.solve_triangular, factor, sides, upper=upper, left=left, unitriangular=upper == left, **CLOSE)


@sweep
def test_triangular_systems_of_negated_and_conjugated_views():
    factor, sides = positive(4, 4, dtype=torch.complex64), randn(4, 2, dtype=torch.complex64)
    compare(linalg.solve_triangular, factor.conj(), sides._neg_view(), upper=True, strides=False, **CLOSE)


@CASES
@pytest.mark.parametrize("upper", [False, True])
def test_cholesky_and_what_follows_from_it(size, dtype, upper):
    x = positive(2, size, size, dtype=dtype)
    factor = compare(linalg.cholesky, x, upper=upper, **CLOSE).cpu()
    compare(torch.cholesky_solve, randn(size, 3, dtype=dtype), factor, upper, **CLOSE)
    compare(torch.cholesky_inverse, factor, upper, **CLOSE)


@CASES
@pytest.mark.parametrize("extra", [(0, 0), (9, 0), (0, 9)])
def test_lu_and_qr(size, dtype, extra):
    x = conditioned(2, size + extra[0], size + extra[1], dtype=dtype)
    compare(linalg.lu_factor, x, **CLOSE)
    compare(linalg.lu, x, **CLOSE)
    compare(complex_qr if dtype.is_complex else linalg.qr, x, mode="complete", **CLOSE)


@CASES
@pytest.mark.parametrize("left", [False, True])
def test_solutions(size, dtype, left):
    x, sides = conditioned(size, size, dtype=dtype), randn(2, size, size, dtype=dtype)
    compare(linalg.solve, x, sides, left=left, **CLOSE)
    compare(linalg.lu_solve, *linalg.lu_factor(x), sides, left=left, adjoint=True, **CLOSE)
    compare(linalg.inv, x, **CLOSE)
    compare(linalg.slogdet, x, **CLOSE)


@pytest.mark.parametrize("function", [linalg.det, lambda x: linalg.solve(x, x[..., 0] * x[..., 1])])
@pytest.mark.parametrize("transposed", [False, True])
def test_gradients_that_reuse_the_factors(function, transposed):
    x = conditioned(2, 5, 5)
    compare(function, x.mT if transposed else x, gradients=True, **CLOSE)


def test_tall_panels_go_in_strips():
    compare(linalg.qr, conditioned(520, 37), **CLOSE)


def test_lu_without_exchanges():
    x = torch.tensor([[1.0, 2.0], [3.0, 4.0]], device=DEVICE)
    assert [part.tolist() for part in linalg.lu(x, pivot=False)] == [[], [[1, 0], [3, 1]], [[1, 2], [0, -2]]]


@pytest.mark.parametrize("step", [0, 31, 32, 63, 64, 69])
def test_the_first_failed_step_is_reported(step):
    x = torch.eye(70).repeat(2, 1, 1)
    x[1, step, step] = x[1, 69, 69] = 0
    for function in (linalg.cholesky_ex, linalg.lu_factor_ex, linalg.inv_ex):
        assert function(x.to(DEVICE)).info.tolist() == [0, step + 1]
    for function in (linalg.cholesky, linalg.inv):
        compare_errors(function, x)


@pytest.mark.parametrize("scale", [1e-25, 1e25])
def test_qr_squares_nothing_out_of_range(scale):
    compare(lambda x: linalg.qr(x).Q, conditioned(6, 4) * scale, **CLOSE)


@pytest.mark.parametrize("pivot", [0, 4, -(2**31)])
def test_bad_pivots_are_refused(pivot):
    pivots = torch.tensor([1, pivot, 3], dtype=torch.int32, device=DEVICE)
    with pytest.raises(IndexError, match="pivot is not between 1 and"):
        torch.lu_unpack(torch.empty(3, 3, device=DEVICE), pivots, unpack_data=False)[0].cpu()


@sweep
@pytest.mark.parametrize("left", [False, True])
@pytest.mark.parametrize("transpose", [False, True])
def test_products_of_reflections(left, transpose):
    packed = torch.geqrf(randn(2, 50, 40, dtype=torch.complex64))
    compare(torch.ormqr, *packed, randn(2, 50, 50, dtype=torch.complex64), left, transpose, **CLOSE)
    compare(linalg.householder_product, *packed, **CLOSE)


@sweep
def test_matrix_exponentials_of_small_and_large_rotations():
    angles = torch.tensor([0.0, 1e-3, 2.0, 40.0])
    turn = torch.tensor([[0.0, -1.0], [1.0, 0.0]])
    expected = angles.cos().view(-1, 1, 1) * torch.eye(2) + angles.sin().view(-1, 1, 1) * turn
    actual = linalg.matrix_exp((angles.view(-1, 1, 1) * turn).to(DEVICE))
    torch.testing.assert_close(actual.cpu(), expected, rtol=0, atol=1e-5)


def test_cross_products_broadcast():
    compare(linalg.cross, randn(4, 3, 1), randn(1, 3, 5), dim=1)


@pytest.mark.parametrize("shape", [(0, 0), (2, 0, 0), (0, 3, 3)])
@pytest.mark.parametrize("function", [linalg.cholesky_ex, linalg.inv_ex, linalg.lu_factor_ex, linalg.qr, linalg.det])
def test_empty_matrices_and_batches(function, shape):
    compare(function, torch.empty(shape))


@pytest.mark.parametrize(
    "call",
    [
        linalg.inv,
        linalg.det,
        linalg.cholesky,
        linalg.matrix_exp,
        lambda x: linalg.inv(x[0]),
        lambda x: linalg.solve(x[:, :3], x.t()),
        lambda x: linalg.solve_triangular(x[:, :3], x, upper=True, left=False),
        lambda x: linalg.qr(x, mode="thin"),
        lambda x: linalg.cross(x, x),
    ],
)
def test_errors(call):
    compare_errors(call, randn(3, 4))


@pytest.mark.parametrize("dtype", [torch.float32, pytest.param(torch.complex64, marks=sweep)])
def test_reflections_of_large_matrices_go_through_products(dtype):
    x = randn(2, 700, 150, dtype=dtype)
    x[1, :, 3] = 0  # a reflection whose scale is zero
    compare(linalg.qr, x, **CLOSE)
    packed, scales = torch.geqrf(x)
    for left, transpose in ((True, True), (False, False), (False, True)):
        other = randn(2, 700, 100, dtype=dtype)
        compare(torch.ormqr, packed, scales, other if left else other.mT, left, transpose, **CLOSE)
