"""Records the workloads of three models that are small enough to tune on a CPU: `python record_models.py FOLDER`."""

from pathlib import Path

import click
import torch
import transformers

import torch_bridge  # noqa: F401


def resnet18() -> None:
    config = transformers.ResNetConfig(layer_type="basic", depths=[2] * 4, hidden_sizes=[64, 128, 256, 512])
    model = transformers.ResNetForImageClassification(config).to("ocl")
    images, labels = torch.randn(8, 3, 224, 224).to("ocl"), torch.randint(2, (8,)).to("ocl")
    model(images, labels=labels).loss.backward()
    torch.optim.SGD(model.parameters(), lr=0.1).step()


@torch.no_grad()
def whisper_tiny() -> None:
    encoder = transformers.WhisperModel(transformers.WhisperConfig()).encoder.eval().to("ocl", torch.float16)
    encoder(torch.randn(1, 80, 3000).to("ocl", torch.float16))


def qwen2() -> None:
    heads = {"num_attention_heads": 14, "num_key_value_heads": 2}
    config = transformers.Qwen2Config(hidden_size=896, intermediate_size=4864, num_hidden_layers=4, **heads)
    model = transformers.Qwen2ForCausalLM(config).eval().to("ocl", torch.bfloat16)
    model.generate(torch.randint(1000, (1, 600)).to("ocl"), max_new_tokens=8, do_sample=False)


@click.command()
@click.argument("folder", type=click.Path(path_type=Path))
def main(folder: Path) -> None:
    for model in (resnet18, whisper_tiny, qwen2):
        with torch.ocl.record_workload(folder / f"{model.__name__}.jsonl"):
            model()


if __name__ == "__main__":
    main()
