"""The variants that shuffle. `scripts/check_runtime.sh intel` gives a CPU that has sub-groups."""

import random
from dataclasses import replace

import pytest

from clgen.ir import dtypes
from clgen.ir.targets import TARGETS
from clgen.kernels import family
from clgen.kernels.space import Space
from clgen.kernels.sub_groups import uses_sub_groups
from clgen.selection.matrix_trial import passes_trial
from tests.kernels.harness import check
from tests.kernels.test_matrix_units import gemm
from tests.portability import compilers

KINDS = (dtypes.float32, dtypes.bfloat16, dtypes.int8, dtypes.int64, dtypes.complex64, dtypes.bool_)


def drawn(name, seed, info):
    choose = (generator := random.Random(f"{name} {seed}")).choice
    dtype = choose([each for each in KINDS if each in family(name).dtypes and (name, each) != ("gemm", dtypes.bool_)])
    if name == "gemm":
        problem = gemm(dtype, choose([1, 3]), 70, 520, choose(["NN", "NT"]))
    else:
        example = choose(list(family(name).examples(dtype).values()))
        problem = choose([example, *example.variations()])
    return problem, Space(*(grid for grid in problem.space(info).grids if "exchange" in grid.knobs)).draw(generator)


@pytest.mark.parametrize("seed", [pytest.param(seed, marks=[pytest.mark.sweep] * (seed > 3)) for seed in range(24)])
@pytest.mark.parametrize("name", ["reduce", "norm", "gemm"])
def test_drawn_settings_match_numpy(device, name, seed):
    assert device.info.sub_groups or not device.info.platform.startswith(("Intel", "NVIDIA"))
    if not device.info.sub_groups:
        pytest.skip("the device has no sub-groups")
    problem, settings = drawn(name, seed, device.info)
    assert passes_trial(device.info, problem, settings)
    check(device, problem, settings)


@pytest.mark.parametrize("name", ["reduce", "norm", "gemm"])
def test_the_variant_needs_sub_groups_and_is_no_default(name):
    info = TARGETS["gfx1100"]
    problem, settings = drawn(name, 0, info)
    assert settings not in problem.space(info.portable())
    assert not uses_sub_groups(problem.default(info))
    assert {knob: value for knob, value in settings.items() if knob != "exchange"} in problem.space(info)


def test_a_compiler_that_lacks_the_shuffle_fails_the_trial(device):
    info = replace(device.info, sub_groups="nvidia" if device.info.sub_groups == "amd" else "amd")
    with pytest.warns(RuntimeWarning, match="failed their trial for sub-groups"):
        assert not passes_trial(info, *drawn("gemm", 0, info))


@pytest.mark.sweep
@pytest.mark.parametrize("name", ["reduce", "norm", "gemm"])
@pytest.mark.parametrize("chip", ["gfx900", "gfx1100", "acm-g10", "sm_75"])
def test_slice_of_the_variants_compiles(chip, name):
    if not compilers.is_installed(chip):
        pytest.skip("scripts/install_compilers.sh has not been run")
    problem, settings = drawn(name, 0, TARGETS[chip])
    source = problem.plan(settings, TARGETS[chip]).launches[0].source.text
    assert "clgen_swap(" in source and compilers.compile_for(chip, source).registers
