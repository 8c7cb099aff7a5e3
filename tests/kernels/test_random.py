"""Philox's published values, what a random value may depend on, and the ends of each distribution."""

import math
from dataclasses import dataclass

import numpy as np
import pytest

from clgen.errors import ProblemError
from clgen.ir import dtypes
from clgen.ir.expressions import Expression, apply, element, evaluate, scalar
from clgen.ir.expressions import random_distributions as distributions
from clgen.ir.layout import Operand
from clgen.kernels.broadcast import BroadcastProblem
from clgen.kernels.random import DRAW, RandomProblem
from clgen.kernels.sizing import SMALL
from tests.kernels.harness import run

# Random123's known answers for philox4x32-10: counter, key, result.
KNOWN_ANSWERS = [
    ((0, 0, 0, 0), (0, 0), (0x6627E8D5, 0xE169C58D, 0xBC57AC4C, 0x9B00DBD8)),
    ((0xFFFFFFFF,) * 4, (0xFFFFFFFF,) * 2, (0x408F276D, 0x41C83B0E, 0xA20BC7C6, 0x6D5451FD)),
    (
        (0x243F6A88, 0x85A308D3, 0x13198A2E, 0x03707344),
        (0xA4093822, 0x299F31D0),
        (0xD16CFE09, 0x94FDCCEB, 0x5001E420, 0x24126EA1),
    ),
]


def joined(words):
    return words[0] | words[1] << 32


def test_the_device_and_the_reference_give_the_published_values(device):
    rows = [(joined(key), joined(counter[2:]), joined(counter)) for counter, key, _ in KNOWN_ANSWERS]
    inputs = list(np.array(rows, dtype=np.uint64).T)
    leaves = [element(index, dtypes.uint64) for index in range(3)]
    words = tuple(apply("philox", *leaves, word) for word in range(4))
    given, words_out = Operand.dense(dtypes.uint64, (3,)), Operand.dense(dtypes.uint32, (3,))
    expected = [list(result) for _, _, result in KNOWN_ANSWERS]
    on_device = run(device, BroadcastProblem(words, (given,) * 3, (words_out,) * 4), inputs)
    in_numpy = evaluate(words, {f"element{index}": values for index, values in enumerate(inputs)})
    assert np.transpose(on_device).tolist() == expected
    assert np.transpose(in_numpy).tolist() == expected


def test_a_stream_is_its_blocks_in_order():
    leaves = {"scalar0": 0, "scalar1": 0, "counter0": np.arange(4)}
    words, pairs = evaluate([DRAW.bits(32), DRAW.bits(64)], leaves)
    expected = KNOWN_ANSWERS[0][2]
    assert words.tolist() == list(expected)
    assert pairs[:2].tolist() == [joined(expected), joined(expected[2:])]


@pytest.mark.parametrize(
    ("strides", "width", "items"),
    [((132, 1), 4, 1), ((140, 1), 8, 2), ((133, 1), 2, 1), ((1, 128), 4, 1), ((300, 2), 1, 4)],
)
def test_values_depend_on_neither_strides_nor_settings(device, strides, width, items):
    shape, seed, offset = (128, 132), 2**63 + 5, 2**40 + 1
    assert math.prod(shape) >= SMALL
    positions = np.arange(math.prod(shape)).reshape(shape)
    (expected,) = evaluate([DRAW.bits(32)], {"scalar0": seed, "scalar1": offset, "counter0": positions})
    problem = RandomProblem((DRAW.bits(32),), (), (Operand(dtypes.uint32, shape, strides),))
    settings = {"indexing": "specialized", "group_size": 32, "items_per_thread": items, "vector_width": width}
    assert np.array_equal(run(device, problem, [], (seed, offset), settings)[0], expected)


@dataclass(frozen=True)
class GivenBits:
    """A draw whose bits are read from an input, to reach values that are too rare to wait for."""

    position: Expression = element(0, dtypes.uint64) & 0

    def at(self, position):
        return self

    def bits(self, count):
        return element(0, dtypes.uint64).cast(dtypes.by_name(f"uint{count}"))


@pytest.mark.parametrize("dtype", dtypes.FLOATS, ids=str)
def test_the_lowest_and_the_highest_bits_stay_inside_each_distribution(device, dtype):
    if dtype is dtypes.float64 and not device.info.has_float64:
        pytest.skip("the device has no float64")
    draw, zero, one = GivenBits(), scalar(0, dtype), scalar(1, dtype)
    expressions = (
        distributions.uniform(draw, dtype, zero, one),
        distributions.uniform(draw, dtype, one, one + one),
        distributions.normal(draw, dtype, zero, one),
        distributions.exponential(draw, dtype, one),
        distributions.geometric(draw, dtype, one),
        distributions.cauchy(draw, dtype, zero, one),
        distributions.bernoulli(draw, dtype, zero),
        distributions.bernoulli(draw, dtype, one),
    )
    outputs = (Operand.dense(dtype, (2,)),) * len(expressions)
    problem = BroadcastProblem(expressions, (Operand.dense(dtypes.uint64, (2,)),), outputs)
    results = run(device, problem, [np.array([0, 2**64 - 1], dtype=np.uint64)], (0, 1))
    unit, shifted, normal, exponential, geometric, cauchy, never, always = (r.astype(float) for r in results)
    assert unit.tolist() == [0, {dtypes.float32: 1 - 2**-24, dtypes.float64: 1 - 2**-53}.get(dtype, 0)]
    assert shifted[0] == 1 and 1 <= shifted[1] < 2
    assert normal[0] == pytest.approx(9.49 if dtype is dtypes.float64 else 6.76, rel=0.01)
    assert 22 < exponential[0] < 46 and 0 < exponential[1] < 1e-6
    assert geometric.tolist() == [1, 1]
    assert cauchy[0] < -1e6 and cauchy[1] > 1e6
    assert (never.tolist(), always.tolist()) == ([0, 0], [1, 1])


def test_a_problem_without_a_seed_and_an_offset_is_refused():
    with pytest.raises(ProblemError, match="seed and offset"):
        RandomProblem((scalar(0, dtypes.float32),), (), (Operand.dense(dtypes.float32, (3,)),))
    with pytest.raises(ProblemError, match="must be uint64"):
        DRAW.at(scalar(2, dtypes.uint32))
