"""The edges of the conv family, and the kernels that a GPU gets."""

import random
from dataclasses import replace

import numpy as np
import pytest

from clgen.errors import ProblemError
from clgen.ir.dtypes import float32
from clgen.ir.layout import Operand
from clgen.kernels.contract import Sample
from clgen.kernels.conv import FAMILY, Geometry
from clgen.kernels.conv.catalog import dense
from clgen.selection.trial import Trial
from tests.kernels.harness import as_gpu, check, check_as_gpu, run

DIRECTIONS = ("forward", "data", "weight")
PLAIN, PADDED = Geometry((1,), (0,), (1,)), Geometry((1, 1), (1, 1), (1, 1))


def random_problem(direction, seed):
    """One to three dimensions. The image may reach past the last window, as output padding makes it."""
    generator = random.Random(seed)
    rank, groups = seed % 3 + 1, generator.choice([1, 1, 2, 3])
    stride, padding, dilation, taps = (
        tuple(generator.randint(*bounds) for _ in range(rank)) for bounds in [(1, 3), (0, 2), (1, 2), (1, 3)]
    )
    sizes = [step * (count - 1) + generator.randint(1, 5) for step, count in zip(dilation, taps, strict=True)]
    samples, channels, filters = (generator.randint(1, 3) for _ in range(3))
    image, weight = (samples, groups * channels, *sizes), (groups * filters, channels, *taps)
    return dense(direction, float32, image, weight, Geometry(stride, padding, dilation, groups), seed % 2 == 1)


def by_definition(problem, first, second):
    """One product at a time: each joins a place in the image, one in the weight and one in the response."""
    geometry, (filters, channels, *taps) = problem.geometry, problem.weight.shape
    total = np.zeros(problem.outputs[0].shape)
    for number, *position in np.ndindex(problem.response.shape[1:]):
        for channel, *tap in np.ndindex(channels, *taps):
            place = np.multiply(position, geometry.stride) + np.multiply(tap, geometry.dilation) - geometry.padding
            if (place < 0).any() or (place >= problem.image.shape[2:]).any():
                continue
            image = (slice(None), number // (filters // geometry.groups) * channels + channel, *place)
            weight, response = (number, channel, *tap), (slice(None), number, *position)
            if problem.direction == "forward":
                total[response] += first[weight] * second[image]
            elif problem.direction == "data":
                total[image] += first[weight] * second[response]
            else:
                total[weight] += first[response] @ second[image]
    return total


@pytest.mark.parametrize("direction", DIRECTIONS)
def test_the_reference_follows_the_definition(direction):
    for seed in range(9):
        problem, generator = random_problem(direction, seed), np.random.default_rng(seed)
        inputs = [generator.integers(-9, 9, operand.shape).astype(np.float32) for operand in problem.inputs]
        np.testing.assert_array_equal(problem.reference(Sample(inputs))[0], by_definition(problem, *inputs))


@pytest.mark.parametrize(
    ("direction", "first", "second", "expected"),
    [
        ("forward", [1, 10, 100], [1, 2, 3, 4, 5, 6], [321, 543]),
        ("data", [1, 10, 100], [1, 2], [1, 10, 102, 20, 200, 0]),
        ("weight", [1, 10], [1, 2, 3, 4, 5, 6], [31, 42, 53]),
    ],
)
def test_stated_values_with_a_stride_that_leaves_an_element_over(device, direction, first, second, expected):
    problem = dense(direction, float32, (1, 1, 6), (1, 1, 3), Geometry((2,), (0,), (1,)))
    assert run(device, problem, [np.array([[first]]), np.array([[second]])])[0].tolist() == [[expected]]


@pytest.mark.parametrize(
    ("direction", "seed"),
    [
        pytest.param(direction, seed, marks=() if (direction, seed) == ("forward", 2) else pytest.mark.sweep)
        for direction in DIRECTIONS
        for seed in range(9)
    ],
)
def test_drawn_geometries(device, direction, seed):
    check(device, random_problem(direction, seed))


@pytest.mark.parametrize(
    "direction", ["forward", *(pytest.param(name, marks=pytest.mark.sweep) for name in DIRECTIONS[1:])]
)
@pytest.mark.parametrize(
    ("image", "weight"),
    [((0, 2, 5), (3, 2, 2)), ((2, 0, 5), (3, 0, 2)), ((2, 2, 5), (0, 2, 2)), ((0, 2, 5), (2, 1, 2))],
    ids=["samples", "channels", "filters", "depthwise"],
)
def test_sums_of_nothing_are_zero(device, direction, image, weight):
    problem = dense(direction, float32, image, weight, replace(PLAIN, groups=2 if weight[1] == 1 else 1))
    (result,) = run(device, problem, [np.ones(operand.shape) for operand in problem.inputs])
    np.testing.assert_array_equal(result, np.zeros(problem.outputs[0].shape))


@pytest.mark.sweep
@pytest.mark.parametrize("groups", [1, 4], ids=["tiled", "depthwise"])
def test_a_split_weight_gradient_is_right_and_repeats_bit_for_bit(device, groups):
    problem = dense("weight", float32, (9, 4, 30, 30), (4, 4 // groups, 3, 3), replace(PADDED, groups=groups))
    plan = problem.plan(problem.default(as_gpu(device)), as_gpu(device))
    assert len(plan.launches) == 2
    trial, executable = Trial(device, problem), device.prepare(plan)
    assert trial.check(executable) is None
    assert len({trial.run(executable)[0].tobytes() for _ in range(5)}) == 1


@pytest.mark.parametrize(
    ("operator", "seed"),
    [
        pytest.param(
            operator,
            seed,
            marks=() if (operator, seed) == ("forward", None) else pytest.mark.sweep,
        )
        for operator in FAMILY.examples(float32)
        for seed in (None, 0, 1)
    ],
)
def test_a_gpus_default_and_drawn_settings(device, operator, seed):
    check_as_gpu(device, FAMILY.examples(float32)[operator], seed if seed is None else (operator, seed))


@pytest.mark.sweep
@pytest.mark.parametrize("channels_last", [False, True], ids=["planar", "channels-last"])
@pytest.mark.parametrize("direction", DIRECTIONS)
def test_a_gpus_largest_tiles(device, direction, channels_last):
    problem = dense(direction, float32, (2, 120, 14, 14), (124, 120, 3, 3), PADDED, channels_last)
    check_as_gpu(device, problem, compute_units=1)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"direction": "sideways"}, "unknown direction 'sideways'"),
        ({"weight": Operand.dense(float32, (3, 1, 2))}, "do not fit"),
        ({"response": Operand.dense(float32, (2, 3, 4))}, "do not fit"),
        ({"geometry": PADDED}, "do not fit"),
        ({"extras": (Operand.dense(float32, (3,)),)}, "does not broadcast"),
    ],
)
def test_impossible_problems_are_refused(changes, message):
    with pytest.raises(ProblemError, match=message):
        replace(dense("forward", float32, (1, 2, 5), (3, 2, 2), PLAIN), **changes)


@pytest.mark.parametrize("changes", [{"stride": (0,)}, {"padding": (-1,)}, {"dilation": (1, 1)}, {"groups": 0}])
def test_impossible_geometries_are_refused(changes):
    with pytest.raises(ProblemError, match="needs"):
        replace(PLAIN, **changes)
