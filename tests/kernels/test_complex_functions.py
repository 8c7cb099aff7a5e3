"""Complex exponentials where the real one overflows before the result does, against Python's own."""

import cmath
import math

import numpy as np
import pytest

from clgen.ir import dtypes
from clgen.ir.expressions import apply, element
from clgen.ir.layout import Operand
from clgen.kernels.broadcast import BroadcastProblem
from clgen.kernels.contract import Sample
from clgen.selection.trial import Trial
from tests.kernels.harness import prepare


def computed(device, name, z):
    row = Operand.dense(dtypes.complex64, z.shape)
    problem = BroadcastProblem((apply(name, element(0, row.dtype)),), (row,), (row,))
    return Trial(device, problem, Sample([z])).run(prepare(device, problem, None))[0]


@pytest.mark.parametrize("name", ["exp", "sinh", "cosh", "sin", "cos"])
def test_each_part_overflows_only_when_it_must(device, name):
    sizes = [sign * size for size in (1, 79, 81, 89, 89.6, 100, 200) for sign in (1, -1) if sign > 0 or name != "exp"]
    z = np.array([complex(x, y) for x in sizes for y in (0, 0.8, -2.4, 1e-9, 1.57)], np.complex64)
    z = z * 1j if name in ("sin", "cos") else z
    with np.errstate(over="ignore"):
        expected = np.array([getattr(cmath, name)(each) for each in z.tolist()]).astype(np.complex64)
    np.testing.assert_allclose(computed(device, name, z).view(np.float32), expected.view(np.float32), rtol=2e-6)


def test_the_exponential_of_minus_infinity_is_zero_at_any_angle(device):
    z = np.array([complex(-math.inf, y) for y in (0, 1, math.inf, -math.inf, math.nan)], np.complex64)
    assert computed(device, "exp", z).tolist() == list(map(cmath.exp, z.tolist())) == [0] * len(z)
