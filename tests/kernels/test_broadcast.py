"""The edges of the broadcast family, against plain numpy."""

from dataclasses import replace

import numpy as np
import pytest

from clgen.errors import DeviceLimitError, ProblemError
from clgen.ir import dtypes
from clgen.ir.device_info import DeviceInfo
from clgen.ir.dtypes import float16, float32, int8, int32, int64
from clgen.ir.expressions import counter, element, scalar, where
from clgen.ir.layout import Axis, Operand
from clgen.kernels import blocking
from clgen.kernels.broadcast import BroadcastProblem
from tests.kernels.harness import check, prepare, run

X, Y = element(0, float32), element(1, float32)
VECTORS = {"indexing": "specialized", "group_size": 32, "items_per_thread": 2, "vector_width": 4}


def dense(*shape, dtype=float32, order=None):
    return Operand.dense(dtype, shape, order)


def subtraction(left, right, output):
    return BroadcastProblem((X - Y,), (left, right), (output,))


def test_many_inputs_and_outputs(device):
    shapes = [(3, 5), (5,), (3, 1), ()] * 6
    arrays = [np.random.default_rng(seed).integers(-99, 99, shape) for seed, shape in enumerate(shapes)]
    totals = tuple(sum((at + 1) * element(at, int32) for at in range(first, 24)) for first in range(0, 24, 4))
    outputs = (dense(3, 5, dtype=int32), dense(3, 5, dtype=int64, order=(1, 0))) * 3
    problem = BroadcastProblem(totals, tuple(dense(*shape, dtype=int32) for shape in shapes), outputs)
    for first, actual in zip(range(0, 24, 4), run(device, problem, arrays), strict=True):
        np.testing.assert_array_equal(actual, sum((at + 1) * arrays[at] for at in range(first, 24)))


def test_mixed_dtypes_in_vectors(device):
    half, small, mask = np.arange(11) / 4, np.arange(11) - 5, np.arange(11) % 3 == 0
    value = where(element(2, dtypes.bool_), element(0, float16), element(1, int8).cast(float32) * scalar(0, float32))
    targets = (dtypes.bfloat16, int64, dtypes.bool_, dtypes.complex64)
    inputs = tuple(dense(11, dtype=dtype) for dtype in (float16, int8, dtypes.bool_))
    problem = BroadcastProblem((value,) * 4, inputs, tuple(dense(11, dtype=dtype) for dtype in targets))
    for dtype, actual in zip(targets, run(device, problem, [half, small, mask], (1.5,), VECTORS), strict=True):
        assert actual.tolist() == np.where(mask, half, small * 1.5).astype(dtype.numpy).tolist()


@pytest.mark.parametrize("aligned", [True, False], ids=["aligned", "offset"])
def test_every_tail_of_a_vector_and_of_a_group(device, aligned):
    for size in [*range(1, 10), *range(253, 262), 1023]:
        flat = replace(dense(size), aligned=aligned)
        check(device, subtraction(flat, dense(size), flat), VECTORS)


@pytest.mark.parametrize(("length", "pitch"), [(8, 12), (8, 9), (6, 8), (7, 8)])
def test_vectors_stay_inside_rows_with_gaps(device, length, pitch):
    rows = Operand(float32, (37, length), (pitch, 1))
    check(device, subtraction(rows, dense(37, 1), rows), VECTORS)


def test_no_dimensions(device):
    (result,) = run(device, subtraction(dense(), dense(), dense()), [np.array(5), np.array(1.5)])
    assert (result.shape, result.item()) == ((), 3.5)


@pytest.mark.parametrize("shape", [(0,), (3, 0, 2)])
def test_no_elements(device, shape):
    problem = subtraction(dense(*shape), dense(1), dense(*shape))
    assert not problem.plan(VECTORS, device.info).launches
    check(device, problem)


@pytest.mark.parametrize("settings", [None, VECTORS], ids=["default", "vectors"])
def test_eleven_dimensions_that_do_not_merge(device, settings):
    shape = (2, 3, *[2] * 8, 4)
    left, right = np.arange(6144).reshape(shape), np.arange(96).reshape(1, 3, *[1, 2] * 3, 1, 1, 4)
    problem = subtraction(dense(*shape, order=range(10, -1, -1)), dense(*right.shape), dense(*shape))
    np.testing.assert_array_equal(run(device, problem, [left, right], settings=settings)[0], left - right)


