"""What `against_peer.py` times. Every case is written once, in plain torch, and runs on any device."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from gemm_shapes import SHAPES
from torch import Tensor
from torch.nn import functional


@dataclass(frozen=True)
class Run:
    """`check` gives values that must agree between devices, and `call` is timed `repeats` times in a row."""

    check: Callable[[], Tensor]
    call: Callable[[], object]
    repeats: int


@dataclass(frozen=True)
class Setup:
    device: str
    mode: str
    backend: str | None = None  # of torch.compile

    def compiled(self, function: Any) -> Any:
        return torch.compile(function, backend=self.backend) if self.backend else function

    def autocast(self) -> torch.autocast:
        return torch.autocast(torch.device(self.device).type, torch.bfloat16, enabled=self.mode == "bfloat16")


def _operator(function: Callable[..., Tensor], *shapes: tuple[int, ...], repeats: int = 20) -> Callable[..., Run]:
    def prepare(setup: Setup) -> Run:
        dtype = torch.bfloat16 if setup.mode == "bfloat16" else torch.float32
        call = partial(function, *(torch.randn(shape).to(dtype).to(setup.device) for shape in shapes))
        return Run(call, call, repeats)

    return prepare


def _training_step(model: torch.nn.Module, data: list[Tensor], loss_of: Any, setup: Setup) -> Run:
    model, data = model.to(setup.device), [tensor.to(setup.device) for tensor in data]
    optimizer, forward = torch.optim.AdamW(model.parameters(), lr=1e-4), setup.compiled(model)

    def loss(network: Any = forward) -> Tensor:
        with setup.autocast():
            return loss_of(network, *data)

    def check() -> Tensor:
        """The loss and the size of each gradient. Dropout is off, because devices draw different numbers."""
        for module in model.modules():
            module.training = isinstance(module, torch.nn.BatchNorm2d)
        value = loss(model if setup.backend == "inductor" else forward)  # a second graph would cost it minutes
        value.backward()
        model.train()
        return torch.stack([value.detach().cpu(), *(weight.grad.cpu().norm() for weight in model.parameters())])

    def step() -> float:
        optimizer.zero_grad()
        value = loss()
        value.backward()
        optimizer.step()
        return value.item()

    return Run(check, step, 1)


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


def _classifying(setup: Setup) -> Run:
    import torchvision

    model = setup.compiled(torchvision.models.resnet50().eval().to(setup.device))
    image = torch.randn(1, 3, 224, 224).to(setup.device)

    def classify() -> Tensor:
        with torch.no_grad(), setup.autocast():
            return model(image)

    return Run(classify, classify, 20)


def _decoding(setup: Setup) -> Run:
    """One token at a time, into a static cache that holds every round of the benchmark."""
    import transformers

    model = transformers.GPT2LMHeadModel(transformers.GPT2Config()).eval().to(setup.device)
    cache = transformers.StaticCache(config=model.config, max_cache_len=512)
    prompt = torch.randint(50257, (1, 16)).to(setup.device)
    with torch.no_grad(), setup.autocast():
        model(prompt, past_key_values=cache)
    token, position = prompt[:, -1:].clone(), torch.tensor([[16]]).to(setup.device)
    forward = setup.compiled(model)

    def decode() -> Tensor:
        with torch.no_grad(), setup.autocast():
            scores = forward(token, position_ids=position, past_key_values=cache).logits
        token.copy_(scores.argmax(-1))
        position.add_(1)
        return scores

    return Run(decode, decode, 10)


def _product(rows: int, columns: int, depth: int, forms: str) -> Callable[..., Run]:
    def multiply(*factors: Tensor) -> Tensor:
        left, right = (factor.t() if form == "T" else factor for factor, form in zip(factors, forms, strict=True))
        return left @ right

    shapes = zip([(rows, depth), (depth, columns)], forms, strict=True)
    return _operator(multiply, *(shape[::-1] if form == "T" else shape for shape, form in shapes), repeats=10)


def _batch_norm(x: Tensor) -> Tensor:
    return functional.batch_norm(x, None, None, training=True)


_LARGE = (2**26,)

OPERATORS: dict[str, Callable[[Setup], Run]] = {
    **{"gemm_{}x{}x{}_{}".format(*shape): _product(*shape) for shape in SHAPES},
    "add": _operator(torch.add, _LARGE, _LARGE),
    "add_strided": _operator(lambda x, y: x[:, ::2] + y[:, :8192], (4096, 16384), (4096, 8200)),
    "add_transposed": _operator(lambda x, y: x + y.t(), (8192, 8192), (8192, 8192)),
    "add_channels_last": _operator(lambda x, y: x.permute(0, 3, 1, 2) + y, (64, 56, 56, 256), (256, 1, 1)),
    # A sum writes nothing, so it takes four times the elements to outlast the host's call.
    "sum": _operator(torch.sum, (2**28,)),
    "sum_rows": _operator(partial(torch.sum, dim=1), (65536, 4096)),
    "sum_columns": _operator(partial(torch.sum, dim=0), (65536, 4096)),
    "sum_channels_last": _operator(lambda x: x.permute(0, 3, 1, 2).sum((2, 3)), (256, 56, 56, 256)),
    "batch_norm": _operator(_batch_norm, (64, 256, 56, 56)),
    "batch_norm_channels_last": _operator(lambda x: _batch_norm(x.permute(0, 3, 1, 2)), (64, 56, 56, 256)),
    "layer_norm": _operator(partial(functional.layer_norm, normalized_shape=(1024,)), (65536, 1024)),
    "softmax": _operator(partial(torch.softmax, dim=-1), (65536, 1024)),
    "small_add": _operator(torch.add, (12,), (12,), repeats=2000),
}
MODELS: dict[str, Callable[[Setup], Run]] = {
    "resnet18": _resnet18,  # small enough for a CPU
    "resnet50": partial(_vision, "resnet50"),
    "mobilenet_v2": partial(_vision, "mobilenet_v2"),
    "vit_b_16": partial(_vision, "vit_b_16"),
    "gpt2": _gpt2,
    # No shipped settings were tuned on these.
    "convnext_tiny": partial(_vision, "convnext_tiny"),
    "vgg16": partial(_vision, "vgg16"),
    "resnet50_inference": _classifying,
    "gpt2_decoding": _decoding,
}
CASES = OPERATORS | MODELS
