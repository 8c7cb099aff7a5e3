"""The functions that are written out for PoCL, over all magnitudes. Elsewhere this checks the built-in ones."""

import numpy as np
import pytest
from scipy import special

from clgen.ir import dtypes
from clgen.ir.expressions import apply, element
from clgen.ir.layout import Operand
from clgen.kernels.broadcast import BroadcastProblem
from clgen.kernels.contract import Sample
from clgen.selection.trial import Trial
from tests.kernels.harness import prepare


@pytest.mark.parametrize(
    ("name", "reference", "promised"), [("exp", np.exp, 3), ("tanh", np.tanh, 5), ("erf", special.erf, 16)]
)
def test_within_3_ulp(device, name, reference, promised):
    bits = np.arange(0, 2**32, 4099, dtype=np.int64).astype(np.uint32).view(np.float32)
    x = np.concatenate([bits, np.linspace(-105, 90, 2**18), np.linspace(-5, 5, 2**18), [-0.0, np.inf, -np.inf]])
    x, row = x.astype(np.float32), Operand.dense(dtypes.float32, x.shape)
    problem = BroadcastProblem((apply(name, element(0, dtypes.float32)),), (row,), (row,))
    (actual,) = Trial(device, problem, Sample([x])).run(prepare(device, problem, None))
    with np.errstate(all="ignore"):
        exact = reference(x.astype(np.float64))
        rounded = exact.astype(np.float32)
        is_finite = np.isfinite(rounded)
        errors = np.abs(actual - exact)[is_finite] / np.spacing(np.abs(rounded[is_finite]))
    assert errors.max() <= (3 if device.info.platform.startswith("Portable") else promised)
    np.testing.assert_array_equal(actual[~is_finite], rounded[~is_finite])
    np.testing.assert_array_equal(np.signbit(actual[is_finite]), np.signbit(rounded[is_finite]))
