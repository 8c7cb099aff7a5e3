"""Grouped products: every algorithm finds its segments, whatever the offsets."""

import random
from dataclasses import replace

import numpy as np
import pytest

from clgen.errors import ProblemError
from clgen.ir import dtypes
from clgen.ir.layout import Operand
from clgen.ir.targets import TARGETS
from clgen.kernels.contract import Sample
from clgen.kernels.matrix_units import uses_matrix_units
from clgen.kernels.ragged import GroupedProblem
from clgen.kernels.space import Space
from clgen.selection.trial import Trial
from tests.kernels.harness import as_gpu, check_as_gpu, prepare
from tests.kernels.test_fragments import Chip

sweep = pytest.mark.sweep


def grouped(cut, groups, rows, columns, depth, forms="NTN", dtype=dtypes.float32):
    right, output = (depth, columns), (rows, columns)
    shapes = (rows, depth), *(((groups, *right), output) if cut == "rows" else (right, (groups, *output)))
    left, right, output = (
        Operand.dense(dtype, shape, [*range(len(shape) - 2), *((-1, -2) if form == "T" else (-2, -1))])
        for shape, form in zip(shapes, forms, strict=True)
    )
    return GroupedProblem(left, right, Operand.dense(dtypes.int32, (groups,)), output)


def drawn(generator, dtype=None, cut=None):
    choose = generator.choice
    sizes = choose([1, 3, 20]), *choose([(1, 72), (8, 7), (72, 1), (72, 72), (200, 7)]), choose([5, 64, 264])
    forms = "".join(generator.choices("NT", k=3))
    return grouped(cut or choose(["rows", "depth"]), *sizes, forms, dtype or choose(dtypes.FLOATS[:3]))


def with_offsets(problem, offsets):
    return Sample([*problem.sample(np.random.default_rng(0)).inputs[:2], np.array(offsets, np.int32)])


@sweep
@pytest.mark.parametrize("algorithm", ["tiled", "packed", "segment_vectors", "matrix"])
@pytest.mark.parametrize("seed", range(4))
def test_drawn_problems_and_settings(device, algorithm, seed):
    generator = random.Random(f"{algorithm} {seed}")
    dtype, cut = dtypes.bfloat16 if algorithm == "matrix" else None, "rows" if algorithm == "segment_vectors" else None
    problem, info = drawn(generator, dtype, cut), device.info if algorithm == "packed" else as_gpu(device, 16)
    if algorithm == "matrix":
        info = replace(device.info, matrix_unit="hopper" if device.info.matrix_unit == "hopper" else "emulated")
    if not (grids := [grid for grid in problem.space(info).grids if algorithm in grid.knobs["algorithm"]]):
        pytest.skip(f"the device has no {algorithm} product")
    settings = Space(*grids).draw(generator)
    assert Trial(device, problem).check(device.prepare(problem.plan(settings, info))) is None, (problem, settings)


@sweep
@pytest.mark.parametrize("name", ["own", "sm_80", "gfx1100", "acm-g10"])
@pytest.mark.parametrize(("cut", "forms"), [("rows", "NTN"), ("rows", "TNT"), ("depth", "TNN"), ("depth", "NTN")])
def test_on_fragments(device, name, cut, forms):
    chip, problem = Chip(device, name), grouped(cut, 3, 200, 72, 136, forms, dtypes.float16)
    chip.check(problem, chip.draw(problem, random.Random(name + forms)))


@sweep
@pytest.mark.parametrize("problem", [grouped("rows", 16, 4, 40, 264), grouped("rows", 3, 100, 40, 24, "NNN")])
def test_a_gpus_defaults(device, problem):
    check_as_gpu(device, problem)


@pytest.mark.parametrize("chip", ["sm_86", "gfx1100"])
def test_few_rows_are_streamed_and_many_run_on_matrix_units(chip):
    few, many = (grouped("rows", 128, rows, 1536, 2048, dtype=dtypes.bfloat16) for rows in (8, 16384))
    (launch,) = few.plan(few.default(TARGETS[chip]), TARGETS[chip]).launches
    assert "load_eight" in launch.source.text and launch.groups == (8 * 1536 // 8,)
    assert uses_matrix_units(many.default(TARGETS[chip]))


PROBLEMS = [grouped("rows", 4, 6, 9, 7), grouped("rows", 4, 70, 9, 7), grouped("depth", 4, 6, 9, 70)]


@pytest.mark.parametrize("problem", [PROBLEMS[0], *(pytest.param(each, marks=sweep) for each in PROBLEMS[1:])])
def test_any_offsets_stay_within_the_operands(device, problem):
    executable = prepare(device, problem)
    for offsets in ([0, 0, 0, 0], [0, 0, 0, 70], [70, 70, 70, 70], [1, 2, 3, 4], [3, 5, 2**31 - 1, 2**31 - 1]):
        assert Trial(device, problem, with_offsets(problem, offsets)).check(executable) is None, offsets
    for offsets in ([-(2**31), 2, 3, 4], [2**31 - 1, 0, 70, 3]):
        with pytest.raises(IndexError, match="must not decrease"):
            Trial(device, problem, with_offsets(problem, offsets)).run(executable)


def test_impossible_problems():
    problem = PROBLEMS[0]
    for fields, message in [
        ({"offsets": Operand.dense(dtypes.int64, (4,))}, "int32"),
        ({"offsets": Operand.dense(dtypes.int32, (3,))}, "do not multiply"),
        ({"right": replace(problem.right, dtype=dtypes.float16)}, "one dtype"),
        ({"precision": "half"}, "precision"),
    ]:
        with pytest.raises(ProblemError, match=message):
            replace(problem, **fields)
