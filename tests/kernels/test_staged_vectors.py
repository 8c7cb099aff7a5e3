"""Products of a few rows whose vectors pass through local memory, in plain OpenCL C that any device runs."""

import random
from dataclasses import replace

import numpy as np
import pytest

from clgen.ir.dtypes import bfloat16, float16, float32
from clgen.ir.targets import TARGETS
from clgen.kernels.contract import Sample
from clgen.kernels.gemm.examples import dense, in_eight_bits, in_four_bits, in_four_even_bits, normed
from clgen.kernels.product.staged_vectors import is_staged
from clgen.kernels.space import Space
from clgen.selection.shape_classes import ByShapeClass
from clgen.selection.trial import Trial
from tests.kernels.test_pairs import AMPERE, FORMATS, in_a_decoder, in_blocks, in_tiles, layer, with_all_bits
from tests.portability import compilers


def staged(problem, info):
    grids = problem.space(info).grids
    return Space(*(grid for grid in grids if "vectors" in grid.knobs and "arithmetic" not in grid.knobs))


@pytest.fixture
def card(device):
    """The device, taken for a GPU."""
    as_a_card = replace(AMPERE.portable(), local_memory=min(device.info.local_memory, AMPERE.local_memory))
    return as_a_card if device.info.is_cpu else device.info


@pytest.mark.parametrize("seed", [pytest.param(seed, marks=[pytest.mark.sweep] * (seed > 3)) for seed in range(48)])
def test_drawn_layers_and_settings_match_numpy(device, card, seed):
    choose = (generator := random.Random(seed)).choice
    dtype, rows, inputs = choose([bfloat16, float16]), choose([1, 1, 2, 3, 8]), choose([128, 640, 4224, 8320])
    problem = in_a_decoder(seed, choose([in_four_bits, *FORMATS]), dtype, rows, choose([6, 38]), inputs)
    settings, sample = staged(problem, card).draw(generator), with_all_bits(problem, np.random.default_rng(seed))
    plan = problem.plan(settings, card)
    assert "stage[" in plan.launches[0].source.text
    assert Trial(device, problem, sample).check(device.prepare(plan)) is None, settings


@pytest.mark.parametrize(
    ("dtype", "width"), [(bfloat16, 32), (float16, 8), pytest.param(bfloat16, 16, marks=pytest.mark.sweep)]
)
def test_each_element_of_each_vector_keeps_its_bits_and_its_place(device, card, dtype, width):
    """An identity matrix picks them out. Eight vectors take three parts, of which the last is short."""
    problem = layer(in_eight_bits, dtype, rows=8, outputs=1056, inputs=1056)
    settings = {"algorithm": "matrix_vector", "vectors": "staged", "groups_per_unit": 0, "run_width": width}
    settings |= {"group_size": 64, "depth_lanes": 4, "lines": 4}
    assert problem.allows(settings, card)
    vectors = np.random.default_rng(0).standard_normal((8, 1056)).astype(dtype.numpy)
    sample = Sample([vectors, np.eye(1056, dtype=np.int8), np.ones((1, 1056), dtype.numpy)])
    (actual,) = Trial(device, problem, sample).run(device.prepare(problem.plan(settings, card)))
    np.testing.assert_array_equal(actual, vectors)


def test_a_norm_before_a_plain_matrix_is_staged(device, card):
    problem = replace(dense(bfloat16, 2, 21, 2056, "NT"), left=normed(bfloat16, 2, 2056))
    settings = staged(problem, card).draw(random.Random(0))
    assert Trial(device, problem).check(device.prepare(problem.plan(settings, card))) is None, settings


def test_what_has_more_than_16_bits_or_no_whole_pieces_is_not_staged():
    for problem in layer(in_eight_bits, float32), layer(in_eight_bits, inputs=324), dense(bfloat16, 1, 64, 320, "NT"):
        assert not staged(problem, AMPERE).grids


def test_it_is_the_default_for_vectors_that_cost_much_and_that_many_lines_share():
    def long(weight, rows=1):
        return layer(weight, rows=rows, outputs=16384, inputs=2048)

    gated = in_a_decoder(1, in_four_even_bits, bfloat16, 1, 16384, 2048)
    for problem in long(in_tiles), long(in_blocks, 2), long(in_four_bits, 3), long(in_eight_bits, 8), gated:
        settings = problem.default(AMPERE)
        assert is_staged(settings) and problem.allows(settings, AMPERE)
        assert ByShapeClass(problem).plan(settings, AMPERE) == problem.plan(settings, AMPERE)
        assert not problem.borrowed({knob: value for knob, value in settings.items() if knob != "vectors"}, AMPERE)
        assert not is_staged(problem.default(TARGETS["gfx1100"]))
    for problem in long(in_blocks), layer(in_tiles, outputs=256, inputs=4096):
        assert not is_staged(problem.default(AMPERE))


@pytest.mark.parametrize("weight", [in_four_bits, in_tiles, in_blocks])
@pytest.mark.parametrize(
    "chip", ["sm_86", *(pytest.param(it, marks=pytest.mark.sweep) for it in ("gfx1100", "acm-g10"))]
)
def test_it_compiles_without_spills(chip, weight):
    """NVIDIA's cards get their default for eight vectors, and others theirs for one."""
    if not compilers.is_installed(chip):
        pytest.skip("scripts/install_compilers.sh has not been run")
    problem, info = layer(weight, rows=8 if chip == "sm_86" else 1, outputs=16384, inputs=4096), TARGETS[chip]
    problem = replace(problem, left=normed(bfloat16, *problem.left.shape)) if weight is in_tiles else problem
    source = problem.plan({**problem.default(info), "vectors": "staged"}, info).launches[0].source.text
    assert not compilers.compile_for(chip, source, ["-DCLGEN_AMPERE"] * (chip == "sm_86")).spilled
