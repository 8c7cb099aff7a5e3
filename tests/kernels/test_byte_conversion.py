"""NVIDIA's GPUs get a quantised weight's codes as floats through their bits. Any device can run that source."""

from dataclasses import replace

import numpy as np
import pytest

from clgen.ir.dtypes import bool_, float32, int8, int32, uint8
from clgen.ir.expressions import counter, element
from clgen.ir.layout import Operand
from clgen.kernels.contract import Sample
from clgen.kernels.gemm import UnpackProblem
from clgen.kernels.gemm.examples import in_eight_bits, in_four_bits
from clgen.kernels.product.prologue import Prologue
from clgen.selection.trial import Trial
from tests.kernels.harness import as_gpu

CODES = {
    "unsigned": lambda x, as_: as_(x, uint8),
    "signed": lambda x, as_: as_(x, int8),
    "field": lambda x, as_: as_(x & 15, uint8),
    "centred": lambda x, as_: as_(x & 15, int8) - 8,
    "flipped": lambda x, as_: as_((x & 15) ^ 8, int8) - 8,
    "widest": lambda x, as_: as_((x & 127) ^ 127, int8) - 127,
    "wrapped": lambda x, as_: as_(x & 15, uint8) - 8,
    "unmasked": lambda x, as_: as_(x ^ 3, int8) - 8,
    "through a bool": lambda x, as_: as_(as_(x & 6, bool_), uint8),
}


def as_on_nvidia(device, problem):
    info = replace(as_gpu(device), vendor="nvidia")
    plan = problem.plan(problem.default(info), info)
    assert "large_float" in plan.launches[0].source.text
    return device.prepare(plan)


@pytest.mark.parametrize("weight", [in_four_bits, in_eight_bits])
def test_bytes_of_a_word_and_entries_of_a_table(device, weight):
    problem = UnpackProblem(weight(float32, 9, 128), Operand.dense(float32, (9, 128)))
    assert Trial(device, problem).check(as_on_nvidia(device, problem)) is None


@pytest.mark.parametrize("code", CODES.values(), ids=CODES)
def test_every_place_in_a_word_gives_the_exact_code(device, code):
    words = np.random.default_rng(0).integers(-(2**31), 2**31, (500, 1), np.int32)
    value = code(element(0, int32) >> counter(0).cast(int32), lambda x, dtype: x.cast(dtype)).cast(float32)
    prologue = Prologue(float32, ((500,), (32,)), value, (Operand.dense(int32, (500, 1)),), ((0, 1),))
    problem = UnpackProblem(prologue, Operand.dense(float32, (500, 32)))
    expected = code(words >> np.arange(32, dtype=np.int32), lambda x, dtype: x.astype(dtype.numpy))
    np.testing.assert_array_equal(
        Trial(device, problem, Sample([words])).run(as_on_nvidia(device, problem))[0], expected
    )
