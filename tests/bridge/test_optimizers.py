"""Fused optimizers and gradient scaling."""

import math

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

from tests.bridge.compare import compare, randn

SHAPES = [(3, 5), (), (0, 2), (4099,)]


def tensors(seed):
    return [randn(*shape, seed=seed) for shape in SHAPES] + [randn(4, 6, seed=seed).t()]


def train(optimizer, options, parameters, *steps, scaled=False):
    stepper = optimizer([parameter.requires_grad_() for parameter in parameters], fused=True, **options)
    device = parameters[0].device
    scaler = torch.amp.GradScaler(device.type, init_scale=4.0, growth_interval=2, enabled=scaled)
    for gradients in steps:
        scaler.scale(torch.ones((), device=device))
        for parameter, gradient in zip(parameters, gradients, strict=True):
            parameter.grad = gradient
        scaler.step(stepper)
        scaler.update()
    return [dict(stepper.state[parameter]) for parameter in parameters], scaler.get_scale()


def sweep(*values):
    return pytest.param(*values, marks=pytest.mark.sweep)


@pytest.mark.parametrize(
    ("optimizer", "options"),
    [
        (torch.optim.AdamW, {"lr": 0.1}),
        (torch.optim.SGD, {"lr": 0.1, "momentum": 0.9, "weight_decay": 0.1, "nesterov": True}),
        sweep(torch.optim.Adam, {"lr": torch.tensor(0.1), "weight_decay": 0.1, "amsgrad": True, "maximize": True}),
        sweep(torch.optim.Adam, {"betas": (0.0, 0.5)}),
        sweep(torch.optim.SGD, {"lr": 0.1, "momentum": 0.5, "dampening": 0.3, "maximize": True}),
        sweep(torch.optim.SGD, {"lr": 0.1}),
    ],
)
def test_fused_steps(optimizer, options):
    compare(train, optimizer, options, *map(tensors, range(4)))


@pytest.mark.parametrize(
    ("optimizer", "options"), [(torch.optim.AdamW, {"lr": 0.1}), sweep(torch.optim.SGD, {"lr": 0.1, "momentum": 0.9})]
)
def test_a_scaler_skips_the_step_that_overflows(optimizer, options):
    parameters, *steps = map(tensors, range(6))
    steps[1][3][4098] = math.inf
    _, scale = compare(train, optimizer, options, parameters, *steps, scaled=True)
    assert scale == 4


@pytest.mark.parametrize("value", [1.0, math.nan, -math.inf])
@pytest.mark.parametrize("found", [0.0, 1.0])
def test_unscaling_finds_values_that_are_not_finite(value, found):
    gradients = tensors(0)
    gradients[0][2, 4] = value
    compare(torch._amp_foreach_non_finite_check_and_unscale_, gradients, torch.tensor([found]), torch.tensor([0.25]))


@pytest.mark.parametrize(("scale", "successes", "found"), [(8, 0, 0), (8, 2, 0), (8, 2, 1), (3e38, 2, 0)])
def test_scale_updates(scale, successes, found):
    tracker = torch.tensor(successes, dtype=torch.int32)
    compare(torch._amp_update_scale_, torch.tensor([float(scale)]), tracker, torch.tensor([float(found)]), 2.0, 0.5, 3)


class Operators(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.names = set()

    def __torch_dispatch__(self, operator, types, arguments=(), keywords=None):
        self.names.add(operator.overloadpacket.__name__)
        return operator(*arguments, **keywords or {})


def train_by_default(optimizer, options, parameters, *steps, late=()):
    """The parameters in `late` have no gradient in the first step."""
    stepper = optimizer([parameter.requires_grad_() for parameter in parameters], **options)
    for count, gradients in enumerate(steps):
        for at, (parameter, gradient) in enumerate(zip(parameters, gradients, strict=True)):
            parameter.grad = None if at in late and not count else gradient
        stepper.step()
        stepper.param_groups[0]["lr"] *= 0.5
    assert stepper.state_dict()["param_groups"][0]["fused"] is None
    states = [dict(stepper.state[parameter]) for parameter in parameters]
    counts = [state.pop("step") for state in states if "step" in state]
    assert all(count.is_cpu for count in counts)
    return states, [count.item() for count in counts]


@pytest.mark.parametrize("late", [(), (0, 4)])
@pytest.mark.parametrize(
    ("optimizer", "options"),
    [
        (torch.optim.AdamW, {"lr": 0.1}),
        (torch.optim.SGD, {"lr": 0.1, "momentum": 0.9, "dampening": 0.3, "weight_decay": 0.1}),
        sweep(torch.optim.Adam, {"lr": 1, "weight_decay": 0.1, "amsgrad": True, "maximize": True}),
        sweep(torch.optim.Adam, {"betas": (0.0, 0.5)}),
        sweep(torch.optim.SGD, {"lr": 0.1}),
    ],
)
def test_default_steps_match_the_cpus_loop_and_keep_its_state(optimizer, options, late):
    compare(train_by_default, optimizer, options, *map(tensors, range(5)), late=late)


@pytest.mark.parametrize("optimizer", [torch.optim.AdamW, torch.optim.SGD])
@pytest.mark.parametrize("fused", [None, True])
def test_the_fused_form_runs_only_when_it_is_asked_for(optimizer, fused):
    parameter = torch.ones(3, device="ocl", requires_grad=True)
    parameter.grad = torch.ones_like(parameter)
    with Operators() as seen:
        optimizer([parameter], fused=fused).step()
    assert any(name.startswith("_fused") for name in seen.names) == bool(fused)


@pytest.mark.parametrize(("optimizer", "options"), [(torch.optim.AdamW, {}), (torch.optim.SGD, {"momentum": 0.9})])
@pytest.mark.parametrize("fused", [None, True])
def test_autograd_notices_that_a_step_has_changed_the_state(optimizer, options, fused):
    parameter = torch.ones(3, device="ocl", requires_grad=True)
    parameter.grad = torch.ones_like(parameter)
    stepper = optimizer([parameter], **options, fused=fused)
    stepper.step()
    changed = [parameter, *(value for value in stepper.state[parameter].values() if not value.is_cpu)]
    losses = [(torch.ones_like(parameter, requires_grad=True) * tensor).sum() for tensor in changed]
    stepper.step()
    for loss in losses:
        with pytest.raises(RuntimeError, match="modified by an inplace operation"):
            loss.backward()
