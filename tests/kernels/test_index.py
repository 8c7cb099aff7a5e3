"""The edges of the index family."""

from dataclasses import replace

import numpy as np
import pytest

from clgen.errors import ProblemError
from clgen.ir import dtypes
from clgen.ir.device_info import DeviceInfo
from clgen.ir.layout import Operand
from clgen.kernels.builder import parameter_bytes
from clgen.kernels.contract import Sample
from clgen.kernels.index import FAMILY, ClassLossProblem, GatherProblem, ScatterProblem, scatter_plans
from clgen.selection.trial import Trial
from tests.kernels.harness import check, prepare

ALGORITHMS = ["parallel", "serial", "sorted"]


def rows(dtype, size, count, width=1, reduction="sum", **options):
    table, source = Operand.dense(dtype, (size, 1, width)), Operand.dense(dtype, (count, width))
    indices = (Operand.dense(dtypes.int64, (count, 1)),)
    return ScatterProblem("scatter", table, indices, source.shape, source, reduction, **options)


def using(algorithm, fan_in=4, width=1):
    settings = {"algorithm": algorithm, "group_size": 32, "vector_width": width}
    return settings | ({"fan_in": fan_in} if algorithm == "sorted" else {})


def column(values, dtype):
    return np.array(values, dtype.numpy)[:, None]


def scattered(device, problem, table, index, source, settings):
    dtype = problem.table.dtype
    sample = Sample([column(index, dtypes.int64), column(source, dtype)], (), {0: column(table, dtype)[:, None]})
    return Trial(device, problem, sample).run(prepare(device, problem, settings))[0].ravel().tolist()


@pytest.mark.parametrize(
    ("dtype", "reduction"),
    [
        (dtypes.bool_, "sum"),
        (dtypes.int8, "sum"),
        (dtypes.uint16, "prod"),
        (dtypes.bfloat16, "amax"),
        (dtypes.int32, "amin"),
        (dtypes.float32, "sum"),
        (dtypes.complex64, "sum"),
    ],
    ids=str,
)
def test_atomics_under_contention_leave_the_neighbours_alone(device, dtype, reduction):
    problem = rows(dtype, 7, 999, reduction=reduction)
    check(device, replace(problem, table=replace(problem.table, aligned=False)), using("parallel"))


@pytest.mark.parametrize("dtype", [dtypes.float32, dtypes.int32], ids=str)
def test_a_crowded_table_is_summed_in_local_memory(device, dtype):
    crowded = rows(dtype, 5, 20_000, width=3)
    assert crowded.default(DeviceInfo())["algorithm"] == "local"
    assert rows(dtype, 20_000, 20_000).default(DeviceInfo())["algorithm"] == "parallel"
    check(device, crowded, using("local"))


@pytest.mark.parametrize("algorithm", ["parallel", "local"])
def test_a_sum_by_exchange_keeps_zeros_signs_and_nan(device, algorithm):
    table, source = [-0.0, -0.0, 1, 0, 0, -0.0], [-0.0, 0.0, np.nan, np.inf, 0.5]
    result = scattered(device, rows(dtypes.float32, 6, 4000), table, [*range(5)] * 800, source * 800, using(algorithm))
    assert repr(result) == "[-0.0, 0.0, nan, inf, 400.0, -0.0]"


def test_a_64_bit_sum_carries_between_its_halves(device):
    source = [2**32 - 1, -1, 2**40 + 5, -(2**33)] * 500
    result = scattered(device, rows(dtypes.int64, 2, 2000), [1, 0], [0, 1] * 1000, source, using("parallel"))
    assert result == [1 + sum(source[::2]), sum(source[1::2])]


def test_a_sum_of_16_bit_floats_is_rounded_once(device):
    problem = rows(dtypes.bfloat16, 1, 1024)
    assert scattered(device, problem, [0], [0] * 1024, [1] * 1024, None) == [1024]


