"""Planned functions: what makes a new plan, and what a planner may and may not do."""

import math

import pytest
import torch
from torch.utils.flop_counter import FlopCounterMode

from clgen.errors import ProblemError
from tests.bridge.compare import DEVICE
from torch_bridge.dispatch import cache, calls, computed, planned


@pytest.fixture
def scale():
    @planned(scalars=("factor",))
    def scale(plan, x, factor, option=None):
        scale.plans += 1
        return plan.map(lambda value, number: value * number, plan.empty_like(x), x, computed(abs, factor))

    scale.plans = 0
    return scale


def ones(*shape):
    return torch.ones(shape, device=DEVICE)


def test_new_numbers_and_addresses_reuse_a_plan(scale):
    assert [scale(ones(2), factor).tolist() for factor in (-4.0, -5.5)] == [[4, 4], [5.5, 5.5]]
    assert scale.plans == 1


def test_layouts_and_other_arguments_make_new_plans(scale):
    cases = [(x, 2.0) for x in (ones(2), ones(2, 1), ones(4)[::2], ones(3)[1:])]
    cases += [(ones(2), 2.0, option) for option in (0, False, 0.0, -0.0, [0], "0")]
    for arguments in cases * 2:
        scale(*arguments)
    assert scale.plans == len(cases)


def test_a_full_cache_forgets_old_plans(scale, monkeypatch):
    cache.clear_plans()
    monkeypatch.setattr(cache.replays, "capacity", 2)
    assert [scale(ones(size), 2.0).tolist() for size in range(9)] == [[2] * size for size in range(9)]
    assert len(cache.replays) <= 4


def test_tensors_on_the_host_are_refused_though_a_plan_is_cached(scale):
    scale(ones(2), 2.0)
    with pytest.raises(RuntimeError, match="at least two devices"):
        scale(torch.ones(2), 2.0)


def test_checks_run_at_every_call_before_anything_is_written():
    @planned(scalars=("value",))
    def fill(plan, out, value):
        plan.check(lambda number: 1 / number, value)
        return plan.fill(out, value)

    out = fill(ones(2), 4)
    with pytest.raises(ZeroDivisionError):
        fill(out, 0)
    assert out.tolist() == [4, 4]


def test_overlap_is_judged_at_every_call():
    copy = planned()(lambda plan, out, source: plan.copy(out, source))
    whole = torch.arange(16.0, device=DEVICE)
    assert copy(whole[:8], whole[8:]).tolist() == list(range(8, 16))
    with pytest.raises(RuntimeError, match="single memory location"):
        copy(whole[:8], whole[4:12])


@pytest.mark.parametrize(
    ("planner", "message"),
    [
        (lambda plan, x, number: plan.empty((4,), x.dtype)[1:], "whole tensors"),
        (lambda plan, x, number: plan.copy(plan.empty_like(x), x.new_empty(2)), "only its arguments"),
        (lambda plan, x, number: x if number else None, "no value while planning"),
    ],
)
def test_a_planners_mistakes_are_named(planner, message):
    with pytest.raises(TypeError, match=message):
        planned(scalars=("number",))(planner)(ones(2), 1)


def test_a_plan_serves_only_calls_that_are_like_its_own():
    @planned(scalars=("factor",))
    def shifted(plan, x, y, factor, *, shift=0):
        number = math.copysign(1, shift) if shift == 0 else sum(shift) if isinstance(shift, list) else shift
        return plan.map(lambda a, b, c, d: a * c + b.cast(a.dtype) + d, plan.empty_like(x), x, y, factor, number)

    def variants(device):
        whole = torch.arange(40.0).to(device)
        x = whole[:8]
        others = whole[8:16], whole[9:17], whole[8:24:2], whole[8:9], whole[8:16].int(), x, whole[8:16].requires_grad_()
        yield from ((x, y, 2.0, {}) for y in others)
        yield from ((x, others[0], factor, {}) for factor in (3.0, 3, True, torch.tensor(5.0)))
        yield from ((x, others[0], 2.0, {"shift": shift}) for shift in (0.0, -0.0, 2, 3, [1, 2], [1, 3], [1], True))

    expected = []
    for x, y, factor, keywords in variants("cpu"):
        shift = keywords.get("shift", 0)
        expected.append((x * factor + y + (torch.tensor(shift).sum() or math.copysign(1, shift))).tolist())
    pairs = list(zip(variants(DEVICE), expected, strict=True))
    for (*before, old_keywords), _ in pairs:
        cache.clear_plans()
        for _ in range(2):
            shifted(*before, **old_keywords)
        for (*arguments, keywords), values in pairs:
            assert shifted(*arguments, **keywords).tolist() == values


def test_a_repeated_call_is_not_planned_and_is_still_checked(monkeypatch):
    whole = torch.arange(16.0, device=DEVICE)
    whole[:8].clone().add_(whole[8:], alpha=2)
    with monkeypatch.context() as patch:
        patch.setattr(calls, "trace", None)
        whole[:8].add_(whole[8:], alpha=2)
        with pytest.raises(RuntimeError, match="single memory location"):
            whole[:8].add_(whole[4:12], alpha=2)
    assert whole[:8].tolist() == list(range(16, 40, 3))
    released = ones(8)
    released.untyped_storage().resize_(0)
    with pytest.raises(ProblemError, match="not in the memory"):
        whole[:8].add_(released, alpha=2)


def test_a_plan_does_not_lose_a_lazy_negation():
    x = ones(3)
    assert [x.clone().tolist() for _ in range(3)] == [[1] * 3] * 3
    assert x._neg_view().clone().tolist() == [-1] * 3


def test_a_plan_does_not_lose_a_lazy_conjugation_inside_a_dispatch_mode():
    x = torch.full((2, 2), 1 + 2j, device=DEVICE)
    with FlopCounterMode(display=False):
        for _ in range(3):
            (x @ x.clone()).real.contiguous().clone()
        assert (x.conj() @ x.clone()).tolist() == [[10] * 2] * 2
        assert x.conj().clone().tolist() == [[1 - 2j] * 2] * 2
        assert x.real.contiguous()._neg_view().clone().tolist() == [[-1] * 2] * 2
