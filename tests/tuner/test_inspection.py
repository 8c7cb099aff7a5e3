"""The comparison on the device gives the verdicts of the one on the host."""

import numpy as np
import pytest

from clgen.ir import dtypes
from clgen.ir.expressions import element
from clgen.ir.layout import Operand
from clgen.ir.plan import Plan
from clgen.kernels.broadcast import BroadcastProblem
from clgen.kernels.contract import Sample, random_values
from clgen.selection.trial import Trial
from clgen.tuner.inspection import Inspector


@pytest.mark.parametrize("name", ["float32", "float16", "bfloat16", "complex128", "int64", "bool"])
def test_verdicts(device, name):
    dtype = dtypes.by_name(name)
    gapped = Operand(dtype, (9,), (2,), aligned=False)
    values = random_values(dtype, (9,), np.random.default_rng(0))
    if dtype.is_inexact:
        values[:3] = np.nan, np.inf, 1
    trial = Trial(device, BroadcastProblem((element(0, dtype),), (gapped,), (gapped,)), Sample([values]))
    inspector = Inspector(device, trial)

    def verdict(changes, slot=1, skipped=None):
        def kernel(addresses, scalars):
            writes = [(1, 2 * index, value) for index, value in enumerate(values) if index != skipped]
            for target, offset, value in [*writes, *((slot, *change) for change in changes.items())]:
                device.write(addresses[target] + offset * dtype.itemsize, np.array([value], dtype.numpy))

        kernel.plan = Plan()
        fault = inspector.check(kernel)
        assert (fault is None) == (trial.check(kernel) is None)
        return fault

    assert verdict({}) is None
    assert "is wrong: at offset 16" in verdict({}, skipped=8)
    assert "is wrong: at offset 6" in verdict({6: not values[3] if name == "bool" else values[3] + 1})
    for outside in (-1, 3, 17):
        assert verdict({outside: 0}) == "memory outside output 0 was written"
    assert "input 0" in verdict({1: 1}, slot=0)
    if dtype.is_inexact:
        assert verdict({4: 1 + dtype.epsilon}) is None
        assert "outside" in verdict({3: np.nan})
        for wrong in ({0: 0}, {2: -np.inf}, {2: 1e4}, {4: np.nan}, {4: np.inf}):
            assert "is wrong" in verdict(wrong)
    assert verdict({}) is None


def test_an_element_near_a_pole_is_excused_and_no_other(device):
    """A fused multiply-add is more exact than the reference, which rounds the product."""
    x, y, z = (element(at, dtypes.float32) for at in range(3))
    flat = Operand.dense(dtypes.float32, (1000,))
    inputs = list(np.random.default_rng(0).uniform(1, 2, (3, 1000)).astype(np.float32))
    inputs[2][7] = 1e-4 - inputs[0][7] * inputs[1][7]
    trial = Trial(device, BroadcastProblem((1 / (x * y + z),), (flat,) * 3, (flat,)), Sample(inputs))
    fused = (1 / (inputs[0].astype(np.float64) * inputs[1] + inputs[2])).astype(np.float32)

    def writing(changes):
        def kernel(addresses, scalars):
            values = fused.copy()
            values[list(changes)] = list(changes.values())
            device.write(addresses[3], values)

        kernel.plan = Plan()
        return kernel

    inspector = Inspector(device, trial)
    assert "at (7,)" in trial.check(writing({}))
    assert inspector.check(writing({})) is None
    assert "at offset 8" in inspector.check(writing({8: fused[8] + 1}))
    assert "at offset 7" in inspector.check(writing({7: -fused[7]}))
    assert "at offset 7" in inspector.check(writing({7: np.nan}))
    assert inspector.check(writing({})) is None
