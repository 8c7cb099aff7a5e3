"""The edges of the norm family, and each way through its launches."""

import math
from dataclasses import replace

import numpy as np
import pytest

from clgen.errors import ProblemError
from clgen.ir.device_info import DeviceInfo
from clgen.ir.dtypes import bfloat16, float16, float32, int32
from clgen.ir.layout import Operand
from clgen.kernels.contract import Sample
from clgen.kernels.norm import NormProblem, SoftmaxProblem
from clgen.kernels.norm.examples import affine_norm, backward_of, batch_norm
from clgen.selection.trial import Trial
from tests.kernels.harness import check, prepare, run

GPU = DeviceInfo(compute_units=132, max_group_size=1024, local_memory=49152)
SHAPE = {"group_size": 32, "items_per_thread": 4, "vector_width": 4}
RESIDENT = {"algorithm": "resident", **SHAPE}
STREAMED = {"algorithm": "streamed", "groups_per_unit": 16, **SHAPE}
CHANNELS_LAST = (0, 2, 1)
INF, NAN = math.inf, math.nan


def dense(*shape, dtype=float32, order=None):
    return Operand.dense(dtype, shape, order)


def softmax(data, dim=1, kind="softmax"):
    return SoftmaxProblem(data, data, (dim,), kind)


def gpu_plan(problem):
    return problem.plan(problem.default(GPU), GPU)


@pytest.mark.parametrize(
    ("problem", "launches"),
    [
        pytest.param(affine_norm(dense(27, 768), (1,), (1,)), 1, id="layer"),
        pytest.param(backward_of(affine_norm(dense(150, 768, dtype=bfloat16), (1,), (1,))), 3, id="layer backward"),
        pytest.param(softmax(dense(101, 197)), 1, id="softmax"),
        pytest.param(softmax(dense(6001, 3)), 1, id="rows of three"),
        pytest.param(softmax(dense(3, 50257), kind="log_softmax"), 2, id="vocabulary"),
        pytest.param(batch_norm(dense(64, 6, 49)), 1, id="batch 7x7"),
        pytest.param(batch_norm(dense(7, 3, 3136)), 1, id="few rows that the largest group holds"),
        pytest.param(batch_norm(dense(11, 3, 3136)), 2, id="batch 56x56"),
        pytest.param(batch_norm(dense(9, 72, 196, dtype=float16, order=CHANNELS_LAST)), 3, id="channels last"),
        pytest.param(backward_of(batch_norm(dense(11, 3, 3136))), 2, id="batch backward"),
    ],
)
def test_a_gpu_default_is_right_and_takes_few_launches(device, problem, launches):
    plan = gpu_plan(problem)
    assert len(plan.launches) == launches
    if max(launch.group_size for launch in plan.launches) > device.info.max_group_size:
        pytest.skip("the device has smaller groups")
    assert Trial(device, problem).check(device.prepare(plan)) is None


def test_a_new_batch_size_or_row_length_needs_no_new_source():
    for problems in (
        [batch_norm(dense(samples, 64, 3136)) for samples in (31, 64)],
        [softmax(dense(rows, length)) for rows, length in ((4000, 197), (9000, 77))],
    ):
        first, second = ([launch.source for launch in gpu_plan(problem).launches] for problem in problems)
        assert first == second


@pytest.mark.parametrize(("length", "settings"), [(500, RESIDENT), (40000, STREAMED), (40000, None)])
def test_a_large_mean_does_not_swamp_a_small_deviation(device, length, settings):
    data = (1e4 + np.random.default_rng(0).standard_normal((2, length))).astype(np.float32)
    data[1, 0] = 0  # an outlier in front defeats shifting by the first element
    exact = data.astype(np.float64)
    mean, deviation = exact.mean(1, keepdims=True), exact.std(1, keepdims=True)
    problem = NormProblem(dense(2, length), dense(2, length), (1,), mean=dense(2, 1), inverse_deviation=dense(2, 1))
    output, saved_mean, saved_inverse = run(device, problem, [data], (0, 0), settings)
    np.testing.assert_allclose(output, (exact - mean) / deviation, rtol=1e-5, atol=1e-5)
    np.testing.assert_allclose(saved_mean, mean, rtol=2**-23)
    np.testing.assert_allclose(saved_inverse, 1 / deviation, rtol=1e-5)


