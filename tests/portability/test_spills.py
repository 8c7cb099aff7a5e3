"""The defaults keep to their registers under AMD's and Intel's compilers. Needs install_compilers.sh."""

import pytest

from clgen import kernels
from clgen.ir import dtypes
from clgen.ir.layout import Operand
from clgen.ir.targets import TARGETS
from clgen.kernels.attention import AttentionBackwardProblem, AttentionProblem
from clgen.runtime.driver.quirks import source_options
from clgen.tuner.workloads import standard_workload
from tests.portability import catalog, compilers

pytestmark = pytest.mark.sweep

CHIPS = ("gfx900", "gfx1030", "tgllp", "acm-g10")


def check(chip, problems, is_portable=True):
    if not compilers.is_installed(chip):
        pytest.skip(f"the compiler for {chip} is not installed")
    info, sources = TARGETS[chip].portable() if is_portable else TARGETS[chip], {}
    for problem in problems:
        for launch in problem.plan(settings := problem.default(info), info).launches:
            sources[launch.source.text] = f"{launch.source.kernel_name} of {problem.title()} with {settings}"
    assert sources
    spills = {text: compilers.compile_for(chip, text, source_options(text)).spilled for text in sources}
    assert not {sources[text]: spilled for text, spilled in spills.items() if spilled}


@pytest.mark.parametrize("chip", CHIPS)
@pytest.mark.parametrize("dtype", [dtypes.float32, dtypes.float16], ids=str)
@pytest.mark.parametrize("name", catalog.FAMILY_NAMES)
def test_workloads(name, dtype, chip):
    family = kernels.family(name)
    check(chip, family.workloads(dtype if dtype in family.dtypes else family.dtypes[0], TARGETS[chip]))


@pytest.mark.parametrize("chip", [*CHIPS, "gfx1100", "gfx1201", "gfx942"])
def test_the_standard_workload_on_the_chips_own_units(chip):
    check(chip, [problem for problem, _ in standard_workload(TARGETS[chip])], is_portable=False)


@pytest.mark.parametrize("chip", CHIPS)
@pytest.mark.parametrize("causal", [False, True])
@pytest.mark.parametrize("head", [40, 80, 128, 160])
def test_other_heads(head, causal, chip):
    forward = AttentionProblem(*[Operand.dense(dtypes.float16, (2, 8, 1024, head))] * 4, causal=causal)
    check(chip, [forward, AttentionBackwardProblem.of(forward)])


@pytest.mark.parametrize("chip", ["gfx1030", "acm-g10"])
@pytest.mark.parametrize("name", ["gemm", "conv", "attention"])
def test_a_slice(name, chip):
    check(chip, kernels.family(name).workloads(dtypes.float32, TARGETS[chip])[:2])
