"""The comparison on the device gives the verdicts of the one on the host."""

from functools import partial

import numpy as np
import pytest

from clgen.ir import dtypes
from clgen.ir.expressions import apply, element
from clgen.ir.layout import Operand
from clgen.ir.plan import Plan
from clgen.kernels import family
from clgen.kernels.broadcast import BroadcastProblem
from clgen.kernels.contract import Sample, random_values
from clgen.selection.trial import Trial
from clgen.tuner.conditioning import Conditioning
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


def kernel_writing(device, trial, results, changes):
    """Writes the results, with `changes` to the first one by flat position."""

    def kernel(addresses, scalars):
        first = np.array(results[0])
        first.flat[list(changes)] = list(changes.values())
        for buffer, values in zip(trial.outputs, (first, *results[1:]), strict=True):
            image = buffer.image.copy()
            buffer.elements(image)[...] = values
            device.write(buffer.allocation.address, image)

    kernel.plan = Plan()
    return kernel


def test_an_element_near_a_pole_is_excused_and_no_other(device):
    """A fused multiply-add is more exact than the reference, which rounds the product."""
    x, y, z = (element(at, dtypes.float32) for at in range(3))
    flat = Operand.dense(dtypes.float32, (1000,))
    inputs = list(np.random.default_rng(0).uniform(1, 2, (3, 1000)).astype(np.float32))
    inputs[2][7] = 1e-4 - inputs[0][7] * inputs[1][7]
    trial = Trial(device, BroadcastProblem((1 / (x * y + z),), (flat,) * 3, (flat,)), Sample(inputs))
    fused = (1 / (inputs[0].astype(np.float64) * inputs[1] + inputs[2])).astype(np.float32)

    writing, inspector = partial(kernel_writing, device, trial, [fused]), Inspector(device, trial)
    assert "at (7,)" in trial.check(writing({}))
    assert trial.check(writing({}), Conditioning(trial).excused) is None
    assert "in 1 of 1000 elements; at (8,)" in trial.check(writing({8: fused[8] + 1}), Conditioning(trial).excused)
    assert inspector.check(writing({})) is None
    assert "at offset 8" in inspector.check(writing({8: fused[8] + 1}))
    assert "at offset 7" in inspector.check(writing({7: -fused[7]}))
    assert "at offset 7" in inspector.check(writing({7: np.nan}))
    assert inspector.check(writing({})) is None


def test_at_the_edge_of_a_domain_only_nan_is_excused(device):
    x, y, flat = element(0, dtypes.float32), element(1, dtypes.float32), Operand.dense(dtypes.float32, (1000,))
    inputs = [np.full(1000, 2, np.float32), np.ones(1000, np.float32)]
    inputs[1][7] = 2
    trial = Trial(device, BroadcastProblem((apply("sqrt", x - y),), (flat,) * 2, (flat,)), Sample(inputs))
    writing, inspector = partial(kernel_writing, device, trial, trial.expected), Inspector(device, trial)
    assert "at offset 7" in inspector.check(writing({7: 1e30}))
    assert inspector.check(writing({7: np.nan})) is None


@pytest.mark.parametrize(("name", "example"), [("regions", "align"), ("regions", "max"), ("sort", "sort")])
def test_nothing_is_excused_without_an_expression(device, name, example):
    """A box's image is a float, which a nudge would turn into the image before. A sort must be exact."""
    trial = Trial(device, family(name).examples(dtypes.float32)[example])
    inspector, expected = Inspector(device, trial), trial.expected[0]
    _, absolute = trial.tolerance(0)
    for at in np.flatnonzero(np.isfinite(expected))[:200]:
        off = expected.flat[at] * (1 + 4 * dtypes.float32.epsilon) + 2 * absolute
        if off != expected.flat[at]:
            assert "is wrong" in inspector.check(kernel_writing(device, trial, trial.expected, {at: off}))
