"""Conversions to and from float16, which some drivers get wrong."""

import numpy as np
import pytest

from clgen import kernels
from clgen.ir import dtypes
from clgen.ir.expressions import element
from clgen.ir.layout import Operand
from clgen.kernels.broadcast import BroadcastProblem
from clgen.kernels.contract import Sample
from clgen.selection.trial import Trial
from tests.kernels.harness import check, prepare

EVERY_FLOAT16 = np.arange(2**16, dtype=np.uint16).view(np.float16)


def assert_converts_as_numpy_does(device, values, source, target):
    operands = [(Operand.dense(dtype, values.shape),) for dtype in (source, target)]
    problem = BroadcastProblem((element(0, source).cast(target),), *operands)
    (actual,) = Trial(device, problem, Sample([values])).run(prepare(device, problem, None))
    with np.errstate(all="ignore"):
        expected = values.astype(target.numpy)
        # Some versions of numpy know only their own dtypes' NaNs.
        np.testing.assert_array_equal(actual.astype(float), expected.astype(float))
    assert np.array_equal(np.signbit(actual)[expected == 0], np.signbit(expected)[expected == 0])


def test_every_float16_widens_exactly(device):
    assert_converts_as_numpy_does(device, EVERY_FLOAT16, dtypes.float16, dtypes.float32)


def test_every_tie_and_its_neighbours_round_to_nearest_even(device):
    exact = np.append(EVERY_FLOAT16[:0x7C00].astype(np.float32), np.float32(2**16))
    ties = (exact[1:] + exact[:-1]) / 2
    extremes = np.array([1e-40, 1e-20, 1e10, 3e38, np.inf, np.nan], np.float32)
    values = np.concatenate([exact, ties, np.nextafter(ties, 0), np.nextafter(ties, np.inf), extremes])
    assert_converts_as_numpy_does(device, np.concatenate([values, -values]), dtypes.float32, dtypes.float16)


def test_many_stores_in_a_loop_after_a_barrier_keep_their_values(device):
    tile = {"group_rows": 4, "group_columns": 16, "item_rows": 4, "item_columns": 32, "tile_depth": 16}
    rest = {"vector_width": 8, "stages": 1, "patch_columns": 8, "groups_per_unit": 0}
    problem, settings = (
        kernels.family("gemm").examples(dtypes.float16)["strided"],
        {"algorithm": "tiled", **tile, **rest},
    )
    if settings not in problem.space(device.info):
        pytest.skip("these settings are for a CPU with vectors of eight floats or more")
    check(device, problem, settings)
