"""Products whose factors are computed as they are loaded, in every algorithm."""

import json
import random
from dataclasses import replace

import numpy as np
import pytest

from clgen.errors import ProblemError
from clgen.ir import dtypes
from clgen.ir.device_info import DeviceInfo
from clgen.ir.expressions import accumulated, apply, counter, element, lookup, scalar
from clgen.ir.layout import Operand
from clgen.kernels.gemm import GatedProblem, GemmProblem, SideBySideProblem, UnpackProblem
from clgen.kernels.gemm.examples import in_four_bits, normed
from clgen.kernels.product.prologue import Prologue
from clgen.kernels.space import Space
from clgen.selection.shape_classes import ByShapeClass
from clgen.selection.trial import Trial
from clgen.tuner import codec
from tests.kernels.harness import as_gpu, check, run
from tests.kernels.test_fragments import Chip
from tests.portability import catalog

bfloat16, float16, float32, uint8 = dtypes.bfloat16, dtypes.float16, dtypes.float32, dtypes.uint8
sweep = pytest.mark.sweep


def in_bytes(dtype, outputs, inputs):
    sources = Operand.dense(dtypes.int8, (outputs, inputs)), Operand.dense(dtype, (outputs, 1))
    value = element(0, dtypes.int8).cast(float32) * element(1, dtype) * scalar(0, float32)
    return Prologue(dtype, ((outputs,), (inputs,)), value, sources)


def in_blocks(dtype, outputs, inputs):
    """Blocks of 18 bytes: a scale, and 16 bytes whose low nibbles come before their high ones."""
    blocks = inputs // 32
    packed = Operand(uint8, (outputs, blocks, 1, 16), (18 * blocks, 18, 0, 1), aligned=False)
    scales = Operand(float16, (outputs, blocks, 1, 1), (9 * blocks, 9, 0, 0))
    nibble = element(0, uint8) >> counter(0).cast(uint8) & 15
    value = ((nibble.cast(float32) - 8) * element(1, float16)).cast(dtype)
    return Prologue(dtype, ((outputs,), (blocks, 2, 16)), value, (packed, scales), ((0, 0, 4, 0),))


def in_halves(dtype, outputs, inputs):
    """The two nibbles belong to the two halves of the rows, and the scales and zeros lie by groups."""
    half, groups = outputs // 2, inputs // 32
    packed = Operand.dense(uint8, (1, half, groups, 32))
    scales = Operand(dtype, (2, half, groups, 1), (2 * half, 2, 4 * half, 0))
    nibble = element(0, uint8) >> counter(0).cast(uint8) & 15
    value = nibble.cast(float32) * element(1, dtype) - element(2, dtype)
    sources = packed, scales, replace(scales, aligned=False)
    return Prologue(dtype, ((2, half), (groups, 32)), value, sources, ((4, 0, 0, 0),))


