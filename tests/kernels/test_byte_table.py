"""Products of a few rows that look both weights of a byte up at once, in plain OpenCL C that any device runs."""

import random
from dataclasses import replace

import numpy as np
import pytest

from clgen.ir.dtypes import bfloat16, float16, float32, uint8
from clgen.ir.expressions import counter, element, lookup
from clgen.ir.targets import TARGETS
from clgen.kernels.contract import Sample
from clgen.kernels.gemm import GemmProblem
from clgen.kernels.gemm.examples import in_four_bits, in_four_even_bits
from clgen.kernels.space import Space
from clgen.selection.shape_classes import ByShapeClass
from clgen.selection.trial import Trial
from tests.kernels.test_pairs import AMPERE, in_a_decoder, layer, with_all_bits
from tests.portability import compilers


def high_first(dtype, outputs, inputs):
    nibble = element(0, uint8) >> (4 - counter(0)).cast(uint8) & 15
    return replace(in_four_bits(dtype, outputs, inputs), value=lookup(0, float32, nibble) * element(1, dtype))


def by_bytes(problem, info):
    return Space(*(grid for grid in problem.space(info).grids if "lookup" in grid.knobs))


@pytest.fixture
def card(device):
    """The device, taken for a GPU."""
    if device.info.local_memory < 40 * 1024:
        pytest.skip("the table needs more local memory")
    return replace(AMPERE.portable(), local_memory=40 * 1024) if device.info.is_cpu else device.info


@pytest.mark.parametrize("weight", [in_four_bits, high_first])
def test_each_nibble_of_each_byte_gives_its_entry_in_float16(device, card, weight):
    problem = layer(weight, rows=8, outputs=8, inputs=64)
    problem = replace(problem, output=replace(problem.output, dtype=float32))
    executable = device.prepare(problem.plan(next(iter(by_bytes(problem, card))), card))
    packed, table = np.arange(256, dtype=np.uint8).reshape(8, 32), np.float16(problem.right.tables[0])
    nibbles = np.stack([packed & 15, packed >> 4][:: 1 if weight is in_four_bits else -1], 2).reshape(8, 64)
    stored = packed.T.reshape(problem.inputs[1].shape), np.full(problem.inputs[2].shape, 3, bfloat16.numpy)
    for first in range(0, 64, 8):
        (actual,) = Trial(device, problem, Sample([np.eye(8, 64, first, bfloat16.numpy), *stored])).run(executable)
        np.testing.assert_array_equal(actual, 3 * np.float32(table)[nibbles].T[first : first + 8])


@pytest.mark.parametrize("seed", [pytest.param(seed, marks=[pytest.mark.sweep] * (seed > 2)) for seed in range(24)])
def test_drawn_layers_and_settings_match_numpy(device, card, seed):
    choose = (generator := random.Random(seed)).choice
    dtype, rows, inputs = choose([bfloat16, float16]), choose([1, 1, 2]), choose([128, 384, 4224])
    problem = in_a_decoder(seed, choose([in_four_bits, high_first]), dtype, rows, choose([6, 70]), inputs)
    settings, sample = by_bytes(problem, card).draw(generator), with_all_bits(problem, np.random.default_rng(seed))
    plan = problem.plan(settings, card)
    assert "byte_table[" in plan.launches[0].source.text
    assert Trial(device, problem, sample).check(device.prepare(plan)) is None, settings


def test_what_float16_would_change_keeps_its_own_table():
    weight = in_four_bits(bfloat16, 38, 320)
    others = [replace(weight, tables=((entry, *weight.tables[0][1:]),)) for entry in (1e-6, 1e5, float("nan"))]
    others += replace(weight, value=weight.value.cast(bfloat16)), in_four_even_bits(bfloat16, 38, 320)
    for other in others:
        assert not by_bytes(layer(lambda *_, other=other: other), AMPERE).grids
    assert not by_bytes(layer(in_four_bits, float32), AMPERE).grids


def test_it_is_the_default_where_groups_have_many_weights_and_a_shape_class_plans_alike():
    large = layer(in_four_bits, outputs=65536, inputs=4096)
    settings = large.default(AMPERE)
    assert settings in by_bytes(large, AMPERE)
    assert ByShapeClass(large).plan(settings, AMPERE) == large.plan(settings, AMPERE)
    for outputs, inputs in (256, 4096), (65536, 256):
        other = layer(in_four_bits, outputs=outputs, inputs=inputs).default(AMPERE)
        assert "lookup" not in other and not large.borrowed(other, AMPERE)
    assert not layer(in_four_bits, outputs=65536, inputs=256).borrowed(settings, AMPERE)


def test_two_rows_keep_the_table_after_a_norm_and_with_a_gate():
    gated = in_a_decoder(1, in_four_bits, bfloat16, 2, 14336, 4096)
    for problem in gated, GemmProblem(gated.left, gated.right, gated.output):
        assert problem.default(AMPERE) in by_bytes(problem, AMPERE)


@pytest.mark.parametrize(
    "chip", ["sm_86", *(pytest.param(it, marks=pytest.mark.sweep) for it in ("gfx1100", "acm-g10"))]
)
def test_it_compiles_without_spills(chip):
    if not compilers.is_installed(chip):
        pytest.skip("scripts/install_compilers.sh has not been run")
    problem = layer(in_four_bits, outputs=65536, inputs=4096)
    source = problem.plan({**problem.default(AMPERE), "lines": 2}, TARGETS[chip]).launches[0].source.text
    assert not compilers.compile_for(chip, source, ["-DCLGEN_AMPERE"] * (chip == "sm_86")).spilled
