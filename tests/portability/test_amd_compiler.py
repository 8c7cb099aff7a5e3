"""The portable templates as strict OpenCL C 1.2 for AMD's GPUs. Needs Debian's clang-16 and rocm-device-libs."""

import re
import shutil
import subprocess
from dataclasses import replace
from pathlib import Path

import pytest

from clgen import kernels
from clgen.ir import dtypes
from clgen.ir.device_info import DeviceInfo
from tests.portability import catalog

pytestmark = [pytest.mark.sweep, pytest.mark.parametrize("chip", ["gfx900", "gfx1030"])]

RADEON = DeviceInfo(vendor="amd", compute_units=60, local_memory=65536, global_memory=2**33, max_buffer=2**32)
STRICT = "-x cl -cl-std=CL1.2 -pedantic-errors -cl-fp32-correctly-rounded-divide-sqrt -O3 -target amdgcn-amd-amdhsa"


@pytest.fixture
def build(chip):
    """Gives the vector registers that a launch's kernel takes, and how many more it spills."""
    libraries = next(Path("/usr/lib").glob("*/amdgcn/bitcode"), None)
    if not shutil.which("clang-16") or not libraries:
        pytest.skip("clang-16 or rocm-device-libs is not installed")

    def build(launch):
        command = [
            "clang-16",
            *STRICT.split(),
            f"-mcpu={chip}",
            f"--rocm-device-lib-path={libraries}",
            "-S",
            "-o-",
            "-",
        ]
        finished = subprocess.run(command, input=launch.source.text, capture_output=True, text=True)
        assert finished.returncode == 0, finished.stderr[:1500]
        return [int(re.search(rf"\.{name}: +(\d+)", finished.stdout)[1]) for name in ("vgpr_count", "vgpr_spill_count")]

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
