"""Layers under autocast. The reference is the CPU, with the casts written by hand."""

import weakref

import pytest
import torch
from torch.autograd import forward_ad
from torch.nn import functional
from torch.utils.checkpoint import checkpoint
from torch.utils.flop_counter import FlopCounterMode

from tests.bridge.compare import DEVICE, randn

LOW = torch.bfloat16


def addmm(x, weight, bias):
    return torch.addmm(bias, x, weight)


def strided_conv2d(x, weight, bias):
    return functional.conv2d(x, weight, bias, (2, 1), (1, 2), (1, 2), 2)


def whole(*shape, seed):
    """Sums of these are exact in float32 in any order, and too long for 16 bits: only the roundings show."""
    return (randn(*shape, seed=seed) * 9).round() + 1 / 1024


LAYERS = {
    "linear": (functional.linear, (2, 5, 8), (6, 8), (6,)),
    "vector": (functional.linear, (8,), (6, 8), None),
    "addmm": (addmm, (5, 8), (8, 6), (6,)),
    "conv2d": (functional.conv2d, (2, 4, 6, 5), (3, 4, 3, 3), None),
    "strided": (strided_conv2d, (2, 4, 6, 5), (6, 2, 3, 3), (6,)),
}
each_layer = pytest.mark.parametrize("name", ["linear", "addmm", "strided"])


def inputs(name, device, input_dtype=torch.float32):
    made = [shape and whole(*shape, seed=seed).to(device) for seed, shape in enumerate(LAYERS[name][1:])]
    made[0] = made[0].to(input_dtype)
    return [tensor if tensor is None else tensor.requires_grad_() for tensor in made]


def run(name, tensors, dtype=LOW):
    layer = LAYERS[name][0]
    if tensors[0].is_cpu:
        return layer(*(tensor if tensor is None else tensor.to(dtype).float() for tensor in tensors)).to(dtype)
    with torch.autocast(DEVICE, dtype):
        return layer(*tensors)


def assert_devices_agree(compute, **tolerances):
    torch.testing.assert_close(compute(DEVICE), compute("cpu"), check_device=False, **tolerances)


@pytest.mark.parametrize(
    ("name", "dtype", "input_dtype"),
    [(name, LOW, torch.float32) for name in LAYERS]
    + [("linear", torch.float16, torch.float16), ("conv2d", LOW, LOW), ("addmm", LOW, torch.float16)],
)
def test_values_are_rounded_where_separate_casts_would_round_them(name, dtype, input_dtype):
    def compute(device):
        tensors = inputs(name, device, input_dtype)
        given = [tensor for tensor in tensors if tensor is not None]
        for _ in range(2):  # cold, then warm
            result = run(name, tensors, dtype)
            gradients = torch.autograd.grad(result, given, whole(*result.shape, seed=7).round().to(device, dtype))
        return result, gradients

    assert_devices_agree(compute, rtol=0, atol=0)


@pytest.mark.parametrize("input_dtype", [torch.float32, LOW])
def test_views_and_a_result_that_is_changed_in_place(input_dtype):
    def compute(device):
        x, weight, bias = inputs("linear", device, input_dtype)
        result = run("linear", (x.transpose(0, 1), weight.T.contiguous().T, bias.detach()))
        return torch.autograd.grad(result.relu_().sum(), (x, weight))

    assert_devices_agree(compute, rtol=0, atol=0)


def test_a_channels_last_convolution_keeps_its_format():
    x, weight, _ = inputs("conv2d", DEVICE)
    x, weight = (tensor.contiguous(memory_format=torch.channels_last) for tensor in (x, weight))
    result = run("conv2d", (x, weight, None))
    for tensor in (result, *torch.autograd.grad(result.sum(), (x, weight))):
        assert tensor.is_contiguous(memory_format=torch.channels_last)


@each_layer
@pytest.mark.parametrize("input_dtype", [torch.float32, LOW])
def test_second_derivatives(name, input_dtype):
    def compute(device):
        tensors = inputs(name, device, input_dtype)
        first = torch.autograd.grad(run(name, tensors).float().square().sum() / 4096, tensors, create_graph=True)
        second = torch.autograd.grad(sum(gradient.float().square().sum() for gradient in first), tensors)
        return [gradient.float() / gradient.float().abs().max() for gradient in (*first, *second)]

    assert_devices_agree(compute, rtol=0, atol=2**-6)


def test_a_penalty_on_the_inputs_gradient_reaches_the_weight_alone():
    def compute(device):
        source, weight, bias = inputs("linear", device)
        bias.register_hook(lambda gradient: gradient.clamp(-1, 1))
        x = (source / 64).exp()
        loss = run("linear", (x, weight, bias)).sum()
        penalty = torch.autograd.grad(loss, x, create_graph=True)[0].sum()
        loss.backward()
        weight.grad = None
        penalty.backward()
        return weight.grad

    assert_devices_agree(compute, rtol=0, atol=0)