def looked_up(dtype, outputs, inputs):
    """Bytes and groups that straddle the rows, so that all is found through tables."""
    size, position = outputs * inputs, counter(0)
    tables = Operand.dense(uint8, (size // 2 + 1,)), Operand.dense(float32, (size // 64 + 1,))
    nibble = lookup(0, uint8, position >> 1) >> ((position & 1) * 4).cast(uint8) & 15
    value = nibble.cast(float32) * lookup(1, float32, position >> 6)
    return Prologue(dtype, ((outputs,), (inputs,)), value, (), ((inputs, 1),), tables)


FORMATS = [in_four_bits, in_bytes, in_blocks, in_halves, looked_up]


def product(left, right):
    total = left.dtype.accumulator
    epilogue = accumulated(total) * scalar(0, total) + element(0, left.dtype)
    output = Operand.dense(left.dtype, (*left.shape[:-1], right.shape[-1]))
    return GemmProblem(left, right, output, (Operand.dense(left.dtype, right.shape[-1:]),), epilogue)


def drawn_layer(generator, rows, dtype=None):
    """A layer, its input's gradient, or a layer with the weight on the left."""
    dtype, form = dtype or generator.choice([bfloat16, float16, float32]), generator.choice(FORMATS)
    inputs = generator.choice([64, 192, 320]) + (generator.randrange(5) if form in (in_bytes, looked_up) else 0)
    weight = form(dtype, generator.choice([18, 70, 136]), inputs)
    weight = generator.choice([weight, weight.transposed(), weight.transposed()])
    if generator.random() < 0.2:
        return product(weight, Operand.dense(dtype, (weight.shape[1], rows), generator.choice([None, (1, 0)])))
    left = Operand.dense(dtype, (*generator.choice([(), (), (2,)]), rows, weight.shape[0]))
    return product(replace(left, aligned=generator.random() < 0.8), weight)


def seeds(count, quick):
    return [pytest.param(seed, marks=() if seed < quick else sweep) for seed in range(count)]


def check_drawn(device, problem, info, generator, **knobs):
    def has_knobs(grid):
        return all(grid.knobs.get(knob) == (value and (value,)) for knob, value in knobs.items())

    settings = Space(*filter(has_knobs, problem.space(info).grids)).draw(generator)
    plan = problem.plan(settings, info)
    fault = Trial(device, problem).check(device.prepare(plan))
    assert fault is None, f"{problem} with {settings}: {fault}"
    return plan


def test_nibbles_tables_and_scales_give_the_values_worked_out_by_hand(device):
    table = tuple(float(entry * entry) for entry in range(16))
    weight = replace(in_four_bits(float32, 2, 64), tables=(table,))
    packed = np.zeros((2, 1, 32, 1), np.uint8)
    packed[0, 0, 0], packed[1, 0, 31] = 0x32, 0xF1
    scales, x = np.array([0.5, -2.0]).reshape(2, 1, 1, 1), np.arange(1.0, 65.0)[None]
    layer = GemmProblem(Operand.dense(float32, (1, 64)), weight.transposed(), Operand.dense(float32, (1, 2)))
    (result,) = run(device, layer, [x, packed.transpose(1, 2, 3, 0), scales.transpose(1, 2, 3, 0)])
    assert result.tolist() == [[0.5 * (4 * 1 + 9 * 2), -2 * (1 * 63 + 225 * 64)]]


def test_an_index_outside_its_table_gives_the_nearest_end(device):
    indices = Operand.dense(dtypes.int64, (1, 5))
    value = lookup(0, float32, element(0, dtypes.int64)) + lookup(1, float32, element(0, dtypes.int64))
    prologue = Prologue(float32, ((1,), (5,)), value, (indices,), (), (Operand.dense(float32, (3,)), (10.0, 20.0)))
    problem = UnpackProblem(prologue, Operand.dense(float32, (1, 5)))
    (result,) = run(device, problem, [np.array([[-(2**40), -1, 1, 3, 2**32]]), np.array([1.0, 2.0, 3.0])])
    assert result.tolist() == [[11, 11, 22, 23, 23]]


@pytest.mark.parametrize("dtype", [dtypes.int8, float16])
def test_a_gpu_reads_runs_that_start_anywhere_as_whole_words(device, dtype):
    codes = Operand(dtype, (9, 3, 32), (101, 33, 1), aligned=False)
    weight = Prologue(float32, ((9,), (3, 32)), element(0, dtype).cast(float32), (codes,)).transposed()
    plain = product(Operand.dense(float32, (1, 96)), weight)
    problem = GatedProblem(plain.left, weight, plain.output, (), accumulated(float32) - 2 * accumulated(float32, 1))
    plan = problem.plan(problem.default(as_gpu(device)), as_gpu(device))
    assert "skew" in plan.launches[0].source.text
    assert Trial(device, problem).check(device.prepare(plan)) is None


@pytest.mark.parametrize("lines", [1, 2, 4])
def test_distant_lines_that_share_their_bytes_are_computed_together(device, lines):
    problem, info = product(Operand.dense(float32, (2, 64)), in_halves(float32, 70, 64).transposed()), as_gpu(device)
    plan = problem.plan({**problem.default(info), "lines": lines}, info)
    assert ("line % 2" in plan.launches[0].source.text) == (lines > 1)
    assert Trial(device, problem).check(device.prepare(plan)) is None


@pytest.mark.parametrize("seed", seeds(20, quick=2))
def test_a_gpu_takes_several_lines_of_plain_bytes(device, seed):
    choose = (generator := random.Random(seed)).choice
    dtype, rows, depth = choose([dtypes.int8, uint8]), choose([1, 2, 7]), choose([64, 200, 4128])
    left, right = Operand.dense(dtype, (rows, depth)), Operand.dense(dtype, (depth, 37), (1, 0))
    problem, info = GemmProblem(left, right, Operand.dense(dtypes.int32, (rows, 37))), as_gpu(device)
    assert "lines" in problem.default(info)
    check_drawn(device, problem, info, generator, algorithm="matrix_vector")


@pytest.mark.parametrize("seed", seeds(60, quick=3))
def test_few_vectors(device, seed):
    generator = random.Random(f"{catalog.SEED} few {seed}")
    problem, info = drawn_layer(generator, generator.choice([1, 1, 2, 5])), (as_gpu(device), device.info)[seed % 3 == 2]
    plan = check_drawn(device, problem, info, generator, algorithm="matrix_vector", factors=None)
    assert sum(plan.scratch_bytes) <= 64 * 4 * problem.output.size  # partial sums at most


@pytest.mark.parametrize("factors", [None, "unpacked"])
@pytest.mark.parametrize("seed", seeds(20, quick=1))
def test_tiles(device, seed, factors):
    generator = random.Random(f"{catalog.SEED} tiles {seed} {factors}")
    info = (as_gpu(device), device.info)[seed % 3 == 2]
    check_drawn(device, drawn_layer(generator, 37), info, generator, algorithm="tiled", factors=factors)


@pytest.mark.parametrize(
    ("name", "seed"),
    [
        pytest.param(name, seed, marks=() if (name, seed) == ("gfx1100", 0) else sweep)
        for name in ("own", *catalog.UNIT_CHIPS)
        for seed in range(4)
    ],
)
def test_fragments(device, name, seed):
    chip, generator = Chip(device, name), random.Random(f"{catalog.SEED} {name} {seed}")
    problem = drawn_layer(generator, 70, bfloat16 if "bf16" in chip.unit.rates else float16)
    grids = [grid for grid in problem.space(chip.info).grids if "factors" not in grid.knobs]
    chip.check(problem, Space(*(grid for grid in grids if "step_bytes" in grid.knobs)).draw(generator))


@pytest.mark.parametrize("seed", seeds(8, quick=0))
def test_warpgroups(device, seed):
    generator = random.Random(f"{catalog.SEED} warpgroups {seed}")
    info = device.info if device.info.matrix_unit == "hopper" else replace(device.info, matrix_unit="emulated")
    check_drawn(device, drawn_layer(generator, 70, bfloat16), info, generator, algorithm="matrix", factors=None)


@pytest.mark.parametrize("seed", seeds(15, quick=1))
def test_unpacking(device, seed):
    generator = random.Random(f"{catalog.SEED} unpacking {seed}")
    weight = FORMATS[seed % len(FORMATS)](bfloat16, 6, 128)
    weight = generator.choice([weight, weight.transposed()])
    output = replace(Operand.dense(bfloat16, weight.shape, generator.choice([None, (1, 0)])), aligned=seed % 4 != 3)
    check_drawn(device, UnpackProblem(weight, output), as_gpu(device), generator)


def layer_normed(dtype, rows, depth):
    x = element(0, dtype)
    deviation = x - accumulated(dtype, 0) / depth
    value = (deviation / apply("sqrt", accumulated(dtype, 1) / depth + 1e-5)).cast(dtype)
    sources = (Operand.dense(dtype, (rows, depth)),)
    return Prologue(dtype, ((rows,), (depth,)), value, sources, totals=(x, deviation * deviation))


@pytest.mark.parametrize("seed", seeds(16, quick=1))
def test_normed_products_side_by_side(device, seed):
    generator = random.Random(f"{catalog.SEED} normed {seed}")
    left = generator.choice([normed, layer_normed])(bfloat16, generator.choice([1, 3]), 192)
    form = generator.choice([*FORMATS, lambda dtype, *shape: Operand.dense(dtype, shape)])
    weights = [form(bfloat16, outputs, 192) for outputs in (70, 18, 18 if seed % 2 else 2)]
    rights = [each.permute((1, 0)) if isinstance(each, Operand) else each.transposed() for each in weights]
    problem = SideBySideProblem(tuple(product(left, right) for right in rights))
    check_drawn(device, problem, (as_gpu(device), device.info)[seed % 3 == 2], generator)


@pytest.mark.parametrize("seed", seeds(12, quick=1))
def test_gated_products(device, seed):
    generator = random.Random(f"{catalog.SEED} gated {seed}")
    rows, dense = generator.choice([1, 3]), Operand.dense(bfloat16, (192, 70), generator.choice([None, (1, 0)]))
    left = generator.choice([normed(bfloat16, rows, 192), Operand.dense(bfloat16, (rows, 192))])
    plain = product(left, FORMATS[seed % 6](bfloat16, 70, 192).transposed() if seed % 6 < 5 else dense)
    epilogue = plain.epilogue - 2 * accumulated(float32, 1)
    problem = GatedProblem(left, plain.right, plain.output, plain.extras, epilogue)
    check_drawn(device, problem, (as_gpu(device), device.info)[seed % 3 == 2], generator)


def test_products_that_run_one_kernel_share_a_launch_as_far_as_their_parameters_fit():
    def launches(count, **limits):
        products = [
            product(normed(bfloat16, 1, 2048), in_four_bits(bfloat16, 512 * (at + 1), 2048).transposed())
            for at in range(count)
        ]
        problem, info = SideBySideProblem(tuple(products)), DeviceInfo(**limits)
        return len(problem.plan(problem.default(info), info).launches)

    assert launches(3, parameter_bytes=1024) == 1
    assert launches(8, parameter_bytes=1024) > launches(8, parameter_bytes=4096) == 1


def test_a_shallow_product_leaves_no_lane_idle():
    problem = product(in_bytes(float32, 2**18, 3), Operand.dense(float32, (3, 3)))
    assert problem.default(DeviceInfo())["depth_lanes"] <= 3


def test_an_empty_depth_gives_the_epilogue_of_zero(device):
    check(device, product(Operand.dense(float32, (3, 0)), in_bytes(float32, 5, 0).transposed()))


@pytest.mark.parametrize("form", FORMATS)
def test_new_sizes_need_no_build_and_get_their_own_plan(form):
    info, sources = DeviceInfo(), set()
    for outputs, inputs in (4096, 4096), (11008, 4096), (4096, 11008):
        problem = product(Operand.dense(bfloat16, (1, inputs)), form(bfloat16, outputs, inputs).transposed())
        plan = ByShapeClass(problem).plan(problem.default(info), info)
        assert plan == problem.plan(problem.default(info), info) and not plan.scratch_bytes
        sources.add(plan.launches[0].source)
    assert len(sources) == 1


@pytest.mark.parametrize("form", FORMATS)
def test_problems_are_recorded_and_have_small_relatives(form):
    problem = product(normed(bfloat16, 2, 4096), form(bfloat16, 4096, 4096).transposed())
    assert codec.decode(GemmProblem, json.loads(json.dumps(codec.encode(problem))), "problem") == problem
    assert all(relative.flops < 2**20 for relative in problem.variations())


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: product(normed(float32, 9, 64), Operand.dense(float32, (64, 16))), "1 to 8 rows"),
        (lambda: product(in_blocks(float32, 4, 64), in_four_bits(float32, 4, 64).transposed()), "different parts"),
        (lambda: replace(in_four_bits(float32, 4, 64), tables=()), "reads table0"),
        (lambda: replace(in_four_bits(float32, 4, 64), tables=((),)), "1 to 256 constants"),
        (lambda: replace(normed(float32, 1, 8), totals=(accumulated(float32),)), "reads accumulated0"),
        (lambda: replace(in_bytes(float32, 4, 64), dtype=dtypes.int32), "computes a float"),
    ],
)
def test_impossible_prologues_are_refused(make, message):
    with pytest.raises(ProblemError, match=message):
        make()
