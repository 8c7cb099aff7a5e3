"""The portable templates as strict OpenCL C 1.2 for AMD's GPUs. Needs scripts/install_compilers.sh."""

from dataclasses import replace

import pytest

from clgen import kernels
from clgen.ir import dtypes
from clgen.ir.device_info import DeviceInfo
from tests.portability import catalog, compilers

pytestmark = [pytest.mark.sweep, pytest.mark.parametrize("chip", ["gfx900", "gfx1030"])]

RADEON = DeviceInfo(vendor="amd", compute_units=60, local_memory=65536, global_memory=2**33, max_buffer=2**32)


@pytest.fixture
def build(chip):
    """Gives the vector registers that a launch's kernel takes, and the bytes that it keeps outside them."""
    if not compilers.is_installed(chip):
        pytest.skip("AMD's compiler is not installed")

    def build(launch):
        compiled = compilers.compile_for(chip, launch.source.text)
        return compiled.registers, compiled.spilled

    return build


@pytest.mark.parametrize(("name", "operator"), catalog.EXAMPLES)
def test_drawn_settings_compile(build, name, operator):
    for problem, settings, info in catalog.drawn(name, operator):
        if not info.is_cpu:
            assert all(build(launch)[0] <= 256 for launch in problem.plan(settings, info).launches)


@pytest.mark.parametrize("dtype", catalog.OPERATOR_DTYPES, ids=str)
def test_element_operators_compile(build, dtype):
    for problem, settings, info in catalog.every_operator(dtype):
        assert all(build(launch)[0] <= 256 for launch in problem.plan(settings, info).launches)


@pytest.mark.parametrize("name", catalog.FAMILY_NAMES)
def test_defaults_spill_nothing(build, name, chip):
    info, spilling = replace(RADEON, architecture=f"amd-{chip}"), {}
    for problem in kernels.family(name).workloads(dtypes.float32, info):
        for launch in problem.plan(settings := problem.default(info), info).launches:
            registers, spilled = build(launch)
            if spilled:
                spilling[problem.describe()] = registers, spilled, settings
    assert not spilling