def test_inference_tensors_and_inference_mode():
    x, weight, _ = inputs("linear", DEVICE)
    expected = run("linear", (x, weight))
    with torch.inference_mode():
        frozen = torch.nn.Parameter(weight.clone())
        with torch.enable_grad():
            assert torch.equal(run("linear", (x, weight)), expected)
    assert torch.equal(run("linear", (x.detach(), frozen)), expected)


def test_torchs_profiler_sees_the_products():
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU], with_flops=True) as profile:
        run("linear", inputs("linear", DEVICE))
    assert max(event.flops for event in profile.events()) == 2 * 10 * 8 * 6


@each_layer
def test_batched_and_negated_gradients(name):
    def compute(device):
        tensors = inputs(name, device)
        result = run(name, tensors)
        seeds = whole(2, *result.shape, seed=7).round().to(device, LOW)
        batched = torch.autograd.grad(result, tensors, seeds, retain_graph=True, is_grads_batched=True)
        return batched, torch.autograd.grad(result, tensors, seeds[0]._neg_view())

    assert_devices_agree(compute, rtol=0, atol=0)


def test_transforms_and_forward_derivatives_see_the_separate_operators():
    def compute(device):
        x, weight, _ = inputs("linear", device)
        with forward_ad.dual_level():
            tangent = forward_ad.unpack_dual(run("linear", (forward_ad.make_dual(x, x), weight))).tangent
        mapped = torch.vmap(lambda rows: run("linear", (rows, weight)))(x)
        of_weight = torch.func.grad(lambda each: run("linear", (x, each)).sum())(weight)
        return tangent, mapped, of_weight, run("linear", (x._neg_view(), weight))

    assert_devices_agree(compute, rtol=0, atol=0)


@pytest.mark.parametrize("is_checkpointed", [False, True])
def test_a_mode_that_begins_after_the_forward_pass_sees_the_backward_pass(is_checkpointed):
    tensors = inputs("addmm", DEVICE)
    with torch.autocast(DEVICE, LOW):
        result = checkpoint(addmm, *tensors, use_reentrant=False) if is_checkpointed else addmm(*tensors)
    with FlopCounterMode(display=False) as counter:
        result.sum().backward()
    assert counter.get_flop_counts()["Global"][torch.ops.aten.mm] == 2 * (2 * 5 * 8 * 6)


def test_a_weight_that_is_used_again_shares_one_cast_until_it_changes():
    x, weight, _ = inputs("linear", DEVICE)
    with torch.autocast(DEVICE, LOW):
        results = [functional.linear(x, weight) for _ in range(3)]
        with torch.no_grad():
            weight.mul_(2)
        results.append(functional.linear(x, weight))
    for result, factor in zip(results, (1, 1, 1, 2), strict=True):
        assert torch.equal(result, factor * results[0])
        result.sum().backward()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x, weight: functional.linear(x[..., 1:], weight[0, 0]), "cannot be multiplied"),
        (lambda x, weight: functional.linear(x.cpu()[0, 0, :, :3], weight[0, 0]), "two devices|same dtype"),
        (lambda x, weight: functional.conv2d(x[:, 1:], weight), "to have 4 channels"),
        (lambda x, weight: functional.conv2d(x, weight, stride=0), "non-positive stride"),
        (lambda x, weight: functional.conv2d(x, weight, dilation=4), "Kernel size can't be greater"),
        (lambda x, weight: functional.conv2d(x, weight, weight[0, 0, 0, :2]), "expected bias to be"),
    ],
)
def test_errors_are_torchs(call, message):
    x, weight, _ = inputs("conv2d", DEVICE)
    with torch.autocast(DEVICE, LOW), pytest.raises(RuntimeError, match=message):
        call(x, weight)


def test_two_calls_of_one_layer_give_the_same_bits():
    layer, x = torch.nn.Linear(32, 32).to(DEVICE), randn(2, 8, 32).to(DEVICE).transpose(0, 1)
    with torch.autocast(DEVICE, LOW):
        assert torch.equal(layer(x), layer(x))


def test_a_computed_weight_is_freed_by_the_backward_pass():
    source, x = randn(8, 8).to(DEVICE).requires_grad_(), randn(4, 8).to(DEVICE)
    weight = source * 2
    alive = weakref.ref(weight.untyped_storage())
    with torch.autocast(DEVICE, LOW):
        loss = functional.linear(x, weight).sum()
    del weight
    loss.backward()
    assert alive() is None
