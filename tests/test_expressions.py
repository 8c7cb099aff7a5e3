"""Element expressions: their graphs, their meaning in numpy, and their C on the device."""

import math
import pickle

import numpy as np
import pytest

from clgen.errors import ProblemError
from clgen.ir import dtypes
from clgen.ir.dtypes import float16, float32, int8, int32
from clgen.ir.expressions import apply, arithmetic, constant, element, elementary, evaluate, generate, walk, where
from clgen.ir.layout import Operand
from clgen.kernels.broadcast import BroadcastProblem
from tests.kernels.harness import run

INF, NAN = math.inf, math.nan
X, Y, WHOLE = element(0, float32), element(1, float32), element(0, int32)
STATED = [
    ("add", "int8", (127, 1), -128),
    ("add", "bool", (True, True), True),
    ("multiply", "uint16", (65535, 65535), 1),
    ("multiply", "complex64", (1 + 2j, 3 - 1j), 5 + 5j),
    ("subtract", "uint64", (0, 1), 2**64 - 1),
    ("absolute", "int32", (-(2**31),), -(2**31)),
    ("absolute", "complex64", (3 - 4j,), 5),
    ("floor_divide", "int32", (-7, 2), -4),
    ("floor_divide", "int64", (-(2**63), -1), -(2**63)),
    ("floor_divide", "float32", (1, 0.1), 9),
    ("truncating_divide", "int32", (-7, 2), -3),
    ("remainder", "int32", (-7, 3), 2),
    ("remainder", "float32", (7.5, -2), -0.5),
    ("fmod", "int32", (-7, 3), -1),
    ("power", "int64", (3, 39), 4052555153018976267),
    ("power", "int32", (-1, -3), -1),
    ("shift_left", "int32", (1, 32), 0),
    ("shift_right", "int8", (-128, 9), -1),
    ("minimum", "float32", (NAN, 1), NAN),
    ("maximum", "float32", (1, NAN), NAN),
    ("round", "float32", (2.5,), 2),
    ("less", "uint32", (1, 2**31), True),
]


def on_device(device, expressions, arrays):
    inputs = tuple(Operand.dense(dtypes.by_name(array.dtype.name), array.shape) for array in arrays)
    shape = np.broadcast_shapes(*(array.shape for array in arrays))
    outputs = tuple(Operand.dense(expression.dtype, shape) for expression in expressions)
    return run(device, BroadcastProblem(tuple(expressions), inputs, outputs), arrays)


def in_numpy(expressions, arrays):
    return evaluate(expressions, {f"element{index}": array for index, array in enumerate(arrays)})


def test_stated_values_in_numpy_and_on_the_device(device):
    expressions, arrays = [], []
    for name, dtype, operands, _ in STATED:
        expressions.append(
            apply(name, *(element(len(arrays) + at, dtypes.by_name(dtype)) for at in range(len(operands))))
        )
        arrays += [np.array([value], dtype) for value in operands]
    for results in (in_numpy(expressions, arrays), on_device(device, expressions, arrays)):
        for result, row in zip(results, STATED, strict=True):
            np.testing.assert_equal(result.item(), row[-1], str(row))


def awkward_values(dtype):
    if dtype.kind == "complex":
        return np.array([0.5 + 0.25j, -1.5 + 2j, -0.25 - 3j, 2 - 0.5j], dtype.numpy)
    if dtype.kind == "float":
        return np.array([-INF, -7.5, -2, -1, -0.5, -0.0, 0, 2**-10, 0.75, 1, 2.5, 3, 20, INF, NAN], dtype.numpy)
    edges = np.array(dtype.limits, dtype.numpy)
    return np.concatenate([edges, np.array([-7, -2, -1, 0, 1, 2, 3, 8, 31, 64]).astype(dtype.numpy)])


@pytest.mark.parametrize(
    "dtype",
    [
        pytest.param(dtype, marks=() if dtype.name in ("int8", "float32") else pytest.mark.sweep)
        for dtype in dtypes.ALL
        if dtype.compute is dtype
    ],
    ids=str,
)
def test_every_operator_matches_numpy_on_all_pairs_of_awkward_values(device, dtype):
    if dtype.real is dtypes.float64 and not device.info.has_float64:
        pytest.skip("the device has no float64")
    rows = [
        row
        for row in (*arithmetic.ROWS, *elementary.ROWS)
        # Steps between 16-bit floats are defined only on values that those hold.
        if row.code_for(dtype) and not row.name.startswith("nextafter_")
    ]
    expressions = [apply(row.name, *(element(index, dtype) for index in range(row.arity))) for row in rows]
    arrays = [awkward_values(dtype)[:, None], awkward_values(dtype)[None]]
    results = zip(rows, on_device(device, expressions, arrays), in_numpy(expressions, arrays), strict=True)
    for row, actual, expected in results:
        expected = np.broadcast_to(expected, actual.shape)
        if row.name == "nextafter":  # `evaluate` steps in double precision, which float32 rounds away
            np.testing.assert_array_equal(actual, np.nextafter(*arrays))
        elif actual.dtype.kind in "fc":  # OpenCL allows pow and erf 16 units in the last place, and no subnormals
            limits = np.finfo(actual.dtype)
            np.testing.assert_allclose(actual, expected, 16 * limits.eps, limits.tiny, err_msg=row.name)
        else:
            np.testing.assert_array_equal(actual, expected, row.name)


def test_casts_round_and_wrap_and_numbers_may_stand_on_the_left(device):
    expressions = [X.cast(float16), X.cast(dtypes.bfloat16), X.cast(int8), 1 - X, where(X > 300, X, -1)]
    arrays = [np.array([2051, 257.5], np.float32)]
    expected = [[2052, 257.5], [2048, 258], [3, 1], [-2050, -256.5], [2051, -1]]
    assert [result.tolist() for result in in_numpy(expressions, arrays)] == expected
    assert [result.tolist() for result in on_device(device, expressions, arrays)] == expected


def test_equal_expressions_are_one_object_and_are_computed_once():
    assert X * Y + 1 is X * Y + 1 is pickle.loads(pickle.dumps(X * Y + 1))
    assert constant(0.0, float32) is not constant(-0.0, float32)
    assert constant(NAN, float32) is constant(NAN, float32)
    assert generate([X * Y + X * Y, X * Y], {"element0": "x", "element1": "y"}).statements.count("*") == 1


def test_a_long_chain_needs_no_recursion():
    total = WHOLE
    for _ in range(3000):
        total = total + 1
    assert len(walk([total])) == 3002
    assert in_numpy([total], [np.array(5)]) == [3005]


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: X + WHOLE, "must have one dtype"),
        (lambda: WHOLE + 0.5, "0.5 does not fit int32"),
        (lambda: element(0, int8) + 128, "128 does not fit int8"),
        (lambda: X & Y, "bitwise_and is not defined for float32"),
        (lambda: apply("gamma ray", X), "unknown element operator 'gamma ray'"),
        (lambda: apply("exp", X, Y), "takes 1 operands, not 2"),
        (lambda: where(X, X, Y), "must be bool, not float32"),
    ],
)
def test_ill_typed_expressions_are_refused(make, message):
    with pytest.raises(ProblemError, match=message):
        make()


def test_an_expression_is_no_python_condition():
    with pytest.raises(TypeError, match="use where"):
        max(X, Y)
