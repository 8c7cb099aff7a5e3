"""The edges of the pool family."""

import math

import numpy as np
import pytest

from clgen.errors import ProblemError
from clgen.ir import dtypes
from clgen.ir.device_info import DeviceInfo
from clgen.ir.layout import Operand
from clgen.kernels.pool import PoolBackwardProblem, PoolProblem, pooled_size
from clgen.kernels.pool.windows import Windows
from tests.kernels.harness import check, run

NAN, INF = math.nan, math.inf


def problem(kind, operator, shape, counts, *window, dtype=dtypes.float32, order=None, **options):
    pooled = (*shape[: -len(counts)], *counts)
    indices = Operand.dense(dtypes.int64, pooled, order) if operator == "max" else None
    image = Operand.dense(dtype, shape, order)
    return kind(operator, len(counts), image, Operand.dense(dtype, pooled, order), indices, *window, **options)


def specialized(width=1, team=1):
    return {"indexing": "specialized", "group_size": 32, "vector_width": width, "team_size": team}


@pytest.mark.parametrize("team", [1, 4])
def test_the_first_maximum_and_the_last_nan_win(device, team):
    image = np.array([[1, 7, 2, 7, 7, 0], [NAN, 9, 1, NAN, NAN, INF], [-INF] * 6])
    values, indices = run(device, problem(PoolProblem, "max", (3, 6), (1,)), [image], settings=specialized(team=team))
    np.testing.assert_array_equal(values.ravel(), [7, NAN, -INF])
    assert indices.ravel().tolist() == [1, 4, 0]


def test_padding_never_wins_over_the_lowest_integer(device):
    pooling = problem(PoolProblem, "max", (3,), (2,), (3,), (2,), (1,), (1,), dtype=dtypes.int64)
    values, indices = run(device, pooling, [np.full(3, -(2**63))])
    assert (values.tolist(), indices.tolist()) == ([-(2**63)] * 2, [0, 1])


@pytest.mark.parametrize(
    ("options", "expected"),
    [({}, [3, 7, 6]), ({"count_include_pad": False}, [4.5, 7, 12]), ({"divisor": 2}, [4.5, 10.5, 6])],
)
def test_divisors_at_the_edges(device, options, expected):
    assert pooled_size(4, 3, 2, 1, 1, ceil_mode=True) == 3
    pooling = problem(PoolProblem, "average", (4,), (3,), (3,), (2,), (1,), (1,), **options)
    assert run(device, pooling, [np.array([6, 3, 6, 12])])[0].tolist() == expected


def test_an_infinite_gradient_reaches_only_its_own_window(device):
    pooling = problem(PoolBackwardProblem, "average", (8,), (4,), (2,), (2,), (0,), (1,))
    (gradient,) = run(device, pooling, [np.array([2, INF, 4, 6])], settings=specialized(4))
    assert gradient.tolist() == [1, 1, INF, INF, 2, 2, 3, 3]


def test_a_vector_that_straddles_two_adaptive_windows_gets_both_gradients(device):
    pooling = problem(PoolBackwardProblem, "average", (12,), (2,))
    (gradient,) = run(device, pooling, [np.array([6, 12])], settings=specialized(4))
    assert gradient.tolist() == [1] * 6 + [2] * 6


def test_no_more_windows_cover_a_run_than_the_gradient_visits():
    for size in range(1, 20):
        fixed = [
            Windows(size, 9, kernel, stride, 1, gap) for kernel in (2, 3) for stride in (1, 2, 5) for gap in (1, 2)
        ]
        for windows in [*fixed, *(Windows(size, count, None) for count in range(1, 24))]:
            spans = [windows.positions(window) for window in range(windows.count)]
            assert max(map(len, spans)) <= windows.taps
            for length in (1, 2, 4):
                for first in range(size - length + 1):
                    touching = sum(span[0] < first + length and first <= span[-1] for span in spans)
                    assert touching <= windows.covering(length)


@pytest.mark.parametrize(
    "pooling",
    [
        problem(PoolProblem, "average", (3, 50, 7, 7), (1, 1)),
        problem(PoolProblem, "max", (2, 8, 37, 41), (2, 1), order=(0, 2, 3, 1)),
        problem(PoolBackwardProblem, "average", (5, 8, 21, 24), (5, 31), dtype=dtypes.float16),
    ],
    ids=lambda pooling: pooling.describe(),
)
def test_defaults_for_a_gpu(device, pooling):
    check(device, pooling, pooling.default(DeviceInfo(compute_units=132, max_group_size=device.info.max_group_size)))


def test_a_new_image_size_needs_no_new_kernel():
    def source(batch, size):
        pooling = problem(PoolProblem, "max", (batch, 64, size, size), (size // 2,) * 2, (3, 3), (2, 2), (1, 1), (1, 1))
        return pooling.plan(pooling.default(DeviceInfo()), DeviceInfo()).launches[0].source

    assert source(64, 112) == source(3, 90)


def test_impossible_problems_are_refused():
    with pytest.raises(ProblemError, match="must be positive"):
        problem(PoolProblem, "max", (4,), (2,), (2,), (0,), (0,), (1,))
    with pytest.raises(ProblemError, match="cannot pool over"):
        problem(PoolProblem, "max", (3, 0), (2,))