@pytest.mark.parametrize("block_bytes", [32, 256])
@pytest.mark.parametrize(
    ("shape", "order"),
    [((3, 20, 96), (0, 2, 1)), ((7, 3, 60), (2, 1, 0)), ((5, 131), (1, 0)), ((64, 3), (1, 0))],
    ids=["whole", "odd_blocks", "prime", "short"],
)
def test_transposing_in_blocks(device, shape, order, block_bytes):
    left = np.arange(np.prod(shape)).reshape(shape)
    problem = subtraction(dense(*shape, order=order), dense(*shape), dense(*shape))
    settings = VECTORS | {"block_bytes": block_bytes}
    assert settings in problem.space(device.info)
    np.testing.assert_array_equal(run(device, problem, [left, left % 7], settings=settings)[0], left - left % 7)


def test_a_block_is_followed_by_its_neighbour_in_the_transposed_view():
    batch, rows, columns = Axis(2, {"x": 960, "y": 960}), Axis(20, {"x": 1, "y": 48}), Axis(48, {"x": 20, "y": 1})
    assert blocking.crossing_axis([rows, batch, columns], "yx") == 0
    assert blocking.in_blocks([rows, batch, columns], 0, 5) == [
        batch,
        Axis(8, {"x": 120, "y": 6}),
        rows,
        Axis(6, {"x": 20, "y": 1}),
    ]


@pytest.mark.parametrize(
    "left",
    [dense(4, 64, 64), Operand(float32, (4, 64, 64), (8192, 128, 2)), dense(64, 64, order=(1, 0))],
    ids=["dense", "every_other", "broadcast"],
)
def test_only_a_transposition_has_blocks(left):
    problem = subtraction(left, dense(4, 64, 64), dense(4, 64, 64))
    assert not problem.allows(VECTORS | {"block_bytes": 64}, DeviceInfo())
    assert problem.borrowed(VECTORS, DeviceInfo())


def test_a_transposition_on_a_gpu_borrows_only_blocks():
    problem = subtraction(dense(512, 768, order=(1, 0)), dense(768), dense(512, 768))
    assert problem.borrowed(VECTORS | {"block_bytes": 64}, DeviceInfo())
    assert not problem.borrowed(VECTORS, DeviceInfo())
    assert problem.borrowed(VECTORS, DeviceInfo(type="cpu"))
    assert "block_bytes" in problem.default(DeviceInfo())
    assert "block_bytes" not in problem.default(DeviceInfo(type="cpu"))


def test_counters_follow_coordinates_not_memory(device):
    output = dense(2, 3, dtype=int64, order=(1, 0))
    problem = BroadcastProblem((counter(0), counter(1)), (), (output, output), ((3, 1), (2**40, -1)))
    positions, far = run(device, problem, [])
    assert positions.tolist() == [[0, 1, 2], [3, 4, 5]]
    assert far.tolist() == [[0, -1, -2], [2**40, 2**40 - 1, 2**40 - 2]]


def test_in_place_with_a_tail(device):
    values, buffer = np.arange(2 * 260, dtype=np.float32), device.allocate(2 * 260 * 4)
    expected = np.concatenate([np.full(259, -260), values[259:]])
    device.write(buffer.address, values)
    executable = prepare(device, subtraction(dense(259), dense(259), dense(259)), VECTORS)
    executable([buffer.address, buffer.address + 260 * 4, buffer.address], ())
    device.read(buffer.address, values)
    np.testing.assert_array_equal(values, expected)


@pytest.mark.parametrize("info", [DeviceInfo(), DeviceInfo(type="cpu")], ids=["gpu", "cpu"])
def test_a_new_batch_size_needs_no_new_source(info):
    problems = [subtraction(dense(batch, 768), dense(768), dense(batch, 768)) for batch in (64, 1001, 50000)]
    assert len({problem.plan(problem.default(info), info).launches[0].source for problem in problems}) == 1


def test_more_operands_than_a_kernel_has_room_for():
    problem = BroadcastProblem((sum(element(at, float32) for at in range(300)),), (dense(2),) * 300, (dense(2),))
    with pytest.raises(DeviceLimitError, match="too many operands"):
        problem.plan(problem.default(DeviceInfo()), DeviceInfo())


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"expressions": (X, Y)}, "one expression for each"),
        ({"expressions": (X, Y), "outputs": (dense(3), dense(4))}, "differ in shape"),
        ({"inputs": (dense(3), dense(2))}, "does not broadcast"),
        ({"inputs": (dense(3),)}, "reads element1"),
        ({"inputs": (dense(3, dtype=int8), dense(3))}, "reads element0 as float32"),
        ({"counters": ((1, 1),)}, "a weight for each"),
    ],
)
def test_impossible_problems_are_refused(changes, message):
    with pytest.raises(ProblemError, match=message):
        replace(subtraction(dense(3), dense(3), dense(3)), **changes)
