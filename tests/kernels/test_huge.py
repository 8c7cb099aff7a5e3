"""Every main family on buffers of more than 2^31 elements. Rows at both ends and around that mark are compared."""

import numpy as np
import pytest

from clgen.ir.dtypes import float16, int64, uint8
from clgen.ir.expressions import element
from clgen.ir.layout import Operand
from clgen.kernels.broadcast import BroadcastProblem
from clgen.kernels.conv import Geometry
from clgen.kernels.conv.catalog import dense as convolution
from clgen.kernels.gemm import GemmProblem
from clgen.kernels.norm import NormProblem, SoftmaxProblem
from clgen.kernels.reduce import ReduceProblem
from tests.kernels.harness import prepare

pytestmark = pytest.mark.sweep

ROWS, COLUMNS = 2**19 + 3, 4096
CHECKED = [0, 1, 2**18, 2**19 - 1, 2**19, ROWS - 1]
PERIOD = 1021  # a prime, so that a position that wraps at a power of two finds other values


def dense(*shape, dtype=uint8):
    return Operand.dense(dtype, shape)


def values(*shape):
    return np.random.default_rng(shape).integers(0, 200, shape, np.uint8)


class Call:
    """Runs a problem. An input shorter than its operand repeats, so that the host never holds a huge array."""

    def __init__(self, device, problem, inputs, scalars=()):
        operands = [*problem.inputs, *problem.outputs]
        assert max(operand.span for operand in operands) > 2**31
        sizes = [operand.span * operand.dtype.itemsize for operand in operands]
        if max(sizes) > device.info.max_buffer:
            pytest.skip("the device has no buffer of this size")
        self._device, self._buffers = device, [device.allocate(size) for size in sizes]
        self._outputs = list(zip(problem.outputs, self._buffers[len(inputs) :], strict=True))
        stale = [np.full(min(size, 2**22), 0xA5, np.uint8) for size in sizes[len(inputs) :]]
        for buffer, size, array in zip(self._buffers, sizes, [*inputs, *stale], strict=True):
            pattern = array.ravel().view(np.uint8)
            for start in range(0, size, pattern.size):
                device.write(buffer.address + start, pattern[: size - start])
        prepare(device, problem)([buffer.address for buffer in self._buffers], scalars)

    def row(self, number, length=COLUMNS, output=0):
        operand, buffer = self._outputs[output]
        row = np.empty(length, operand.dtype.numpy)
        self._device.read(buffer.address + number * row.nbytes, row)
        return row


def test_broadcast_of_rows(device):
    matrix, bias, huge = values(PERIOD, COLUMNS), values(ROWS, 1), dense(ROWS, COLUMNS)
    problem = BroadcastProblem((element(0, uint8) + element(1, uint8),), (huge, dense(ROWS, 1)), (huge,))
    call = Call(device, problem, [matrix, bias])
    for row in CHECKED:
        np.testing.assert_array_equal(call.row(row), matrix[row % PERIOD] + bias[row])


def test_broadcast_of_one_axis_with_a_tail(device):
    matrix, huge = values(PERIOD, COLUMNS), dense(ROWS * COLUMNS + 1)
    call = Call(device, BroadcastProblem((~element(0, uint8),), (huge,), (huge,)), [matrix])
    for row in CHECKED:
        np.testing.assert_array_equal(call.row(row), ~matrix[row % PERIOD])
    assert call.row(ROWS * COLUMNS, 1) == ~matrix[ROWS % PERIOD, 0]


@pytest.mark.parametrize("dimension", [0, 1], ids=["outer", "inner"])
def test_sum(device, dimension):
    matrix = values(PERIOD, COLUMNS)
    call = Call(device, ReduceProblem.of("sum", dense(ROWS, COLUMNS), (dimension,)), [matrix])
    if dimension == 0:
        expected = ROWS // PERIOD * matrix.sum(0) + matrix[: ROWS % PERIOD].sum(0)
    else:
        expected = np.resize(matrix.sum(1), ROWS)
    np.testing.assert_array_equal(call.row(0, expected.size), expected)


def test_argmax_beyond_32_bits(device):
    zeros = np.zeros(2**31 + 9, np.uint8)  # its pages are never written, so they take no memory
    zeros[2**31 + 5] = 7
    call = Call(device, ReduceProblem.of("argmax", dense(zeros.size), (0,)), [zeros])
    assert (call.row(0, 1).item(), call.row(0, 1, output=1).item()) == (7, 2**31 + 5)


def test_gemm_with_a_huge_output(device):
    left, right = values(ROWS, 2), values(2, COLUMNS)
    call = Call(device, GemmProblem(dense(ROWS, 2), dense(2, COLUMNS), dense(ROWS, COLUMNS)), [left, right])
    for row in CHECKED:
        np.testing.assert_array_equal(call.row(row), left[row] @ right)


def test_gemm_with_a_huge_factor(device):
    left, right = values(PERIOD, COLUMNS), values(COLUMNS, 2)
    problem = GemmProblem(dense(ROWS, COLUMNS), dense(COLUMNS, 2), dense(ROWS, 2, dtype=int64))
    expected = np.resize(left.astype(np.int64) @ right, 2 * ROWS)
    np.testing.assert_array_equal(Call(device, problem, [left, right]).row(0, 2 * ROWS), expected)


def test_conv_with_a_huge_response(device):
    weight, image = values(64, 2, 2), values(PERIOD, 2, 65)
    problem = convolution("forward", uint8, (ROWS, 2, 65), weight.shape, Geometry((1,), (0,), (1,)))
    call = Call(device, problem, [weight, image])
    for row in CHECKED:
        sample = image[row % PERIOD]
        expected = weight[..., 0] @ sample[:, :-1] + weight[..., 1] @ sample[:, 1:]
        np.testing.assert_array_equal(call.row(row), expected.ravel())


@pytest.mark.parametrize("groups", [1, 2], ids=["tiled", "depthwise"])
def test_the_weight_gradient_of_a_huge_image(device, groups):
    response, image = values(PERIOD, 2, 2), values(PERIOD, 2, COLUMNS // 2)
    geometry = Geometry((COLUMNS // 2 - 3,), (0,), (1,), groups)
    problem = convolution("weight", uint8, (ROWS, 2, COLUMNS // 2), (2, 2 // groups, 3), geometry)
    windows, repeats = np.stack([image[..., :3], image[..., -3:]], 2), np.bincount(np.arange(ROWS) % PERIOD)
    expected = np.einsum("n,nfp,ncpt->fct" if groups == 1 else "n,nfp,nfpt->ft", repeats, response, windows)
    actual = Call(device, problem, [response, image]).row(0, expected.size)
    np.testing.assert_array_equal(actual, expected.ravel() % 256)


@pytest.mark.parametrize("kind", ["layer", "softmax"])
def test_norm_of_overlapping_rows(device, kind):
    line = (values(ROWS + COLUMNS - 1) / 64).astype(np.float16)
    arguments = Operand(float16, (ROWS, COLUMNS), (1, 1)), dense(ROWS, COLUMNS, dtype=float16), (1,)
    problem = NormProblem(*arguments) if kind == "layer" else SoftmaxProblem(*arguments)
    call = Call(device, problem, [line], (0, 0) if kind == "layer" else ())
    for row in CHECKED:
        x = line[row : row + COLUMNS].astype(np.float64)
        expected = (x - x.mean()) / x.std() if kind == "layer" else np.exp(x) / np.exp(x).sum()
        np.testing.assert_allclose(call.row(row), expected, rtol=2**-10, atol=1e-6)
