"""Kernels on matrix units, through the vendors' compilers and as AMD's machine code on an emulator.

Needs scripts/install_compilers.sh, and for the emulator TEST_TINYGRAD. `-k slice` takes under two minutes.
"""

import re
from dataclasses import replace

import pytest

from clgen.ir import dtypes
from clgen.ir.expressions import accumulated
from clgen.ir.layout import Operand
from clgen.ir.targets import TARGETS
from clgen.kernels import family
from clgen.kernels.attention import AttentionBackwardProblem, AttentionProblem
from clgen.kernels.conv import ConvProblem
from clgen.kernels.gemm import GatedProblem, GemmProblem, SideBySideProblem
from clgen.kernels.gemm.examples import in_four_bits, normed
from clgen.kernels.matrix_units import UNITS, unit_of, uses_matrix_units
from clgen.runtime.driver.quirks import source_options
from clgen.selection import matrix_trial
from tests.kernels.test_prologues import in_blocks, in_bytes
from tests.portability import amd_emulator, catalog, compilers

pytestmark = pytest.mark.sweep

DTYPES = {"f16": dtypes.float16, "bf16": dtypes.bfloat16, "i8": dtypes.int8}
NVIDIA_CHIPS = ("sm_75", "sm_86", "sm_120")
CHIPS = [name for name, info in TARGETS.items() if info.vendor != "nvidia" and unit_of(info)] + list(NVIDIA_CHIPS)
EMULATED_CHIPS = ("gfx1100", "gfx1201", "gfx90a", "gfx942")
INSTRUCTIONS = {
    "nvidia": r"\bmma\.sync\.",
    "amd_wmma": r"\bv_wmma_",
    "amd_mfma": r"\bv_mfma_",
    "amd_dots": r"\bv_dot[24]c?_",
    "intel": r"\bdpas\.",
}


def attention(dtype, queries, keys, size, heads=(8, 8), batch=4, **options):
    rows, columns = (
        Operand.dense(dtype, (batch, count, length, size), (0, 2, 1, 3))
        for count, length in zip(heads, (queries, keys), strict=True)
    )
    return AttentionProblem(rows, columns, columns, rows, **options)


def and_backward(*problems):
    return [each for forward in problems for each in (forward, AttentionBackwardProblem.of(forward))]


def products(dtype, info):
    workloads = family("gemm").workloads(dtype, info)
    if dtype.is_integer:  # as `torch._int_mm` asks
        workloads += [replace(each, output=Operand.dense(dtypes.int32, each.output.shape)) for each in workloads]
    return workloads


def convolutions(dtype, info):
    """Without the depthwise ones, which are no products."""
    workloads = [each for each in family("conv").workloads(dtype, info) if each.geometry.groups == 1]
    return workloads + list(map(with_channels_last, workloads))


def with_channels_last(problem):
    operands = (problem.image, problem.weight, problem.response)
    turned = (Operand.dense(each.dtype, each.shape, (0, 2, 3, 1)) for each in operands)
    return ConvProblem(problem.direction, *turned, problem.geometry)


def attentions(dtype, info):
    mask = Operand.dense(dtypes.bool_, (1024, 1024)).broadcast_to((4, 8, 1024, 1024))
    return [
        *family("attention").workloads(dtype, info),
        *and_backward(*(attention(dtype, 1024, 1024, size, causal=True) for size in (40, 80, 128, 160))),
        *and_backward(attention(dtype, 1024, 1024, 64, mask=mask, dropout=True)),
        attention(dtype, 1, 8192, 128, heads=(32, 8)),
    ]


WORKLOADS = {"gemm": products, "conv": convolutions, "attention": attentions}


def kinds(chips, families):
    """Each (chip, family, arithmetic) that runs on a unit."""
    for chip in chips:
        unit = unit_of(TARGETS[chip])
        for name in families:
            arithmetics = DTYPES if name == "gemm" else ("f16", "bf16") if name == "conv" or unit.chains else ()
            yield from ((chip, name, each) for each in arithmetics if each in unit.rates)


def compiling_faults(chip, problems):
    if not compilers.is_installed(chip):
        pytest.skip(f"no compiler for {chip} is installed")
    info, seen = TARGETS[chip], set()
    for problem in problems:
        settings = problem.default(info)
        sources = [each.source for each in problem.plan(settings, info).launches]
        sources = [source for source in sources if "clgen_multiply" in source.text]
        if not (uses_matrix_units(settings) and sources):
            yield f"{problem.describe()} is not on the unit, but has {settings}"
        for source in sources:
            if source.text in seen:
                continue
            seen.add(source.text)
            options = source_options(source.text) + ["-DCLGEN_AMPERE"] * (chip in NVIDIA_CHIPS[1:])
            compiled = compilers.compile_for(chip, source.text, options)
            name = f"{source.kernel_name} of {problem.describe()} with {list(settings.values())}"
            if not re.search(INSTRUCTIONS[unit_of(info).template], compiled.assembly):
                yield f"{name} lacks the instruction"
            if compiled.local_bytes > info.local_memory:
                yield f"{name} has {compiled.local_bytes} bytes of local memory"
            if compiled.spilled and chip not in NVIDIA_CHIPS:  # whose own front end is not the one here
                yield f"{name} spills {compiled.spilled} bytes"


@pytest.mark.parametrize(("chip", "name", "arithmetic"), list(kinds(CHIPS, WORKLOADS)))
def test_defaults_have_the_instruction_and_spill_nothing(chip, name, arithmetic):
    faults = list(compiling_faults(chip, WORKLOADS[name](DTYPES[arithmetic], TARGETS[chip])))
    assert not faults, "\n".join(faults)


