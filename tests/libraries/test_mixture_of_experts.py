"""transformers' mixtures of experts run on the grouped product."""

import copy

import pytest
import torch

import torch_bridge  # noqa: F401
from torch_bridge.device import state

transformers = pytest.importorskip("transformers")
pytestmark = pytest.mark.sweep

SIZES = {"vocab_size": 64, "hidden_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2}
SIZES |= {"num_key_value_heads": 2, "num_experts_per_tok": 2, "experts_implementation": "grouped_mm"}


def mixtral():
    torch.manual_seed(0)
    config = transformers.MixtralConfig(intermediate_size=48, num_local_experts=4, initializer_range=0.2, **SIZES)
    return transformers.MixtralForCausalLM(config)


def step(model, function, *inputs):
    """The output and the gradients, and the device's launches."""
    device = next(model.parameters()).device
    with state.device().trace() as launches:
        output = function(*(each.to(device) for each in inputs))
        output.backward(torch.randn(output.shape, generator=torch.Generator().manual_seed(1)).to(output))
    return [
        each.cpu().double() for each in (output.detach(), *(weight.grad for weight in model.parameters()))
    ], launches


def error(found, exact):
    return max((got - wanted).norm() / wanted.norm() for got, wanted in zip(found, exact, strict=True))


def test_a_training_step():
    reference, tokens = mixtral(), torch.randint(64, (2, 12))
    model = copy.deepcopy(reference).to("ocl")
    actual, expected = (step(each, lambda x, each=each: each(x).logits, tokens)[0] for each in (model, reference))
    assert error(actual, expected) < 1e-4


@pytest.mark.parametrize("tokens", [1, 24])
def test_compiled_experts(tokens):
    """transformers compiles the grouped product only in bfloat16. Rounding could flip a routing, so it is given."""
    exact = mixtral().model.layers[0].mlp.experts.bfloat16().float()
    weights, chosen = torch.rand(tokens, 4).topk(2)
    x, weights = torch.randn(tokens, 32).bfloat16(), weights.bfloat16()
    on_cpu, model = (copy.deepcopy(exact).to(device, torch.bfloat16) for device in ("cpu", "ocl"))
    expected, _ = step(exact, exact, x.float(), chosen, weights.float())
    torch.compiler.reset()
    actual, launches = step(model, torch.compile(model, fullgraph=True), x, chosen, weights)
    assert error(actual, expected) <= 2 * error(step(on_cpu, on_cpu, x, chosen, weights)[0], expected)
    assert sum("grouped" in launch.label for launch in launches) == 5  # the input needs no gradient
