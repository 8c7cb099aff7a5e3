"""Products and attention on every unit's fragments: the device's own as it is, and the others through stand-ins."""

import random
import warnings
from dataclasses import replace

import numpy as np
import pytest

from clgen.config import config
from clgen.ir import dtypes
from clgen.ir.layout import Operand
from clgen.ir.targets import TARGETS
from clgen.kernels import family, matrix_units
from clgen.kernels.attention import AttentionBackwardProblem, AttentionProblem
from clgen.kernels.builder import KernelBuilder
from clgen.kernels.contract import Sample
from clgen.kernels.matrix_units import UNITS, uses_matrix_units
from clgen.kernels.space import Space
from clgen.runtime import Device
from clgen.selection import engine, matrix_trial
from clgen.selection.trial import Trial
from tests.kernels.test_matrix_units import gemm, problems
from tests.portability import catalog
from tests.portability.stand_ins import CAN_TAKE_TURNS, with_stand_in, with_stand_ins

sweep = pytest.mark.sweep
DTYPES = {"f16": dtypes.float16, "bf16": dtypes.bfloat16, "i8": dtypes.int8, "tf32": dtypes.float32}
DTYPES["split"] = dtypes.float32


class Chip:
    """Plans for a chip, and runs on the device."""

    def __init__(self, device, name):
        self.device, self.name = device, name
        self.info = device.info if name == "own" else replace(TARGETS[name], compute_units=4)
        self.unit = matrix_units.unit_of(self.info)
        if name == "own" and not self.unit:
            pytest.skip("the device has no matrix units")
        if name != "own" and not (
            CAN_TAKE_TURNS and device.info.platform.startswith("Portable") and device.info.is_cpu
        ):
            pytest.skip("the stand-ins run as coroutines, which takes PoCL on x86-64 Linux")

    def prepare(self, problem, settings=None):
        settings = settings or problem.default(self.info)
        assert uses_matrix_units(settings) and settings in problem.space(self.info), settings
        plan = problem.plan(settings, self.info)
        return self.device.prepare(plan if self.name == "own" else with_stand_ins(plan, self.name, in_turns=True))

    def check(self, problem, settings=None, sample=None):
        fault = Trial(self.device, problem, sample).check(self.prepare(problem, settings))
        assert fault is None, f"{problem.main_dtype} {problem.describe()} with {settings or 'defaults'}: {fault}"

    def draw(self, problem, generator):
        algorithms = (("fragments",), ("warpgroups",))
        grids = [grid for grid in problem.space(self.info).grids if grid.knobs["algorithm"] in algorithms]
        return Space(*grids).draw(generator)


def attention(queries, keys, head_size=32, value_size=32, dtype=dtypes.float16, heads=(2, 1), **options):
    shapes = (queries, head_size), (keys, head_size), (keys, value_size), (queries, value_size)
    operands = (
        Operand.dense(dtype, (1, count, *shape)) for count, shape in zip(heads + heads[::-1], shapes, strict=True)
    )
    return AttentionProblem(*operands, **options)


def seeds(count, quick):
    """Every chip with every seed. Those in `quick` are not left to the sweep."""
    for chip in ("own", *catalog.UNIT_CHIPS):
        yield from (pytest.param(chip, at, marks=() if (chip, at) in quick else sweep) for at in range(count))


@pytest.mark.parametrize("name", UNITS)
def test_a_fragment_holds_each_element(name):
    unit = UNITS[name]
    shapes = (unit.rows, unit.depth), (16, unit.depth), (unit.rows, 16)
    for layout, shape in zip((unit.a, unit.b, unit.sums), shapes, strict=True):
        held = [layout.at(lane, e) for lane in range(unit.lanes) for e in range(layout.count)]
        assert set(held) == set(np.ndindex(shape))
    assert len(held) == len(set(held))


@pytest.mark.parametrize(("name", "seed"), list(seeds(17, {("sm_80", 1), ("gfx1100", 8), ("pvc", 2), ("gfx1030", 5)})))
def test_drawn_products(device, name, seed):
    chip, generator = Chip(device, name), random.Random(f"{catalog.SEED} {name} {seed}")
    arithmetic = generator.choice(list(chip.unit.rates))
    problem = replace(list(problems(DTYPES[arithmetic]))[seed], precision="tf32" if arithmetic == "tf32" else "full")
    if not any("arithmetic" in grid.knobs for grid in problem.space(chip.info).grids):  # too shallow to split
        problem = replace(problem, precision="tf32")
    chip.check(problem, chip.draw(problem, generator))