@pytest.mark.parametrize("chip", [each for each in CHIPS if each in (*catalog.UNIT_CHIPS, "sm_86")])
def test_slice_of_the_defaults(chip):
    info = TARGETS[chip]
    names = [name for _, name, arithmetic in kinds([chip], WORKLOADS) if arithmetic == "f16"]
    faults = list(compiling_faults(chip, [WORKLOADS[name](dtypes.float16, info)[0] for name in names]))
    assert not faults, "\n".join(faults)


def quantised(form, rows):
    """A layer, and the gradient of its input."""
    weight, dense = form(dtypes.float16, 4096, 4096), Operand.dense(dtypes.float16, (rows, 4096))
    return [GemmProblem(dense, each, dense) for each in (weight.transposed(), weight)]


def few_rows_faults(chip, form):
    info, (layer, gradient) = TARGETS[chip], quantised(form, 1)
    left, total = normed(dtypes.float16, 1, 4096), accumulated(dtypes.float32)
    gated = GatedProblem(left, layer.right, layer.output, (), total * accumulated(dtypes.float32, 1))
    for problem in layer, gradient, quantised(form, 4)[0], gated, SideBySideProblem((replace(layer, left=left),) * 3):
        source = problem.plan(problem.default(info), info).launches[0].source.text
        if spilled := compilers.compile_for(chip, source, source_options(source)).spilled:
            yield f"{problem.describe()} spills {spilled} bytes"


@pytest.mark.parametrize(
    ("chip", "form"),
    [
        pytest.param(chip, form, id=f"{chip}-{form.__name__}" + "-slice" * ((chip, form) == ("gfx1100", in_four_bits)))
        for chip in CHIPS
        for form in (in_four_bits, in_bytes, in_blocks)
    ],
)
def test_quantised_products_have_the_instruction_and_spill_nothing(chip, form):
    faults = [
        *compiling_faults(chip, quantised(form, 128)),
        *(few_rows_faults(chip, form) if chip not in NVIDIA_CHIPS else ()),
    ]
    assert not faults, "\n".join(faults)


def emulated_faults(chip, cases):
    if not (amd_emulator.is_available() and compilers.is_installed(chip)):
        pytest.skip("needs AMD's compiler, and a checkout of tinygrad in TEST_TINYGRAD")
    faults = ((problem, amd_emulator.fault_on_emulator(chip, problem, plan)) for problem, plan in cases)
    return [f"{problem.describe()}: {fault}" for problem, fault in faults if fault]


def trial_cases(chip, name, arithmetic):
    return matrix_trial.cases(TARGETS[chip], name, DTYPES[arithmetic], "fragments", arithmetic)


@pytest.mark.parametrize(("chip", "name", "arithmetic"), list(kinds(EMULATED_CHIPS, ("gemm", "attention"))))
def test_the_trial_passes_on_the_emulator(chip, name, arithmetic):
    assert not emulated_faults(chip, trial_cases(chip, name, arithmetic))


def shrunk(problem):
    """The same layouts and head sizes, with a few tiles and ragged edges."""

    def cut(operand, *limits):
        shape = tuple(map(min, operand.shape, limits[-len(operand.shape) :]))
        return Operand.dense(operand.dtype, shape, sorted(range(len(shape)), key=lambda axis: -operand.strides[axis]))

    if isinstance(problem, GemmProblem):
        return GemmProblem(*(cut(each, 2, 144, 144) for each in (problem.left, problem.right, problem.output)))
    if isinstance(problem, ConvProblem):
        operands = (
            cut(problem.image, 2, 40, 10, 8),
            cut(problem.weight, 40, 40, 3, 3),
            cut(problem.response, 2, 40, 10, 8),
        )
        return ConvProblem(problem.direction, *operands, problem.geometry)
    sharing = problem.query.shape[1] // problem.key.shape[1]
    rows, columns = cut(problem.query, 1, sharing, 84, 1024), cut(problem.key, 1, 1, 148, 1024)
    mask = problem.mask and cut(problem.mask, 1, sharing, 84, 148)
    forward = AttentionProblem(rows, columns, columns, rows, mask, causal=problem.causal, dropout=problem.dropout)
    return forward if problem.direction == "forward" else AttentionBackwardProblem.of(forward)


@pytest.mark.parametrize(("chip", "name", "arithmetic"), list(kinds(EMULATED_CHIPS, WORKLOADS)))
def test_default_tilings_pass_on_the_emulator(chip, name, arithmetic):
    info = TARGETS[chip]
    cases = [(shrunk(each), each.default(info)) for each in WORKLOADS[name](DTYPES[arithmetic], info)]
    assert all(settings in problem.space(info) for problem, settings in cases)
    assert not emulated_faults(chip, ((problem, problem.plan(settings, info)) for problem, settings in cases))


def test_halves_of_a_wavefront_that_differ_fail_on_the_emulator(monkeypatch):
    """The emulator itself reads only the first half."""
    unit = UNITS["wmma_gfx11"]
    monkeypatch.setitem(UNITS, "wmma_gfx11", replace(unit, a=replace(unit.a, outer="lane % 16 ^ lane / 16")))
    faults = emulated_faults("gfx1100", trial_cases("gfx1100", "gemm", "f16"))
    assert len(faults) == 2 and all("do not repeat" in fault for fault in faults)


@pytest.mark.parametrize("chip", EMULATED_CHIPS)
def test_a_wrong_layout_fails_on_the_emulator(monkeypatch, chip):
    name = TARGETS[chip].matrix_unit
    monkeypatch.setitem(UNITS, name, catalog.with_wrong_layout(UNITS[name]))
    faults = emulated_faults(chip, trial_cases(chip, "gemm", "f16"))
    assert len(faults) == 2 and all("output 0 is wrong" in fault for fault in faults)
