"""The edges of the gemm family, and the kernels that a GPU gets."""

import random
from dataclasses import replace

import numpy as np
import pytest

from clgen.errors import ProblemError
from clgen.ir import dtypes
from clgen.ir.dtypes import float16, float32, int8, int64
from clgen.ir.expressions import accumulated, apply, element, scalar
from clgen.ir.layout import Operand
from clgen.kernels.gemm import FAMILY, GemmProblem
from clgen.kernels.space import Space
from clgen.selection.trial import Trial
from tests.kernels.harness import as_gpu, check, check_as_gpu, run


def dense(*shape, dtype=float32, order=None):
    return Operand.dense(dtype, shape, order)


def product(rows, columns, depth, dtype=float32, forms="NN"):
    left, right = ((1, 0) if form == "T" else None for form in forms)
    return GemmProblem(
        dense(rows, depth, dtype=dtype, order=left),
        dense(depth, columns, dtype=dtype, order=right),
        dense(rows, columns, dtype=dtype),
    )


def biased(problem):
    epilogue = apply("maximum", scalar(0, float32) * accumulated(float32) + element(0, float32), 0)
    return replace(problem, extras=(dense(problem.output.shape[-1]),), epilogue=epilogue)


def test_a_stated_product_with_bias_and_epilogue(device):
    inputs = [np.array([[1, 2, 3], [-4, 5, -6]]), np.array([[1, 0], [2, 1], [0, 3]]), np.array([10, 20])]
    assert run(device, biased(product(2, 2, 3)), inputs, (2,))[0].tolist() == [[20, 42], [22, 0]]


def test_no_depth_leaves_the_epilogue_of_zero(device):
    inputs = [np.ones((2, 0)), np.ones((0, 3)), np.array([1, -2, 3])]
    assert run(device, biased(product(2, 3, 0)), inputs, (2,))[0].tolist() == [[1, 0, 3]] * 2


@pytest.mark.parametrize(
    "problem", [product(0, 3, 2), product(3, 0, 2), GemmProblem(dense(0, 2, 3), dense(3, 4), dense(0, 2, 4))]
)
def test_nothing_is_launched_for_no_results(device, problem):
    for info in (device.info, as_gpu(device)):
        assert not problem.plan(problem.default(info), info).launches


def test_batches_broadcast_on_both_sides(device):
    left, right = np.arange(30).reshape(2, 1, 3, 5), np.arange(105).reshape(3, 5, 7) - 50
    problem = GemmProblem(dense(*left.shape), dense(*right.shape), dense(2, 3, 3, 7, order=(1, 0, 3, 2)))
    np.testing.assert_array_equal(run(device, problem, [left, right])[0], left @ right)


def test_infinity_and_nan_reach_only_their_own_results(device):
    left, right = np.ones((3, 5)), np.ones((5, 3))
    left[2, 4], right[4, 2] = np.inf, np.nan
    expected = [[5, 5, np.nan], [5, 5, np.nan], [np.inf, np.inf, np.nan]]
    np.testing.assert_array_equal(run(device, product(3, 3, 5), [left, right])[0], expected)


@pytest.mark.sweep
@pytest.mark.parametrize(
    ("dtype", "output", "value", "expected"), [(float16, float16, 1, 5000), (int8, int64, -128, 5000 * 128 * 128)]
)
def test_sums_are_kept_wider_than_the_factors(device, dtype, output, value, expected):
    problem = replace(product(1, 1, 5000, dtype), output=dense(1, 1, dtype=output))
    assert run(device, problem, [np.full((1, 5000), value), np.full((5000, 1), value)])[0].item() == expected


@pytest.mark.parametrize(
    ("dtype", "value", "depth"),
    [
        (dtypes.int8, -128, 2**17 - 1),
        (dtypes.int8, -128, 2**17),
        (dtypes.uint8, 255, 33025),
        (dtypes.uint8, 255, 33026),
    ],
)
def test_sums_of_bytes_are_exact_on_both_sides_of_32_bits(device, dtype, value, depth):
    left, right = Operand.dense(dtype, (1, depth)), Operand.dense(dtype, (depth, 2), (1, 0))
    problem = GemmProblem(left, right, Operand.dense(dtypes.int64, (1, 2)))
    (result,) = run(device, problem, [np.full(left.shape, value), np.full(right.shape, value)])
    assert result.tolist() == [[depth * value**2] * 2]


