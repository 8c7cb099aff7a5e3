"""The edges of the reduce family, with values stated here."""

import math
from dataclasses import replace

import numpy as np
import pytest

from clgen.errors import ProblemError
from clgen.ir import dtypes
from clgen.ir.device_info import DeviceInfo
from clgen.ir.dtypes import float32, int64
from clgen.ir.expressions import accumulated, counter, element
from clgen.ir.layout import Operand
from clgen.kernels.reduce import FAMILY, ReduceProblem
from tests.kernels.harness import check, prepare, run

INF, NAN = math.inf, math.nan
BIG_GPU = DeviceInfo(compute_units=132, max_group_size=1024, local_memory=49152)
LIMITS = {
    "bool": (False, True),
    "int8": (-128, 127),
    "int16": (-32768, 32767),
    "int32": (-(2**31), 2**31 - 1),
    "int64": (-(2**63), 2**63 - 1),
    "uint8": (0, 255),
    "uint16": (0, 65535),
    "uint32": (0, 2**32 - 1),
    "uint64": (0, 2**64 - 1),
    **dict.fromkeys(["float16", "bfloat16", "float32", "float64"], (-INF, INF)),
    **dict.fromkeys(["complex64", "complex128"], (complex(-INF, -INF), complex(INF, INF))),
}


def serial(width=1, items=1, groups=0):
    knobs = {"vector_width": width, "items_per_thread": items, "groups_per_unit": groups}
    return {"algorithm": "serial", "indexing": "specialized", "group_size": 4, **knobs}


def cooperative(width=1, items=1, groups=0):
    return serial(width, items, groups) | {"algorithm": "cooperative", "group_size": 32, "neighbours": 8}


def several(operators, results, source, dimensions):
    """All the operators in one pass, with an output of the given dtype for each result."""
    shape = [1 if at in dimensions else size for at, size in enumerate(source.shape)]
    return ReduceProblem(
        operators,
        (element(0, source.dtype),) * len(operators),
        tuple(accumulated(dtype, number) for number, dtype in enumerate(results)),
        (source,),
        tuple(Operand.dense(dtype, shape) for dtype in results),
        dimensions,
    )


def same(actual, expected, dtype):
    wide = dtype.compute.numpy
    np.testing.assert_array_equal(actual.ravel().astype(wide), np.array(expected, wide))


@pytest.mark.parametrize("dtype", dtypes.ALL, ids=str)
def test_init_values_suit_the_dtype(device, dtype):
    if dtype.real is dtypes.float64 and not device.info.has_float64:
        pytest.skip("the device has no float64")
    low, high = LIMITS[dtype.name]
    rows = [[low] * 5, [high] * 5, [high, low, low, high, high], [1] * 5]
    expected = [[low, high, low, 1], [low, high, high, 1], [0, 0, 1, 0], [0, 0, 0, 0]]
    if dtype.is_inexact:
        rows.append([high, low, NAN, 1, NAN])
        expected = [[*values, last] for values, last in zip(expected, [NAN, NAN, 2, 2], strict=True)]
    total = dtype.accumulator
    problem = several(
        ("min", "max", "argmin", "argmax", "sum", "product"),
        (dtype, dtype, dtype, int64, dtype, int64, total, total),
        Operand.dense(dtype, (len(rows), 5)),
        (1,),
    )
    # A team of eight has members without an element, whose states stay at the init values.
    outputs = run(device, problem, [np.array(rows, dtype.numpy)], settings=cooperative())
    least, most, least_again, least_at, most_again, most_at, sums, products = outputs
    for actual, values in [(least, 0), (least_again, 0), (most, 1), (most_again, 1)]:
        same(actual, expected[values], dtype)
    assert [least_at.ravel().tolist(), most_at.ravel().tolist()] == expected[2:]
    assert (sums[3, 0], products[3, 0]) == (5, 1)


@pytest.mark.parametrize("settings", [serial(), cooperative(4, 4, 16)], ids=["serial", "cooperative"])
def test_long_float_sums_are_accurate(device, settings):
    source = Operand(float32, (2, 2**25), (1, 0))
    values = np.broadcast_to(np.array([[1], [0.1]], np.float32), source.shape)
    (sums,) = run(device, ReduceProblem.of("sum", source, (1,)), [values], settings=settings)
    assert sums[0, 0] == 2**25
    assert sums[1, 0] == pytest.approx(2**25 * 0.1, rel=1e-6)


@pytest.mark.parametrize("dtype", [float32, dtypes.complex64], ids=str)
def test_variance_survives_a_mean_far_above_the_deviation(device, dtype):
    noise = np.random.default_rng(0).standard_normal((2, 3, 50001))
    values = (1e4 + noise[0] + (1j * (noise[1] - 1e4) if dtype.kind == "complex" else 0)).astype(dtype.numpy)
    problem = ReduceProblem.of("variance", Operand.dense(dtype, values.shape), (1,), correction=1)
    variance, mean = run(device, problem, [values], settings=cooperative(1, 2, 16))
    np.testing.assert_allclose(variance.ravel(), values.astype(complex).var(axis=1, ddof=1), rtol=1e-6)
    np.testing.assert_allclose(mean.ravel(), values.astype(complex).mean(axis=1), rtol=1e-7)


