"""A size that was not met before: right results, no planner, template or SQL, and no growth without end."""

import functools
import gc
import random
import sys

import mako.template
import pytest
import torch
import torch.nn.functional as F

from tests.bridge.compare import DEVICE, compare, randn
from torch_bridge.dispatch import cache, call_classes, calls, computed, planned
from torch_bridge.dispatch.meta import meta_tensor
from tuning_db.queries import Queries


def layer(x, weight, table, ids):
    hidden = F.gelu(F.linear(F.layer_norm(x + F.embedding(ids, table), (8,)), weight, weight[0]))
    return torch.cat([hidden.softmax(1), hidden[:, :2].sum(1, keepdim=True)], 1).transpose(0, 1).contiguous()


def arguments(length):
    return randn(2, length, 8), randn(8, 8), randn(20, 8), randn(2, length, dtype=torch.int64).abs()


def test_results_are_right_at_every_length():
    for length in (5, 7, 9, 11, 13, 6, 15):
        compare(layer, *arguments(length), rtol=1e-4, atol=1e-5)


def test_a_new_length_of_a_known_class_needs_no_planner_template_or_sql(monkeypatch):
    def run(length):
        return layer(*(each.to(DEVICE) for each in arguments(length))).cpu()

    for length in (9, 11, 13, 9 + 64):
        run(length)
    monkeypatch.setattr(mako.template.Template, "render", None)
    monkeypatch.setattr(Queries, "class_winners", None)
    monkeypatch.setattr(Queries, "unsafe_settings", None)
    monkeypatch.setattr(calls, "Planner", None)
    torch.testing.assert_close(run(15), layer(*arguments(15)), rtol=1e-4, atol=1e-5)


def test_outlines_by_class_are_those_of_the_planner(monkeypatch):
    """Nothing is built or launched, so many shapes can be tried."""

    class Compared(Exception):
        pass

    def checked(key, tensors, plan):
        planner_runs = []
        outline = call_classes.outline_of(key, tensors, lambda *makers: planner_runs.append(1) or plan(*makers))
        real = plan(meta_tensor, meta_tensor)
        assert call_classes._comparable(outline) == call_classes._comparable(real)
        raise Compared(not planner_runs)

    def new(*shape):
        return torch.empty(shape, device=DEVICE)

    operations = [
        lambda a, b, c: new(a, b, c) + new(b, 1),
        lambda a, b, c: new(c, b, a).permute(2, 0, 1) * new(a, c, b),
        lambda a, b, c: new(a, b, c).sum(1),
        lambda a, b, c: new(a, b, c)[:, ::2].amax((0, 2)),
        lambda a, b, c: new(a, b) @ new(c, b).t(),
        lambda a, b, c: new(a, b, c).softmax(-1),
        lambda a, b, c: torch.cat([new(a, b), new(a, c)], 1),
        lambda a, b, c: F.layer_norm(new(a, b, 8), (8,), new(8)),
        lambda a, b, c: F.conv2d(new(a, 4, b, c), new(6, 4, 3, 3), padding=1),
        lambda a, b, c: F.scaled_dot_product_attention(new(2, a, b, 8), *[new(2, a, c, 8)] * 2),
    ]
    cache.clear_plans()
    monkeypatch.setattr(calls, "outline_of", checked)
    generator = random.Random(0)
    for number, operation in enumerate(operations):
        filled_in = 0
        for _ in range(40):
            with pytest.raises(Compared) as compared:
                operation(*(generator.choice((1, 2, 3, 8, *range(16, 40))) for _ in range(3)))
            filled_in += compared.value.args[0]
        assert filled_in > 10, number


@pytest.mark.parametrize(
    "holding",
    [
        lambda size: lambda factor: factor * size,
        lambda size: lambda factor, size=size: factor * size,
        lambda size: functools.partial(lambda size, factor: factor * size, size),
        lambda size: size.__rmul__,
    ],
)
def test_a_size_inside_a_computed_scalar_is_never_stale(holding):
    @planned(scalars=("factor",))
    def times_length(plan, x, factor):
        return plan.fill(plan.empty_like(x), computed(holding(x.size(0)), factor))

    for length in (3, 5, 7, 9):
        assert times_length(torch.empty(length, device=DEVICE), 2).tolist() == [2 * length] * length


def test_an_out_argument_is_resized_at_every_call_though_its_memory_stays():
    for _ in range(3):
        out = torch.empty(8, device=DEVICE)[:0]
        assert torch.add(*[torch.ones(4, device=DEVICE)] * 2, out=out).tolist() == [2] * 4


def test_host_memory_levels_off_as_shapes_keep_coming(monkeypatch):
    cache.clear_plans()
    monkeypatch.setattr(cache.replays, "capacity", 50)
    x = torch.ones(4000, device=DEVICE)

    def blocks_after(lengths):
        for length in lengths:
            x[:length] + x[:length]
        gc.collect()
        return sys.getallocatedblocks()

    settled = blocks_after(range(1001, 2001, 2))
    assert blocks_after(range(2001, 4001, 2)) - settled < 1000  # less than one object for each new shape


def test_a_growing_tensor_gets_a_new_buffer_only_now_and_then():
    torch.ocl.empty_cache()
    before = torch.ocl.memory_stats()["num_device_alloc"]
    for size in range(1 << 20, 4 << 20, 1 << 15):  # through 16 size classes
        torch.empty(size, dtype=torch.uint8, device=DEVICE)
    assert torch.ocl.memory_stats()["num_device_alloc"] - before <= 5
