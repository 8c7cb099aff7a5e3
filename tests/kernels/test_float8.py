"""Conversions to and from the 8-bit floats, against ml_dtypes. The bridge's tests hold them against torch."""

from dataclasses import replace

import numpy as np
import pytest

from clgen.ir import dtypes
from clgen.ir.expressions import element
from clgen.ir.expressions.evaluation import convert
from clgen.ir.layout import Operand
from clgen.kernels.contract import Sample
from clgen.kernels.gemm.examples import dense
from clgen.kernels.product.prologue import Prologue
from clgen.selection.trial import Trial
from tests.kernels.harness import as_gpu
from tests.kernels.test_float16 import EVERY_FLOAT16, assert_converts_as_numpy_does


@pytest.mark.parametrize(
    "dtype",
    [dtypes.float8_e4m3fn_unsaturated, *(pytest.param(each, marks=pytest.mark.sweep) for each in dtypes.FLOAT8S[1:])],
    ids=str,
)
def test_every_float16_rounds_to_nearest_even(device, dtype):
    assert_converts_as_numpy_does(device, EVERY_FLOAT16.astype(np.float32), dtypes.float32, dtype)


def test_references_saturate_where_the_dtype_does():
    values = np.array([-np.inf, -1e3, 465, np.nan])
    np.testing.assert_array_equal(convert(values, dtypes.float8_e4m3fn).astype(float), [-448, -448, 448, np.nan])
    assert np.isnan(convert(values, dtypes.float8_e4m3fn_unsaturated).astype(float)).all()


@pytest.mark.parametrize("dtype", dtypes.FLOAT8S, ids=str)
def test_every_code_widens_exactly(device, dtype):
    assert_converts_as_numpy_does(device, np.arange(256, dtype=np.uint8).view(dtype.numpy), dtype, dtypes.float32)


@pytest.mark.parametrize("dtype", dtypes.FLOAT8S, ids=str)
def test_a_product_widens_every_code_at_every_place_in_a_word(device, dtype):
    """Each line has one code, among neighbours that are finite."""
    codes, lines = np.tile(np.uint8([0x7B, 0xFB, 0x01, 0xF7]), (1024, 8)), np.arange(1024)
    codes[lines, lines // 256] = lines % 256
    stored = Operand.dense(dtype, codes.shape)
    weight = Prologue(dtypes.float32, ((1024,), (32,)), element(0, dtype), (stored,)).transposed()
    problem, info = replace(dense(dtypes.float32, 4, 1024, 32, "NT"), right=weight), as_gpu(device)
    plan = problem.plan(problem.default(info), info)
    sample = Sample([np.eye(4, 32, dtype=np.float32), codes.T.view(dtype.numpy)])
    (actual,) = Trial(device, problem, sample).run(device.prepare(plan))
    expected = codes.view(dtype.numpy).astype(np.float32)[lines, lines // 256]
    np.testing.assert_array_equal(actual[lines // 256, lines], expected)
