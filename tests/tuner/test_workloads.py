from collections import Counter
from dataclasses import replace

import pytest

from clgen.errors import UnsupportedError
from clgen.ir.dtypes import float32
from clgen.ir.layout import Operand
from clgen.ir.targets import TARGETS
from clgen.kernels.gemm import GemmProblem
from clgen.selection.cost import cost
from clgen.tuner import standard_workload
from clgen.tuner.workload_file import add_to_workload, check_recordable
from clgen.tuner.workloads import recorded_workload

CARD = TARGETS["gfx1100"]


def kinds(workload):
    return {(problem.family, problem.main_dtype.name) for problem, _ in workload}


def test_the_standard_workload_is_what_people_run():
    workload = standard_workload(CARD)
    main = {(family, "float32") for family in ("broadcast", "reduce", "gemm", "conv", "norm")}
    halves = {(family, dtype) for family in ("gemm", "attention") for dtype in ("float16", "bfloat16")}
    assert kinds(workload) >= main | halves | {("conv", "float16")}
    one_row = [problem.describe() for problem, _ in workload if problem.describe().startswith("1×")]
    assert {text.split()[-1] for text in one_row} == {"NT", "4-bit", "8-bit", "gated", "2"}  # the last is "beside 2"
    shares = Counter()
    for problem, calls in workload:
        check_recordable(problem)
        shares[problem.main_dtype.name] += calls * cost(problem)
    assert shares["float32"] / shares.total() == pytest.approx(0.25, abs=0.01)


def test_it_is_sized_to_the_card():
    def flops(device):
        return sum(problem.flops for problem, _ in standard_workload(device, dtype_names=["bfloat16"]))

    assert flops(replace(CARD, compute_units=6)) < flops(replace(CARD, compute_units=96))


@pytest.mark.parametrize(
    ("families", "dtypes", "expected"),
    [
        (["attention"], [], {("attention", "float16"), ("attention", "bfloat16")}),
        (["attention"], ["float32"], {("attention", "float32")}),
        (["sort"], [], {("sort", "float32")}),
        (["gemm", "sort"], ["float16"], {("gemm", "float16"), ("sort", "float16")}),
        (["gemm"], ["int32", "float16"], {("gemm", "int32"), ("gemm", "float16")}),
    ],
)
def test_names_narrow_it_or_add_to_it(families, dtypes, expected):
    assert kinds(standard_workload(CARD, families, dtypes)) == expected


def test_a_dtype_that_no_named_family_has_is_refused():
    with pytest.raises(UnsupportedError, match="no int32 kernels in attention"):
        standard_workload(CARD, ["attention"], ["int32"])


def test_a_recordings_empty_problems_are_not_tuned(tmp_path):
    def product(rows):
        return GemmProblem(*(Operand.dense(float32, shape) for shape in ((rows, 256), (256, 256), (rows, 256))))

    add_to_workload(tmp_path / "own.jsonl", {product(0): 3, product(2): 1})
    assert recorded_workload(tmp_path / "own.jsonl", [], []) == [(product(2), 1)]
