"""The problems and settings that Oclgrind and AMD's compiler are given. Families join through their contract."""

import os
import random
from dataclasses import replace

from clgen import kernels
from clgen.ir import dtypes
from clgen.ir.device_info import DeviceInfo
from clgen.ir.expressions import apply, element
from clgen.ir.expressions.table import OPERATORS
from clgen.ir.layout import Operand
from clgen.kernels.attention import AttentionBackwardProblem, AttentionProblem
from clgen.kernels.broadcast import BroadcastProblem
from clgen.kernels.gemm import GemmProblem
from clgen.kernels.matrix_units import UNITS
from clgen.kernels.product.fragments import Tiling
from clgen.kernels.product.matrix import Teams
from clgen.kernels.space import Space
from clgen.selection.cost import cost

# TEST_FAMILIES=gemm,conv narrows a run, and TEST_SEED=1 draws other settings.
FAMILY_NAMES = os.environ["TEST_FAMILIES"].split(",") if "TEST_FAMILIES" in os.environ else kernels.FAMILY_NAMES
SEED = os.environ.get("TEST_SEED", "0")

HEAVIEST = 2**19  # by `cost`; heavier problems can take Oclgrind ten minutes each
GPU = DeviceInfo(compute_units=4, max_group_size=1024)
CPU = DeviceInfo(type="cpu", compute_units=2, max_group_size=1024, float_vector_width=8)
MATRIX_GPU = replace(GPU, matrix_unit="emulated", local_memory=2**18)
# One chip for each way of spelling a matrix instruction.
UNIT_CHIPS = ("sm_75", "sm_80", "gfx1100", "gfx1201", "gfx90a", "gfx942", "gfx1030", "acm-g10", "pvc")

EXAMPLES = [(name, operator) for name in FAMILY_NAMES for operator in kernels.family(name).examples(dtypes.float32)]
OPERATOR_DTYPES = (dtypes.float32, dtypes.float64, dtypes.complex64, dtypes.int8, dtypes.int64, dtypes.uint64)


def lighter_than(limit, problems):
    """In rising order of cost. If none is, the lightest."""
    problems = sorted(problems, key=cost)
    return [problem for problem in problems if cost(problem) < limit] or problems[:1]


def drawn(name, operator):
    """(problem, settings, device) for each algorithm of a GPU's space, and once for a CPU's.

    The first is the example itself in float32. The others are its variations, in any dtype.
    """
    family, generator = kernels.family(name), random.Random(f"{SEED} {name} {operator}")
    example = family.examples(dtypes.float32)[operator]
    yield example, example.space(GPU).draw(generator), GPU
    for position, info in [*enumerate([GPU] * len(example.space(GPU).grids)), (None, CPU)]:
        example = family.examples(generator.choice(family.dtypes)).get(operator, example)
        problem = generator.choice(lighter_than(HEAVIEST, example.variations()))
        grids = [grid for grid in problem.space(info).grids if any(True for _ in grid)]
        yield problem, Space(*(grids if position is None else [grids[position % len(grids)]])).draw(generator), info


def typical(name):
    """A GPU's defaults for its typical problems, each on the largest small variation that can take them."""
    seen = []
    for workload in kernels.family(name).workloads(dtypes.float32, GPU):
        settings = workload.default(GPU)
        able = [problem for problem in workload.variations() if settings in problem.space(GPU)]
        for problem in lighter_than(2**17, able)[-1:]:
            if (problem, settings) not in seen:
                seen.append((problem, settings))
                yield problem, settings, GPU


def on_matrix_units(dtype):
    """The product around the emulated unit, with the least work that takes several stages."""
    shapes = (20, 136), (136, 24), (20, 24)
    problem = GemmProblem(*(Operand.dense(dtype, shape) for shape in shapes))
    teams = Teams("split", 1, 1, 64, 2, 0) if dtype is dtypes.float32 else Teams("bf16", 1, 1, 64, 3, 0)
    return problem, teams.settings(), MATRIX_GPU


def on_fragments(info):
    """(problem, settings) with the least work that takes several warps and steps, and loads in both directions."""
    shapes = (40, 40), (40, 24), (40, 24)
    product = GemmProblem(*(Operand.dense(dtypes.float16, shape) for shape in shapes))
    tilings = (each for each in product.space(info) if each["algorithm"] == "fragments" and each["step_bytes"] == 32)
    yield product, min(tilings, key=lambda each: Tiling.of(UNITS[info.matrix_unit], each).stage_bytes)
    if UNITS[info.matrix_unit].chains:
        rows = Operand.dense(dtypes.float16, (1, 1, 24, 8))
        mask = Operand.dense(dtypes.bool_, (1, 1, 24, 24))
        forward = AttentionProblem(rows, rows, rows, rows, mask, dropout=True)
        warps = max(32 // UNITS[info.matrix_unit].lanes, 2)
        for problem in (forward, AttentionBackwardProblem.of(forward)):
            yield problem, {"algorithm": "fragments", "warps": warps, "fragments_down": 1, "tile_columns": 16}


def with_wrong_layout(unit):
    """Neighbouring rows of the sums change places."""
    return replace(unit, sums=replace(unit.sums, outer=f"({unit.sums.outer}) ^ 1"))


def every_operator(dtype):
    """Problems that between them apply each element operator that the dtype has."""
    rows = [row for row in OPERATORS.values() if row.code_for(dtype)]
    for start in range(0, len(rows), 12):
        chosen = rows[start : start + 12]
        expressions = tuple(apply(row.name, *(element(index, dtype) for index in range(row.arity))) for row in chosen)
        inputs = (Operand.dense(dtype, (9,)),) * max(row.arity for row in chosen)
        problem = BroadcastProblem(expressions, inputs, tuple(Operand.dense(each.dtype, (9,)) for each in expressions))
        yield problem, problem.default(GPU), GPU
