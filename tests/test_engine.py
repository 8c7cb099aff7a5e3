"""Stored settings only ever change speed: those that cannot run are passed over."""

from dataclasses import replace

import pytest

from clgen.config import config
from clgen.errors import BuildError, DeviceLimitError
from clgen.ir.dtypes import float32
from clgen.ir.expressions import apply, element
from clgen.ir.layout import Operand
from clgen.ir.plan import Plan
from clgen.ir.targets import TARGETS
from clgen.kernels.attention import AttentionProblem
from clgen.kernels.broadcast import BroadcastProblem
from clgen.kernels.gemm import GemmProblem
from clgen.kernels.gemm.examples import dense, in_four_bits, with_weight
from clgen.kernels.norm.examples import affine_norm
from clgen.kernels.product.tiled import Tiling
from clgen.selection import engine
from clgen.selection.keys import device_key, problem_key
from clgen.selection.shape_classes import ByShapeClass
from clgen.selection.trial import Trial
from tuning_db import Database, Winner

GOOD = {"indexing": "generic", "group_size": 32, "items_per_thread": 1, "vector_width": 1}
UNBUILDABLE, TOO_LARGE = GOOD | {"indexing": "specialized"}, GOOD | {"indexing": "specialized", "vector_width": 2}


class Fragile(BroadcastProblem):
    """A copy for which the driver refuses two points of the space."""

    def plan(self, settings, device):
        (launch,) = super().plan(settings, device).launches
        if settings == UNBUILDABLE:
            launch = replace(launch, source=replace(launch.source, text="not OpenCL C"))
        if settings == TOO_LARGE:
            launch = replace(launch, group_size=2 * device.max_group_size)
        return Plan((launch,))


def copying(size, kind=Fragile):
    return kind((element(0, float32),), (Operand.dense(float32, (size,)),), (Operand.dense(float32, (size,)),))


@pytest.fixture(autouse=True)
def store(device, tmp_path, monkeypatch):
    monkeypatch.setattr(config, "database_path", tmp_path / "tuning.db")

    def store(size, settings):
        with Database(config.database_path) as database:
            database.store_winner(Winner(device_key(device.info), problem_key(copying(size)), settings, 2.0, 1.0, 1, 1))

    return store


def chosen(device, problem):
    choice = engine.choose(device, problem)
    assert Trial(device, problem).check(choice.executable) is None
    return choice


def test_stored_settings_serve_their_problem_and_its_neighbours(device, store):
    store(100, GOOD)
    exact, near = chosen(device, copying(100)), chosen(device, copying(120))
    assert exact.settings == near.settings == GOOD
    assert (exact.origin, near.origin) == ("exact", "nearest")


@pytest.mark.parametrize(
    "settings",
    [
        GOOD | {"group_size": 2**20},
        GOOD | {"group_size": "large"},
        GOOD | {"indexing": "unheard_of"},
        GOOD | {"vector_width": 4},
        GOOD | {"unknown": 1},
        {"group_size": 32},
        UNBUILDABLE,
        TOO_LARGE,
    ],
)
def test_unusable_settings_give_way_to_a_neighbours(device, store, settings):
    store(100, settings)
    store(120, GOOD)
    assert chosen(device, copying(100)).settings == GOOD


@pytest.mark.parametrize(("settings", "error"), [(UNBUILDABLE, BuildError), (TOO_LARGE, DeviceLimitError)])
def test_settings_that_the_driver_refuses_give_way_to_the_default(device, store, settings, error):
    problem = copying(100)
    assert settings in problem.space(device.info)
    with pytest.raises(error):
        device.prepare(problem.plan(settings, device.info))
    store(100, settings)
    assert chosen(device, problem).origin == "default"


@pytest.mark.filterwarnings("ignore:.*tuning")
def test_a_damaged_database_leaves_the_default(device):
    config.database_path.write_bytes(b"not a database" * 100)
    assert chosen(device, copying(100)).origin == "default"


def limited_to(group_size):
    class Limited(BroadcastProblem):
        def plan(self, settings, device):
            if settings["group_size"] > group_size:
                raise DeviceLimitError(f"at most {group_size} work-items")
            return super().plan(settings, device)

    return copying(100, Limited)


def test_the_default_shrinks_until_the_kernel_fits(device):
    assert chosen(device, limited_to(40)).settings == GOOD
    with pytest.raises(DeviceLimitError, match="at most 0 work-items"):
        engine.choose(device, limited_to(0))


