"""Training steps: forward, backward and fused AdamW, which every device is asked for by name."""

from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from cases import large_models
from cases.contract import Case, Run, Setup


def _training_step(model: torch.nn.Module, data: list[Tensor], loss_of: Any, setup: Setup) -> Run:
    model, data = model.to(setup.device), [tensor.to(setup.device) for tensor in data]
    weights = [weight for weight in model.parameters() if weight.requires_grad]
    optimizer, forward = torch.optim.AdamW(weights, lr=1e-4, fused=True), setup.compiled(model)

    def loss(network: Any = forward) -> Tensor:
        with setup.autocast():
            return loss_of(network, *data)

    def check() -> Tensor:
        """The loss and the size of each gradient. Dropout is off, because devices draw different numbers."""
        for module in model.modules():  # cuDNN's LSTM has a backward pass only in training mode
            module.training = isinstance(module, torch.nn.BatchNorm2d | torch.nn.LSTM)
        value = loss(model if setup.backend == "inductor" else forward)  # a second graph would cost it minutes
        value.backward()
        model.train()
        return torch.stack([value.detach().cpu(), *(weight.grad.cpu().norm() for weight in weights)])

    def step() -> float:
        optimizer.zero_grad()
        value = loss()
        value.backward()
        optimizer.step()
        return value.item()

    return Run(check, step)


def _vision(name: str, setup: Setup, batch: int = 64) -> Run:
    import torchvision

    model = torchvision.models.get_model(name)
    if name.startswith("vit"):
        model.heads.head.reset_parameters()  # it starts at zero, and would leave no gradients to compare
    data = [torch.randn(batch, 3, 224, 224), torch.randint(1000, (batch,))]
    return _training_step(model, data, lambda net, x, y: functional.cross_entropy(net(x), y), setup)


def _resnet18(setup: Setup, batch: int = 16) -> Run:
    import transformers

    stages = {"layer_type": "basic", "depths": [2] * 4, "hidden_sizes": [64, 128, 256, 512]}
    model = transformers.ResNetForImageClassification(transformers.ResNetConfig(**stages, num_labels=1000))
    data = [torch.randn(batch, 3, 224, 224), torch.randint(1000, (batch,))]
    return _training_step(model, data, lambda net, x, y: functional.cross_entropy(net(x).logits, y), setup)


def _gpt2(setup: Setup) -> Run:
    import transformers

    model = transformers.GPT2LMHeadModel(transformers.GPT2Config(use_cache=False))
    data = [torch.randint(50257, (8, 512))]
    return _training_step(model, data, lambda net, tokens: net(tokens, labels=tokens).loss, setup)


def _llama_lora(setup: Setup) -> Run:
    import peft

    adapters = peft.LoraConfig(r=16, target_modules=["q_proj", "v_proj"])
    model = peft.get_peft_model(large_models.llama("cpu"), adapters).train()  # drawn on the host, so alike everywhere
    data = [torch.randint(1000, (2, 1024))]
    return _training_step(model, data, lambda net, tokens: net(tokens, labels=tokens, use_cache=False).loss, setup)


def _lstm(setup: Setup) -> Run:
    model, data = torch.nn.LSTM(256, 512, num_layers=2), [torch.randn(200, 64, 256)]
    return _training_step(model, data, lambda net, sequence: net(sequence)[0].square().mean(), setup)


TRAINING = {
    "resnet18": Case(_resnet18),  # small enough for a CPU
    "resnet50": Case(partial(_vision, "resnet50")),
    "mobilenet_v2": Case(partial(_vision, "mobilenet_v2")),
    "vit_b_16": Case(partial(_vision, "vit_b_16")),
    "gpt2": Case(_gpt2),
    # No shipped settings were tuned on these.
    "convnext_tiny": Case(partial(_vision, "convnext_tiny")),
    "vgg16": Case(partial(_vision, "vgg16")),
    "llama_lora": Case(_llama_lora, torch.bfloat16),
    "lstm": Case(_lstm, torch.float32, compiles=False),  # Dynamo does not trace recurrent layers
}