def test_gradients_survive_a_large_mean(device):
    generator = np.random.default_rng(1)
    data = (1e4 + generator.standard_normal((4, 3, 2000))).astype(np.float32)
    statistics = [data.mean((0, 2), np.float64, keepdims=True), 1 / data.std((0, 2), np.float64, keepdims=True)]
    sample = Sample([data, generator.standard_normal(data.shape), np.ones((1, 3, 1)), *statistics], (0,))
    check(device, backward_of(batch_norm(dense(*data.shape))), sample=sample)


def test_running_statistics_take_the_unbiased_variance(device):
    row = dense(1, 1)
    problem = NormProblem(dense(1, 4), dense(1, 4), (1,), running_mean=row, running_variance=row)
    sample = Sample([np.array([[1, 1, 7, 7]])], (7, 0.25), {1: np.array([[8]]), 2: np.array([[4]])})
    output, mean, variance = Trial(device, problem, sample).run(prepare(device, problem))
    np.testing.assert_allclose(output, [[-0.75, -0.75, 0.75, 0.75]], rtol=1e-6)
    np.testing.assert_allclose([mean.item(), variance.item()], [7, 6], rtol=1e-6)


@pytest.mark.parametrize(
    ("kind", "length", "settings"),
    [("softmax", 8, RESIDENT), ("safe_softmax", 8, None), ("softmax", 4000, STREAMED), ("log_softmax", 4000, None)],
)
def test_softmax_of_infinities_and_nan(device, kind, length, settings):
    data = np.full((5, length), -INF)
    data[0, -2:] = 1e30
    data[2, -1], data[3, 0], data[3, -1], data[4, 1] = NAN, NAN, 1, INF
    expected = np.full((5, length), NAN)
    expected[0] = [0] * (length - 2) + [0.5, 0.5]
    if kind == "safe_softmax":
        expected[1] = 0
    if kind == "log_softmax":
        expected[0] = [-INF] * (length - 2) + [math.log(0.5)] * 2
    (output,) = run(device, softmax(dense(5, length), kind=kind), [data], settings=settings)
    np.testing.assert_allclose(output, expected, rtol=1e-6)


def test_parameter_gradients_of_no_rows_are_zero(device):
    problem = backward_of(affine_norm(dense(0, 3), (1,), (1,)))
    _, weight, bias = run(device, problem, [np.ones(operand.shape) for operand in problem.inputs], (0,))
    assert weight.tolist() == bias.tolist() == [[0, 0, 0]]


def test_nothing_is_launched_for_no_elements():
    assert not gpu_plan(softmax(dense(0, 3))).launches
    assert not gpu_plan(softmax(dense(3, 0))).launches


def test_a_single_number_and_an_expanded_input(device):
    assert run(device, SoftmaxProblem(dense(), dense(), ()), [np.array(3.0)])[0] == 1
    expanded = SoftmaxProblem(Operand(float32, (2, 4), (1, 0)), dense(2, 4), (1,))
    assert run(device, expanded, [np.array([[1.0], [2.0]])])[0].tolist() == [[0.25] * 4] * 2


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"dims": (2,)}, "distinct dimensions"),
        ({"weight": dense(1, 5)}, "does not broadcast"),
        ({"weight": dense(4)}, "must have 2 dimensions"),
        ({"mean": dense(1, 4)}, r"mean has shape \(1, 4\), not \(3, 1\)"),
        ({"input": dense(3, 4, dtype=int32)}, "floating point, not int32"),
        ({"training": False}, "both running statistics"),
    ],
)
def test_impossible_problems_are_refused(changes, message):
    with pytest.raises(ProblemError, match=message):
        replace(NormProblem(dense(3, 4), dense(3, 4), (1,)), **changes)