@pytest.mark.parametrize("settings", [using("serial"), using("sorted", 2), using("sorted", 16)], ids=str)
def test_the_last_store_wins(device, settings, monkeypatch):
    monkeypatch.setattr(scatter_plans, "STEPS_PER_LAUNCH", 300)
    problem, index = rows(dtypes.int32, 8, 1000, reduction="store", deterministic=True), np.arange(1000) % 7
    expected = [994, 995, 996, 997, 998, 999, 993, -1]
    assert scattered(device, problem, [-1] * 8, index, range(1000), settings) == expected


@pytest.mark.parametrize("count", [1, 2, 255, 257, 1025])
@pytest.mark.parametrize("size", [1, 3, 500])
def test_sorted_runs_of_any_length(device, count, size):
    check(device, rows(dtypes.int32, size, count, 8, "mean", include_self=False), using("sorted", width=4))


def test_segments_are_sorted_apart(device):
    table, source = Operand.dense(dtypes.int32, (2, 1, 5)), Operand.dense(dtypes.int32, (301, 5))
    check(device, ScatterProblem("scatter", table, (source,), source.shape, source, "sum"), using("sorted"))


@pytest.mark.parametrize("reduction", ["store", "sum", "prod", "amax"])
def test_no_settings_of_a_deterministic_problem_race(reduction):
    problem = rows(dtypes.float32, 5, 100, reduction=reduction, deterministic=True)
    assert {settings["algorithm"] for settings in problem.space(DeviceInfo())} == {"serial", "sorted"}


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_a_bad_index_is_left_out_and_reported(device, algorithm):
    problem, index = rows(dtypes.float32, 3, 5, skipped=7), column([0, 3, -1, 2**32 + 1, 7], dtypes.int64)
    trial = Trial(device, problem, Sample([index, np.ones((5, 1))], (), {0: np.zeros((3, 1, 1))}))
    with pytest.raises(IndexError, match="scatter: an index is out of range for size 3"):
        trial.run(prepare(device, problem, using(algorithm)))
    table = trial.outputs[0]
    expected = table.image.copy()
    table.elements(expected)[0] = 1
    np.testing.assert_array_equal(table.download(), expected)
    assert scattered(device, problem, [0] * 3, [7, 1, 7, 1, 2], [1] * 5, using(algorithm)) == [0, 2, 1]


def test_gathering_with_a_bad_index_gives_zero(device):
    table, flat = Operand.dense(dtypes.int32, (3, 1)), Operand.dense(dtypes.int32, (4,))
    problem = GatherProblem("take", table, (flat,), flat, wraps=True)
    trial = Trial(device, problem, Sample([np.array([-3, -4, 3, 2]), column([10, 20, 30], dtypes.int32)]))
    with pytest.raises(IndexError, match="take"):
        trial.run(prepare(device, problem))
    assert trial.outputs[0].elements(trial.outputs[0].download()).tolist() == [10, 0, 0, 30]


def test_a_class_loss_in_three_stages(device):
    scores, targets = Operand.dense(dtypes.float32, (2, 300000)), Operand.dense(dtypes.int64, (300000,))
    problem = ClassLossProblem("nll_loss", scores, targets, None, Operand.dense(dtypes.float32, ()))
    settings = {"group_size": 32, "items_per_thread": 1}
    assert len(problem.plan(settings, device.info).launches) == 3
    check(device, problem, settings)


def test_impossible_problems_are_refused():
    with pytest.raises(ProblemError, match="amax is not defined for complex64"):
        rows(dtypes.complex64, 3, 4, reduction="amax")
    with pytest.raises(ProblemError, match="int32 or int64"):
        replace(rows(dtypes.float32, 3, 4), indices=(Operand.dense(dtypes.float32, (4, 1)),))


def test_stores_know_a_bound_on_their_parameters():
    problem, info = FAMILY.examples(dtypes.float16)["cache_update"], DeviceInfo()
    for each in (problem, *problem.variations()):
        (launch,) = each.plan(each.default(info), info).launches
        assert parameter_bytes(launch.arguments) <= each.parameter_bytes
