"""The sort family with the settings that a GPU gets, and with values that random samples never hold."""

import numpy as np
import pytest

from clgen.errors import ProblemError
from clgen.ir import dtypes
from clgen.ir.layout import Operand
from clgen.kernels.sort import SortProblem
from tests.kernels.harness import as_gpu, check_as_gpu, run

sweep = pytest.mark.sweep


def sort(dtype, rows, length, wanted=None, descending=False):
    shape = rows, length if wanted is None else wanted
    outputs = Operand.dense(dtype, shape), Operand.dense(dtypes.int64, shape)
    return SortProblem(Operand.dense(dtype, (rows, length)), *outputs, 1, descending)


@pytest.mark.parametrize("dtype", [dtypes.float32, pytest.param(dtypes.int64, marks=sweep)])
@pytest.mark.parametrize(
    ("rows", "length", "wanted"),
    [(300, 1, 1), (70, 5, 5), (2, 2048, 2048), (2, 2049, 2049), (1, 9001, 9001), (2, 50257, 50), (2, 9001, 513)],
)
def test_rows_around_the_size_of_a_tile(device, dtype, rows, length, wanted):
    check_as_gpu(device, sort(dtype, rows, length, wanted, descending=wanted < length))


@sweep
@pytest.mark.parametrize("seed", range(24))
def test_drawn_sizes_and_settings(device, seed):
    generator = np.random.default_rng(seed)
    length = int(2 ** generator.uniform(0, 16))
    wanted = length if seed % 2 else int(length ** generator.uniform())
    check_as_gpu(device, sort([dtypes.int32, dtypes.int64, dtypes.float16][seed % 3], 3, length, wanted), seed)


@pytest.mark.parametrize("dtype", [dtypes.int32, dtypes.uint32, dtypes.float32, dtypes.int64, dtypes.uint64])
@pytest.mark.parametrize("descending", [False, True])
def test_the_limits_of_a_dtype_are_not_taken_for_padding(device, dtype, descending):
    lowest, highest = dtype.limits
    values = np.array([[highest, lowest, 1, highest, lowest]], dtype.numpy)
    _, indices = run(device, sort(dtype, 1, 5, descending=descending), [values])
    assert indices.tolist() == [[0, 3, 2, 1, 4] if descending else [1, 4, 2, 0, 3]]


def test_the_best_few_of_a_vocabulary_take_two_launches(device):
    problem, info = sort(dtypes.float32, 1, 50257, 50), as_gpu(device)
    assert len(problem.plan(problem.default(info), info).launches) == 2


def test_impossible_sorts_are_refused():
    with pytest.raises(ProblemError, match="no order"):
        sort(dtypes.complex64, 2, 3)
    with pytest.raises(ProblemError, match="do not fit"):
        sort(dtypes.float32, 2, 3, wanted=4)
