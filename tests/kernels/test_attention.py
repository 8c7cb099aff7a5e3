"""The attention kernels as GPUs and small devices get them. test_contract.py has those for the device at hand."""

import random
from dataclasses import replace

import pytest

from clgen.errors import ProblemError
from clgen.ir import dtypes
from clgen.ir.device_info import DeviceInfo
from clgen.ir.layout import Operand
from clgen.kernels.attention import FAMILY, AttentionBackwardProblem, AttentionProblem
from clgen.selection.trial import Trial
from tests.kernels.harness import as_gpu, check, check_as_gpu


def attention(queries, keys, head_size=16, value_size=16, dtype=dtypes.float32, **options):
    shapes = (1, 2, queries, head_size), (1, 1, keys, head_size), (1, 1, keys, value_size), (1, 2, queries, value_size)
    return AttentionProblem(*(Operand.dense(dtype, shape) for shape in shapes), **options)


def both_ways(problem):
    return problem, AttentionBackwardProblem.of(problem)


@pytest.mark.parametrize("problem", both_ways(attention(150, 197, 40, causal=True)), ids=["forward", "backward"])
def test_gpu_defaults(device, problem):
    # With one compute unit a split of the backward pass takes several tiles of keys, and adds to its own sums.
    for compute_units in (132, 1):
        check_as_gpu(device, problem, compute_units=compute_units)


@pytest.mark.sweep
@pytest.mark.parametrize("seed", range(24))
def test_drawn_problems_with_drawn_gpu_settings(device, seed):
    choose = random.Random(seed).choice
    dtype, queries, keys = choose(dtypes.FLOATS[:3]), choose([1, 3, 65, 130, 330]), choose([1, 31, 128, 700])
    mask = choose([None, Operand.dense(dtypes.bool_, (1, keys)), Operand.dense(dtype, (queries, keys), (1, 0))])
    problem = attention(
        queries,
        keys,
        *choose([(64, 64), (5, 19), (80, 144)]),
        dtype,
        mask=mask and mask.broadcast_to((1, 2, queries, keys)),
        causal=choose([False, True]),
        dropout=choose([False, True]),
    )
    # A lone key has weight one whatever the score, so its gradients are rounding noise and nothing else.
    for each in both_ways(problem)[: 1 if keys == 1 or (problem.causal and queries == 1) else 2]:
        check_as_gpu(device, each, seed, compute_units=choose([1, 132]))


@pytest.mark.sweep
@pytest.mark.parametrize("group_size", [1, 16, 64])
@pytest.mark.parametrize("kind", ["cpu", "gpu"])
@pytest.mark.parametrize("operator", ["masked", "masked_backward", "decoding"])
def test_small_devices(device, group_size, kind, operator):
    info = replace(as_gpu(device), type=kind, max_group_size=group_size, local_memory=16384)
    problem = FAMILY.examples(dtypes.float32)[operator]
    assert Trial(device, problem).check(device.prepare(problem.plan(problem.default(info), info))) is None


def test_lengths_cause_no_build_and_scratch_grows_linearly():
    info = DeviceInfo(compute_units=132, global_memory=2**37, max_buffer=2**35)
    for short, long in zip(both_ways(attention(4097, 4097)), both_ways(attention(65536, 65536)), strict=True):
        first, second = (problem.plan(problem.default(info), info) for problem in (short, long))
        assert [launch.source for launch in first.launches] == [launch.source for launch in second.launches]
        assert sum(second.scratch_bytes) <= 16 * sum(first.scratch_bytes)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"key": Operand.dense(dtypes.float32, (1, 1, 8, 16))}, "do not go together"),
        ({"key": Operand.dense(dtypes.float32, (1, 1, 0, 16))}, "empty"),
        ({"key": Operand.dense(dtypes.float16, (1, 1, 7, 16))}, "one floating-point dtype"),
        ({"mask": Operand.dense(dtypes.bool_, (5, 7))}, "mask"),
    ],
)
def test_impossible_problems(change, cause):
    with pytest.raises(ProblemError, match=cause):
        replace(attention(5, 7), **change)


def test_rows_beyond_the_edge_stay_unwritten_where_a_store_takes_two_instructions(device):
    if not device.info.has_float64:
        pytest.skip("the device has no float64")
    check(device, FAMILY.examples(dtypes.float64)["causal"])


def test_the_gradient_of_a_single_key_is_not_lost_in_rounding(device):
    query = Operand.dense(dtypes.float32, (2, 1, 1, 64))
    assert abs(Trial(device, AttentionBackwardProblem.of(AttentionProblem(*[query] * 4))).expected[0]).max() > 0.01
