"""The portable templates as strict OpenCL C 1.2 for AMD's GPUs. Needs scripts/install_compilers.sh."""

import pytest

from tests.portability import catalog, compilers

pytestmark = [pytest.mark.sweep, pytest.mark.parametrize("chip", ["gfx900", "gfx1030"])]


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