@pytest.mark.parametrize(
    ("theirs", "ours", "borrows"),
    [((64, 1000, 2048), (80, 768, 3072), True), ((64, 1000, 2048), (12608, 768, 3072), False)],
)
def test_a_product_borrows_from_near_shapes_only(theirs, ours, borrows):
    def product(rows, columns, depth):
        shapes = (rows, depth), (depth, columns), (rows, columns)
        return GemmProblem(*(Operand.dense(float32, shape) for shape in shapes))

    assert GemmProblem.can_borrow(*(product(*each).shape_class().sizes for each in (ours, theirs))) == borrows


def test_a_far_neighbour_is_passed_over(device, store):
    store(100, GOOD)
    assert engine.choose(device, copying(100_000)).origin != "nearest"


def test_helper_kernels_shrink_with_the_default(device, monkeypatch):
    monkeypatch.setattr("clgen.runtime.driver.quirks.kernel_group_limit", lambda *arguments: 32)
    problem = GemmProblem(*(Operand.dense(float32, shape) for shape in ((9, 2**16), (2**16, 9), (9, 9))))
    executable = engine.choose_default(device, problem).executable
    assert [launch.source.kernel_name for launch in executable.plan.launches][1:] == ["clgen_add_partials"]
    assert Trial(device, problem).check(executable) is None


@pytest.mark.parametrize("uses_snapshot", [False, True])
@pytest.mark.parametrize(
    ("sizes", "gain", "origin"),
    [
        ((9000, 320, 1280), 1.5, "nearest"),
        ((9000, 320, 1280), 1.01, "default"),
        ((24, 96, 8192), 1.5, "default"),  # one tile, mostly padding, on one compute unit
        ((1, 512, 512), 1.5, "default"),
    ],
)
def test_a_tile_that_won_serves_far_shapes_where_it_should_still_win(sizes, gain, origin, uses_snapshot):
    card, tuned = TARGETS["gfx1030"], dense(float32, 4096, 4096, 4096, "NT")
    settings = Tiling(16, 16, 8, 8, 4, 4, 1, 16, 0).settings()
    with Database(config.database_path) as database:
        database.store_winner(Winner(device_key(card), problem_key(tuned), settings, gain, 1.0, 1, 1))
        selection = engine.Selection(card, dense(float32, *sizes, "NT"), database.snapshot() if uses_snapshot else None)
        chosen_settings, chosen_origin = selection.first_tried()
    assert (chosen_origin, chosen_settings == settings) == (origin, origin == "nearest")


@pytest.mark.parametrize("uses_snapshot", [False, True])
@pytest.mark.parametrize(
    ("sizes", "origin"),
    [
        ((1, 151936, 896), "nearest"),
        ((1, 128, 2048), "default"),  # too few work-groups
        ((1, 8192, 256), "default"),  # most lanes would have nothing to read
        ((4, 8192, 2048), "default"),
    ],
)
def test_a_winner_for_one_row_serves_longer_matrices(sizes, origin, uses_snapshot):
    card, tuned = TARGETS["gfx1030"], dense(float32, 1, 2048, 2048, "NT")
    settings = {**tuned.default(card), "depth_lanes": 128}
    with Database(config.database_path) as database:
        database.store_winner(Winner(device_key(card), problem_key(tuned), settings, 1.5, 1.0, 1, 1))
        selection = engine.Selection(card, dense(float32, *sizes, "NT"), database.snapshot() if uses_snapshot else None)
        assert selection.first_tried()[1] == origin


@pytest.mark.parametrize("uses_snapshot", [False, True])
@pytest.mark.parametrize(
    ("outputs", "inputs", "changes", "origin"),
    [
        (8192, 2048, {"run_width": 16}, "exact"),
        (9216, 2048, {}, "nearest"),
        (9216, 2048, {"run_width": 16}, "default"),
        (128256, 2048, {"depth_lanes": 32}, "nearest"),
        (128256, 2048, {"depth_lanes": 64}, "default"),
        (4096, 6144, {"depth_lanes": 16}, "default"),  # too few work-items
        (4096, 6144, {"depth_lanes": 64}, "nearest"),
        (4096, 6144, {"depth_lanes": 64, "groups_per_unit": 8}, "nearest"),  # which split nothing where it won
    ],
)
def test_a_quantised_row_borrows_no_winner_that_would_slow_it(outputs, inputs, changes, origin, uses_snapshot):
    def layer(outputs, inputs):
        weight = in_four_bits(float32, outputs, inputs).transposed()
        return replace(dense(float32, 1, outputs, inputs, "NT"), right=weight)

    card, tuned = TARGETS["sm_90"], layer(8192, 2048)
    settings = {**tuned.default(card), "group_size": 256, **changes}
    with Database(config.database_path) as database:
        database.store_winner(Winner(device_key(card), problem_key(tuned), settings, 1.5, 1.0, 1, 1))
        selection = engine.Selection(card, layer(outputs, inputs), database.snapshot() if uses_snapshot else None)
        chosen, chosen_origin = selection.first_tried()
    assert (chosen_origin, chosen["groups_per_unit"]) == (origin, 0)


