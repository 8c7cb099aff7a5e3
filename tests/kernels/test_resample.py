"""The resample and ragged families, with the kernels that a GPU gets and with values worked out by hand."""

import numpy as np
import pytest

from clgen.errors import ProblemError
from clgen.ir import dtypes
from clgen.ir.layout import Operand
from clgen.kernels import family
from clgen.kernels.ragged import BagProblem
from clgen.kernels.resample import InterpolationProblem, PaddingProblem
from tests.kernels.harness import check_as_gpu, run


def line(size):
    return Operand.dense(dtypes.float32, (1, size))


@pytest.mark.sweep
@pytest.mark.parametrize("name", ["resample", "ragged"])
def test_a_gpus_kernels_match_numpy(device, name):
    for seed, problem in enumerate(family(name).examples(dtypes.float32).values()):
        check_as_gpu(device, problem)
        check_as_gpu(device, problem.variations()[0], seed)


def test_doubling_a_line(device):
    (result,) = run(device, InterpolationProblem(line(2), line(4), "linear", (0.0,)), [np.array([[0, 4]])])
    assert result.tolist() == [[0, 1, 3, 4]]


def test_reflection_counts_each_copy_in_its_gradient(device):
    (result,) = run(device, PaddingProblem(line(6), line(3), "reflect", (2,), backward=True), [np.ones((1, 6))])
    assert result.tolist() == [[1, 3, 2]]


def test_indices_after_the_last_offset_are_in_no_bag(device):
    problem = BagProblem(Operand.dense(dtypes.float32, (4, 1)), dtypes.int64, 4, 3, "mean", has_last_offset=True)
    outputs = run(device, problem, [np.array([[1], [2], [4], [8]]), np.array([0, 2, 1, 3]), np.array([0, 2, 3])])
    assert [output.tolist() for output in outputs] == [[[2.5], [2]], [0, 0, 1, -1], [2, 1, 0]]


def test_impossible_problems_are_refused():
    with pytest.raises(ProblemError, match="cannot reflect 3 pixels"):
        PaddingProblem(line(3), line(6), "reflect", (3,))
    with pytest.raises(ProblemError, match="sum with weights"):
        BagProblem(line(3), dtypes.int64, 1, 1, "max", weighted=True)
