"""Operators on lists of tensors, and the optimizers that use them."""

import pytest
import torch

from clgen.ir.device_info import DeviceInfo
from tests.bridge.compare import DEVICE, OnHost, compare, compare_errors, randn
from torch_bridge.dispatch import cache

SHAPES = [(3, 5), (), (0, 2), (4099,), (2, 3, 4, 5)]


def tensors(seed=0, shapes=SHAPES, **options):
    return [randn(*shape, seed=seed, **options) for shape in shapes]


def train(optimizer, options, parameters, *steps, clip=False):
    parameters = [parameter.requires_grad_() for parameter in parameters]
    stepper = optimizer(parameters, **options)
    for gradients in steps:
        for parameter, gradient in zip(parameters, gradients, strict=True):
            parameter.grad = gradient
        if clip:
            torch.nn.utils.clip_grad_norm_(parameters, 1.0, foreach=True)
        stepper.step()
    return [stepper.state[parameter] for parameter in parameters] if options.get("momentum") else None


@pytest.mark.parametrize(
    ("optimizer", "options"),
    [
        (torch.optim.SGD, {"lr": 0.1, "momentum": 0.9, "weight_decay": 0.01, "nesterov": True}),
        (torch.optim.AdamW, {"lr": 0.1}),
    ],
)
def test_optimizers_with_clipping(optimizer, options):
    compare(train, optimizer, options | {"foreach": True}, tensors(), tensors(1), tensors(2), tensors(3), clip=True)


def test_more_tensors_than_one_launch_takes_each_with_its_own_scalar():
    shapes = [(size,) for size in range(300)]
    scalars = [1.0 + size for size in range(300)]
    compare(torch._foreach_div_, tensors(0, shapes), scalars)
    compare(torch._foreach_norm, tensors(0, shapes))
    compare(torch.cat, tensors(0, shapes))


def test_rows_share_launches_and_sizes_share_builds(monkeypatch):
    problems, prepare = [], cache.command_for
    monkeypatch.setattr(cache, "command_for", lambda problem: problems.append(problem) or prepare(problem))
    for count in (2, 161):
        torch._foreach_mul_([torch.empty(size + count, device=DEVICE) for size in range(count)], 0.5)
    gpu = DeviceInfo(parameter_bytes=4096)
    few, many = (problem.plan(problem.default(gpu), gpu).launches for problem in problems)
    assert (len(few), len(many)) == (1, 2)
    assert len({launch.source for launch in few + many}) == 1


def test_lists_may_mix_layouts_dtypes_and_broadcasts():
    image = randn(2, 3, 4, 5).contiguous(memory_format=torch.channels_last)
    first = [image, image + 1, randn(6, 4)[:, ::2], randn(9)[1:], randn(3, dtype=torch.int64), randn(2, 3)]
    second = [image * 2, randn(2, 3, 4, 5), randn(6, 2), randn(8), randn(3, dtype=torch.int64, seed=1), randn(3)]
    compare(torch._foreach_add, first, second, alpha=2)
    compare(torch._foreach_add_, first, second, alpha=2)
    compare(torch._foreach_copy_, first, second)
    compare(torch._foreach_zero_, first)
    compare(torch._foreach_norm, first[:4])


def test_rows_that_overlap_run_in_order():
    a, b = randn(5000), randn(5000, seed=1)
    compare(torch._foreach_mul_, [a, a, a[10:]], 2.0)
    compare(torch._foreach_add_, [a, b], [b, a], alpha=2)
    compare(torch._foreach_add_, [a, b], [a, b], alpha=2)
    compare_errors(torch._foreach_add_, [a[1:]], [a[:-1]], alpha=2)


def test_lone_tensors_and_packed_scalars():
    compare(torch._foreach_mul_, tensors(), torch.tensor(0.5))
    compare(torch._foreach_mul_, tensors(), OnHost(torch.tensor(0.5)))
    compare(torch._foreach_addcdiv_, tensors(), tensors(1), tensors(2), OnHost(randn(len(SHAPES))))


def test_a_list_may_span_devices():
    values = [torch.ones(2, device=DEVICE), torch.ones(3)]
    torch._foreach_mul_(values, 3.0)
    assert [value.tolist() for value in values] == [[3] * 2, [3] * 3]
    assert [norm.device.type for norm in torch._foreach_norm(values)] == [DEVICE, "cpu"]


def test_writing_in_place_is_seen_by_autograd():
    value = torch.ones(2, device=DEVICE)
    before = value._version
    torch._foreach_mul_([value], 3.0)
    assert value._version > before


@pytest.mark.parametrize("order", [float("inf"), *(pytest.param(p, marks=pytest.mark.sweep) for p in (0, 1, 3.5, -1))])
def test_norms(order):
    values = tensors(shapes=[(3,), (9000,), (2, 2)])
    values[2][0, 1] = torch.nan
    compare(torch._foreach_norm, values, order, rtol=1e-5)


def test_errors():
    compare_errors(torch._foreach_add, tensors(), tensors()[:2])
    compare_errors(torch._foreach_add, [randn(2)], [randn(3)])
    compare_errors(torch._foreach_div_, [randn(2, dtype=torch.int64)], 2.0)
    compare_errors(torch._foreach_mul, tensors(), randn(2))
    compare_errors(torch._foreach_norm, [randn(2, dtype=torch.int64)])


def test_lists_that_differ_only_in_the_middle_get_their_own_plans():
    middles = [torch.randn(3, 4), torch.randn(4, 3).t(), torch.randn(3, 4).half(), torch.randn(5)] * 3
    for middle in middles:
        given = [torch.ones(2), middle, torch.ones(2)]
        results = torch._foreach_neg([tensor.to("ocl") for tensor in given])
        torch.testing.assert_close([result.cpu() for result in results], [-tensor for tensor in given])
        assert results[1].stride() == middle.stride()
