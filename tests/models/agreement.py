"""Whole models against the CPU in float64.

In float32 a unit at a ReLU's kink can go either way, which changes gradients by percents, on the CPU too. So there the
device may err a few times as much as the CPU does on inputs that differ in their last bit. Where those runs miss a
kink that the device meets, its gradients must match those of a reference that takes the same side there. In float64 no
unit is that close, and the two must agree to many digits.
"""

import copy

import torch
from torch import nn

import torch_bridge  # noqa: F401

CPU_RUNS, CPU_ERROR_FACTOR = 6, 4
# Of the whole's length, and for one gradient of its own or the median one's, whichever is longer.
FLOORS = {"output": 1e-5, "gradients": 2e-3}
IN_FLOAT64 = 1e-7
KINKS = {nn.ReLU: [0], nn.ReLU6: [0, 6], nn.Hardswish: [-3, 3], nn.Hardsigmoid: [-3, 3]}
AT_A_KINK = 5e-5  # the furthest that rounding carries a unit


def without_dropout(model):
    """Devices draw different numbers. Batch norms still train."""
    for module in model.modules():
        module.training = isinstance(module, torch.nn.modules.batchnorm._BatchNorm | torch.nn.RNNBase)
    return model


def observe(model, forward, inputs, device, dtype, wrap=lambda model: model):
    model = copy.deepcopy(model).to(device, dtype)
    output = forward(wrap(model), *(x.to(device, dtype if x.is_floating_point() else x.dtype) for x in inputs))
    output.backward(torch.randn(output.shape, generator=torch.Generator().manual_seed(1)).to(device, dtype))
    gradients = [weight.grad for weight in model.parameters() if weight.grad is not None]
    return {"output": [output.detach().cpu().double()], "gradients": [each.cpu().double() for each in gradients]}


def check_model(model, inputs, wrap, forward=lambda model, *inputs: model(*inputs)):
    exact = observe(model, forward, inputs, "cpu", torch.float64)

    def errors_of(reference, inputs, device, *wrap):
        """Only the errors are kept: each run's gradients take a gigabyte for VGG-16."""
        found = observe(model, forward, inputs, device, torch.float32, *wrap)
        return {kind: _errors(found[kind], reference[kind]) for kind in FLOORS}

    on_device = errors_of(exact, inputs, "ocl", wrap)
    on_cpu = [errors_of(exact, _disturbed(inputs), "cpu") for _ in range(CPU_RUNS)]

    def is_within_the_cpus(kind):
        allowed = CPU_ERROR_FACTOR * torch.stack([run[kind] for run in on_cpu]).amax(0)
        return (on_device[kind] <= allowed.clamp(min=FLOORS[kind])).all()

    assert is_within_the_cpus("output"), "output"
    if not is_within_the_cpus("gradients"):
        errors = errors_of(_on_the_devices_sides(model, forward, inputs, wrap), inputs, "ocl", wrap)
        assert (errors["gradients"] <= FLOORS["gradients"]).all(), "gradients"


def check_model_in_float64(model, inputs, wrap, forward=lambda model, *inputs: model(*inputs)):
    exact = observe(model, forward, inputs, "cpu", torch.float64)
    on_device = observe(model, forward, inputs, "ocl", torch.float64, wrap)
    for kind in FLOORS:
        assert _errors(on_device[kind], exact[kind]).max() <= IN_FLOAT64, kind


def _on_the_devices_sides(model, forward, inputs, wrap):
    """The reference, with each unit that rounding has carried across a kink on the device moved there too."""
    seen = []

    def hooked(model, hook):
        for module in model.modules():
            if type(module) in KINKS:
                module.register_forward_pre_hook(hook)
        return model

    def note(module, given):
        seen.append(given[0].detach().clone())

    def move(module, given):
        own, theirs, kinks = given[0], seen.pop(0).cpu().double(), torch.tensor(KINKS[type(module)]).double()
        has_crossed = (own[..., None] > kinks).sum(-1) != (theirs[..., None] > kinks).sum(-1)
        return own + torch.where(has_crossed & ((theirs - own).abs() < AT_A_KINK), theirs - own, 0).detach()

    torch.compiler.reset()  # a graph that was traced without the hooks would be used again, and the other way round
    observe(model, forward, inputs, "ocl", torch.float32, lambda each: wrap(hooked(each, note)))
    torch.compiler.reset()
    return observe(model, forward, inputs, "cpu", torch.float64, lambda each: hooked(each, move))


def _disturbed(inputs):
    return [x * (1 + 2**-23 * torch.randint(-1, 2, x.shape)) if x.is_floating_point() else x for x in inputs]


def _errors(found, exact):
    """That of all the tensors together, and that of the worst."""
    lengths = torch.stack([each.norm() for each in exact])
    assert lengths.median() > 0, "zeros would agree trivially"
    errors = torch.stack([(got - wanted).norm() for got, wanted in zip(found, exact, strict=True)])
    return torch.stack([errors.norm() / lengths.norm(), (errors / lengths.clamp(min=lengths.median())).max()])