def test_variance_of_huge_infinite_and_too_few_values(device):
    values = np.array([[3e38, 3e38, 3e38], [1, INF, 2], [1, 2, 6]], np.float32)
    for correction, expected in [(0, [0, NAN, 14 / 3]), (2.5, [0, NAN, 28]), (4, [NAN, NAN, INF])]:
        problem = ReduceProblem.of("variance", Operand.dense(float32, (3, 3)), (1,), correction)
        np.testing.assert_allclose(run(device, problem, [values])[0].ravel(), expected, rtol=1e-6)


@pytest.mark.parametrize("order", [(0, 1, 2), (2, 1, 0)], ids=["inner", "outer"])
def test_the_first_index_wins_whatever_the_memory_order_and_the_stage(device, order):
    values = np.zeros((4, 30, 400), np.float32)
    values[0, 29, 0] = values[0, 3, 399] = 7
    values[1, 20, 1] = values[1, 10, 300] = NAN
    values[1, 0, 0] = INF
    values[2, 29, 399] = 1
    problem = ReduceProblem.of("argmax", Operand.dense(float32, values.shape, order), (1, 2))
    settings = cooperative(4, 2, 32)
    assert len(problem.plan(settings, device.info).launches) == 2
    largest, index = run(device, problem, [values], settings=settings)
    same(largest, [7, NAN, 1, 0], float32)
    assert index.ravel().tolist() == [1599, 4300, 11999, 0]


def test_no_elements_give_the_init_values(device):
    results = (float32,) * 5 + (dtypes.bool_,) * 2
    operators = ("sum", "product", "mean", "variance", "any", "all")
    problem = several(operators, results, Operand.dense(float32, (2, 0)), (1,))
    outputs = run(device, problem, [np.zeros((2, 0), np.float32)])
    same(np.concatenate(outputs), np.repeat([0, 1, NAN, NAN, NAN, 0, 1], 2), float32)
    assert not ReduceProblem.of("max", Operand.dense(float32, (0, 2)), (1,)).plan(serial(), device.info).launches


@pytest.mark.parametrize(("shape", "dimensions"), [((), ()), ((3, 4), ()), ((1, 1), (1,)), ((2,) * 7, (0, 2, 4, 6))])
def test_any_rank_and_any_dimensions(device, shape, dimensions):
    check(device, ReduceProblem.of("sum", Operand.dense(float32, shape), dimensions))


def test_more_than_2_to_the_31_elements(device):
    rows, columns = 2**19 + 1, 4096
    problem = ReduceProblem(
        ("sum", "max"),
        (element(0, dtypes.uint8), counter(0)),
        (accumulated(int64, 0), accumulated(int64, 1)),
        (Operand(dtypes.uint8, (rows, columns), (0, 1)),),
        (Operand.dense(int64, (1, 1)),) * 2,
        (0, 1),
        ((columns, 0),),
    )
    source, total, last_row = device.allocate(columns), device.allocate(8), device.allocate(8)
    device.write(source.address, np.full(columns, 3, np.uint8))
    prepare(device, problem)([source.address, total.address, last_row.address], ())
    results = np.zeros((2, 1), np.int64)
    device.read(total.address, results[0])
    device.read(last_row.address, results[1])
    assert results.ravel().tolist() == [3 * (2**31 + 4096), 2**31]


@pytest.mark.parametrize("workload", range(3), ids=["all", "columns", "channels"])
def test_defaults_fill_a_big_gpu_with_wide_loads(device, workload):
    problem = FAMILY.workloads(float32, BIG_GPU)[workload]
    plan = problem.plan(problem.default(BIG_GPU), BIG_GPU)
    first, _ = plan.launches
    assert "float4" in first.source.text
    assert first.groups[0] >= 8 * BIG_GPU.compute_units
    assert sum(plan.scratch_bytes) < problem.bytes / 100
    check(device, problem.variations()[0], problem.default(BIG_GPU) | {"group_size": 64})


@pytest.mark.parametrize("info", [BIG_GPU, DeviceInfo(type="cpu")], ids=["gpu", "cpu"])
def test_a_new_batch_size_needs_no_new_source(info):
    problems = [ReduceProblem.of("sum", Operand.dense(float32, (batch, 768)), (1,)) for batch in (600, 1001, 50000)]
    assert len({problem.plan(problem.default(info), info).launches[0].source for problem in problems}) == 1


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"operators": ("median",)}, "unknown reduction 'median'"),
        ({"dimensions": (1, 1)}, "not distinct dimensions"),
        ({"dimensions": (2,)}, "not distinct dimensions"),
        ({"dimensions": (0,)}, r"must have shape \(1, 3\)"),
        ({"inputs": (Operand.dense(float32, (2, 0)),)}, "max of no elements"),
        ({"inputs": (Operand.dense(float32, (2, 3)), Operand.dense(float32, (2,)))}, "must match the size"),
        ({"epilogues": (element(0, float32),)}, "varies along the reduced"),
        ({"epilogues": (accumulated(int64),)}, "reads accumulated0 as int64"),
        ({"operators": ("mean",), "prologues": (element(0, float32).cast(int64),)}, "not defined for int64"),
    ],
)
def test_impossible_problems_are_refused(changes, message):
    with pytest.raises(ProblemError, match=message):
        replace(ReduceProblem.of("max", Operand.dense(float32, (2, 3)), (1,)), **changes)
