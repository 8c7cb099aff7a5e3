"""Whole models that transformers quantises as it loads them, and peft's QLoRA, against the same on the CPU."""

import pytest
import torch

from tests.libraries.layers import assert_matches
from torch_bridge.compiler.segment import EagerSegment

transformers = pytest.importorskip("transformers")
bnb = pytest.importorskip("bitsandbytes")
pytest.importorskip("accelerate")
pytestmark = pytest.mark.sweep

TOKENS = torch.tensor([[5, 17, 3, 42, 9]])
FOUR_BITS = {"load_in_4bit": True, "bnb_4bit_quant_type": "nf4"}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    torch.manual_seed(0)
    sizes = {"hidden_size": 64, "intermediate_size": 128, "num_attention_heads": 2, "num_key_value_heads": 2}
    config = transformers.LlamaConfig(vocab_size=64, num_hidden_layers=1, initializer_range=0.2, **sizes)
    transformers.LlamaForCausalLM(config).save_pretrained(path := tmp_path_factory.mktemp("model"))
    return path


@pytest.fixture
def uncollected(monkeypatch):
    """The operations that a compiled graph runs eagerly."""
    torch.compiler.reset()
    found, run = [], EagerSegment.run_eagerly

    def note_and_run(segment, inputs):
        found.extend(operation.name for operation in segment.operations)
        return run(segment, inputs)

    monkeypatch.setattr(EagerSegment, "run_eagerly", note_and_run)
    return found


def load(folder, device, **options):
    options = {"quantization_config": transformers.BitsAndBytesConfig(**options)} if options else {}
    if device == "cpu":
        options["use_kernels"] = False  # they would be downloaded
    model = transformers.AutoModelForCausalLM.from_pretrained(folder, device_map=device, **options)
    for layer in model.modules():
        if isinstance(layer, bnb.nn.Linear4bit):
            layer.support_avx512bf16_for_cpu = False  # that kernel would round all to bfloat16
    return model


@torch.no_grad()
def logits(model):
    return model(TOKENS.to(model.device), use_cache=False).logits


def test_4_bits_eager_compiled_and_saved(folder, uncollected, tmp_path):
    ours, expected = load(folder, "ocl", **FOUR_BITS), logits(load(folder, "cpu", **FOUR_BITS))
    assert ours.model.layers[0].mlp.up_proj.weight.shape == (64 * 128 // 2, 1)
    assert_matches(logits(ours), expected)
    assert_matches(logits(torch.compile(ours, fullgraph=True)), expected)
    assert uncollected == []
    ours.save_pretrained(tmp_path)
    assert torch.equal(logits(load(tmp_path, "ocl")), logits(ours))


def test_8_bits_with_outliers(folder):
    """An activation that rounds to the next code moves by 1/127 of its row's largest."""
    ours, theirs = (load(folder, device, load_in_8bit=True, llm_int8_threshold=3.0) for device in ("ocl", "cpu"))
    expected = logits(theirs)
    torch.testing.assert_close(logits(ours).cpu(), expected, rtol=0, atol=expected.abs().max().item() / 127)
    assert ours.model.layers[0].mlp.down_proj.state.idx.numel()


@pytest.mark.parametrize("is_compiled", [False, True])
def test_qlora_has_the_cpus_gradients(folder, uncollected, is_compiled):
    peft, gradients = pytest.importorskip("peft"), []
    for device in ("ocl", "cpu"):
        model = peft.prepare_model_for_kbit_training(load(folder, device, **FOUR_BITS), not is_compiled)
        model = peft.get_peft_model(model, peft.LoraConfig(r=4, target_modules=["q_proj", "down_proj"])).train()
        trained = [each for each in model.parameters() if each.requires_grad]
        torch.manual_seed(0)
        for each in trained:
            each.data.copy_(torch.randn(each.shape) * 0.1)
        tokens, step = TOKENS.to(device), torch.compile(model) if is_compiled and device == "ocl" else model
        step(input_ids=tokens, labels=tokens, use_cache=False).loss.backward()
        gradients.append(torch.cat([each.grad.flatten() for each in trained]))
    assert_matches(*gradients)
    assert uncollected == []
