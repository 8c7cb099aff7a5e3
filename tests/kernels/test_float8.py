"""Conversions to and from the 8-bit floats, against ml_dtypes. The bridge's tests hold them against torch."""

import numpy as np
import pytest

from clgen.ir import dtypes
from clgen.ir.expressions.evaluation import convert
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