@pytest.mark.parametrize(("name", "seed"), list(seeds(12, {("sm_80", 0), ("gfx1100", 1), ("acm-g10", 2)})))
def test_drawn_attention(device, name, seed):
    chip, generator = Chip(device, name), random.Random(f"{catalog.SEED} {name} {seed}")
    if not chip.unit.chains:
        assert not uses_matrix_units(attention(64, 64).default(chip.info))
        return
    choose = generator.choice
    dtype = DTYPES[choose([each for each in chip.unit.rates if each.endswith("16")])]
    queries, keys = choose([1, 3, 65, 130, 200]), choose([2, 31, 128, 600])
    masks = (
        None,
        Operand.dense(dtypes.bool_, (1, keys)),
        Operand.dense(dtype, (4, queries, keys), choose([None, (0, 2, 1)])),
    )
    mask, sizes = choose(masks), choose([(64, 64), (5, 19), (40, 40), (80, 144), (160, 160)])
    options = {"causal": queries > 1 and choose([False, True]), "dropout": choose([False, True])}
    heads = choose([(4, 4), (4, 2)])
    problem = attention(
        queries, keys, *sizes, dtype, heads, mask=mask and mask.broadcast_to((1, 4, queries, keys)), **options
    )
    for each in (problem, AttentionBackwardProblem.of(problem)):
        chip.check(each, chip.draw(each, generator))


@pytest.mark.parametrize(("name", "seed"), list(seeds(3, {("sm_80", 0)})))
def test_attention_with_expressions(device, name, seed):
    """Long enough for blocks to be skipped, short, and with the heads packed into one tile."""
    chip, generator = Chip(device, name), random.Random(f"{catalog.SEED} {name} {seed}")
    example = family("attention").examples(dtypes.float16)["modified"]
    fields = {field: getattr(example, field) for field in ("seen", "score", "slope", "tables")}
    problem = attention(*[(200, 150), (65, 31), (3, 600)][seed], heads=(4, 2), **fields)
    for each in (problem, AttentionBackwardProblem.of(problem)):
        chip.check(each, chip.draw(each, generator)) if chip.unit.chains else pytest.skip("its sums feed no product")


@pytest.fixture(params=["own", "gfx1201"])
def chip(device, request):
    return Chip(device, request.param)


def test_blocks_that_the_mask_hides_are_never_read(chip):
    """A sliding window, with queries that see nothing, and NaN in the keys that none sees."""
    queries, keys = np.ogrid[:300, :512]
    seen = (keys >= 128) & (keys < 384) & (abs(keys - 128 - queries) < 150) & (queries % 50 > 0)
    forward = attention(300, 512, mask=Operand.dense(dtypes.bool_, seen.shape).broadcast_to((1, 2, 300, 512)))
    for problem in (forward, AttentionBackwardProblem.of(forward)):
        inputs = list(problem.sample(np.random.default_rng(0)).inputs)
        inputs[3] = np.broadcast_to(seen, problem.scores_shape)
        if problem is not forward:
            inputs[5:7] = forward.reference(Sample(inputs[:4], [0.2]))[1:3]
        expected = Trial(chip.device, problem, Sample(inputs, [0.2])).expected
        inputs[2] = np.where(seen.any(0)[:, None], inputs[2], np.float16("nan"))
        found = Trial(chip.device, problem, Sample(inputs, [0.2])).run(chip.prepare(problem))
        for actual, wanted in zip(found, expected, strict=True):
            np.testing.assert_allclose(actual, wanted, rtol=2**-9, atol=2**-9)


@pytest.mark.parametrize("scale", [0.0, -0.3, 1e-20, 3e6])
def test_any_scale_and_huge_scores(chip, scale):
    problem = attention(70, 90)
    chip.check(problem, sample=replace(problem.sample(np.random.default_rng(0)), scalars=[np.float32(scale)]))


def test_decoding_splits_the_keys_and_reads_them_once_for_the_heads_that_share_them(chip):
    problem = attention(1, 1500, heads=(8, 2))
    chip.check(problem)
    first, _ = problem.plan(problem.default(chip.info), chip.info).launches
    alone = attention(1, 1500, heads=(2, 2))
    assert first.groups == alone.plan(alone.default(chip.info), chip.info).launches[0].groups > (2,)


