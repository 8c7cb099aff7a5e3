"""The sort family with the settings that a GPU gets, and with values that random samples never hold."""

from dataclasses import replace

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


@pytest.mark.parametrize(
    ("dtype", "group_size", "items"),
    [
        (dtypes.float32, 1, 3),
        (dtypes.int64, 1, 3),
        (dtypes.int64, 32, 5),
        *(pytest.param(dtype, 256, 7, marks=sweep) for dtype in (dtypes.bool_, dtypes.float16, dtypes.float32)),
        *(pytest.param(dtypes.int32, group_size, 3, marks=sweep) for group_size in (2, 8, 512)),
    ],
    ids=str,
)
def test_radix_sort_whichever_bytes_a_row_shares(device, dtype, group_size, items):
    """Each row skips other passes, so that the rows' entries end on different sides."""
    generator, shape = np.random.default_rng(0), (6, 9001)
    varying = generator.integers(0, 2, (6, 1, dtype.itemsize), np.uint8)
    varying[0], varying[1] = 1, 0
    raw = generator.integers(0, 2 if dtype is dtypes.bool_ else 256, (*shape, dtype.itemsize), np.uint8) * varying
    values = raw.view(dtype.numpy).reshape(shape)
    settings = {"algorithm": "radix", "group_size": group_size, "items_per_thread": items, "chunk": 4096}
    problem = sort(dtype, *shape, wanted=9000)
    if settings not in problem.space(device.info):
        pytest.skip("the device has no such work-groups")
    ordered, indices = run(device, problem, [values], settings=settings)
    np.testing.assert_array_equal(indices, np.argsort(values, kind="stable")[:, :9000])
    assert ordered.tobytes() == np.take_along_axis(values, indices, 1).tobytes()


def test_a_long_row_takes_a_radix_sort_on_a_gpu(device):
    problem = sort(dtypes.float16, 1, 300_001, descending=True)
    assert problem.default(as_gpu(device))["algorithm"] == "radix"
    check_as_gpu(device, problem)


def test_the_best_few_of_a_vocabulary_take_two_launches(device):
    problem, info = sort(dtypes.float32, 1, 50257, 50), as_gpu(device)
    assert len(problem.plan(problem.default(info), info).launches) == 2


@pytest.mark.parametrize("dtype", [dtypes.float16, dtypes.bfloat16, dtypes.int16], ids=str)
@pytest.mark.parametrize("descending", [False, True])
def test_every_bit_pattern_comes_back_from_its_key(device, dtype, descending):
    bits = np.random.default_rng(0).permutation(2**16).astype(np.uint16).reshape(64, -1)
    problem = replace(sort(dtype, *bits.shape), descending=descending)
    ordered, indices = run(device, problem, [bits.view(dtype.numpy)])
    np.testing.assert_array_equal(ordered.view(np.uint16), np.take_along_axis(bits, indices, 1))


@pytest.mark.parametrize("dtype", [dtypes.float64, dtypes.int64, dtypes.float32], ids=str)
def test_wide_values_come_back_from_their_keys(device, dtype):
    if dtype is dtypes.float64 and not device.info.has_float64:
        pytest.skip("the device has no float64")
    values = np.random.default_rng(0).integers(0, 256, (3, 700 * dtype.itemsize), np.uint8).view(dtype.numpy)
    ordered, indices = run(device, sort(dtype, *values.shape), [values])
    assert ordered.tobytes() == np.take_along_axis(values, indices, 1).tobytes()


def test_impossible_sorts_are_refused():
    with pytest.raises(ProblemError, match="no order"):
        sort(dtypes.complex64, 2, 3)
    with pytest.raises(ProblemError, match="do not fit"):
        sort(dtypes.float32, 2, 3, wanted=4)
