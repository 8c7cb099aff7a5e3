"""Products of a few rows that unpack their weights in pairs: on the device's own unit, and through stand-ins."""

import random
from dataclasses import replace

import numpy as np
import pytest

from clgen.ir.dtypes import bfloat16, float16, float32, int8, int32, uint8
from clgen.ir.expressions import accumulated, counter, element
from clgen.ir.layout import Operand
from clgen.ir.targets import TARGETS
from clgen.kernels.contract import Sample
from clgen.kernels.gemm import GatedProblem, SideBySideProblem
from clgen.kernels.gemm.examples import dense, in_eight_bits, in_four_bits, in_four_even_bits, normed, with_weight
from clgen.kernels.matrix_units import uses_matrix_units
from clgen.kernels.product.on_units import FLOAT_ARITHMETICS
from clgen.kernels.product.prologue import Prologue
from clgen.kernels.space import Space
from clgen.selection import matrix_trial
from clgen.selection.shape_classes import ByShapeClass
from clgen.selection.trial import Trial
from tests.kernels.test_fragments import Chip
from tests.portability import compilers
from tests.portability.stand_ins import with_stand_ins

AMPERE = TARGETS["sm_86"]


def in_words(dtype, outputs, inputs):
    """Neighbours lie in the two halves of a word, as torch packs them."""
    words, scales = Operand.dense(int32, (outputs, inputs // 8, 1, 1)), Operand.dense(dtype, (outputs, 1, 1, 1))
    code = ((element(0, int32) >> counter(0).cast(int32) & 15) ^ 8).cast(int8) - 8
    value = code.cast(float32) * element(1, dtype)
    return Prologue(dtype, ((outputs,), (inputs // 8, 4, 2)), value, (words, scales), ((0, 0, 4, 16),))


def in_tiles(dtype, outputs, inputs):
    """The words of each 128 weights lie transposed, so that runs follow memory only in another order of the depth."""
    words = Operand(int32, (outputs, inputs // 128, 4, 1, 4, 1), (inputs // 8, 16, 1, 0, 4, 0))
    scales = Operand.dense(dtype, (outputs, inputs // 128, 1, 1, 1, 1))
    parts, value = ((outputs,), (inputs // 128, 4, 4, 4, 2)), in_words(dtype, outputs, inputs).value
    return Prologue(dtype, parts, value, (words, scales), ((0, 0, 0, 4, 0, 16),))


def in_blocks(dtype, outputs, inputs):
    """Blocks of 18 bytes, whose weights are rounded to float16 first."""
    blocks = inputs // 32
    packed = Operand(uint8, (outputs, blocks, 1, 16), (18 * blocks, 18, 0, 1), aligned=False)
    scales = Operand(float16, (outputs, blocks, 1, 1), (9 * blocks, 9, 0, 0))
    code = (element(0, uint8) >> counter(0).cast(uint8) & 15).cast(int8) - 8
    value = (element(1, float16) * code.cast(float16)).cast(float16).cast(dtype)
    return Prologue(dtype, ((outputs,), (blocks, 2, 16)), value, (packed, scales), ((0, 0, 4, 0),))


def in_halves(dtype, outputs, inputs):
    """A byte holds weights of two distant rows, so a shift is known only at run time. Each step is rounded."""
    half, groups = outputs // 2, inputs // 32
    packed, scales = Operand.dense(uint8, (1, half, groups, 32)), Operand.dense(dtype, (2, half, groups, 1))
    code = element(0, uint8) >> counter(0).cast(uint8) & 31
    value = ((element(1, dtype) * code.cast(dtype)).cast(dtype) - element(2, dtype)).cast(dtype)
    return Prologue(dtype, ((2, half), (groups, 32)), value, (packed, scales, scales), ((5, 0, 0, 0),))


FORMATS = [in_four_even_bits, in_eight_bits, in_words, in_tiles, in_blocks, in_halves]
CHIPS = pytest.mark.parametrize("chip", ["own", "sm_86"])


def layer(weight, dtype=bfloat16, rows=1, outputs=38, inputs=320):
    return with_weight(dense(dtype, rows, outputs, inputs, "NT"), weight)


def in_a_decoder(seed, weight, dtype, rows, outputs, inputs):
    """By the seed: a layer alone, normed and gated, or beside another."""
    problem = layer(weight, dtype, rows, outputs, inputs)
    if seed % 3 == 1:
        gated = accumulated(float32) + accumulated(float32, 1) / 2
        return GatedProblem(normed(dtype, rows, inputs), problem.right, problem.output, (), gated)
    if seed % 3 == 2:
        return SideBySideProblem((problem, layer(weight, dtype, rows, 18, inputs)))
    return problem


def in_pairs(problem, info):
    grids = problem.space(info).grids
    return Space(*(grid for grid in grids if "arithmetic" in grid.knobs and "depth_lanes" in grid.knobs))


def chip_with_pairs(device, name):
    if not (chip := Chip(device, name)).unit.has_pairs:
        pytest.skip("the device's unit has no arithmetic on pairs")
    return chip


def with_all_bits(problem, generator):
    """The usual samples have small integers."""
    sample = problem.sample(generator)
    inputs = [
        np.frombuffer(generator.bytes(each.nbytes), each.dtype).reshape(each.shape) if each.dtype.kind in "iu" else each
        for each in sample.inputs
    ]
    return Sample(inputs, sample.scalars)


@CHIPS
@pytest.mark.parametrize(
    ("weight", "dtype"),
    [
        pytest.param(weight, dtype, marks=[pytest.mark.sweep] * (dtype is float16 and weight is not in_eight_bits))
        for weight in FORMATS
        for dtype in (bfloat16, float16)
    ],
)
def test_each_weight_is_the_reference_rounded_once(device, chip, weight, dtype):
    """Eight rows of an identity matrix at a time pick weights out, so no sum hides a last bit."""
    problem = layer(weight, dtype, rows=8, outputs=14, inputs=128)
    chip, sample = chip_with_pairs(device, chip), with_all_bits(problem, np.random.default_rng(0))
    executable = chip.prepare(problem, next(iter(in_pairs(problem, chip.info))))
    expected = problem.right.reference(sample.inputs[1:], ()).astype(dtype.numpy)
    for first in range(0, 128, 8):
        rows = np.eye(8, 128, first, dtype.numpy)
        (actual,) = Trial(device, problem, Sample([rows, *sample.inputs[1:]])).run(executable)
        np.testing.assert_array_equal(actual.astype(np.float32), expected[first : first + 8].astype(np.float32))


@CHIPS
@pytest.mark.parametrize("seed", [pytest.param(seed, marks=[pytest.mark.sweep] * (seed > 2)) for seed in range(30)])
def test_drawn_layers_and_settings_match_numpy(device, chip, seed):
    chip, choose = chip_with_pairs(device, chip), (generator := random.Random(seed)).choice
    dtype, rows, inputs = choose([bfloat16, float16]), choose([1, 1, 2, 5]), choose([128, 384, 1024, 4224])
    problem = in_a_decoder(seed, choose(FORMATS), dtype, rows, choose([6, 70]), inputs)
    sample = with_all_bits(problem, np.random.default_rng(seed))
    chip.check(problem, in_pairs(problem, chip.info).draw(generator), sample)


@CHIPS
def test_an_infinite_scale_stays_in_its_row_and_keeps_its_sign(device, chip):
    """Lanes past the end of the depth read the last run again."""
    chip, problem = chip_with_pairs(device, chip), layer(in_eight_bits, outputs=4, inputs=160)
    scales = np.array([[1, np.inf, -np.inf, 2]], bfloat16.numpy)
    sample = Sample([np.ones((1, 160), bfloat16.numpy), np.ones((160, 4), np.int8), scales])
    (actual,) = Trial(device, problem, sample).run(chip.prepare(problem, next(iter(in_pairs(problem, chip.info)))))
    assert actual.tolist() == [[160, np.inf, -np.inf, 320]]


@CHIPS
@pytest.mark.parametrize("dtype", [bfloat16, pytest.param(float16, marks=pytest.mark.sweep)])
def test_the_trial_of_a_device_passes_and_uses_both_arithmetics(device, chip, dtype):
    chip = chip_with_pairs(device, chip)
    cases = list(matrix_trial.cases(chip.info, "gemm", dtype, "matrix_vector", FLOAT_ARITHMETICS[dtype]))
    assert "clgen_ptx_fma_f16(" in cases[-1][1].launches[0].source.text.partition("__kernel")[2]
    for problem, plan in cases:
        plan = plan if chip.name == "own" else with_stand_ins(plan, chip.name, in_turns=True)
        assert Trial(device, problem).check(device.prepare(plan)) is None


def test_what_16_bits_do_not_hold_is_unpacked_in_float32():
    even = in_four_even_bits(bfloat16, 38, 320)
    wide = replace(even, sources=(even.sources[0], *[replace(even.sources[1], dtype=float32)] * 2))
    shifted = replace(even, value=(element(0, uint8).cast(float32) - element(2, bfloat16)) * element(1, bfloat16))
    for weight in in_four_bits(bfloat16, 38, 320), wide, shifted:
        assert not in_pairs(layer(lambda *_, weight=weight: weight), AMPERE).grids
    assert not in_pairs(layer(in_four_even_bits, float32), AMPERE).grids
    for name in ("sm_75", "gfx1100", "acm-g10"):
        assert not in_pairs(layer(in_four_even_bits, float16), TARGETS[name]).grids


@pytest.mark.parametrize("weight", FORMATS)
def test_pairs_are_the_default_and_a_shape_class_plans_alike(weight):
    for outputs, inputs in (4096, 4096), (4096, 11008), (1000, 896):
        problem = layer(weight, outputs=outputs, inputs=inputs)
        settings = problem.default(AMPERE)
        assert settings in in_pairs(problem, AMPERE)
        assert not uses_matrix_units(problem.default(AMPERE.portable()))
        assert ByShapeClass(problem).plan(settings, AMPERE) == problem.plan(settings, AMPERE)


def test_the_winner_of_a_table_does_not_displace_pairs():
    table, even = (layer(weight, outputs=4096, inputs=4096) for weight in (in_four_bits, in_four_even_bits))
    assert table.shape_class() == even.shape_class()
    assert not even.borrowed(table.default(AMPERE), AMPERE)
    assert not table.borrowed(even.default(AMPERE), AMPERE)
    assert even.borrowed(even.default(AMPERE) | {"group_size": 256}, AMPERE)
    assert not even.borrowed(even.default(AMPERE) | {"lines": 2}, AMPERE)


@pytest.mark.parametrize("chip", ["sm_86", pytest.param("sm_120", marks=pytest.mark.sweep)])
def test_the_instructions_compile(chip):
    if not compilers.is_installed(chip):
        pytest.skip("scripts/install_compilers.sh has not been run")
    problem, info = layer(in_four_even_bits, outputs=4096, inputs=4096), TARGETS[chip]
    source = problem.plan(problem.default(info), info).launches[0].source.text
    assembly = compilers.compile_for(chip, source, ["-DCLGEN_AMPERE"]).assembly
    assert "fma.rn.bf16x2" in assembly and "mma.sync" in assembly