def test_a_split_depth_is_right_and_repeats_bit_for_bit(device):
    problem, info = biased(product(9, 13, 20011)), as_gpu(device)
    plan = problem.plan(problem.default(info), info)
    assert len(plan.launches) == 2
    trial, executable = Trial(device, problem), device.prepare(plan)
    assert trial.check(executable) is None
    assert len({trial.run(executable)[0].tobytes() for _ in range(5)}) == 1


@pytest.mark.parametrize(
    "forms", ["NT", *(pytest.param(forms, marks=pytest.mark.sweep) for forms in ("NN", "TN", "TT"))]
)
def test_a_gpus_largest_tiles(device, forms):
    check_as_gpu(device, product(252, 380, 100, forms=forms), compute_units=1)


@pytest.mark.parametrize(
    ("operator", "seed"),
    [
        pytest.param(operator, seed, marks=() if (operator, seed) == ("strided", None) else pytest.mark.sweep)
        for operator in FAMILY.examples(float32)
        for seed in (None, 0, 1, 2)
    ],
)
def test_a_gpus_default_and_drawn_settings(device, operator, seed):
    check_as_gpu(device, FAMILY.examples(float32)[operator], seed if seed is None else (operator, seed))


@pytest.mark.sweep
@pytest.mark.parametrize("dtype", dtypes.ALL, ids=str)
def test_a_gpus_default_for_every_dtype(device, dtype):
    if dtype.real is dtypes.float64 and not device.info.has_float64:
        pytest.skip("the device has no float64")
    check_as_gpu(device, product(124, 252, 44, dtype), compute_units=1)


@pytest.mark.sweep
@pytest.mark.parametrize("sizes", [(1, 1, 1), (1, 301, 67), (301, 1, 67), (67, 301, 1), (5, 7, 0)], ids=str)
def test_vectors_and_outer_products(device, sizes):
    check(device, product(*sizes))
    check_as_gpu(device, product(*sizes))


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"right": dense(5, 3)}, "do not multiply"),
        ({"left": dense(4)}, "do not multiply"),
        ({"output": dense(3, 2)}, "do not multiply"),
        ({"left": dense(7, 2, 4)}, "does not broadcast"),
        ({"extras": (dense(2),)}, "does not broadcast"),
        ({"epilogue": accumulated(int64)}, "reads accumulated0 as int64"),
    ],
)
def test_impossible_problems_are_refused(changes, message):
    with pytest.raises(ProblemError, match=message):
        replace(product(2, 3, 4), **changes)


def few_vectors():
    shapes = [(1, 300, 520, "NN"), (3, 67, 264, "NT"), (132, 1, 4100, "TN"), (259, 8, 131, "NN"), (1, 1, 70000, "NN")]
    for row, dtype in enumerate((float32, dtypes.bfloat16, int64, dtypes.complex64)):
        for column, (*sizes, forms) in enumerate(shapes):
            problem, marks = (
                product(*sizes, dtype, forms),
                () if (row, column) in ((0, 0), (1, 1)) else pytest.mark.sweep,
            )
            yield pytest.param(biased(problem) if dtype is float32 else problem, marks=marks)


@pytest.mark.parametrize(
    "problem", list(few_vectors()), ids=lambda problem: f"{problem.main_dtype}-{problem.describe()}"
)
def test_a_matrix_times_a_few_vectors(device, problem):
    assert problem.default(as_gpu(device))["algorithm"] == "matrix_vector"
    check_as_gpu(device, problem)
    grid = problem.space(device.info).grids[-1]
    settings = Space(grid).draw(random.Random(repr(problem)))
    for relative in (problem, problem.variations()[0]):
        check(device, relative, settings)
