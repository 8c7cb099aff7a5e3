import pytest

from clgen.ir.dtypes import bfloat16, float16, float32
from clgen.ir.targets import TARGETS
from clgen.kernels.gemm.examples import dense
from clgen.kernels.product.tiled import Tiling
from clgen.tuner.pruning import is_hopeless
from clgen.tuner.search import Search
from clgen.tuner.strategies import default_strategy
from tests.tuner.faulty import Doubling
from tuning_db import Measurement, Status

CARD = TARGETS["gfx1100"]
LARGE, SMALL = Tiling(16, 16, 8, 8, 8, 4, 2, 8, 0).settings(), Tiling(8, 8, 4, 4, 16, 4, 2, 8, 0).settings()


@pytest.mark.parametrize(("rows", "is_pruned"), [(24, True), (4096, False)])
def test_a_tile_that_is_mostly_padding_is_not_built(rows, is_pruned):
    problem = dense(float32, rows, 32768, 1024, "NN")
    assert is_hopeless(problem, LARGE, [Measurement(SMALL, Status.ok, 100.0)], CARD) == is_pruned
    assert not is_hopeless(problem, LARGE, [], CARD)


@pytest.mark.parametrize(("times", "is_pruned"), [([10], False), ([14], True), ([6, 8], False), ([6, 8, 9], True)])
def test_an_algorithm_is_dropped_as_the_evidence_grows(times, is_pruned):
    outcomes = [Measurement({"algorithm": "good"}, Status.ok, 1.0)]
    outcomes += [Measurement({"algorithm": "poor"}, Status.slow, time) for time in times]
    assert is_hopeless(Doubling(("good",)), {"algorithm": "poor"}, outcomes, CARD) == is_pruned
    assert not is_hopeless(Doubling(("good",)), {"algorithm": "good"}, outcomes, CARD)


def test_a_search_on_matrix_units_proposes_no_portable_tile(database):
    problem = dense(float16, 2048, 2048, 2048, "NT")
    search = Search(problem, 1, TARGETS["sm_86"], database)
    search.resume(default_strategy)
    search.record(Measurement(problem.default(TARGETS["sm_86"]), Status.ok, 100.0))
    assert {search.next_candidate()["algorithm"] for _ in range(12)} == {"fragments"}


def test_a_lead_takes_the_arithmetic_of_the_problem_that_it_serves():
    theirs, ours = (dense(dtype, 2048, 2048, 2048, "NT") for dtype in (float16, bfloat16))
    lead = theirs.default(CARD)
    assert ours.space(CARD).adapted(lead) == lead | {"arithmetic": "bf16"}
    assert dense(float32, 2048, 2048, 2048, "NT").space(CARD).adapted(lead) is None