def test_int8_sums_are_exact_at_the_extremes(chip):
    problem = replace(gemm(dtypes.int8, 64, 64, 4096), output=Operand.dense(dtypes.int32, (64, 64)))
    factors = np.random.default_rng(0).choice(np.int8([-128, 127]), (2, 64, 4096), p=[0.9, 0.1])
    chip.check(problem, chip.draw(problem, random.Random(0)), Sample([factors[0], factors[1].T]))
    too_deep = gemm(dtypes.int8, 64, 64, 2**17)
    assert not any(
        uses_matrix_units({"algorithm": grid.knobs["algorithm"][0]}) for grid in too_deep.space(chip.info).grids
    )


@pytest.mark.parametrize("name", TARGETS)
def test_defaults_are_in_the_space_and_on_the_units(name):
    for info in (TARGETS[name], replace(TARGETS[name], local_memory=32768)):
        unit = matrix_units.unit_of(info)
        for kind in ("gemm", "conv", "attention"):
            typical, *others = family(kind).workloads(dtypes.float16, info)
            assert all(each.default(info) in each.space(info) for each in (typical, *others))
            assert uses_matrix_units(typical.default(info)) == bool(unit and (unit.chains or kind != "attention"))


@pytest.fixture
def stood_in(device, monkeypatch, tmp_path):
    """Gives the device as a chip, whose every kernel has the stand-ins, before any trial."""
    launch = KernelBuilder.launch
    monkeypatch.setattr(config, "cache_directory", tmp_path)
    matrix_trial._passes.cache_clear()

    def as_chip(name):
        monkeypatch.setattr(
            KernelBuilder, "launch", lambda *a, **k: with_stand_in(launch(*a, **k), name, in_turns=True)
        )
        return Device(replace(device.info, type="gpu", matrix_unit=Chip(device, name).info.matrix_unit), device.handle)

    yield as_chip
    matrix_trial._passes.cache_clear()


@pytest.mark.parametrize(
    "name", [pytest.param(each, marks=[sweep] * (each != "gfx942")) for each in catalog.UNIT_CHIPS]
)
def test_a_wrong_layout_fails_the_trial_and_the_portable_kernel_runs(stood_in, monkeypatch, name):
    device, problem = stood_in(name), gemm(dtypes.float16, 1024, 1024, 1024)
    with warnings.catch_warnings(action="error"):
        assert engine.choose_default(device, problem).settings["algorithm"] == "fragments"
    monkeypatch.setitem(UNITS, device.info.matrix_unit, catalog.with_wrong_layout(UNITS[device.info.matrix_unit]))
    for _ in range(2):
        matrix_trial._passes.cache_clear()
        with pytest.warns(RuntimeWarning, match="failed their trial for gemm in float16.*output 0 is wrong"):
            assert engine.choose_default(device, problem).settings["algorithm"] == "tiled"
        monkeypatch.setattr(matrix_trial, "Child", None)  # the verdict is stored


def test_a_compiler_that_lacks_the_instruction_fails_the_trial(device, stood_in):
    unaware = Device(replace(device.info, type="gpu", matrix_unit="mfma"), device.handle)
    if device.info.vendor == "amd" and not device.info.is_cpu:
        pytest.skip("the device may have the instruction")
    with pytest.warns(RuntimeWarning, match="failed their trial for attention in bfloat16"):
        assert engine.choose_default(unaware, attention(64, 64, dtype=dtypes.bfloat16)).settings["algorithm"] == "tiled"


def test_a_crash_is_a_verdict_and_a_child_that_cannot_start_is_none(stood_in, monkeypatch):
    info, problem = stood_in("gfx1201").info, gemm(dtypes.float16, 1024, 1024, 1024)

    def passes(*, match):
        matrix_trial._passes.cache_clear()
        with pytest.warns(RuntimeWarning, match=match):
            return matrix_trial.passes_trial(info, problem, problem.default(info))

    with monkeypatch.context() as patch:
        patch.setattr("sys.executable", "/absent/python")
        assert not passes(match="No such file")
    with monkeypatch.context() as patch:
        patch.setattr(matrix_trial, "DEADLINE_SECONDS", 0.001)
        assert not passes(match="no answer within")
    assert not passes(match="no answer within")