@pytest.mark.parametrize("uses_snapshot", [False, True])
@pytest.mark.parametrize(("depth", "launches"), [(192, 1), (16384, 2)])
def test_a_borrowed_tile_splits_only_a_sum_that_is_worth_a_second_launch(depth, launches, uses_snapshot):
    card, problem = TARGETS["sm_90"], dense(float32, 128, 256, depth, "NT")
    settings = Tiling(16, 16, 4, 4, 8, 4, 1, 16, 2).settings()
    assert len(problem.plan(settings, card).launches) == 2
    with Database(config.database_path) as database:
        tuned = problem_key(dense(float32, 160, 256, depth, "NT"))
        database.store_winner(Winner(device_key(card), tuned, settings, 1.5, 1.0, 1, 1))
        selection = engine.Selection(card, problem, database.snapshot() if uses_snapshot else None)
        chosen, origin = selection.first_tried()
    assert (origin, len(selection.plan(chosen).launches)) == ("nearest", launches)
    assert len(problem.plan(problem.default(card), card).launches) == launches


@pytest.mark.parametrize(("rows", "length", "group_size"), [(64, 10240, 256), (64, 2560, 64), (4096, 2560, 1024)])
def test_a_norm_shrinks_borrowed_groups_that_would_leave_units_idle(rows, length, group_size):
    card, problem = TARGETS["sm_90"], affine_norm(Operand.dense(float32, (rows, length)), (1,), (1,))
    winner = {"algorithm": "resident", "group_size": 1024, "items_per_thread": 8, "vector_width": 8}
    assert ByShapeClass(problem).borrowed(winner, card) == winner | {"group_size": group_size}
    splitting = winner | {"algorithm": "streamed", "group_size": 64, "items_per_thread": 2, "groups_per_unit": 4}
    assert problem.borrowed(splitting, card) == (splitting if rows == 4096 else None)


def test_a_quantised_row_refuses_a_winner_that_unpacks_its_matrix_first():
    card, problem = TARGETS["sm_86"], with_weight(dense(float32, 1, 4096, 4096, "NT"), in_four_bits)
    winner = dense(float32, 1, 4096, 4096, "NT").default(card) | {"factors": "unpacked"}
    assert problem.allows(winner, card)
    assert problem.borrowed(winner, card) is None


def test_attention_borrows_only_from_heads_of_its_size():
    assert AttentionProblem.can_borrow((16, 4096, 4096, 64, 64), (24, 1500, 1500, 64, 64))
    assert not AttentionProblem.can_borrow((16, 4096, 4096, 40, 40), (24, 1500, 1500, 64, 64))


def test_a_function_does_not_borrow_from_an_addition():
    x, flat = element(0, float32), Operand.dense(float32, (2**20,))
    added, scaled, squashed = (BroadcastProblem((it,), (flat,), (flat,)) for it in (x + 1, 2 * x + 1, apply("erf", x)))
    assert BroadcastProblem.can_borrow(scaled.shape_class().sizes, added.shape_class().sizes)
    assert not BroadcastProblem.can_borrow(squashed.shape_class().sizes, added.shape_class().sizes)


@pytest.mark.parametrize("uses_snapshot", [False, True])
def test_a_winner_that_was_filed_by_its_count_of_operators_serves_its_problem(uses_snapshot):
    card, flat = TARGETS["gfx1030"], Operand.dense(float32, (2**20,))
    tuned, other = (BroadcastProblem((apply(it, element(0, float32)),), (flat,), (flat,)) for it in ("exp", "erf"))
    with Database(config.database_path) as database:
        key = replace(problem_key(tuned), sizes=(2**20, 2, 2))
        database.store_winner(Winner(device_key(card), key, GOOD, 1.5, 1.0, 1, 1))
        snapshot = database.snapshot() if uses_snapshot else None
        assert engine.Selection(card, tuned, snapshot).first_tried() == (GOOD, "nearest")
        assert engine.Selection(card, other, snapshot).first_tried()[1] == "default"


def test_what_a_tile_gained_on_one_row_says_nothing_of_many_rows():
    card, tuned = TARGETS["gfx1030"], dense(float32, 1, 3072, 2048, "NT")
    settings = Tiling(16, 16, 8, 8, 4, 4, 1, 16, 0).settings()
    with Database(config.database_path) as database:
        database.store_winner(Winner(device_key(card), problem_key(tuned), settings, 3.0, 1.0, 1, 1))
    assert engine.Selection(card, dense(float32, 600, 4864, 896, "NT")).first_tried()[1] == "default"
